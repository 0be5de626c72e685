//! Keeping freed blocks, since fresh ones cost more than the work done in them.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use parking_lot::Mutex;

use crate::backend::Block;

/// The most blocks that are kept, which bounds the search for one.
const MAX_BLOCKS: usize = 64;

/// Freed blocks, up to a number of bytes. The oldest make way for new ones.
pub struct BlockCache<B> {
    /// Oldest first, and their bytes in all.
    blocks: Mutex<(VecDeque<B>, usize)>,
    max_bytes: usize,
}

impl<B: Block> BlockCache<B> {
    /// An empty cache that keeps at most `max_bytes`.
    pub fn new(max_bytes: usize) -> Self {
        Self { blocks: Mutex::new((VecDeque::new(), 0)), max_bytes }
    }

    /// Takes the block whose capacity is nearest to `bytes` among those in `capacities`. Of equals
    /// it takes the newest, which is the likeliest to be in the processor's cache.
    pub fn take(&self, bytes: usize, capacities: RangeInclusive<usize>) -> Option<B> {
        let (blocks, held) = &mut *self.blocks.lock();
        let mut nearest = None;
        for (index, capacity) in blocks.iter().map(B::capacity).enumerate().rev() {
            let distance = capacity.abs_diff(bytes);
            if capacities.contains(&capacity) && nearest.is_none_or(|(_, best)| distance < best) {
                nearest = Some((index, distance));
                if distance == 0 {
                    break;
                }
            }
        }
        blocks.remove(nearest?.0).inspect(|block| *held -= block.capacity())
    }

    /// Keeps `block`, and returns those that no longer fit, for the caller to free.
    #[must_use]
    pub fn put(&self, block: B) -> Vec<B> {
        if block.capacity() > self.max_bytes {
            return vec![block];
        }
        let (blocks, held) = &mut *self.blocks.lock();
        *held += block.capacity();
        blocks.push_back(block);
        let mut evicted = Vec::new();
        while (*held > self.max_bytes || blocks.len() > MAX_BLOCKS)
            && let Some(oldest) = blocks.pop_front()
        {
            *held -= oldest.capacity();
            evicted.push(oldest);
        }
        evicted
    }

    /// Takes every block, for the caller to free.
    #[must_use]
    pub fn drain(&self) -> VecDeque<B> {
        std::mem::take(&mut *self.blocks.lock()).0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Block for (u64, usize) {
        fn address(&self) -> u64 {
            self.0
        }

        fn capacity(&self) -> usize {
            self.1
        }
    }

    #[test]
    fn the_nearest_and_then_the_newest_block_is_taken() {
        let cache = BlockCache::new(1000);
        for block in [(1, 100), (2, 120), (3, 100), (4, 90)] {
            assert_eq!(cache.put(block), []);
        }
        let taken: Vec<_> = std::iter::from_fn(|| cache.take(99, 99..=130)).collect();
        assert_eq!(taken, [(3, 100), (1, 100), (2, 120)]);
    }

    #[test]
    fn the_oldest_blocks_make_way() {
        let cache = BlockCache::new(250);
        assert_eq!([cache.put((1, 100)), cache.put((2, 100))], [[], []]);
        assert_eq!(cache.put((3, 251)), [(3, 251)]);
        assert_eq!(cache.put((4, 150)), [(1, 100)]);
        assert_eq!(cache.drain(), [(2, 100), (4, 150)]);
    }
}
