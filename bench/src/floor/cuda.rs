//! Raw launches of the kernels in `floor.cu`, and the driver's own copies of pinned memory.

use std::ffi::CStr;
use std::sync::OnceLock;

use anyhow::Result;
use backend_api::prelude::*;
use backend_cuda::Cuda;
use backend_cuda::cudarc::driver::{DriverError, result, sys};

use super::{Floor, Traffic};
use crate::timer::Timer;

/// A smaller input is in the cache, and its reading hides in the launch of the writing.
const CACHED_BYTES: usize = 1 << 20;

/// A kernel of `floor.cu`, and the vectors that each of its blocks takes.
#[derive(Clone, Copy)]
pub(crate) struct PlainKernel(usize, usize);

impl PlainKernel {
    /// The reading and the writing kernel. The card's primary context is current.
    pub(crate) fn both() -> Result<[Self; 2], DriverError> {
        static BOTH: OnceLock<Result<[PlainKernel; 2], DriverError>> = OnceLock::new();
        // SAFETY: the PTX ends with a 0 byte, and has these kernels.
        *BOTH.get_or_init(|| unsafe {
            let ptx = concat!(include_str!("../../ptx/floor.ptx"), "\0");
            let module = result::module::load_data(ptx.as_ptr().cast())?;
            let find = |name: &CStr| result::module::get_function(module, name.into());
            Ok([Self(find(c"read_all")? as usize, 1024), Self(find(c"write_all")? as usize, 256)])
        })
    }

    /// # Safety
    ///
    /// The `bytes` at `address` are the caller's until the stream has run the kernel.
    pub(crate) unsafe fn launch(
        self,
        stream: sys::CUstream,
        address: u64,
        bytes: usize,
    ) -> Result<(), DriverError> {
        let mut values = [address, bytes as u64 / 16];
        let grid = ((bytes / 16).div_ceil(self.1).max(1) as u32, 1, 1);
        let mut parameters = values.each_mut().map(|value| std::ptr::from_mut(value).cast());
        // SAFETY: the caller's promise, and these are both kernels' parameters.
        unsafe { result::launch_kernel(self.0 as _, grid, (256, 1, 1), 0, stream, &mut parameters) }
    }
}

impl Floor for Cuda {
    fn floor(&self, timer: Timer, traffic: Traffic) -> Result<f64> {
        let stream = self.default_stream();
        let (read, written, host) = match traffic {
            Traffic::Memory { read, written } => (read, written, 0),
            Traffic::ToDevice(bytes) => (0, bytes, bytes),
            Traffic::ToHost(bytes) => (bytes, 0, bytes),
        };
        let (input, output) = (stream.zeros::<u8>([read])?, stream.zeros::<u8>([written])?);
        let (from, to, mut host) = (input.address(), output.address(), stream.pinned::<u8>(host)?);
        let (raw, [reader, writer]) =
            stream.raw().with_handle(|raw| Ok((raw, PlainKernel::both()?)))?;
        // SAFETY: the memory is this function's, each call waits, and the context stays current.
        Timer(timer.0 / 2).median(&mut || unsafe {
            match traffic {
                Traffic::ToDevice(_) => result::memcpy_htod_async(to, &host, raw)?,
                Traffic::ToHost(_) => result::memcpy_dtoh_async(&mut host, from, raw)?,
                Traffic::Memory { .. } => {
                    if read > CACHED_BYTES {
                        reader.launch(raw, from, read)?;
                    }
                    writer.launch(raw, to, written)?;
                }
            }
            Ok(result::stream::synchronize(raw)?)
        })
    }
}
