//! The stream that users hold.

use std::fmt;
use std::sync::Arc;

use super::order::Timeline;
use super::{Event, Shared};
use crate::ops::Guesses;
use crate::{Device, DeviceInfo, Result, Stream};

/// A queue of work on one device. Clones are the same stream.
///
/// A call is ordered after every call on the stream that has returned, and after the work on other
/// streams that used its operands. A failure of queued work appears at the call or at the next wait.
///
/// ```
/// use backend_api::prelude::*;
///
/// let device = backend_cpu::Cpu::new();
/// let streams = &device.stream_groups()[0];
/// let input = streams.host_to_device.upload(&[4, 5], [2])?;
/// let tiled = input.tile(&streams.compute, [2])?; // waits for the upload by itself
/// assert_eq!(streams.device_to_host.download(&tiled)?, [4, 5, 4, 5]);
/// # Ok::<(), Error>(())
/// ```
pub struct StreamHandle<D: Device>(pub(super) Arc<Core<D>>);

pub(super) struct Core<D: Device> {
    pub raw: D::Stream,
    pub timeline: Timeline<D>,
    pub guesses: Guesses,
    pub shared: Arc<Shared<D>>,
}

/// Four streams, so that copies in each direction overlap with computing.
#[derive(Debug)]
pub struct StreamGroup<D: Device> {
    /// For operations.
    pub compute: StreamHandle<D>,
    /// For uploads.
    pub host_to_device: StreamHandle<D>,
    /// For downloads.
    pub device_to_host: StreamHandle<D>,
    /// For copies within and between devices.
    pub device_to_device: StreamHandle<D>,
}

impl<D: Device> StreamHandle<D> {
    pub(super) fn new(raw: D::Stream, shared: Arc<Shared<D>>) -> Self {
        Self(Arc::new(Core { raw, timeline: Timeline::new(), guesses: Guesses::default(), shared }))
    }

    /// Blocks until the work queued so far has ended.
    pub fn synchronize(&self) -> Result<()> {
        self.0.timeline.finish(|| self.raw().synchronize())
    }

    /// Marks the end of the work queued so far.
    pub fn record(&self) -> Result<Event<D>> {
        Ok(Event::new(self.clone(), self.fence(true)?))
    }

    /// Holds later work back until `event`. The host does not wait.
    pub fn wait(&self, event: &Event<D>) -> Result<()> {
        self.raw().wait(event.raw())
    }

    /// The stream's device.
    pub fn device_info(&self) -> &DeviceInfo {
        &self.0.shared.info
    }

    /// The backend's own stream.
    pub fn raw(&self) -> &D::Stream {
        &self.0.raw
    }

    pub(crate) fn shared(&self) -> &Shared<D> {
        &self.0.shared
    }

    pub(crate) fn guesses(&self) -> &Guesses {
        &self.0.guesses
    }

    pub(crate) fn shares_device_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.shared, &other.0.shared)
    }
}

impl<D: Device> Clone for StreamHandle<D> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<D: Device> PartialEq for StreamHandle<D> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<D: Device> fmt::Debug for StreamHandle<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stream {} of {}", self.0.timeline.id, self.device_info())
    }
}
