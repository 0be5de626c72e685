//! Launching moves of selected rows.

use backend_api::plan::{Direction, GatherPlan};
use backend_api::{Element, Gather, Result};
use kernels::{Divisor, Index, Scratch};

use crate::arguments::{self, address_bits, check_len, in_units, narrow_or_wide, unit_bytes};
use crate::sharing::{padding_blocks, share};
use crate::{Cuda, CudaStream, scratch};

/// The fewest and the most units that a block should move. It takes more than the fewest only
/// once there are enough blocks to fill a large card.
const BLOCK_UNITS: [usize; 2] = [1024, 8192];
const ENOUGH_BLOCKS: usize = 2048;

// SAFETY: the kernel moves each hit's row once, and pads the rest of a gather.
unsafe impl<T: Element> Gather<T> for Cuda {
    unsafe fn move_rows(stream: &CudaStream, plan: &GatherPlan) -> Result<()> {
        check_len("a row", plan.runs.len() * plan.run_bytes)?;
        // SAFETY: the caller's promise.
        unsafe { narrow_or_wide(|| launch::<u32>(stream, plan), || launch::<u64>(stream, plan)) }
    }
}

unsafe fn launch<I: Index>(stream: &CudaStream, plan: &GatherPlan) -> Option<Result<()>> {
    let table_bits = plan.table | plan.row_stride as u64 | plan.run_bytes as u64;
    let unit = unit_bytes(address_bits(&plan.places) | address_bits(&plan.runs) | table_bits);
    let units = in_units(&plan.runs, plan.run_bytes, unit);
    let (row_units, scratch) = (units.len(), scratch::carve(plan.selected).0);
    // The kernel numbers the units of a batch, and those of the whole table.
    (row_units * Scratch::BATCH <= I::LIMIT && row_units * plan.rows <= I::LIMIT).then_some(())?;
    let hits = plan.rows.min(plan.selected.len);
    let moved = hits * row_units;
    let (fill, written) = match plan.direction {
        Direction::Gather { fill } => (Some(fill), plan.rows * row_units),
        Direction::Scatter => (None, moved),
    };
    let (sharing, blocks) = share(&scratch, hits, row_units * unit);
    let block_units = (moved / ENOUGH_BLOCKS).clamp(BLOCK_UNITS[0], BLOCK_UNITS[1]);
    let grid_rows = (moved / blocks / block_units).clamp(1, row_units.min(1 << 15));
    let blocks = blocks.max(padding_blocks(written * unit) / grid_rows);
    let arguments = kernels::Gather::<I> {
        fill: fill.unwrap_or_default(),
        scratch,
        places: arguments::walk(&plan.places)?,
        units: arguments::walk(&units)?,
        units_per_row: Divisor::new(row_units),
        table: plan.table,
        rows: plan.rows as u64,
        row_stride: plan.row_stride as i64,
        is_scatter: fill.is_none().into(),
        sharing,
    };
    // SAFETY: the caller's promise, and the blocks are those of the sharing.
    Some(unsafe { stream.launch(kernels::gather(unit), [blocks, grid_rows], &arguments) })
}
