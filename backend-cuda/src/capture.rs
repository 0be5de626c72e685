//! Living beside the capture of CUDA graphs, on this stream or on another thread.

use backend_api::{Error, Result};
use cudarc::driver::sys::CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
use cudarc::driver::sys::{CUstreamCaptureMode, CUstreamCaptureStatus};

use crate::CudaStream;
use crate::context::Current;
use crate::driver::call;

/// Runs `body`, which polls or waits for work that is not being captured. By default the driver
/// would refuse that while any thread captures, and break that capture too.
pub(crate) fn beside_captures<R>(body: impl FnOnce() -> Result<R>) -> Result<R> {
    let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: this only swaps the thread's mode with `mode`, so a second call restores it.
    let mut exchange = || unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut mode)) };
    exchange()?;
    let result = body();
    exchange().and(result)
}

impl CudaStream {
    pub(crate) fn is_capturing(&self, _: &Current) -> Result<bool> {
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is alive, and its context is current.
        unsafe { call!(cuStreamIsCapturing(self.handle(), &mut status))? };
        Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    /// Enters the context for a `call` that a graph must not hold, since what it uses would not last.
    pub(crate) fn enter_outside_capture(&self, call: &'static str) -> Result<Current> {
        self.refuse_capture(
            call,
            "only the `_into` forms with a `Scratch`, on one stream, can be captured",
        )
    }

    /// Enters the context for work that a graph can hold, if the user has taken on its rules.
    #[inline]
    pub(crate) fn enter_to_queue(&self) -> Result<Current> {
        if self.may_be_captured {
            return self.enter();
        }
        self.refuse_capture(
            "launch",
            "only a stream from `adopt_stream_for_capture` can be captured",
        )
    }

    fn refuse_capture(&self, call: &'static str, why: &str) -> Result<Current> {
        let current = self.enter()?;
        if self.is_capturing(&current)? {
            let code = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED as i64;
            return Err(Error::Backend { call, code, message: why.into() });
        }
        Ok(current)
    }
}
