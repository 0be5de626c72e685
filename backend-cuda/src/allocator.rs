//! Device memory from a private driver pool, and pinned host memory.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use backend_api::backend::{Address, Block};
use backend_api::support::BlockCache;
use backend_api::{Allocator, Result, Stream};
use cudarc::driver::sys::CUmemPool_attribute::*;
use cudarc::driver::sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY;
use cudarc::driver::sys::{self, CUmemPool_attribute};
use parking_lot::Mutex;

use crate::CudaStream;
use crate::context::Context;
use crate::device::Resources;
use crate::driver::{Handle, call, fetch, unless};

/// The pool gives multiples of this anyway.
const GRAIN_BYTES: usize = 512;
/// What is kept of freed pinned memory, which takes far longer to get than to fill.
const PINNED_CACHE_BYTES: usize = 2 << 30;

/// The allocator of [`Cuda`](crate::Cuda).
pub struct CudaAllocator {
    device: Arc<Resources>,
    pinned: BlockCache<PinnedBlock>,
}

/// A block of [`Cuda`](crate::Cuda)'s memory.
pub struct CudaBlock {
    address: Address,
    capacity: usize,
}

/// Pinned host memory, which the card can also address. Dropping it waits for the card.
pub struct PinnedBlock {
    block: CudaBlock,
    context: Arc<Context>,
}

pub(crate) struct Pool {
    raw: Handle<sys::CUmemPoolHandle_st>,
    context: Arc<Context>,
    reuse: bool,
    pub limit_bytes: usize,
    /// What was allocated outside the pool, when memory is not reused.
    unpooled_bytes: AtomicUsize,
    /// The other cards that have been offered access.
    peers: Mutex<Vec<sys::CUdevice>>,
}

impl Block for CudaBlock {
    fn address(&self) -> Address {
        self.address
    }

    fn capacity(&self) -> usize {
        self.capacity
    }
}

impl Block for PinnedBlock {
    fn address(&self) -> Address {
        self.block.address
    }

    fn capacity(&self) -> usize {
        self.block.capacity
    }
}

impl PinnedBlock {
    pub(crate) fn new(context: &Arc<Context>, capacity: usize) -> Result<Option<Self>> {
        let _current = context.enter()?;
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the context is current.
        let host = unless(CUDA_ERROR_OUT_OF_MEMORY, unsafe {
            fetch!(cuMemHostAlloc(_, capacity, flags))
        })?;
        Ok(host.map(|host| Self {
            block: CudaBlock { address: host as Address, capacity },
            context: Arc::clone(context),
        }))
    }
}

impl Drop for PinnedBlock {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and its owners drop it only after the copies that use it.
        self.context.release(|| unsafe { call!(cuMemFreeHost(self.block.address as _)) });
    }
}

/// The driver's name for a card's memory. Its fields' names vary with the CUDA version.
fn location(card: sys::CUdevice) -> sys::CUmemLocation {
    // SAFETY: in every version this struct is the kind of location and then its id.
    unsafe {
        std::mem::transmute([sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as i32, card])
    }
}

impl Pool {
    pub(crate) fn new(context: &Arc<Context>, limit_bytes: usize, reuse: bool) -> Result<Self> {
        let _current = context.enter()?;
        let mut properties = std::mem::MaybeUninit::<sys::CUmemPoolProps>::zeroed();
        // SAFETY: zero is the default of all but these two fields, and the context is current.
        let raw = unsafe {
            (&raw mut (*properties.as_mut_ptr()).allocType)
                .write(sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED);
            (&raw mut (*properties.as_mut_ptr()).location).write(location(context.card));
            fetch!(cuMemPoolCreate(_, properties.as_ptr()))?
        };
        let (unpooled_bytes, peers) = Default::default();
        let pool = Self {
            raw: Handle(raw),
            context: Arc::clone(context),
            reuse,
            limit_bytes,
            unpooled_bytes,
            peers,
        };
        // By default a pool gives all back at each wait, and may make one stream wait for another.
        pool.set(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, limit_bytes as u64)?;
        pool.set(CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 0_i32)?;
        Ok(pool)
    }

    fn set<T>(&self, attribute: CUmemPool_attribute, mut value: T) -> Result<()> {
        // SAFETY: the pool is alive, and both callers give the attribute's own type.
        unsafe { call!(cuMemPoolSetAttribute(self.raw.0, attribute, (&raw mut value).cast())) }
    }

    /// Lets `card` reach this memory directly if it can. If not, the driver copies through the host.
    pub(crate) fn offer_to(&self, card: sys::CUdevice) -> Result<()> {
        let mut peers = self.peers.lock();
        if card == self.context.card || peers.contains(&card) {
            return Ok(());
        }
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let _current = self.context.enter()?;
        // SAFETY: the pool is alive, and the driver checks the cards.
        unsafe {
            if fetch!(cuDeviceCanAccessPeer(_, card, self.context.card))? != 0 {
                call!(cuMemPoolSetAccess(
                    self.raw.0,
                    &sys::CUmemAccessDesc { location: location(card), flags },
                    1
                ))?;
            }
        }
        peers.push(card);
        Ok(())
    }

    /// Frees blocks of this pool, whose every use `stream` follows.
    pub(crate) fn free_all(
        &self,
        stream: &CudaStream,
        blocks: impl IntoIterator<Item = CudaBlock>,
    ) {
        for block @ CudaBlock { address, capacity } in blocks {
            self.context.release(|| {
                if stream.is_capturing(&stream.enter()?)? {
                    // The graph would take the freeing for its own.
                    stream.cache.park(block);
                    return Ok(());
                }
                if self.reuse {
                    // SAFETY: the block is the pool's, and is freed after its last use.
                    return unsafe { call!(cuMemFreeAsync(address, stream.handle())) };
                }
                self.unpooled_bytes.fetch_sub(capacity, Relaxed);
                // SAFETY: the block is from `cuMemAlloc`, and its last use has ended.
                stream.synchronize().and_then(|()| unsafe { call!(cuMemFree_v2(address)) })
            });
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: every block held a stream, which held this pool.
        self.context.release(|| unsafe { call!(cuMemPoolDestroy(self.raw.0)) });
    }
}

impl CudaAllocator {
    pub(crate) fn new(device: Arc<Resources>) -> Self {
        Self {
            pinned: BlockCache::new(if device.pool.reuse { PINNED_CACHE_BYTES } else { 0 }),
            device,
        }
    }
}

// SAFETY: the driver's blocks are our own, and one in a stream's cache is used again only by later
// work on that stream.
unsafe impl Allocator for CudaAllocator {
    type Stream = CudaStream;
    type Block = CudaBlock;
    type Pinned = PinnedBlock;

    fn allocate(&self, stream: &CudaStream, bytes: usize) -> Result<Option<CudaBlock>> {
        let (pool, _current) = (&self.device.pool, stream.enter_outside_capture("allocate")?);
        let capacity = if pool.reuse { bytes.next_multiple_of(GRAIN_BYTES) } else { bytes };
        match stream.cache.take(capacity) {
            Ok(block) => return Ok(Some(block)),
            Err(unsuitable) => pool.free_all(stream, unsuitable),
        }
        // SAFETY: the pool and the stream are alive, and their context is current.
        let address = unsafe {
            if pool.reuse {
                fetch!(cuMemAllocFromPoolAsync(_, capacity, pool.raw.0, stream.handle()))
            } else {
                fetch!(cuMemAlloc_v2(_, capacity))
                    .inspect(|_| _ = pool.unpooled_bytes.fetch_add(capacity, Relaxed))
            }
        };
        Ok(unless(CUDA_ERROR_OUT_OF_MEMORY, address)?
            .map(|address| CudaBlock { address, capacity }))
    }

    unsafe fn free(&self, stream: &CudaStream, block: CudaBlock) {
        let pool = &self.device.pool;
        if pool.reuse {
            pool.free_all(stream, stream.cache.put(block));
        } else {
            pool.free_all(stream, [block]);
        }
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<PinnedBlock>> {
        // Sizes are rounded up by at most a quarter, so that a block fits the next result too.
        let grain = (bytes.next_power_of_two() / 8).max(4096);
        let capacity = bytes.next_multiple_of(grain);
        match self.pinned.take(bytes, bytes..=capacity.saturating_mul(2)) {
            None => PinnedBlock::new(&self.device.context, capacity),
            cached => Ok(cached),
        }
    }

    unsafe fn free_pinned(&self, block: PinnedBlock) {
        drop(self.pinned.put(block));
    }

    fn reserved_bytes(&self) -> Result<usize> {
        let (pool, _current) = (&self.device.pool, self.device.context.enter()?);
        let mut bytes = 0_u64;
        // SAFETY: the pool is alive, and this attribute is a `u64`.
        unsafe {
            call!(cuMemPoolGetAttribute(
                pool.raw.0,
                CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
                (&raw mut bytes).cast()
            ))?
        };
        Ok(bytes as usize + pool.unpooled_bytes.load(Relaxed))
    }

    fn trim(&self, streams: &[&CudaStream]) -> Result<()> {
        let (pool, _current) = (&self.device.pool, self.device.context.enter()?);
        for stream in streams {
            pool.free_all(stream, stream.cache.drain());
            // The pool gives back only what the host has seen freed.
            stream.synchronize()?;
        }
        drop(self.pinned.drain());
        self.device.staging.trim();
        // SAFETY: the pool is alive.
        unsafe { call!(cuMemPoolTrimTo(pool.raw.0, 0)) }
    }
}
