//! Memory in stream order.

use super::Address;
use crate::Result;

/// A piece of memory that an [`Allocator`] gave out.
pub trait Block: Send + Sync + 'static {
    /// Where it starts: a multiple of 16 that never changes.
    fn address(&self) -> Address;

    /// How many bytes it holds.
    fn capacity(&self) -> usize;
}

/// A backend's source of memory. The limit and the statistics are kept above it.
///
/// # Safety
///
/// A block holds at least the bytes asked for, and nothing else uses them until it is freed.
pub unsafe trait Allocator: Send + Sync + 'static {
    /// The streams that it orders memory on.
    type Stream;
    /// Device memory.
    type Block: Block;
    /// Host memory that the device can copy to and from while the host goes on.
    type Pinned: Block;

    /// Memory for work queued on `stream` from now on, or `None` if there is not enough.
    /// `bytes` is not 0, and the block holds at most 64 KiB more.
    fn allocate(&self, stream: &Self::Stream, bytes: usize) -> Result<Option<Self::Block>>;

    /// Frees `block` after the work queued on `stream` so far.
    ///
    /// # Safety
    ///
    /// The block is from this allocator, and `stream` follows every use of it.
    unsafe fn free(&self, stream: &Self::Stream, block: Self::Block);

    /// Pinned memory, or `None` if there is not enough. `bytes` is not 0.
    fn allocate_pinned(&self, bytes: usize) -> Result<Option<Self::Pinned>>;

    /// Takes back pinned memory.
    ///
    /// # Safety
    ///
    /// The block is from this allocator, and no copy still uses it.
    unsafe fn free_pinned(&self, block: Self::Pinned);

    /// The device memory held, whether in use or kept for reuse.
    fn reserved_bytes(&self) -> Result<usize>;

    /// Gives unused memory back to the system. `streams` are all of the device's, just drained.
    fn trim(&self, streams: &[&Self::Stream]) -> Result<()>;
}
