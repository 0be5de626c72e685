//! Concatenating any number of tensors with a kernel of the user's own and an `ArgArray`.
//!
//! Three parts travel inside the kernel's arguments; three hundred go through device memory.

use backend_api::prelude::*;
use backend_api::{ArgArray, ArgArrayParam, Launch};
use bytemuck::{Pod, Zeroable};

/// The twin of `Part` in `cuda/concat.cu`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Part {
    values: u64,
    start: u64,
    len: u64,
}

/// A device that we have written the kernel for.
trait Concat: TransferManager {
    /// # Safety
    ///
    /// The launch's inputs cover the `count` parts, which fit its one output.
    unsafe fn kernel(
        launch: Launch<'_, Self>,
        parts: &ArgArrayParam<Part>,
        count: usize,
    ) -> Result<()>;
}

fn concat<D: Concat>(
    stream: &StreamHandle<D>,
    tensors: &[Tensor<f32, D>],
) -> Result<Tensor<f32, D>> {
    let (mut parts, mut total) = (Vec::new(), 0);
    for tensor in tensors {
        parts.push(Part {
            values: tensor.address(),
            start: total as u64,
            len: tensor.len() as u64,
        });
        total += tensor.len();
    }
    let (parts, mut output) = (ArgArray::new(stream, &parts)?, stream.zeros([total])?);
    let inputs = tensors.iter().map(AsView::as_input).chain([parts.as_input()]);
    // SAFETY: every tensor and the array are inputs, and the output has room for them all.
    unsafe {
        stream.launch(inputs, [output.as_output()], |launch| {
            D::kernel(launch, parts.param(), tensors.len())
        })?;
    }
    Ok(output)
}

impl Concat for backend_cpu::Cpu {
    unsafe fn kernel(
        launch: Launch<'_, Self>,
        parts: &ArgArrayParam<Part>,
        _: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and on `Cpu` addresses are host pointers.
        unsafe {
            for part in parts.as_slice() {
                let place = (launch.outputs[0] as *mut f32).add(part.start as usize);
                place.copy_from(part.values as *const f32, part.len as usize);
            }
        }
        Ok(())
    }
}

#[cfg(feature = "cuda")]
impl Concat for backend_cuda::Cuda {
    unsafe fn kernel(
        launch: Launch<'_, Self>,
        parts: &ArgArrayParam<Part>,
        count: usize,
    ) -> Result<()> {
        use backend_cuda::cudarc::driver::result::{launch_kernel, module};

        let ptx = concat!(include_str!("ptx/concat.ptx"), "\0");
        let mut parameters = [std::ptr::from_ref(parts) as _, launch.outputs.as_ptr() as _];
        // SAFETY: the caller's promise, and these are the kernel's parameters.
        launch.stream.with_handle(|stream| unsafe {
            // A program that launches more than twice would keep the function.
            let kernel =
                module::get_function(module::load_data(ptx.as_ptr().cast())?, c"concat".into())?;
            launch_kernel(kernel, (16, count as u32, 1), (256, 1, 1), 0, stream, &mut parameters)
        })
    }
}

#[cfg_attr(test, test)]
fn main() -> anyhow::Result<()> {
    let device = examples::open()?;
    let stream = device.default_stream();
    for count in [3, 300] {
        let parts: Vec<_> = (0..count).map(|i| vec![i as f32; i * 37 % 1000]).collect();
        let upload = |part: &Vec<f32>| stream.upload(part, [part.len()]);
        let whole = concat(stream, &parts.iter().map(upload).collect::<Result<Vec<_>>>()?)?;
        println!("{count} tensors make {whole:?}");
        assert_eq!(stream.download(&whole)?, parts.concat());
    }
    Ok(())
}
