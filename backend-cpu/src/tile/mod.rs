//! Tile: each chunk of output is built once in cache and then written to all of its places.

mod builder;
mod spread;
mod transposed;

use backend_api::plan::{Chunks, TilePlan};
use backend_api::{Element, Result, Tile};
use fearless_simd::dispatch;

use self::builder::Builder;
use crate::moves::copy_walk;
use crate::simd::{Staging, Stores};
use crate::{Cpu, CpuStream};

/// A chunk and its source fit the first cache together.
const CHUNK_BYTES: usize = 16 << 10;
/// Up to this many runs, copying them one by one is quicker than planning anything better.
const FEW_RUNS: usize = 64;
/// Output that is contiguous for less than this is not worth a job each time.
const MIN_CHUNK_BYTES: usize = 256;

// SAFETY: each way of running the plan covers all of its runs, and writes nothing else.
unsafe impl<T: Element> Tile<T> for Cpu {
    unsafe fn tile(stream: &CpuStream, plan: &TilePlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { tile(stream, plan) };
        Ok(())
    }
}

/// # Safety
///
/// As for [`Tile::tile`].
unsafe fn tile(stream: &CpuStream, plan: &TilePlan) {
    let (walk, bytes) = (plan.walk(), plan.output_bytes());
    // SAFETY: the caller's promise; the tasks take disjoint runs.
    let run_by_run = |runs| unsafe { copy_walk(plan.run_bytes(), [0, 0], walk, runs) };
    if walk.len() <= FEW_RUNS && bytes <= 8 * CHUNK_BYTES {
        return run_by_run(0..walk.len());
    }
    if let Some((reading, writing, rest)) = plan.as_transposition() {
        // SAFETY: the caller's promise.
        return unsafe { transposed::copy(stream, plan.run_bytes(), reading, writing, &rest) };
    }
    let chunks = Chunks::new(plan, CHUNK_BYTES, 1);
    if chunks.bytes < MIN_CHUNK_BYTES.min(bytes) {
        return stream.split(walk.len(), 4 * bytes, run_by_run);
    }
    let builder = (!chunks.pattern.axes().is_empty()).then(|| Builder::new(&chunks));
    let stores = stream.stores_for(bytes);
    stream.split(chunks.jobs.len(), bytes, |jobs| {
        let mut staging = Staging::<CHUNK_BYTES>::new();
        // The source of the chunk that was built last, and where that chunk is.
        let mut built = None;
        for ([source, to], skip) in jobs.map(|job| chunks.job(job)) {
            // SAFETY: a chunk fits the staging memory, and what a job does not skip is its own.
            unsafe {
                let chunk = match (&builder, built) {
                    (None, _) => source,
                    (_, Some((built_from, chunk))) if built_from == source => chunk,
                    (Some(builder), _) => {
                        let chunk = if stores == Stores::Cached && skip == 0 { to } else { staging.address() };
                        builder.build(stream.level, source, chunk);
                        built = Some((source, chunk));
                        chunk
                    }
                };
                if chunk != to {
                    let (from, to) = (chunk + skip as u64, to + skip as u64);
                    dispatch!(stream.level, simd => stores.copy(simd, from, to, chunks.bytes - skip));
                }
            }
        }
        stores.finish();
    });
}
