//! Copies of ordinary host memory, through a bounded set of pinned slots on several threads.
//!
//! Each thread holds up to two slots, so that it fills one while the bus empties the other. It only
//! ever waits for its own stream: with no slot to be had, it lets the driver do the staging.

use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::copy_nonoverlapping;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use backend_api::backend::{Address, Block, Pieces, RawEvent};
use backend_api::support::Crew;
use backend_api::{Result, Stream};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::allocator::PinnedBlock;
use crate::driver::call;
use crate::{CudaEvent, CudaStream};

const SLOT_BYTES: usize = 2 << 20;
/// 96 MiB in all.
const MAX_SLOTS: usize = 48;
/// A smaller chunk would cost more in driver calls than its overlap saves.
const MIN_CHUNK_BYTES: usize = 256 << 10;

pub(crate) struct Staging {
    /// The slots that no thread holds, oldest first. Their last copies may still be running.
    idle: Mutex<VecDeque<Slot>>,
    slots: AtomicUsize,
    crew: Crew,
}

struct Slot {
    /// Behind the last copy that used the memory.
    event: CudaEvent,
    memory: PinnedBlock,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    ToDevice,
    ToHost,
}

impl Staging {
    pub(crate) fn new(crew: Crew) -> Self {
        Self { idle: Mutex::default(), slots: AtomicUsize::new(0), crew }
    }

    /// # Safety
    ///
    /// As for `copy_in` or `copy_out` of [`backend_api::TransferManager`].
    pub(crate) unsafe fn copy(
        &self,
        stream: &CudaStream,
        way: Way,
        host: Pieces<'_>,
        device: Address,
    ) -> Result<()> {
        let (span, _current) = (host.span(), stream.enter_outside_capture("copy")?);
        // Two chunks a thread overlap its copying with the bus; more would queue for the driver.
        let chunk_bytes = (span.len() / self.crew.threads() / 2)
            .next_power_of_two()
            .clamp(MIN_CHUNK_BYTES, SLOT_BYTES);
        let (next, failure) = (AtomicUsize::new(span.start), OnceLock::new());
        let claim = || {
            let start = next.fetch_add(chunk_bytes, Relaxed);
            (start < span.end && failure.get().is_none())
                .then(|| start..span.end.min(start + chunk_bytes))
        };
        self.crew.share(span.len().div_ceil(chunk_bytes), &|_| {
            let mut lane = Lane { staging: self, stream, way, host, device, held: SmallVec::new() };
            // SAFETY: the caller's promise, and each chunk is claimed once.
            if let Err(error) = unsafe { lane.run(std::iter::from_fn(claim)) } {
                // A slot's event may have missed its copy. If this fails, the stream runs no more.
                let _ = (failure.set(error), stream.synchronize());
            }
            self.idle.lock().extend(lane.held.into_iter().map(|(slot, _)| slot));
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// A slot that is free now, if there is one or there may be one more.
    fn lease(&self, stream: &CudaStream) -> Result<Option<Slot>> {
        if let Some(slot) = self.take_free() {
            return Ok(Some(slot));
        }
        if self.slots.fetch_update(Relaxed, Relaxed, |n| (n < MAX_SLOTS).then_some(n + 1)).is_err()
        {
            return Ok(None);
        }
        let context = &stream.device.context;
        let slot = CudaEvent::new(context, false).and_then(|event| {
            Ok(PinnedBlock::new(context, SLOT_BYTES)?.map(|memory| Slot { event, memory }))
        });
        if !matches!(slot, Ok(Some(_))) {
            self.slots.fetch_sub(1, Relaxed);
        }
        slot
    }

    fn take_free(&self) -> Option<Slot> {
        let mut idle = self.idle.lock();
        let free = idle.iter().position(|slot| slot.event.is_complete() == Ok(true))?;
        idle.remove(free)
    }

    /// Frees the slots that are not in use.
    pub(crate) fn trim(&self) {
        let freed = std::iter::from_fn(|| self.take_free()).count();
        self.slots.fetch_sub(freed, Relaxed);
    }
}

/// One thread's part in a copy.
struct Lane<'a> {
    staging: &'a Staging,
    stream: &'a CudaStream,
    way: Way,
    host: Pieces<'a>,
    device: Address,
    /// Its slots and the chunk in each, oldest first.
    held: SmallVec<[(Slot, Range<usize>); 2]>,
}

impl Lane<'_> {
    unsafe fn run(&mut self, chunks: impl Iterator<Item = Range<usize>>) -> Result<()> {
        let _current = self.stream.enter()?;
        // SAFETY: the caller's promise.
        unsafe {
            for chunk in chunks {
                let fresh =
                    if self.held.len() < 2 { self.staging.lease(self.stream)? } else { None };
                if let Some(slot) = fresh {
                    self.held.push((slot, chunk));
                } else if self.held.is_empty() {
                    self.copy_directly(chunk)?;
                    continue;
                } else {
                    self.finish(&self.held[0])?;
                    self.held[0].1 = chunk;
                    self.held.rotate_left(1);
                }
                self.start(&self.held[self.held.len() - 1])?;
            }
            if self.way == Way::ToHost {
                self.held.iter().try_for_each(|held| self.finish(held))?;
            }
        }
        Ok(())
    }

    unsafe fn start(&self, (slot, chunk): &(Slot, Range<usize>)) -> Result<()> {
        let pinned = slot.memory.address() as *mut u8;
        // SAFETY: the caller's promise; the chunk fits the slot, which no copy is using.
        unsafe {
            if self.way == Way::ToDevice {
                let copy = if chunk.len() < MIN_CHUNK_BYTES {
                    copy_nonoverlapping
                } else {
                    copy_past_caches
                };
                for piece in self.host.within(chunk.clone()) {
                    copy(piece.host, pinned.add(piece.offset - chunk.start), piece.bytes);
                }
            }
            self.queue(pinned, chunk.start, chunk.len())?;
        }
        slot.event.record(self.stream.handle())
    }

    unsafe fn finish(&self, (slot, chunk): &(Slot, Range<usize>)) -> Result<()> {
        slot.event.wait()?;
        if self.way == Way::ToHost {
            let pinned = slot.memory.address() as *const u8;
            for piece in self.host.within(chunk.clone()) {
                // SAFETY: the caller's promise; the chunk has arrived in the slot.
                unsafe {
                    copy_nonoverlapping(
                        pinned.add(piece.offset - chunk.start),
                        piece.host,
                        piece.bytes,
                    )
                };
            }
        }
        Ok(())
    }

    unsafe fn copy_directly(&self, chunk: Range<usize>) -> Result<()> {
        // SAFETY: the caller's promise, and the wait below ends the driver's use of the memory.
        unsafe {
            self.host
                .within(chunk)
                .try_for_each(|piece| self.queue(piece.host, piece.offset, piece.bytes))?
        };
        self.stream.synchronize()
    }

    unsafe fn queue(&self, host: *mut u8, offset: usize, bytes: usize) -> Result<()> {
        let (device, stream) = (self.device + offset as Address, self.stream.handle());
        // SAFETY: the caller's promise.
        unsafe {
            match self.way {
                Way::ToDevice => call!(cuMemcpyHtoDAsync_v2(device, host.cast(), bytes, stream)),
                Way::ToHost => call!(cuMemcpyDtoHAsync_v2(host.cast(), device, bytes, stream)),
            }
        }
    }
}

/// Copies with stores that go straight to memory, from where the card reads much faster than from
/// another core's cache.
///
/// # Safety
///
/// As for [`copy_nonoverlapping`].
unsafe fn copy_past_caches(from: *const u8, to: *mut u8, bytes: usize) {
    // Each call ends with a fence, which a short piece is not worth.
    let can_stream = cfg!(target_arch = "x86_64") && to.addr().is_multiple_of(16) && bytes >= 4096;
    let done = if can_stream { bytes / 16 * 16 } else { 0 };
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller's promise; the stores are aligned, and SSE2 is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
        for at in (0..done).step_by(16) {
            _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
        }
        if can_stream {
            _mm_sfence();
        }
    }
    // SAFETY: the caller's promise.
    unsafe { copy_nonoverlapping(from.add(done), to.add(done), bytes - done) }
}
