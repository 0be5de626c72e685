//! Launching a large tile as chunks that are gathered once and written many times.

use std::ops::RangeInclusive;

use backend_api::Result;
use backend_api::plan::{Chunks, TilePlan, Walk};
use kernels::{Divisor, Pattern, THREADS, TileChunks};

use super::pattern;
use crate::CudaStream;
use crate::arguments::{self, address_bits};

/// Memory writes this much without reading it first.
const SECTOR_BYTES: u64 = 32;
/// The least that a block writes: with whole sectors of wide units, and otherwise.
const BLOCK_BYTES: [usize; 2] = [8 << 10, 28 << 10];
/// What pays for one division for each of a thread's units.
const SET_UP_BYTES: usize = 512;
/// An input up to this size stays in the cache, however often it is read.
const CACHED_BYTES: usize = 8 << 20;
/// A smaller chunk would leave most of its block idle.
const MIN_CHUNK_BYTES: usize = 512;

/// Gives `None` if chunks do not suit the plan.
///
/// # Safety
///
/// As for [`Tile::tile`](backend_api::Tile::tile).
pub(super) unsafe fn launch(
    stream: &CudaStream,
    plan: &TilePlan,
    unit: usize,
) -> Option<Result<()>> {
    let chunks = Chunks::new(plan, TileChunks::chunk_bytes(unit), unit);
    (chunks.bytes >= MIN_CHUNK_BYTES).then_some(())?;
    let (pattern, reach) = pattern(&chunks.pattern, chunks.run_bytes, unit)?;
    let jobs = chunks.jobs.len();
    let edges = address_bits(&chunks.jobs.operand(1)) | chunks.overlap[1] as u64;
    let is_aligned = edges.is_multiple_of(SECTOR_BYTES) && chunks.bytes.is_multiple_of(4);
    if !is_aligned && unit == 16 && is_plain_and_cached(plan) {
        // Chunks would share sectors at their ends, which a thread for each unit never does.
        return None;
    }
    let jobs_per_block =
        jobs_per_block(&chunks, &pattern, unit, is_aligned, stream.resident_blocks());
    let arguments = TileChunks {
        jobs: arguments::walk(&chunks.jobs)?,
        pattern,
        jobs_per_piece: Divisor::new(chunks.jobs_per_piece),
        pieces: Divisor::new(chunks.pieces),
        overlap: chunks.overlap.map(|bytes| bytes as i64),
        jobs_per_block: jobs_per_block as u32,
        is_aligned: is_aligned.into(),
        prefetched_lines: if reach < 2 * chunks.bytes as u32 { reach / 128 + 1 } else { 0 },
    };
    let grid = grid(&chunks, jobs.div_ceil(jobs_per_block));
    // SAFETY: the caller's promise, and the blocks cover the jobs.
    Some(unsafe { stream.launch(kernels::tile_chunks(unit), grid, &arguments) })
}

/// The places that `walk` reads from.
fn sources(walk: &Walk<2>) -> usize {
    walk.axes().iter().filter(|axis| axis.strides[0] != 0).map(|axis| axis.size).product()
}

/// If each source has many blocks and is cheap to read again, all sources advance together.
/// Neighbouring chunks are then written at about one time, so memory gets whole sectors and pages.
fn grid(chunks: &Chunks, blocks: usize) -> [usize; 2] {
    const ROWS: RangeInclusive<usize> = 8..=65_535;
    let columns = sources(&chunks.jobs);
    let rows = blocks.div_ceil(columns);
    if ROWS.contains(&rows) && columns * chunks.bytes <= CACHED_BYTES {
        [columns, rows]
    } else {
        [blocks, 1]
    }
}

/// Whether each unit's source takes few divisions to find, and all of them stay in the cache.
fn is_plain_and_cached(plan: &TilePlan) -> bool {
    plan.walk().axes().len() <= 2 && sources(plan.walk()) * plan.run_bytes() <= CACHED_BYTES
}

/// More jobs spread a block's set-up and share more gathering. Fewer make the last blocks end together.
fn jobs_per_block(
    chunks: &Chunks,
    pattern: &Pattern,
    unit: usize,
    is_aligned: bool,
    resident_blocks: usize,
) -> usize {
    let units_per_thread = TileChunks::chunk_bytes(unit) / THREADS / unit;
    let set_up = SET_UP_BYTES * units_per_thread * pattern.divisions();
    let block_bytes = BLOCK_BYTES[usize::from(unit < 4 || !is_aligned)] + set_up;
    let most = (block_bytes / chunks.bytes).clamp(1, TileChunks::MAX_JOBS);
    chunks.jobs.len().div_ceil(resident_blocks / 4).min(most)
}
