//! Streams, events and launches.

use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use backend_api::backend::RawEvent;
use backend_api::{Result, Stream};
use cudarc::driver::sys::{self, CUevent_flags, CUstream_flags};
use cudarc::driver::{self as safe, DriverError, result};
use kernels::{Kernel, THREADS};

use crate::capture::beside_captures;
use crate::context::{Context, Current};
use crate::counter::Counter;
use crate::device::Resources;
use crate::driver::{Handle, call, describe, fetch, has_ended};
use crate::stream_cache::StreamCache;

/// The stream of [`Cuda`](crate::Cuda).
pub struct CudaStream {
    raw: Handle<sys::CUstream_st>,
    pub(crate) cache: StreamCache,
    counter: OnceLock<Counter>,
    pub(crate) device: Arc<Resources>,
    /// Keeps an adopted stream alive. Without it, the stream is ours to destroy.
    adopted: Option<Arc<safe::CudaStream>>,
    /// Unless an adopted stream says otherwise, only unsafe code can begin a capture.
    pub(crate) may_be_captured: bool,
}

/// A handle that means the same stream on every thread, and is ordered with `stream`.
pub(crate) fn shared_handle(stream: &safe::CudaStream) -> sys::CUstream {
    const PER_THREAD: usize = 2;
    if stream.cu_stream().addr() == PER_THREAD { null_mut() } else { stream.cu_stream() }
}

impl CudaStream {
    pub(crate) fn new(device: &Arc<Resources>) -> Result<Self> {
        let _current = device.context.enter()?;
        // SAFETY: the context is current.
        let raw =
            unsafe { fetch!(cuStreamCreate(_, CUstream_flags::CU_STREAM_NON_BLOCKING as u32))? };
        Ok(Self::with(device, raw, None))
    }

    pub(crate) fn adopt(
        device: &Arc<Resources>,
        stream: Arc<safe::CudaStream>,
        may_be_captured: bool,
    ) -> Self {
        let mut adopted = Self::with(device, shared_handle(&stream), Some(stream));
        adopted.may_be_captured = may_be_captured;
        adopted
    }

    fn with(
        device: &Arc<Resources>,
        raw: sys::CUstream,
        adopted: Option<Arc<safe::CudaStream>>,
    ) -> Self {
        let (cache, counter) = (StreamCache::new(device.pool.limit_bytes), OnceLock::new());
        Self {
            raw: Handle(raw),
            cache,
            counter,
            device: Arc::clone(device),
            adopted,
            may_be_captured: true,
        }
    }

    /// Gives `body` the driver's handle for this stream, with its context current. This is how a
    /// [launch](backend_api::StreamHandle::launch) queues the user's own kernels.
    pub fn with_handle<R>(
        &self,
        body: impl FnOnce(sys::CUstream) -> Result<R, DriverError>,
    ) -> Result<R> {
        let _current = self.enter()?;
        body(self.raw.0).map_err(|error| describe("the caller's driver call", error))
    }

    pub(crate) fn handle(&self) -> sys::CUstream {
        self.raw.0
    }

    pub(crate) fn enter(&self) -> Result<Current> {
        self.device.context.enter()
    }

    /// How many blocks the card runs at once.
    pub(crate) fn resident_blocks(&self) -> usize {
        self.device.context.multiprocessors * 2048 / THREADS
    }

    /// The stream's words for counting hits.
    pub(crate) fn counter(&self, current: &Current) -> Result<&Counter> {
        if let Some(counter) = self.counter.get() {
            return Ok(counter);
        }
        let idle = self.device.idle_counters.lock().pop();
        let counter = idle.map_or_else(|| Counter::new(self, current), Ok)?;
        if let Err(spare) = self.counter.set(counter) {
            // Another thread was first. The spare may still have its zeroing queued here.
            self.synchronize()?;
            self.device.idle_counters.lock().push(spare);
        }
        self.counter(current)
    }

    /// Queues `kernel` on a grid of `blocks` by `rows`.
    ///
    /// # Safety
    ///
    /// The arguments are valid for the kernel and the grid.
    #[inline]
    pub(crate) unsafe fn launch<A>(
        &self,
        kernel: Kernel<A>,
        [blocks, rows]: [usize; 2],
        arguments: &A,
    ) -> Result<()> {
        let current = self.enter_to_queue()?;
        let function = self.device.context.function(kernel.module, &current)?;
        let mut parameters = [std::ptr::from_ref(arguments).cast_mut().cast()];
        // The driver refuses a grid that is too large; a truncated one would pass.
        let [x, y, threads] = [blocks, rows, THREADS].map(|n| u32::try_from(n).unwrap_or(u32::MAX));
        // SAFETY: zero is a valid attribute.
        let mut overlap: sys::CUlaunchAttribute = unsafe { std::mem::zeroed() };
        overlap.id =
            sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        overlap.value.programmaticStreamSerializationAllowed = 1;
        let config = sys::CUlaunchConfig {
            gridDimX: x,
            gridDimY: y,
            gridDimZ: 1,
            blockDimX: threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            hStream: self.raw.0,
            attrs: &mut overlap,
            numAttrs: self.device.context.overlaps_launches.into(),
        };
        // SAFETY: the caller's promise, and `Kernel<A>` takes one `A`, which the driver copies. Where
        // launches overlap, the kernel was loaded in the form that waits for its predecessor.
        unsafe { call!(cuLaunchKernelEx(&config, function, parameters.as_mut_ptr(), null_mut())) }
    }
}

// SAFETY: a driver stream runs its work in order, and `drop` waits for it.
unsafe impl Stream for CudaStream {
    const QUEUED: bool = true;
    type Event = CudaEvent;

    fn record(&self, timed: bool) -> Result<CudaEvent> {
        let _current = self.enter_outside_capture("record")?;
        let event = CudaEvent::new(&self.device.context, timed)?;
        event.record(self.raw.0).map(|()| event)
    }

    fn wait(&self, event: &CudaEvent) -> Result<()> {
        let current = self.enter()?;
        if self.is_capturing(&current)? {
            // A graph cannot wait for work outside it, so the host does.
            return event.wait();
        }
        // SAFETY: both handles are alive.
        unsafe { call!(cuStreamWaitEvent(self.raw.0, event.raw.0, 0)) }
    }

    fn synchronize(&self) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the stream is alive.
        beside_captures(|| unsafe { call!(cuStreamSynchronize(self.raw.0)) })
    }
}

impl Drop for CudaStream {
    fn drop(&mut self) {
        self.device.pool.free_all(self, self.cache.drain());
        if self.synchronize().is_ok() {
            self.device.idle_counters.lock().extend(self.counter.take());
        }
        if self.adopted.is_none() {
            // SAFETY: the stream is ours, and is not used again.
            self.device.context.release(|| unsafe { call!(cuStreamDestroy_v2(self.raw.0)) });
        }
    }
}

/// The event of [`Cuda`](crate::Cuda).
pub struct CudaEvent {
    raw: Handle<sys::CUevent_st>,
    context: Arc<Context>,
}

impl CudaEvent {
    /// An event that counts as complete until it is recorded.
    pub(crate) fn new(context: &Arc<Context>, timed: bool) -> Result<Self> {
        let flags = if timed {
            CUevent_flags::CU_EVENT_DEFAULT
        } else {
            CUevent_flags::CU_EVENT_DISABLE_TIMING
        };
        let _current = context.enter()?;
        // SAFETY: the context is current.
        let raw = unsafe { fetch!(cuEventCreate(_, flags as u32))? };
        Ok(Self { raw: Handle(raw), context: Arc::clone(context) })
    }

    /// Moves the event to the end of `stream`, a live stream of its context.
    pub(crate) fn record(&self, stream: sys::CUstream) -> Result<()> {
        let _current = self.context.enter()?;
        // SAFETY: both handles are alive.
        unsafe { call!(cuEventRecord(self.raw.0, stream)) }
    }

    /// Holds back `stream`, a live stream of the event's context.
    pub(crate) fn hold(&self, stream: sys::CUstream) -> Result<()> {
        let _current = self.context.enter()?;
        // SAFETY: both handles are alive.
        unsafe { call!(cuStreamWaitEvent(stream, self.raw.0, 0)) }
    }
}

// SAFETY: the driver reports completion truly, and after a fault the context runs nothing more.
unsafe impl RawEvent for CudaEvent {
    fn is_complete(&self) -> Result<bool> {
        let _current = self.context.enter()?;
        // SAFETY: the event is alive.
        beside_captures(|| has_ended("cuEventQuery", unsafe { sys::cuEventQuery(self.raw.0) }))
    }

    fn wait(&self) -> Result<()> {
        let _current = self.context.enter()?;
        // SAFETY: the event is alive.
        beside_captures(|| unsafe { call!(cuEventSynchronize(self.raw.0)) })
    }

    fn duration_since(&self, start: &Self) -> Result<Duration> {
        let _current = self.context.enter()?;
        // SAFETY: both events are alive. cudarc knows this call's name in each CUDA version.
        let milliseconds = unsafe { result::event::elapsed(start.raw.0, self.raw.0) };
        let milliseconds = milliseconds.map_err(|error| describe("cuEventElapsedTime", error))?;
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        // SAFETY: the event is ours; the driver keeps what pending waits still need.
        self.context.release(|| unsafe { call!(cuEventDestroy_v2(self.raw.0)) });
    }
}
