//! The machinery that backends share: handles, ordering, accounting and notices.

mod arg_array;
mod buffer;
mod event;
mod handle;
mod info;
mod launch;
mod ledger;
mod notifier;
mod options;
mod order;

use std::sync::{Arc, Weak};

pub use arg_array::{ArgArray, ArgArrayParam};
pub(crate) use buffer::Buffer;
pub use event::{Completion, Event};
pub use handle::{StreamGroup, StreamHandle};
pub(crate) use info::pick_visible;
pub use info::{DeviceInfo, Platform};
pub use launch::{Input, Launch, Output};
pub use ledger::MemoryStats;
pub use options::{MemoryLimit, Options};
pub(crate) use order::{Owner, Tracker};
use parking_lot::Mutex;

use crate::transfer::Feeds;
use crate::{Allocator, Device, Result};

/// All that a [`Device`] needs besides its primitives. A backend makes one when it opens a device.
pub struct Runtime<D: Device> {
    pub(crate) shared: Arc<Shared<D>>,
    pub(crate) groups: Vec<StreamGroup<D>>,
    pub(crate) feeds: Mutex<Feeds<D>>,
    create_stream: Box<dyn Fn() -> Result<D::Stream> + Send + Sync>,
}

/// The part of a device that its streams and tensors keep alive. It holds none of them.
pub(crate) struct Shared<D: Device> {
    pub info: DeviceInfo,
    pub allocator: D::Allocator,
    pub ledger: ledger::Ledger,
    sync_every_op: bool,
    notifier: notifier::Notifier<D>,
    streams: Mutex<Vec<Weak<handle::Core<D>>>>,
}

impl<D: Device> Runtime<D> {
    /// Makes the runtime, and with `create_stream` the stream groups that `options` ask for.
    pub fn new(
        info: DeviceInfo,
        options: &Options,
        allocator: D::Allocator,
        create_stream: impl Fn() -> Result<D::Stream> + Send + Sync + 'static,
    ) -> Result<Self> {
        options.check()?;
        let shared = Arc::new(Shared {
            ledger: ledger::Ledger::new(options.memory_limit.bytes_of(info.memory_bytes)),
            info,
            allocator,
            sync_every_op: options.sync_every_op,
            notifier: notifier::Notifier::new(),
            streams: Mutex::default(),
        });
        let feeds = Mutex::new(Feeds::new(options.feed_capacity));
        let mut runtime =
            Self { shared, groups: Vec::new(), feeds, create_stream: Box::new(create_stream) };
        for _ in 0..options.stream_groups {
            runtime.groups.push(StreamGroup {
                compute: runtime.new_stream()?,
                host_to_device: runtime.new_stream()?,
                device_to_host: runtime.new_stream()?,
                device_to_device: runtime.new_stream()?,
            });
        }
        Ok(runtime)
    }

    pub(crate) fn new_stream(&self) -> Result<StreamHandle<D>> {
        // SAFETY: `Device` requires that the runtime's own streams can use its allocator's memory.
        Ok(unsafe { self.adopt((self.create_stream)()?) })
    }

    /// Makes `stream` one of the device's.
    ///
    /// # Safety
    ///
    /// The stream can use the memory of this runtime's allocator.
    pub unsafe fn adopt(&self, stream: D::Stream) -> StreamHandle<D> {
        let handle = StreamHandle::new(stream, Arc::clone(&self.shared));
        let mut streams = self.shared.streams.lock();
        streams.retain(|stream| stream.strong_count() > 0);
        streams.push(Arc::downgrade(&handle.0));
        handle
    }
}

impl<D: Device> Shared<D> {
    /// Synchronizes every stream, and returns them.
    pub(crate) fn drain(&self) -> Result<Vec<StreamHandle<D>>> {
        let streams: Vec<_> =
            self.streams.lock().iter().filter_map(Weak::upgrade).map(StreamHandle).collect();
        streams.iter().try_for_each(StreamHandle::synchronize)?;
        Ok(streams)
    }

    pub(crate) fn trim(&self) -> Result<()> {
        let streams = self.drain()?;
        self.allocator.trim(&streams.iter().map(StreamHandle::raw).collect::<Vec<_>>())
    }

    /// Runs `allocate`, and again after pending frees and the caches have given all they can.
    pub(crate) fn allocate_or_trim<B>(
        &self,
        allocate: impl Fn(&D::Allocator) -> Result<Option<B>>,
    ) -> Result<Option<B>> {
        if let Some(block) = allocate(&self.allocator)? {
            return Ok(Some(block));
        }
        self.trim()?;
        allocate(&self.allocator)
    }
}
