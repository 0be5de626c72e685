//! A stream's words for counting hits, and the host's quick way to learn a count.
//!
//! A kernel touches no memory until the one before it on its stream has ended, so they can share
//! these. Each pass takes a number, and sends its count, tagged with that number, to a ring in host
//! memory. Nothing is leased: if a later pass overwrites the word first, the count is read from the
//! scratch instead, and a `find`, which has none, gives way to the two passes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use backend_api::backend::{Address, Block};
use backend_api::{Error, Result};
use cudarc::driver::sys;
use kernels::{Counting, Notice};

use crate::CudaStream;
use crate::allocator::PinnedBlock;
use crate::capture::beside_captures;
use crate::context::{Context, Current};
use crate::driver::{call, fetch, has_ended};
use crate::find::MAX_BLOCKS;

const RING_LEN: u64 = 64;
/// How often a waiting host asks the driver whether the stream has stopped. Asking takes long
/// enough to delay noticing the count.
const QUERY_EVERY: Duration = Duration::from_micros(50);

pub(crate) struct Counter {
    /// The tally, and then a word for each block of a [`find`](crate::find).
    words: Address,
    ring: PinnedBlock,
    passes: AtomicU64,
    context: Arc<Context>,
}

impl Counter {
    pub(crate) fn new(stream: &CudaStream, _: &Current) -> Result<Self> {
        let (context, ring_bytes) = (Arc::clone(&stream.device.context), 8 * RING_LEN as usize);
        let ring = PinnedBlock::new(&context, ring_bytes)?;
        let ring = ring.ok_or(Error::OutOfHostMemory { requested_bytes: ring_bytes })?;
        let bytes = 8 * (1 + MAX_BLOCKS);
        // SAFETY: the context is current, and each block is zeroed at the size it was made with.
        unsafe {
            (ring.address() as *mut u8).write_bytes(0, ring_bytes);
            let counter = Self {
                words: fetch!(cuMemAlloc_v2(_, bytes))?,
                ring,
                passes: AtomicU64::new(0),
                context,
            };
            call!(cuMemsetD8Async(counter.words, 0, bytes, stream.handle())).map(|()| counter)
        }
    }

    pub(crate) fn tally(&self) -> Address {
        self.words
    }

    pub(crate) fn block_counts(&self) -> Address {
        self.words + 8
    }

    /// The number of a new pass, from 1 up, and where it sends its count.
    pub(crate) fn next_pass(&self) -> (u64, Notice) {
        let pass = self.passes.fetch_add(1, Relaxed) + 1;
        (pass, self.notice(pass))
    }

    fn notice(&self, pass: u64) -> Notice {
        // With unified addressing, pinned memory has the same address on the card.
        Notice {
            address: self.ring.address() + 8 * (pass % RING_LEN),
            tag: pass << Counting::COUNT_BITS,
        }
    }

    /// Waits for the count of `pass`, or returns `None` if its word has been used again.
    pub(crate) fn wait(
        &self,
        stream: &CudaStream,
        pass: u64,
        _: &Current,
    ) -> Result<Option<usize>> {
        let Notice { address, tag } = self.notice(pass);
        // SAFETY: the word is in the ring, and the card writes it whole.
        let word = unsafe { AtomicU64::from_ptr(address as *mut u64) };
        let (mut asked, mut is_idle) = (Instant::now(), false);
        loop {
            let count = word.load(Acquire) ^ tag;
            if self.passes.load(Relaxed) - pass >= RING_LEN {
                return Ok(None);
            } else if count >> Counting::COUNT_BITS == 0 {
                return Ok(Some(count as usize));
            } else if is_idle {
                return Ok(None);
            } else if asked.elapsed() >= QUERY_EVERY {
                // SAFETY: the stream is alive, and its context is current.
                let query = || unsafe { sys::cuStreamQuery(stream.handle()) };
                is_idle = beside_captures(|| has_ended("cuStreamQuery", query()))?;
                std::thread::yield_now();
                asked = Instant::now();
            }
        }
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        // SAFETY: the words are ours, and their stream has ended.
        self.context.release(|| unsafe { call!(cuMemFree_v2(self.words)) });
    }
}
