//! Allocation and copies.

use std::ptr::copy_nonoverlapping;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use backend_api::backend::{Address, Block, Pieces};
use backend_api::{Allocator, Result, Stream, TransferManager};

use super::{Deferred, DeferredStream};

/// Each byte of memory that is unwritten or has been freed.
pub const POISON: u8 = 0xa5;

/// The allocator of [`Deferred`].
#[derive(Default)]
pub struct DeferredAllocator {
    reserved: Arc<AtomicUsize>,
}

/// A block of [`Deferred`]'s memory.
pub struct HeapBlock {
    words: Vec<u128>,
    address: Address,
}

impl HeapBlock {
    fn new(bytes: usize) -> Option<Self> {
        let mut words = Vec::new();
        words.try_reserve_exact(bytes.div_ceil(16)).ok()?;
        words.resize(bytes.div_ceil(16), u128::from_ne_bytes([POISON; 16]));
        Some(Self { address: words.as_mut_ptr() as Address, words })
    }

    /// Overwrites the block, so that a late reader gets a wrong result.
    pub fn poison(&mut self) {
        std::hint::black_box(&mut self.words).fill(u128::from_ne_bytes([POISON; 16]));
        std::hint::black_box(&self.words);
    }
}

impl Block for HeapBlock {
    fn address(&self) -> Address {
        self.address
    }

    fn capacity(&self) -> usize {
        size_of_val(self.words.as_slice())
    }
}

// SAFETY: each block owns its memory, and is dropped by a task behind its last use.
unsafe impl Allocator for DeferredAllocator {
    type Stream = DeferredStream;
    type Block = HeapBlock;
    type Pinned = HeapBlock;

    fn allocate(&self, _: &DeferredStream, bytes: usize) -> Result<Option<HeapBlock>> {
        Ok(HeapBlock::new(bytes)
            .inspect(|block| _ = self.reserved.fetch_add(block.capacity(), Relaxed)))
    }

    unsafe fn free(&self, stream: &DeferredStream, mut block: HeapBlock) {
        let reserved = Arc::clone(&self.reserved);
        stream.queue(move || {
            reserved.fetch_sub(block.capacity(), Relaxed);
            block.poison();
        });
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<HeapBlock>> {
        Ok(HeapBlock::new(bytes))
    }

    unsafe fn free_pinned(&self, mut block: HeapBlock) {
        block.poison();
    }

    fn reserved_bytes(&self) -> Result<usize> {
        Ok(self.reserved.load(Relaxed))
    }

    /// Nothing is kept for reuse, and draining the streams has run the pending frees.
    fn trim(&self, _: &[&DeferredStream]) -> Result<()> {
        Ok(())
    }
}

/// # Safety
///
/// As for [`copy_nonoverlapping`].
pub(super) unsafe fn copy(from: Address, to: Address, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) }
}

// SAFETY: an upload takes its own copy of the host's memory, and a download waits.
unsafe impl TransferManager for Deferred {
    unsafe fn copy_in(stream: &DeferredStream, host: Pieces<'_>, device: Address) -> Result<()> {
        for piece in host.0 {
            // SAFETY: the pieces are readable during the call.
            let staged = unsafe { std::slice::from_raw_parts(piece.host, piece.bytes) }.to_vec();
            let to = device + piece.offset as Address;
            // SAFETY: the device's memory is ours when the task runs.
            stream.queue(move || unsafe { copy(staged.as_ptr() as Address, to, staged.len()) });
        }
        Ok(())
    }

    unsafe fn copy_out(stream: &DeferredStream, device: Address, host: Pieces<'_>) -> Result<()> {
        for piece in host.0 {
            let (from, to) = (device + piece.offset as Address, piece.host as Address);
            // SAFETY: the pieces are writable until the wait below ends.
            unsafe { Self::copy_across(stream, stream, from, to, piece.bytes)? };
        }
        stream.synchronize()
    }

    unsafe fn copy_across(
        stream: &DeferredStream,
        _: &DeferredStream,
        source: Address,
        destination: Address,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: both ends are ours when the task runs.
        stream.queue(move || unsafe { copy(source, destination, bytes) });
        Ok(())
    }

    unsafe fn zero(stream: &DeferredStream, device: Address, bytes: usize) -> Result<()> {
        // SAFETY: the memory is ours when the task runs.
        stream.queue(move || unsafe { (device as *mut u8).write_bytes(0, bytes) });
        Ok(())
    }
}
