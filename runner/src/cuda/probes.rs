//! Tests that launch kernels of their own, as a user would.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;
use std::time::Duration;

use backend_api::ArgArray;
use backend_api::prelude::*;
use backend_cuda::cudarc::driver::{DriverError, result, sys};
use backend_cuda::{Cuda, CudaStream};
use conformance::{Context, Outcome, Stop, check, check_eq};

/// Launches one thread of a kernel of `probes.cu`, in the card's primary context.
///
/// # Safety
///
/// The parameters are the kernel's.
pub(super) unsafe fn launch(
    stream: &CudaStream,
    name: &CStr,
    parameters: &mut [*mut c_void],
) -> Result<()> {
    static MODULE: OnceLock<Result<usize, DriverError>> = OnceLock::new();
    // SAFETY: the caller's promise, and the PTX ends with a 0 byte.
    stream.with_handle(|stream| unsafe {
        let ptx = concat!(include_str!("../../ptx/probes.ptx"), "\0");
        let module = (*MODULE.get_or_init(|| {
            result::module::load_data(ptx.as_ptr().cast()).map(|module| module as usize)
        }))?;
        let function = result::module::get_function(module as sys::CUmodule, name.into())?;
        result::launch_kernel(function, (1, 1, 1), (1, 1, 1), 0, stream, parameters)
    })
}

fn parameter<T>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}

pub(super) fn linger(stream: &StreamHandle<Cuda>) -> Result<()> {
    stall(stream, Duration::from_millis(2))
}

pub(super) fn stall(stream: &StreamHandle<Cuda>, time: Duration) -> Result<()> {
    // SAFETY: the kernel takes one `u64`, and touches no memory.
    unsafe {
        stream.launch([], [], |l| {
            launch(l.stream, c"linger", &mut [parameter(&(time.as_nanos() as u64))])
        })
    }
}

/// Stalls `stream` for longer than a test takes, or skips the test where launches block.
pub(super) fn stall_for_long(stream: &StreamHandle<Cuda>) -> Outcome<backend_api::Event<Cuda>> {
    if std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1") {
        return Err(Stop::Skipped("launches block in this run".into()));
    }
    stall(stream, Duration::from_millis(500))?;
    Ok(stream.record()?)
}

/// Skips a test that shows that nothing waits, in a run where allocating and freeing do.
fn needs_reuse(context: &Context<Cuda>) -> Outcome {
    let reason = || Stop::Skipped("exact allocations wait when they are freed".into());
    context.options.reuse_memory.then_some(()).ok_or_else(reason)
}

pub(super) fn a_kernel_walks_a_nested_table_with_an_argument_array(
    context: &Context<Cuda>,
) -> Outcome {
    let stream = context.stream();
    for depth in [0, 3, 8, 9, 200] {
        let path: Vec<u64> = (0..depth).map(|level| level % 3).collect();
        let nest = |inner, &child: &u64| {
            Literal::tuple(
                (0..child).map(|_| Literal::scalar(7_u32)).chain([inner, Literal::tuple([])?]),
            )
        };
        let buffer =
            stream.upload_literal(&path.iter().try_rfold(Literal::scalar(42_u32), nest)?)?;
        let (path, mut output) =
            (ArgArray::<u64, _>::new(stream, &path)?, stream.zeros::<u32>([])?);
        // SAFETY: these are the kernel's parameters, and the path leads to a `u32`.
        unsafe {
            stream.launch([buffer.as_input(), path.as_input()], [output.as_output()], |l| {
                launch(
                    l.stream,
                    c"walk_to_leaf",
                    &mut [
                        parameter(&l.inputs[0]),
                        parameter(path.param()),
                        parameter(&l.outputs[0]),
                    ],
                )
            })?;
        }
        check_eq!(stream.download(&output)?, [42]);
    }
    Ok(())
}

pub(super) fn limited_results_and_pinned_copies_never_wait(context: &Context<Cuda>) -> Outcome {
    needs_reuse(context)?;
    let (stream, side) = (context.stream(), context.device.new_stream()?);
    let work = || {
        let input = stream.upload_async(stream.pinned::<f32>(6)?, [2, 3])?.0;
        let selection = input.tile(&side, [2])?.select(stream, Predicate::le(0.0))?;
        let limited = selection.limit(2);
        drop((limited.argwhere(&side, 0_i64)?, limited.offsets::<i32>(stream, 1)?));
        stream.download_async(&limited.gather(stream, &input.view().narrow(1, 0, 1)?, 1.0)?)
    };
    // The first round loads kernels and pins memory, for which the driver may wait.
    work()?.wait()?;
    context.device.synchronize()?;
    let stalled = stall_for_long(stream)?;
    let download = work()?;
    check!(!stalled.is_complete()? && !download.is_complete()?);
    check_eq!(*download.wait()?, [0.0; 2]);
    Ok(())
}

pub(super) fn a_consumer_waits_for_its_own_upload_alone(context: &Context<Cuda>) -> Outcome {
    needs_reuse(context)?;
    // The driver has a few hardware queues, and two streams that share one do wait for each other.
    // It spreads them, so of several pairs one is apart.
    let streams: Vec<_> = (0..6).map(|_| context.device.new_stream()).collect::<Result<_>>()?;
    for [up, compute] in streams.as_chunks().0 {
        let mut output = compute.zeros::<u32>([8])?;
        compute.zeros::<u32>([4])?.tile_into(compute, [2], &mut output)?;
        let (first, _upload) = up.upload_async(up.pinned::<u32>(4)?, [4])?;
        let later_work = stall_for_long(up)?;
        first.tile_into(compute, [2], &mut output)?;
        compute.synchronize()?;
        if !later_work.is_complete()? {
            return Ok(());
        }
    }
    Err(Stop::Failed("each consumer waited for work that was queued after its input".into()))
}
