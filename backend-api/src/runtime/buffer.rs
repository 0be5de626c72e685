//! One allocation, freed in stream order after all of its users.

use std::ops::Range;

use smallvec::SmallVec;

use super::order::Usage;
use super::{Owner, StreamHandle, Tracker};
use crate::backend::{Address, Block};
use crate::{Allocator, Device, Result, Stream};

/// The address of every empty buffer: aligned for any element, and never read.
const DANGLING: Address = 256;

/// Uninitialised device memory, in parts that are ordered independently.
pub(crate) struct Buffer<D: Device> {
    block: Option<<D::Allocator as Allocator>::Block>,
    bytes: usize,
    parts: SmallVec<[Usage<D>; 1]>,
    home: StreamHandle<D>,
}

impl<D: Device> Buffer<D> {
    pub(crate) fn new(stream: &StreamHandle<D>, bytes: usize) -> Result<Self> {
        Self::in_parts(stream, bytes, 1)
    }

    pub(crate) fn in_parts(stream: &StreamHandle<D>, bytes: usize, parts: usize) -> Result<Self> {
        let allocate = |allocator: &D::Allocator| allocator.allocate(stream.raw(), bytes);
        Self::with(stream, bytes, parts, || stream.shared().allocate_or_trim(allocate))
    }

    /// A buffer that the caller can do without, so it is not worth waiting for memory.
    #[inline]
    pub(crate) fn if_at_hand(stream: &StreamHandle<D>, bytes: usize) -> Option<Self> {
        Self::with(stream, bytes, 1, || stream.shared().allocator.allocate(stream.raw(), bytes))
            .ok()
    }

    #[inline]
    fn with(
        stream: &StreamHandle<D>,
        bytes: usize,
        parts: usize,
        allocate: impl FnOnce() -> Result<Option<<D::Allocator as Allocator>::Block>>,
    ) -> Result<Self> {
        let _span = tracing::trace_span!("allocate", bytes).entered();
        let block =
            (bytes > 0).then(|| stream.shared().ledger.charge(bytes, allocate)).transpose()?;
        let mut buffer = Self { block, bytes, parts: SmallVec::new(), home: stream.clone() };
        if D::Stream::QUEUED {
            // Allocating counts as writing: the memory is ours only from here on in the stream.
            let writers = std::iter::repeat_n(stream.draw_ticket(), parts);
            buffer.parts.extend(writers.map(Some).map(Usage::written_by));
        }
        Ok(buffer)
    }

    pub(crate) fn address(&self) -> Address {
        self.block.as_ref().map_or(DANGLING, Block::address)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn owner(&self) -> Owner<'_, D> {
        self.owner_of(0..self.parts.len())
    }

    pub(crate) fn owner_of(&self, parts: Range<usize>) -> Owner<'_, D> {
        let usages = if D::Stream::QUEUED { &self.parts[parts] } else { &[] };
        Owner { home: &self.home, tracker: Tracker::Own(usages) }
    }
}

impl<D: Device> Drop for Buffer<D> {
    fn drop(&mut self) {
        let Some(block) = self.block.take() else { return };
        let _span = tracing::trace_span!("free", bytes = self.bytes).entered();
        let shared = self.home.shared();
        shared.ledger.refund(self.bytes);
        let uses: SmallVec<[_; 2]> = self.parts.iter_mut().flat_map(Usage::last_uses).collect();
        // Freeing where the memory was last used most often needs no wait at all.
        let local = uses.iter().rfind(|last| last.stream.shares_device_with(&self.home));
        let stream = local.map_or(&self.home, |last| &last.stream);
        // If the stream cannot wait for a user, the host does.
        if uses
            .iter()
            .any(|last| stream.follow(last).is_err() && last.stream.synchronize().is_err())
        {
            // Nothing shows that the user has ended, so the memory must never be used again.
            return std::mem::forget(block);
        }
        // SAFETY: the block is this allocator's, and the stream now follows all of its users.
        unsafe { shared.allocator.free(stream.raw(), block) }
    }
}
