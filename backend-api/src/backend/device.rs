//! A device, and all that every device offers.

use super::{Allocator, Runtime, Stream};
use crate::runtime::pick_visible;
use crate::{DeviceInfo, Error, MemoryStats, Options, Result, StreamGroup, StreamHandle};

/// A processor with memory and streams. Opening one twice gives two devices with their own limits.
///
/// ```
/// use backend_api::{MemoryLimit, prelude::*};
/// use backend_cpu::Cpu;
///
/// let options = Options { memory_limit: MemoryLimit::Bytes(1 << 20), ..Options::default() };
/// let device = Cpu::open_with(0, &options)?;
/// let refused = device.default_stream().zeros::<f32>([1024, 1024]);
/// assert!(matches!(refused, Err(Error::OutOfMemory { .. })));
/// # Ok::<(), Error>(())
/// ```
///
/// # Safety
///
/// [`runtime`](Self::runtime) always returns the same runtime, whose streams can use its
/// allocator's memory.
#[diagnostic::on_unimplemented(note = "`backend_cpu::Cpu` and `backend_cuda::Cuda` are devices")]
pub unsafe trait Device: Sized + Send + Sync + 'static {
    /// The backend's queue of work.
    type Stream: Stream;
    /// The backend's source of memory.
    type Allocator: Allocator<Stream = Self::Stream>;

    /// Every device of this kind, supported or not, in the order of their ordinals.
    fn discover() -> Result<Vec<DeviceInfo>>;

    /// Opens a supported device that [`discover`](Self::discover) found.
    /// Users call [`open_with`](Self::open_with).
    fn create(info: DeviceInfo, options: &Options) -> Result<Self>;

    /// The machinery that the provided methods run on.
    fn runtime(&self) -> &Runtime<Self>;

    /// The devices that a list of ordinals such as `"2,0"` names, in its order. A device's place
    /// in the result is its logical id. The empty list names all.
    fn list(visible: &str) -> Result<Vec<DeviceInfo>> {
        pick_visible(Self::discover()?, visible)
    }

    /// Opens the device whose logical id among [`Options::visible_devices`] is `id`.
    fn open_with(id: usize, options: &Options) -> Result<Self> {
        let visible = Self::list(&options.visible_devices)?;
        let count = visible.len();
        let info = visible.into_iter().nth(id).ok_or(Error::NoSuchDevice { id, count })?;
        Self::create(info.supported()?, options)
    }

    /// What the device is, and where.
    fn info(&self) -> &DeviceInfo {
        &self.runtime().shared.info
    }

    /// The compute stream of the first group.
    fn default_stream(&self) -> &StreamHandle<Self> {
        &self.stream_groups()[0].compute
    }

    /// The [`Options::stream_groups`] groups of streams that the device was opened with.
    fn stream_groups(&self) -> &[StreamGroup<Self>] {
        &self.runtime().groups
    }

    /// A further stream.
    fn new_stream(&self) -> Result<StreamHandle<Self>> {
        self.runtime().new_stream()
    }

    /// Blocks until the work queued on all of the device's streams has ended.
    fn synchronize(&self) -> Result<()> {
        self.runtime().shared.drain().map(drop)
    }

    /// How the device's memory is being used.
    fn memory_stats(&self) -> Result<MemoryStats> {
        let shared = &self.runtime().shared;
        Ok(shared.ledger.stats(shared.allocator.reserved_bytes()?))
    }

    /// Waits for all queued work, then gives memory that is kept for reuse back to the system.
    fn trim(&self) -> Result<()> {
        self.runtime().shared.trim()
    }
}
