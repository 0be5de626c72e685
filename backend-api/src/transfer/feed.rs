//! Bounded queues of shaped buffers.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Device, Error, Result, ShapedBuffer};

/// How long a call on a [`Feed`] blocks for room or for an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Until it succeeds or the feed is closed.
    Forever,
    /// Not at all.
    Never,
    /// At most this long.
    For(Duration),
}

/// A device's [infeed](crate::TransferManager::infeed) or [outfeed](crate::TransferManager::outfeed):
/// first in, first out, bounded, and usable from any thread. Clones are the same feed.
pub struct Feed<D: Device>(Arc<Queue<D>>);

struct Queue<D: Device> {
    state: Mutex<State<D>>,
    changed: Condvar,
    capacity: usize,
}

struct State<D: Device> {
    items: VecDeque<ShapedBuffer<D>>,
    closed: bool,
}

/// An item that a [`Feed`] did not take, and why. `?` turns it into its [`Error`].
pub struct Unsent<D: Device> {
    /// The item, unchanged.
    pub item: Box<ShapedBuffer<D>>,
    /// [`Error::FeedFull`] or [`Error::FeedClosed`].
    pub error: Error,
}

/// The items that were in the feeds at a [reset](crate::TransferManager::reset), oldest first.
#[derive(Debug)]
pub struct Undelivered<D: Device> {
    /// From the infeed.
    pub infeed: Vec<ShapedBuffer<D>>,
    /// From the outfeed.
    pub outfeed: Vec<ShapedBuffer<D>>,
}

impl<D: Device> Feed<D> {
    fn new(capacity: usize) -> Self {
        let state = Mutex::new(State { items: VecDeque::new(), closed: false });
        Self(Arc::new(Queue { state, changed: Condvar::new(), capacity }))
    }

    /// Adds `item`, blocking until there is room.
    pub fn send(&self, item: ShapedBuffer<D>) -> Result<(), Unsent<D>> {
        self.send_within(item, Wait::Forever)
    }

    /// Adds `item` if there is room now.
    pub fn try_send(&self, item: ShapedBuffer<D>) -> Result<(), Unsent<D>> {
        self.send_within(item, Wait::Never)
    }

    /// Adds `item` if there is room within `timeout`.
    pub fn send_timeout(&self, item: ShapedBuffer<D>, timeout: Duration) -> Result<(), Unsent<D>> {
        self.send_within(item, Wait::For(timeout))
    }

    /// Takes the oldest item, blocking until there is one.
    pub fn recv(&self) -> Result<ShapedBuffer<D>> {
        self.recv_if(Wait::Forever, |_| Ok(()))
    }

    /// Takes the oldest item if there is one now.
    pub fn try_recv(&self) -> Result<ShapedBuffer<D>> {
        self.recv_if(Wait::Never, |_| Ok(()))
    }

    /// Takes the oldest item if there is one within `timeout`.
    pub fn recv_timeout(&self, timeout: Duration) -> Result<ShapedBuffer<D>> {
        self.recv_if(Wait::For(timeout), |_| Ok(()))
    }

    /// Refuses further items and wakes every waiter. The items in the feed can still be taken.
    pub fn close(&self) {
        self.change(self.0.state.lock(), |state| state.closed = true);
    }

    pub(crate) fn send_within(&self, item: ShapedBuffer<D>, wait: Wait) -> Result<(), Unsent<D>> {
        let capacity = self.0.capacity;
        let state = self.wait_until(wait, |state| state.items.len() < capacity);
        if state.closed || state.items.len() >= capacity {
            let error = if state.closed { Error::FeedClosed } else { Error::FeedFull { capacity } };
            return Err(Unsent { item: Box::new(item), error });
        }
        self.change(state, |state| state.items.push_back(item));
        Ok(())
    }

    /// Takes the oldest item if it passes `check`.
    pub(crate) fn recv_if(
        &self,
        wait: Wait,
        check: impl FnOnce(&ShapedBuffer<D>) -> Result<()>,
    ) -> Result<ShapedBuffer<D>> {
        let state = self.wait_until(wait, |state| !state.items.is_empty());
        state.items.front().map(check).transpose()?;
        let lack = if state.closed { Error::FeedClosed } else { Error::FeedEmpty };
        self.change(state, |state| state.items.pop_front()).ok_or(lack)
    }

    /// Makes an item that was taken but not delivered the oldest again.
    pub(crate) fn put_back(&self, item: ShapedBuffer<D>) {
        self.change(self.0.state.lock(), |state| state.items.push_front(item));
    }

    /// The state once it is `ready`, or closed, or the wait is over.
    fn wait_until(
        &self,
        wait: Wait,
        ready: impl Fn(&State<D>) -> bool,
    ) -> MutexGuard<'_, State<D>> {
        let deadline = match wait {
            Wait::Forever => None,
            Wait::Never => Some(Instant::now()),
            Wait::For(timeout) => Instant::now().checked_add(timeout),
        };
        let mut state = self.0.state.lock();
        let blocked = |state: &mut State<D>| !state.closed && !ready(state);
        match deadline {
            None => self.0.changed.wait_while(&mut state, blocked),
            Some(deadline) => _ = self.0.changed.wait_while_until(&mut state, blocked, deadline),
        }
        state
    }

    fn change<R>(
        &self,
        mut state: MutexGuard<'_, State<D>>,
        change: impl FnOnce(&mut State<D>) -> R,
    ) -> R {
        self.0.changed.notify_all();
        change(&mut state)
    }
}

impl<D: Device> Clone for Feed<D> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<D: Device> From<Unsent<D>> for Error {
    fn from(unsent: Unsent<D>) -> Self {
        unsent.error
    }
}

impl<D: Device> fmt::Debug for Unsent<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} was not sent: {}", self.item, self.error)
    }
}

/// A device's two feeds. They close with it, so that no waiter outlives it.
pub(crate) struct Feeds<D: Device> {
    pub infeed: Feed<D>,
    pub outfeed: Feed<D>,
}

impl<D: Device> Feeds<D> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { infeed: Feed::new(capacity), outfeed: Feed::new(capacity) }
    }

    pub(crate) fn renew(&mut self) -> Undelivered<D> {
        let [infeed, outfeed] = [&mut self.infeed, &mut self.outfeed].map(|feed| {
            let old = std::mem::replace(feed, Feed::new(feed.0.capacity));
            old.close();
            std::iter::from_fn(|| old.try_recv().ok()).collect()
        });
        Undelivered { infeed, outfeed }
    }
}

impl<D: Device> Drop for Feeds<D> {
    fn drop(&mut self) {
        self.infeed.close();
        self.outfeed.close();
    }
}
