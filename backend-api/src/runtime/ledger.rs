//! Counting bytes against the limit.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Error, Result};

/// How a device's memory is being used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// The bytes that live tensors, buffers and scratch asked for.
    pub in_use_bytes: usize,
    /// The most that was ever in use.
    pub peak_bytes: usize,
    /// What is held from the system, whether in use or kept for reuse.
    pub reserved_bytes: usize,
    /// The most that can be in use.
    pub limit_bytes: usize,
    /// How many allocations have been made.
    pub allocations: usize,
    /// The largest of them.
    pub largest_bytes: usize,
}

#[derive(Default)]
pub(crate) struct Ledger {
    limit: usize,
    in_use: AtomicUsize,
    peak: AtomicUsize,
    allocations: AtomicUsize,
    largest: AtomicUsize,
}

impl Ledger {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Runs `allocate` if `bytes` more fit under the limit. A failure leaves no trace.
    #[inline]
    pub(super) fn charge<B>(
        &self,
        bytes: usize,
        allocate: impl FnOnce() -> Result<Option<B>>,
    ) -> Result<B> {
        let refusal = |in_use_bytes| Error::OutOfMemory {
            requested_bytes: bytes,
            in_use_bytes,
            limit_bytes: self.limit,
        };
        let add = |in_use: usize| in_use.checked_add(bytes).filter(|&sum| sum <= self.limit);
        let before = self.in_use.fetch_update(Relaxed, Relaxed, add).map_err(refusal)?;
        let block = allocate().and_then(|block| block.ok_or_else(|| refusal(before)));
        let block = block.inspect_err(|_| self.refund(bytes))?;
        self.allocations.fetch_add(1, Relaxed);
        for (record, value) in [(&self.peak, before + bytes), (&self.largest, bytes)] {
            // Records are rarely broken, and a load is far cheaper than an update.
            if value > record.load(Relaxed) {
                record.fetch_max(value, Relaxed);
            }
        }
        Ok(block)
    }

    pub(super) fn refund(&self, bytes: usize) {
        self.in_use.fetch_sub(bytes, Relaxed);
    }

    pub(crate) fn stats(&self, reserved_bytes: usize) -> MemoryStats {
        MemoryStats {
            in_use_bytes: self.in_use.load(Relaxed),
            peak_bytes: self.peak.load(Relaxed),
            reserved_bytes,
            limit_bytes: self.limit,
            allocations: self.allocations.load(Relaxed),
            largest_bytes: self.largest.load(Relaxed),
        }
    }
}
