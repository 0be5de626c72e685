//! Points in a stream that can be polled, waited for, timed and awaited.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;

use super::StreamHandle;
use super::notifier::Notice;
use super::order::Fence;
use crate::backend::RawEvent;
use crate::{Device, Result, Stream};

/// The end of the work that a stream held when it was [recorded](StreamHandle::record).
/// It can be `.await`ed under any executor.
///
/// ```
/// use backend_api::prelude::*;
///
/// let device = backend_cpu::Cpu::new();
/// let stream = device.default_stream();
/// let start = stream.record()?;
/// let _zeros = stream.zeros::<f32>([1024])?;
/// let end = stream.record()?;
///
/// let (sender, receiver) = std::sync::mpsc::channel();
/// end.on_complete(move |status| sender.send(status).unwrap());
/// receiver.recv().unwrap()?;
/// println!("took {:?}", end.duration_since(&start)?);
/// # Ok::<(), Error>(())
/// ```
pub struct Event<D: Device> {
    fence: Arc<Fence<D>>,
    stream: StreamHandle<D>,
}

impl<D: Device> Event<D> {
    pub(super) fn new(stream: StreamHandle<D>, fence: Arc<Fence<D>>) -> Self {
        Self { fence, stream }
    }

    /// An event that is not asked for its time, which is cheaper for the device.
    pub(crate) fn untimed(stream: &StreamHandle<D>) -> Result<Self> {
        Ok(Self::new(stream.clone(), stream.fence(false)?))
    }

    /// Whether the work has ended, or its failure. Never blocks.
    pub fn is_complete(&self) -> Result<bool> {
        let complete = self.raw().is_complete()?;
        if complete {
            self.stream.0.timeline.finished_up_to(self.fence.ticket);
        }
        Ok(complete)
    }

    /// Blocks until the work has ended.
    pub fn wait(&self) -> Result<()> {
        self.raw().wait().map(|()| self.stream.0.timeline.finished_up_to(self.fence.ticket))
    }

    /// Waits for both events, and returns the time from `start` to this one, or zero if `start`
    /// came later.
    pub fn duration_since(&self, start: &Self) -> Result<Duration> {
        start.wait()?;
        self.wait()?;
        self.raw().duration_since(start.raw())
    }

    /// Has `callback` run once with the work's status after it ends.
    ///
    /// The device's callbacks run one at a time on a worker thread, and hold up no stream and no
    /// future. One that panics does not stop the rest.
    pub fn on_complete(&self, callback: impl FnOnce(Result<()>) + Send + 'static) {
        self.notify(Notice::Callback(Box::new(callback)));
    }

    fn notify(&self, notice: Notice) {
        self.stream.shared().notifier.watch(self.clone(), notice);
    }

    pub(super) fn raw(&self) -> &<D::Stream as Stream>::Event {
        &self.fence.event
    }

    /// The stream's id and a number that rises along it.
    pub(super) fn place(&self) -> (u64, u64) {
        (self.stream.0.timeline.id, self.fence.ticket)
    }
}

impl<D: Device> Clone for Event<D> {
    fn clone(&self) -> Self {
        Self::new(self.stream.clone(), Arc::clone(&self.fence))
    }
}

impl<D: Device> fmt::Debug for Event<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "event on {:?}", self.stream)
    }
}

impl<D: Device> IntoFuture for Event<D> {
    type Output = Result<()>;
    type IntoFuture = Completion<D>;

    fn into_future(self) -> Completion<D> {
        Completion { event: self, state: None }
    }
}

/// The future of an [`Event`].
#[must_use = "futures do nothing unless awaited"]
pub struct Completion<D: Device> {
    pub(crate) event: Event<D>,
    /// Shared with the notifier, from the first poll that found the work unfinished.
    state: Option<Arc<Mutex<State>>>,
}

enum State {
    Waiting(Waker),
    Ended(Result<()>),
}

impl<D: Device> Future for Completion<D> {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if let Some(state) = &self.state {
            match &mut *state.lock() {
                State::Ended(status) => return Poll::Ready(status.clone()),
                State::Waiting(waker) => waker.clone_from(context.waker()),
            }
        } else if self.event.is_complete()? {
            return Poll::Ready(Ok(()));
        } else {
            let state = Arc::new(Mutex::new(State::Waiting(context.waker().clone())));
            self.state = Some(Arc::clone(&state));
            self.event.notify(Notice::Wake(Box::new(move |status| {
                let before = std::mem::replace(&mut *state.lock(), State::Ended(status));
                if let State::Waiting(waker) = before {
                    waker.wake();
                }
            })));
        }
        Poll::Pending
    }
}
