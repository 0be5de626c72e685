//! Queues of work, and the events that order them.

use std::time::Duration;

use crate::Result;

/// A backend's queue of work. Users hold it through a [`StreamHandle`](crate::StreamHandle).
///
/// # Safety
///
/// Work takes effect in the order in which the calls that queued it returned, from whichever
/// threads they came. Dropping the stream waits for its work.
pub unsafe trait Stream: Send + Sync + 'static {
    /// Whether work can outlive the call that queued it. `false` promises that it cannot, and
    /// that the device's addresses are host pointers; no ordering is then tracked.
    const QUEUED: bool;

    /// A point in a stream.
    type Event: RawEvent;

    /// Marks the end of the work queued so far. Only `timed` events are asked for their time.
    fn record(&self, timed: bool) -> Result<Self::Event>;

    /// Holds later work back until `event`, of any stream of any device. The host does not wait.
    fn wait(&self, event: &Self::Event) -> Result<()>;

    /// Blocks until the work queued so far has ended, and reports its failure.
    fn synchronize(&self) -> Result<()>;
}

/// A backend's event. Users hold it through an [`Event`](crate::Event).
///
/// # Safety
///
/// It reports completion only when the work before it has ended and its effects are visible to
/// the calling thread, and failure only when that work touches memory no more.
pub unsafe trait RawEvent: Send + Sync + 'static {
    /// Whether the work before the event has ended. Polling alone must lead to `true`.
    fn is_complete(&self) -> Result<bool>;

    /// Blocks until the work before the event has ended.
    fn wait(&self) -> Result<()>;

    /// The time from `start` to this event, or zero if that came later. Both are complete.
    fn duration_since(&self, start: &Self) -> Result<Duration>;
}

/// How work uses a piece of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It only reads.
    Read,
    /// It writes, and may read.
    Write,
}

/// Memory that another library owns and orders. See [`View::from_raw`](crate::View::from_raw).
///
/// Both methods run around every operation, since a borrow can end without running any code.
pub trait Foreign<S>: Sync {
    /// Makes `stream` wait for the owner's work on the memory.
    ///
    /// # Safety
    ///
    /// [`Access::Write`] comes from the holder of an exclusive borrow of the memory.
    unsafe fn acquire(&self, stream: &S, access: Access) -> Result<()>;

    /// Makes the owner's later work, and its freeing of the memory, wait for `stream`.
    ///
    /// # Safety
    ///
    /// As for [`acquire`](Self::acquire).
    unsafe fn release(&self, stream: &S, access: Access) -> Result<()>;
}
