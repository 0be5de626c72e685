//! Streams on which all work has ended when its call returns.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use backend_api::backend::RawEvent;
use backend_api::support::Crew;
use backend_api::{Result, Stream};
use fearless_simd::Level;

use crate::simd::{Stores, largest_cache_bytes};

/// Below this much memory traffic, waking helpers costs more than it saves.
const WAKING_BYTES: usize = 512 << 10;
/// Below this much, so does sharing with helpers that are awake.
pub(crate) const SHARING_BYTES: usize = 128 << 10;
/// The least traffic in one task: claiming it costs little beside this.
const BYTES_PER_TASK: usize = 32 << 10;
/// A very large job is cut into only this many tasks a thread: longer stretches prefetch better.
const TASKS_PER_THREAD: usize = 32;
/// Each thread's own cache holds about this much of a result.
const CACHED_BYTES_PER_THREAD: usize = 2 << 20;

/// How much of a result the shared cache can be expected to hold: a third of it, and no more than a
/// share of a server's, which other programs use too.
static SHARED_CACHE_BYTES: LazyLock<usize> =
    LazyLock::new(|| (largest_cache_bytes() / 3).min(64 << 20));

/// The stream of [`Cpu`](crate::Cpu).
#[derive(Clone)]
pub struct CpuStream {
    pub(crate) level: Level,
    pub(crate) crew: Crew,
}

/// The event of [`Cpu`](crate::Cpu): the time at which it was recorded.
pub struct CpuEvent(Instant);

impl CpuStream {
    /// Runs `task` on ranges that cover `0..len`, on all threads if `bytes` of traffic merit that.
    #[inline]
    pub(crate) fn split(&self, len: usize, bytes: usize, task: impl Fn(Range<usize>) + Sync) {
        let threads = self.crew.threads();
        let merits = bytes >= WAKING_BYTES || (bytes >= SHARING_BYTES && self.crew.is_at_hand());
        if !merits || threads.min(len) <= 1 {
            return task(0..len);
        }
        let step = len.div_ceil((bytes / BYTES_PER_TASK).min(threads * TASKS_PER_THREAD));
        self.crew.for_each(len.div_ceil(step), |i| task(i * step..len.min((i + 1) * step)));
    }

    /// How to write a result of `bytes`.
    pub(crate) fn stores_for(&self, bytes: usize) -> Stores {
        let fits =
            bytes <= CACHED_BYTES_PER_THREAD * self.crew.threads() || bytes <= *SHARED_CACHE_BYTES;
        if fits { Stores::Cached } else { Stores::Streaming }
    }
}

// SAFETY: work runs on host memory during its call.
unsafe impl Stream for CpuStream {
    const QUEUED: bool = false;
    type Event = CpuEvent;

    fn record(&self, _timed: bool) -> Result<CpuEvent> {
        Ok(CpuEvent(Instant::now()))
    }

    fn wait(&self, _: &CpuEvent) -> Result<()> {
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

// SAFETY: the work before an event ended before it was recorded.
unsafe impl RawEvent for CpuEvent {
    fn is_complete(&self) -> Result<bool> {
        Ok(true)
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn duration_since(&self, start: &Self) -> Result<Duration> {
        Ok(self.0.saturating_duration_since(start.0))
    }
}
