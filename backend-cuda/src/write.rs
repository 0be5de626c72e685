//! Launching Where's second pass.

use backend_api::plan::{OffsetsPlan, WritePlan};
use backend_api::{Element, Result, Where};
use kernels::{Divisor, Index, Table, WARPS, Write};

use crate::arguments::columns;
use crate::sharing::{padding_blocks, share};
use crate::{Cuda, CudaStream, offsets, scratch};

// SAFETY: the kernels write each row once, as a hit or as padding, unless a guess was bad.
unsafe impl<T: Element, I: backend_api::Index> Where<T, I> for Cuda {
    unsafe fn write(stream: &CudaStream, plan: &WritePlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { write(stream, plan) }
    }

    unsafe fn offsets(stream: &CudaStream, plan: &OffsetsPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { offsets::write(stream, plan) }
    }
}

unsafe fn write(stream: &CudaStream, plan: &WritePlan) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if plan.selected.len <= u32::LIMIT && plan.shape.len() <= u32::COLUMNS {
            write_in::<u32>(stream, plan)
        } else {
            write_in::<u64>(stream, plan)
        }
    }
}

unsafe fn write_in<I: Index>(stream: &CudaStream, plan: &WritePlan) -> Result<()> {
    let scratch = scratch::carve(plan.selected).0;
    let row_bytes = plan.shape.len() * plan.index_bytes;
    let (sharing, blocks) = share(&scratch, plan.rows.min(plan.selected.len), row_bytes);
    let blocks =
        blocks.max(if plan.guess.is_none() { padding_blocks(plan.rows * row_bytes) } else { 0 });
    // A higher rank than the arguments hold takes several launches, so that nothing is uploaded.
    (0..plan.shape.len()).step_by(I::COLUMNS).try_for_each(|first_column| {
        let arguments = Write::<I> {
            scratch,
            fill: plan.fill,
            least: plan.guess.as_ref().map_or(0, |guess| *guess.start() as u64),
            is_guess: plan.guess.is_some().into(),
            is_packed: (plan.guess.is_some() && !plan.is_row_major()).into(),
            sharing,
            table: table(plan, first_column),
        };
        // SAFETY: the caller's promise, and the blocks are those of the sharing.
        unsafe { stream.launch(kernels::write(), [blocks, 1], &arguments) }
    })
}

/// As many of the plan's columns, from `first_column` on, as a table holds.
fn table<I: Index>(plan: &WritePlan, first_column: usize) -> Table<I> {
    let rank = (plan.shape.len() - first_column).min(I::COLUMNS);
    let is_row_major = plan.is_row_major() && rank == plan.shape.len();
    let period = if is_row_major { rank } else { 1 };
    // The fewest pieces of 64 coordinates that hold whole rows, and then as many as keep a block busy.
    let fewest = period >> period.trailing_zeros();
    let strands = [fewest, fewest * (WARPS / fewest).max(1)];
    Table {
        output: plan.output,
        row_stride: plan.row_stride as i64,
        column_stride: plan.column_stride as i64,
        rows: plan.rows as u64,
        first_column: first_column as u64,
        index_bytes: plan.index_bytes as u32,
        rank: Divisor::new(rank),
        is_row_major: is_row_major.into(),
        is_flat: (plan.shape.len() == 1).into(),
        strands: strands.map(|strands| strands as u32),
        rows_per_cycle: strands.map(|strands| (64 * strands / period) as u32),
        columns: columns::<I>(&plan.shape, first_column),
    }
}
