//! Choosing and launching a Tile kernel.

mod chunks;

use backend_api::plan::{TilePlan, Walk};
use backend_api::{Element, Result, Tile};
use kernels::{Divisor, Index, Pattern, THREADS, TileDense, TileTransposed};

use crate::arguments::{self, address_bits, check_len, in_units, narrow_or_wide, unit_bytes};
use crate::{Cuda, CudaStream};

/// Finding each unit's source takes a step for each division, and two more. One step hides behind
/// each byte written, and this many more cost as much as setting up chunks.
const SPARE_STEPS: usize = 7 << 20;
/// Beyond this much output, chunks gain more by reading their source less often.
const MAX_QUICK_BYTES: usize = 64 << 20;
/// Up to this many units, chunks are not worth setting up for any output.
const FEW_UNITS: usize = 1 << 19;
/// Up to this many units of a transposed input, latency counts for more than reading it badly.
const FEW_TRANSPOSED_UNITS: usize = 1 << 18;
/// Up to this many narrow words, a thread for each is quickest.
const FEW_WORDS: usize = 1 << 17;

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
        let dense = dense_pattern(plan, unit);
        if units > FEW_UNITS
            && !dense.as_ref().is_some_and(|pattern| is_quick(pattern, units, unit))
            && let Some(launched) = chunks::launch(stream, plan, unit)
        {
            return launched;
        }
        if let Some(pattern) = dense {
            return by_word(stream, plan, pattern, unit);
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

/// Where each unit of the `runs` comes from, and how far apart the furthest two lie.
#[inline]
fn pattern(runs: &Walk<2>, run_bytes: usize, unit: usize) -> Option<(Pattern, u32)> {
    let axes = runs.axes().iter().rev().map(|axis| (axis.size, axis.strides[0]));
    Pattern::new(std::iter::once((run_bytes / unit, unit as isize)).chain(axes))
}

/// The pattern of the whole output, if that is dense and starts on a word.
#[inline]
fn dense_pattern(plan: &TilePlan, unit: usize) -> Option<Pattern> {
    (plan.walk().starts()[1].is_multiple_of(4) && plan.has_dense_output()).then_some(())?;
    Some(pattern(plan.walk(), plan.run_bytes(), unit)?.0)
}

/// Whether finding each unit's source anew costs less than setting up chunks.
fn is_quick(pattern: &Pattern, units: usize, unit: usize) -> bool {
    let (steps, bytes) = (units * (2 + pattern.divisions()), units * unit);
    bytes <= MAX_QUICK_BYTES && steps <= bytes + SPARE_STEPS
}

unsafe fn by_word(
    stream: &CudaStream,
    plan: &TilePlan,
    pattern: Pattern,
    unit: usize,
) -> Result<()> {
    let ([input, output], words) =
        (plan.walk().starts(), plan.output_bytes().div_ceil(unit.max(4)));
    let takes_several = unit < 16 && words > FEW_WORDS;
    let blocks = words.div_ceil(if takes_several { TileDense::SEVERAL * THREADS } else { THREADS });
    let arguments = TileDense { input, output, takes_several: takes_several.into(), pattern };
    // SAFETY: the caller's promise, and the blocks cover the words.
    unsafe { stream.launch(kernels::tile_dense(unit), [blocks, 1], &arguments) }
}
