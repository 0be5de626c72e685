//! Host memory: the heap for small blocks, and reused mappings for large ones.

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use backend_api::backend::{Address, Block};
use backend_api::support::BlockCache;
use backend_api::{Allocator, Result};
use memmap2::MmapMut;

use crate::CpuStream;

/// From this size up, the heap would fault in fresh pages for each block.
const LARGE_BYTES: usize = 64 << 10;
/// Mappings are a multiple of this, so that results of nearly one size share blocks.
const GRAIN_BYTES: usize = 16 << 10;
/// The cache keeps up to one part in this many of the memory limit.
const CACHE_SHARE: usize = 8;

/// The allocator of [`Cpu`](crate::Cpu).
pub struct CpuAllocator {
    cache: BlockCache<HostBlock>,
    reuse: bool,
    /// The capacity of all blocks, whether in use or in the cache.
    reserved: AtomicUsize,
    limit_bytes: usize,
    host_bytes: usize,
}

/// A block of [`Cpu`](crate::Cpu)'s memory.
pub struct HostBlock {
    memory: Memory,
    address: Address,
    capacity: usize,
}

enum Memory {
    Heap { _owner: Vec<MaybeUninit<u128>> },
    Mapped(MmapMut),
}

impl HostBlock {
    fn heap(bytes: usize) -> Option<Self> {
        let mut owner = Vec::new();
        owner.try_reserve_exact(bytes.div_ceil(size_of::<u128>())).ok()?;
        let address = owner.as_mut_ptr() as Address;
        Some(Self { memory: Memory::Heap { _owner: owner }, address, capacity: bytes })
    }

    fn mapped(mut map: MmapMut) -> Self {
        // Only advice: fresh huge pages fault in about three times as fast.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Self {
            address: map.as_mut_ptr() as Address,
            capacity: map.len(),
            memory: Memory::Mapped(map),
        }
    }

    /// A block of `capacity` that keeps as many of this one's pages as it can.
    fn resized(self, capacity: usize) -> Option<Self> {
        match self.memory {
            _ if self.capacity == capacity => Some(self),
            #[cfg(target_os = "linux")]
            Memory::Mapped(mut map) => {
                // SAFETY: the mapping is anonymous, so all of any length of it is backed.
                unsafe { map.remap(capacity, memmap2::RemapOptions::new().may_move(true)) }.ok()?;
                Some(Self::mapped(map))
            }
            _ => None,
        }
    }
}

impl Block for HostBlock {
    fn address(&self) -> Address {
        self.address
    }

    fn capacity(&self) -> usize {
        self.capacity
    }
}

impl CpuAllocator {
    pub(crate) fn new(limit_bytes: usize, host_bytes: usize, reuse: bool) -> Self {
        let cache = BlockCache::new(limit_bytes / CACHE_SHARE);
        Self { cache, reuse, reserved: AtomicUsize::new(0), limit_bytes, host_bytes }
    }

    fn take(&self, bytes: usize) -> Option<HostBlock> {
        if bytes < LARGE_BYTES || !self.reuse {
            return HostBlock::heap(bytes).inspect(|_| _ = self.reserved.fetch_add(bytes, Relaxed));
        }
        let capacity = bytes.next_multiple_of(GRAIN_BYTES);
        // Where's results differ in size from call to call, so a block near the size is resized.
        let near = capacity - capacity / 8..=capacity + capacity / 8 + 3 * GRAIN_BYTES;
        let cached = match self.cache.take(capacity, near) {
            Some(block) if (capacity..=capacity + 3 * GRAIN_BYTES).contains(&block.capacity) => {
                return Some(block);
            }
            cached => cached.inspect(|block| self.forget(block)),
        };
        if self.reserved.load(Relaxed) + capacity > self.limit_bytes {
            self.empty_cache();
        }
        let block = cached.and_then(|block| block.resized(capacity));
        let block = block.or_else(|| MmapMut::map_anon(capacity).ok().map(HostBlock::mapped))?;
        self.reserved.fetch_add(capacity, Relaxed);
        Some(block)
    }

    fn give_back(&self, block: HostBlock) {
        match block.memory {
            Memory::Heap { .. } => self.forget(&block),
            Memory::Mapped(_) => self.cache.put(block).iter().for_each(|old| self.forget(old)),
        }
    }

    fn empty_cache(&self) {
        self.cache.drain().iter().for_each(|block| self.forget(block));
    }

    fn forget(&self, block: &HostBlock) {
        self.reserved.fetch_sub(block.capacity, Relaxed);
    }
}

// SAFETY: each block owns its memory, and no work is pending when one is freed.
unsafe impl Allocator for CpuAllocator {
    type Stream = CpuStream;
    type Block = HostBlock;
    type Pinned = HostBlock;

    fn allocate(&self, _: &CpuStream, bytes: usize) -> Result<Option<HostBlock>> {
        Ok(self.take(bytes))
    }

    unsafe fn free(&self, _: &CpuStream, block: HostBlock) {
        self.give_back(block);
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<HostBlock>> {
        Ok(if bytes <= self.host_bytes { self.take(bytes) } else { None })
    }

    unsafe fn free_pinned(&self, block: HostBlock) {
        self.give_back(block);
    }

    fn reserved_bytes(&self) -> Result<usize> {
        Ok(self.reserved.load(Relaxed))
    }

    fn trim(&self, _: &[&CpuStream]) -> Result<()> {
        self.empty_cache();
        Ok(())
    }
}
