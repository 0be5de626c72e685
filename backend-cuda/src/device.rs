//! Opening a card.

use std::sync::Arc;

use backend_api::backend::Runtime;
use backend_api::support::Crew;
use backend_api::{Backend, Device, DeviceInfo, Error, Options, Platform, Result, StreamHandle};
use cudarc::driver::{self as safe, CudaContext};
use parking_lot::Mutex;

use crate::allocator::Pool;
use crate::context::Context;
use crate::counter::Counter;
use crate::staging::Staging;
use crate::{CudaAllocator, CudaStream, discovery, driver};

/// An NVIDIA GPU as a device.
pub struct Cuda {
    runtime: Runtime<Self>,
    pub(crate) resources: Arc<Resources>,
}

/// What the streams of one device share.
pub(crate) struct Resources {
    pub context: Arc<Context>,
    pub pool: Pool,
    pub staging: Staging,
    /// Those of dropped streams. Freeing one would wait for the whole card.
    pub idle_counters: Mutex<Vec<Counter>>,
}

impl Cuda {
    /// The id of this backend.
    pub const PLATFORM: Platform = Platform("cuda");

    /// Opens the card with this ordinal, with the default [`Options`], in its primary context.
    /// Where there is no driver, that is an error.
    pub fn open(ordinal: usize) -> Result<Self> {
        Self::open_with(ordinal, &Options::default())
    }

    /// Opens the card of the caller's cudarc `context`, in that context.
    pub fn adopt(context: &Arc<CudaContext>, options: &Options) -> Result<Self> {
        let info = discovery::info(context.ordinal())?.supported()?;
        Self::new(info, options, Context::adopt(context)?)
    }

    /// Makes the caller's cudarc `stream` one of this device's, so that both libraries' work runs
    /// in one order. While it is being captured in a graph, calls on it are errors.
    ///
    /// cudarc's per-thread stream is another stream on each thread. The legacy default stream,
    /// which is ordered with all of them, stands in for it.
    pub fn adopt_stream(&self, stream: &Arc<safe::CudaStream>) -> Result<StreamHandle<Self>> {
        self.adopted(stream, false)
    }

    /// As [`adopt_stream`](Self::adopt_stream), but the `_into` forms with a
    /// [`Scratch`](backend_api::Scratch) can be captured on it. To capture work on borrowed cudarc
    /// memory, turn off its context's event tracking first, as cudarc itself requires.
    ///
    /// # Safety
    ///
    /// The library does not see a graph run, so the caller keeps its rules for it:
    ///
    /// - The operands of a captured call outlive the graph's last run.
    /// - A captured selection is used only in the graph, or after a run of it.
    /// - The graph runs on this stream. Other streams use its operands only between runs, ordered
    ///   with them by [`record`](StreamHandle::record) and [`wait`](StreamHandle::wait).
    pub unsafe fn adopt_stream_for_capture(
        &self,
        stream: &Arc<safe::CudaStream>,
    ) -> Result<StreamHandle<Self>> {
        self.adopted(stream, true)
    }

    fn adopted(
        &self,
        stream: &Arc<safe::CudaStream>,
        may_be_captured: bool,
    ) -> Result<StreamHandle<Self>> {
        self.check_context(stream.context())?;
        let stream = CudaStream::adopt(&self.resources, Arc::clone(stream), may_be_captured);
        // SAFETY: the stream is in this device's context.
        Ok(unsafe { self.runtime.adopt(stream) })
    }

    pub(crate) fn check_context(&self, context: &CudaContext) -> Result<()> {
        if context.cu_ctx() == self.resources.context.raw.0 {
            return Ok(());
        }
        let owner = format!("another context on cuda:{}", context.ordinal());
        Err(Error::WrongDevice { owner, user: self.info().to_string() })
    }

    fn new(info: DeviceInfo, options: &Options, context: Arc<Context>) -> Result<Self> {
        let limit_bytes = options.memory_limit.bytes_of(info.memory_bytes);
        let resources = Arc::new(Resources {
            pool: Pool::new(&context, limit_bytes, options.reuse_memory)?,
            staging: Staging::new(crew(options.threads)),
            idle_counters: Mutex::default(),
            context,
        });
        let shared = Arc::clone(&resources);
        let allocator = CudaAllocator::new(Arc::clone(&resources));
        let runtime = Runtime::new(info, options, allocator, move || CudaStream::new(&shared))?;
        Ok(Self { runtime, resources })
    }
}

// SAFETY: there is one runtime, whose streams and pool are in one context.
unsafe impl Device for Cuda {
    type Stream = CudaStream;
    type Allocator = CudaAllocator;

    fn discover() -> Result<Vec<DeviceInfo>> {
        (0..driver::device_count()?).map(discovery::info).collect()
    }

    fn create(info: DeviceInfo, options: &Options) -> Result<Self> {
        driver::device_count()?;
        let context = Context::primary(info.ordinal)?;
        Self::new(info, options, context)
    }

    fn runtime(&self) -> &Runtime<Self> {
        &self.runtime
    }
}

impl Backend for Cuda {}

/// The threads that fill and empty the staging memory.
fn crew(threads: usize) -> Crew {
    /// More than this cannot speed up the bus, and only queue for the driver.
    const MAX_THREADS: usize = 12;
    let start = |helpers| rayon::ThreadPoolBuilder::new().num_threads(helpers).build().ok();
    Crew::new(threads.min(MAX_THREADS), start, |pool, job| pool.spawn(job))
}
