//! Copies.

use backend_api::backend::{Address, Pieces};
use backend_api::{Result, TransferManager};

use crate::driver::call;
use crate::staging::Way;
use crate::{Cuda, CudaStream};

// SAFETY: staging is done with ordinary memory when it returns, and the rest are the driver's copies.
unsafe impl TransferManager for Cuda {
    unsafe fn copy_in(stream: &CudaStream, host: Pieces<'_>, device: Address) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { stream.device.staging.copy(stream, Way::ToDevice, host, device) }
    }

    unsafe fn copy_out(stream: &CudaStream, device: Address, host: Pieces<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { stream.device.staging.copy(stream, Way::ToHost, host, device) }
    }

    unsafe fn copy_across(
        stream: &CudaStream,
        owner: &CudaStream,
        source: Address,
        destination: Address,
        bytes: usize,
    ) -> Result<()> {
        let (from, to, _current) =
            (&owner.device.context, &stream.device.context, stream.enter_outside_capture("copy")?);
        if from.raw.0 == to.raw.0 {
            // SAFETY: the caller's promise; with unified addressing the driver tells the ends apart.
            return unsafe { call!(cuMemcpyAsync(destination, source, bytes, stream.handle())) };
        }
        owner.device.pool.offer_to(to.card)?;
        // SAFETY: the caller's promise, and each end is in the context given with it.
        unsafe {
            call!(cuMemcpyPeerAsync(
                destination,
                to.raw.0,
                source,
                from.raw.0,
                bytes,
                stream.handle()
            ))
        }
    }

    unsafe fn zero(stream: &CudaStream, device: Address, bytes: usize) -> Result<()> {
        let _current = stream.enter_to_queue()?;
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemsetD8Async(device, 0, bytes, stream.handle())) }
    }
}
