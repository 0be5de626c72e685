//! Blocks that were freed on a stream, which it can use again with no driver call.
//!
//! The pool's two calls take about 2 microseconds, which shows even in an operation on 100 MiB.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use backend_api::backend::Block;
use backend_api::support::BlockCache;
use parking_lot::Mutex;

use crate::CudaBlock;

/// What is kept of small blocks, which are those up to half of this.
const SMALL_BYTES: usize = 32 << 20;
/// Large blocks are kept up to one part in this many of the memory limit.
const LARGE_SHARE: usize = 32;

pub(crate) struct StreamCache {
    small: BlockCache<CudaBlock>,
    /// These go back to the pool as soon as none of them fits, so they do not make it grow.
    large: BlockCache<CudaBlock>,
    /// A stream that only frees large blocks would keep them from the others for nothing.
    wants_large: AtomicBool,
    /// Those that could not go back to the pool, because the stream was being captured.
    parked: Mutex<Vec<CudaBlock>>,
}

impl StreamCache {
    pub(crate) fn new(limit_bytes: usize) -> Self {
        let [small, large] = [SMALL_BYTES, limit_bytes / LARGE_SHARE].map(BlockCache::new);
        Self { small, large, wants_large: AtomicBool::new(false), parked: Mutex::default() }
    }

    /// A block of `bytes` or a little more, or else the blocks that the pool should have first.
    pub(crate) fn take(&self, bytes: usize) -> Result<CudaBlock, Vec<CudaBlock>> {
        let capacities = bytes..=bytes + (bytes / 4).min(60 << 10);
        if bytes <= SMALL_BYTES / 2 {
            return self.small.take(bytes, capacities).ok_or_else(|| self.unpark());
        }
        self.wants_large.store(true, Relaxed);
        self.large
            .take(bytes, capacities)
            .ok_or_else(|| self.unpark().into_iter().chain(self.large.drain()).collect())
    }

    /// Keeps `block`, and returns those that the caller must free.
    pub(crate) fn put(&self, block: CudaBlock) -> Vec<CudaBlock> {
        if block.capacity() <= SMALL_BYTES / 2 {
            self.small.put(block)
        } else if self.wants_large.load(Relaxed) {
            self.large.put(block)
        } else {
            vec![block]
        }
    }

    /// Takes every block, for the caller to free.
    pub(crate) fn drain(&self) -> impl Iterator<Item = CudaBlock> {
        self.small.drain().into_iter().chain(self.large.drain()).chain(self.unpark())
    }

    pub(crate) fn park(&self, block: CudaBlock) {
        self.parked.lock().push(block);
    }

    fn unpark(&self) -> Vec<CudaBlock> {
        std::mem::take(&mut self.parked.lock())
    }
}
