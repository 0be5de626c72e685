//! Choosing and launching a Tile kernel.

use backend_api::plan::{Chunks, TilePlan, Walk};
use backend_api::{Element, Result, Tile};
use kernels::{Divisor, Index, THREADS, TileChunks, TileTransposed};

use crate::arguments::{self, address_bits, check_len, in_units, narrow_or_wide, unit_bytes};
use crate::{Cuda, CudaStream};

/// Up to this many narrow or wide units, latency counts for more than the work done for each.
const FEW_UNITS: [usize; 2] = [1 << 19, 1 << 21];
/// As [`FEW_UNITS`], for a transposed input, which a thread for each unit reads badly.
const FEW_TRANSPOSED_UNITS: usize = 1 << 18;
/// Memory writes this much without reading it first.
const SECTOR_BYTES: u64 = 32;
/// The least that a block writes: with whole sectors of wide units, and otherwise.
const BLOCK_BYTES: [usize; 2] = [8 << 10, 40 << 10];
/// What pays for finding one of a thread's units along one axis of the pattern. The outermost
/// takes no division, and is free.
const SET_UP_BYTES: usize = 1 << 10;
/// A smaller chunk would leave most of its block idle.
const MIN_CHUNK_BYTES: usize = 512;

// SAFETY: each kernel covers all of the plan's runs, and writes nothing else.
unsafe impl<T: Element> Tile<T> for Cuda {
    unsafe fn tile(stream: &CudaStream, plan: &TilePlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { tile(stream, plan) }
    }
}

/// # Safety
///
/// As for [`Tile::tile`], here and in the rest of this file.
unsafe fn tile(stream: &CudaStream, plan: &TilePlan) -> Result<()> {
    let unit = unit_bytes(address_bits(plan.walk()) | plan.run_bytes() as u64);
    let units = plan.output_bytes() / unit;
    check_len("tile", units)?;
    // SAFETY: the caller's promise.
    unsafe {
        if units > FEW_TRANSPOSED_UNITS
            && let Some(launched) = transposed(stream, plan, unit)
        {
            return launched;
        }
        if units > FEW_UNITS[usize::from(unit >= 8)]
            && let Some(launched) = in_chunks(stream, plan, unit)
        {
            return launched;
        }
        let units = in_units(plan.walk(), plan.run_bytes(), unit);
        narrow_or_wide(
            || by_unit::<u32>(stream, &units, unit),
            || by_unit::<u64>(stream, &units, unit),
        )
    }
}

unsafe fn by_unit<I: Index>(
    stream: &CudaStream,
    units: &Walk<2>,
    unit: usize,
) -> Option<Result<()>> {
    let blocks = units.len().div_ceil(THREADS).min(64 * stream.resident_blocks());
    // SAFETY: the caller's promise, and the kernel takes any grid.
    Some(unsafe {
        stream.launch(kernels::tile_runs::<I>(unit), [blocks, 1], &arguments::walk(units)?)
    })
}

unsafe fn transposed(stream: &CudaStream, plan: &TilePlan, unit: usize) -> Option<Result<()>> {
    let (reading, writing, rest) = plan.as_transposition().filter(|_| plan.run_bytes() == unit)?;
    let [down, across] =
        [reading, writing].map(|axis| axis.size.div_ceil(TileTransposed::side(unit)));
    let blocks = down * across * rest.len();
    (blocks.max(reading.size).max(writing.size) <= u32::LIMIT).then_some(())?;
    let arguments = TileTransposed {
        reading: arguments::axis(reading),
        writing: arguments::axis(writing),
        down: Divisor::new(down),
        across: Divisor::new(across),
        rest: arguments::walk(&rest)?,
    };
    // SAFETY: the caller's promise, and there is a block for each patch.
    Some(unsafe { stream.launch(kernels::tile_transposed(unit), [blocks, 1], &arguments) })
}

unsafe fn in_chunks(stream: &CudaStream, plan: &TilePlan, unit: usize) -> Option<Result<()>> {
    let chunks = Chunks::new(plan, TileChunks::chunk_bytes(unit), unit);
    // The kernel's offsets are unsigned, so they count from the lowest address that a chunk reads.
    let pattern = in_units(&chunks.pattern, chunks.run_bytes, unit);
    let reaches = || pattern.axes().iter().map(|axis| (axis.size as isize - 1) * axis.strides[0]);
    let below = reaches().map(|reach| reach.min(0).unsigned_abs() as u64).sum::<u64>();
    let reach = reaches().map(isize::unsigned_abs).sum::<usize>();
    (chunks.bytes >= MIN_CHUNK_BYTES && reach <= u32::MAX as usize).then_some(())?;
    let moved = |walk: &Walk<2>, by: u64| {
        let [from, to] = walk.starts();
        arguments::walk(&Walk::new([from.wrapping_add(by), to], walk.axes().iter().copied()))
    };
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
        jobs: moved(&chunks.jobs, below.wrapping_neg())?,
        pattern: moved(&pattern, below)?,
        jobs_per_piece: Divisor::new(chunks.jobs_per_piece),
        pieces: Divisor::new(chunks.pieces),
        overlap: chunks.overlap.map(|bytes| bytes as i64),
        jobs_per_block: jobs_per_block as u32,
        is_aligned: is_aligned.into(),
        prefetched_lines: if reach < 2 * chunks.bytes { reach as u32 / 128 + 1 } else { 0 },
    };
    // SAFETY: the caller's promise, and the blocks cover the jobs.
    Some(unsafe {
        stream.launch(kernels::tile_chunks(unit), [jobs.div_ceil(jobs_per_block), 1], &arguments)
    })
}

/// Whether each unit's source takes few divisions to find, and all of them stay in the cache.
fn is_plain_and_cached(plan: &TilePlan) -> bool {
    const CACHED_BYTES: usize = 8 << 20;
    let axes = plan.walk().axes();
    let runs: usize =
        axes.iter().filter(|axis| axis.strides[0] != 0).map(|axis| axis.size).product();
    axes.len() <= 2 && runs * plan.run_bytes() <= CACHED_BYTES
}

/// More jobs spread a block's set-up and share more gathering. Fewer make the last blocks end together.
fn jobs_per_block(
    chunks: &Chunks,
    pattern: &Walk<2>,
    unit: usize,
    is_aligned: bool,
    resident_blocks: usize,
) -> usize {
    let units_per_thread = TileChunks::chunk_bytes(unit) / THREADS / unit;
    let set_up = SET_UP_BYTES * units_per_thread * pattern.axes().len().saturating_sub(1);
    let block_bytes =
        (BLOCK_BYTES[0] + set_up).max(BLOCK_BYTES[usize::from(unit < 4 || !is_aligned)]);
    let most = (block_bytes / chunks.bytes).clamp(1, TileChunks::MAX_JOBS);
    chunks.jobs.len().div_ceil(resident_blocks / 4).min(most)
}
