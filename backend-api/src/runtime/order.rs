//! Automatic ordering between streams.
//!
//! Each stream numbers its calls with tickets, and each allocation remembers the tickets of its
//! last writer and its readers. A ticket is drawn after the work is queued, so an event recorded
//! later is behind it. Borrowing keeps writers apart from all other users of an allocation, so no
//! lock is held while work is queued.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::StreamHandle;
use crate::backend::{Access, Foreign, RawEvent};
use crate::{Device, Error, Result, Stream};

/// How long a list of fences, waits or readers grows before its stale entries are sought.
const PRUNE_AT: usize = 32;

/// An event, and the last ticket that it is known to follow.
pub(super) struct Fence<D: Device> {
    pub ticket: u64,
    pub event: <D::Stream as Stream>::Event,
}

/// What is known about the progress of one stream.
pub(super) struct Timeline<D: Device> {
    pub id: u64,
    issued: AtomicU64,
    /// The host has seen the work up to this ticket end.
    finished: AtomicU64,
    /// Recorded events, by rising ticket. Waiting for the first that will do keeps a consumer
    /// from waiting for work that was queued after its input.
    fences: Mutex<VecDeque<Arc<Fence<D>>>>,
    /// For other streams, by id: the ticket that this one already waits for.
    awaited: Mutex<Vec<(u64, u64)>>,
}

impl<D: Device> Timeline<D> {
    pub(super) fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            issued: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            fences: Mutex::default(),
            awaited: Mutex::default(),
        }
    }

    /// Runs `wait`, which blocks until the work queued before it has ended.
    pub(super) fn finish(&self, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        if !D::Stream::QUEUED {
            return wait();
        }
        let issued = self.issued.load(Acquire);
        wait().map(|()| self.finished_up_to(issued))
    }

    pub(super) fn finished_up_to(&self, ticket: u64) {
        self.finished.fetch_max(ticket, AcqRel);
    }
}

/// One call's use of some memory.
pub(super) struct Use<D: Device> {
    pub stream: StreamHandle<D>,
    ticket: u64,
}

impl<D: Device> Clone for Use<D> {
    fn clone(&self) -> Self {
        Self { stream: self.stream.clone(), ticket: self.ticket }
    }
}

impl<D: Device> Use<D> {
    fn is_known_finished(&self) -> bool {
        self.ticket <= self.stream.0.timeline.finished.load(Acquire)
    }

    /// The earliest event behind this use, recorded now if there is none.
    fn fence(&self) -> Result<Arc<Fence<D>>> {
        let fences = self.stream.0.timeline.fences.lock();
        let recorded = fences.get(fences.partition_point(|f| f.ticket < self.ticket)).cloned();
        drop(fences);
        recorded.map_or_else(|| self.stream.fence(false), Ok)
    }
}

/// The calls that later users of some memory must follow.
pub(crate) struct Usage<D: Device>(Mutex<Uses<D>>);

pub(super) struct Uses<D: Device> {
    writer: Option<Use<D>>,
    /// The last read on each stream since the write. Each of them follows the write.
    readers: SmallVec<[Use<D>; 1]>,
}

impl<D: Device> Usage<D> {
    pub(super) fn written_by(writer: Option<Use<D>>) -> Self {
        Self(Mutex::new(Uses { writer, readers: SmallVec::new() }))
    }

    /// The uses that everything so far has ended with.
    pub(super) fn last_uses(&mut self) -> &[Use<D>] {
        self.0.get_mut().before(Access::Write)
    }

    fn order(&self, stream: &StreamHandle<D>, access: Access) -> Result<()> {
        self.0.lock().before(access).iter().try_for_each(|earlier| stream.follow(earlier))
    }

    fn note(&self, now: &Use<D>, access: Access) {
        // Dropping the last handle of a stream waits for it, so that is left until after the lock.
        let mut replaced = SmallVec::<[Use<D>; 2]>::new();
        let mut uses = self.0.lock();
        let Uses { writer, readers } = &mut *uses;
        if access == Access::Write {
            replaced.extend(readers.drain(..).chain(writer.replace(now.clone())));
        } else if let Some(reader) = readers.iter_mut().find(|reader| reader.stream == now.stream) {
            reader.ticket = reader.ticket.max(now.ticket);
        } else {
            if readers.len() >= PRUNE_AT {
                let ended = |reader: &Use<D>| {
                    reader.fence().and_then(|fence| fence.event.is_complete()) == Ok(true)
                };
                let (stale, live) = readers.drain(..).partition::<Vec<_>, _>(ended);
                replaced.extend(stale);
                readers.extend(live);
            }
            readers.push(now.clone());
        }
    }
}

impl<D: Device> Uses<D> {
    /// What an access must follow.
    fn before(&self, access: Access) -> &[Use<D>] {
        match access {
            Access::Write if !self.readers.is_empty() => &self.readers,
            _ => self.writer.as_slice(),
        }
    }
}

/// Who orders the uses of an operand's memory.
pub(crate) enum Tracker<'a, D: Device> {
    /// We do. Host memory borrowed by a backend that is not queued has no usages.
    Own(&'a [Usage<D>]),
    Foreign(&'a dyn Foreign<D::Stream>),
}

/// The device and the tracker of an operand's memory.
pub(crate) struct Owner<'a, D: Device> {
    /// A stream of the device.
    pub home: &'a StreamHandle<D>,
    pub tracker: Tracker<'a, D>,
}

impl<D: Device> Copy for Tracker<'_, D> {}
impl<D: Device> Clone for Tracker<'_, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D: Device> Copy for Owner<'_, D> {}
impl<D: Device> Clone for Owner<'_, D> {
    fn clone(&self) -> Self {
        *self
    }
}

/// The operands of work that may have been queued. They are marked even if it fails or panics.
struct Pending<'a, D: Device> {
    stream: &'a StreamHandle<D>,
    reads: &'a [Owner<'a, D>],
    writes: &'a [Owner<'a, D>],
}

impl<'a, D: Device> Pending<'a, D> {
    fn operands(&self) -> impl Iterator<Item = (Tracker<'a, D>, Access)> + use<'a, D> {
        let reads = self.reads.iter().map(|owner| (owner.tracker, Access::Read));
        reads.chain(self.writes.iter().map(|owner| (owner.tracker, Access::Write)))
    }
}

impl<D: Device> Drop for Pending<'_, D> {
    fn drop(&mut self) {
        let now = self.stream.draw_ticket();
        for (tracker, access) in self.operands() {
            match tracker {
                Tracker::Own(usages) => usages.iter().for_each(|usage| usage.note(&now, access)),
                Tracker::Foreign(foreign) => {
                    // SAFETY: `submit` takes written operands from exclusive borrows.
                    if unsafe { foreign.release(self.stream.raw(), access) }.is_err() {
                        // The owner cannot wait, so the host does. If that fails too, the stream
                        // is dead and says so at its next wait.
                        let _ = self.stream.synchronize();
                    }
                }
            }
        }
    }
}

impl<D: Device> StreamHandle<D> {
    /// Queues `work` after the earlier users of its operands, and ahead of their later users.
    /// The caller borrows the `writes` exclusively.
    #[inline]
    pub(crate) fn submit<R>(
        &self,
        reads: &[Owner<'_, D>],
        writes: &[Owner<'_, D>],
        work: impl FnOnce(&D::Stream) -> Result<R>,
    ) -> Result<R> {
        reads.iter().chain(writes).try_for_each(|owner| self.check_device(owner))?;
        self.submit_across(reads, writes, work)
    }

    /// As [`submit`](Self::submit), for operands on any device.
    #[inline]
    pub(crate) fn submit_across<R>(
        &self,
        reads: &[Owner<'_, D>],
        writes: &[Owner<'_, D>],
        work: impl FnOnce(&D::Stream) -> Result<R>,
    ) -> Result<R> {
        if !D::Stream::QUEUED {
            return work(self.raw());
        }
        let pending = self.order(reads, writes)?;
        let result = work(self.raw())?;
        drop(pending);
        if self.shared().sync_every_op {
            self.synchronize()?;
        }
        Ok(result)
    }

    fn order<'a>(
        &'a self,
        reads: &'a [Owner<'a, D>],
        writes: &'a [Owner<'a, D>],
    ) -> Result<Pending<'a, D>> {
        // Until every wait is queued, this call must not replace the uses that it should follow.
        let pending = std::mem::ManuallyDrop::new(Pending { stream: self, reads, writes });
        for (tracker, access) in pending.operands() {
            match tracker {
                Tracker::Own(usages) => usages.iter().try_for_each(|u| u.order(self, access))?,
                // SAFETY: `submit` takes written operands from exclusive borrows.
                Tracker::Foreign(foreign) => unsafe { foreign.acquire(self.raw(), access)? },
            }
        }
        Ok(std::mem::ManuallyDrop::into_inner(pending))
    }

    pub(crate) fn check_device(&self, operand: &Owner<'_, D>) -> Result<()> {
        if self.shares_device_with(operand.home) {
            return Ok(());
        }
        let (theirs, ours) = (operand.home.device_info(), self.device_info());
        let user =
            if theirs == ours { format!("another opening of {ours}") } else { ours.to_string() };
        Err(Error::WrongDevice { owner: theirs.to_string(), user })
    }

    pub(super) fn draw_ticket(&self) -> Use<D> {
        Use { stream: self.clone(), ticket: self.0.timeline.issued.fetch_add(1, AcqRel) + 1 }
    }

    /// Records an event behind the work queued so far.
    pub(super) fn fence(&self, timed: bool) -> Result<Arc<Fence<D>>> {
        let timeline = &self.0.timeline;
        let ticket = timeline.issued.load(Acquire);
        let fence = Arc::new(Fence { ticket, event: self.raw().record(timed)? });
        let mut fences = timeline.fences.lock();
        if fences.back().is_none_or(|last| last.ticket < ticket) {
            while fences.len() >= PRUNE_AT && fences[0].event.is_complete() == Ok(true) {
                timeline.finished_up_to(fences[0].ticket);
                fences.pop_front();
            }
            fences.push_back(Arc::clone(&fence));
        }
        Ok(fence)
    }

    /// Holds later work back until `earlier` has ended, unless that is already certain.
    pub(super) fn follow(&self, earlier: &Use<D>) -> Result<()> {
        if earlier.stream == *self || earlier.is_known_finished() {
            return Ok(());
        }
        let (awaited, other) = (&self.0.timeline.awaited, earlier.stream.0.timeline.id);
        if awaited.lock().iter().any(|&(id, ticket)| id == other && ticket >= earlier.ticket) {
            return Ok(());
        }
        let fence = earlier.fence()?;
        self.raw().wait(&fence.event)?;
        let mut awaited = awaited.lock();
        awaited.retain(|&(id, _)| id != other);
        awaited.insert(0, (other, fence.ticket));
        awaited.truncate(PRUNE_AT);
        Ok(())
    }
}
