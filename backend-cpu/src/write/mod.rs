//! Where's second pass.

mod series;

use backend_api::backend::Address;
use backend_api::plan::{OffsetsPlan, WritePlan};
use backend_api::{Element, Index, Result, Where};
use fearless_simd::dispatch;
use smallvec::SmallVec;

pub(crate) use self::series::Series;
use crate::scratch::Hits;
use crate::{Cpu, CpuStream, offsets};

// SAFETY: the tasks between them write each row once, as a hit or as padding.
unsafe impl<T: Element, I: Index> Where<T, I> for Cpu {
    unsafe fn write(stream: &CpuStream, plan: &WritePlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { write(stream, plan) };
        Ok(())
    }

    unsafe fn offsets(stream: &CpuStream, plan: &OffsetsPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { offsets::write(stream, plan) };
        Ok(())
    }
}

/// # Safety
///
/// As for [`Where::write`].
unsafe fn write(stream: &CpuStream, plan: &WritePlan) {
    // SAFETY: the caller's promise.
    let hits = unsafe { Hits::new(plan.selected) };
    let (rank, found) = (plan.shape.len(), plan.rows.min(hits.count()));
    let bytes = plan.rows * rank * plan.index_bytes;
    let mut series = SmallVec::<[Series; 1]>::new();
    if plan.is_row_major() {
        series.push(Series::of_table(&plan.shape, plan.index_bytes, plan.output));
    } else {
        series.extend((0..rank).map(|column| {
            let start = plan.output.wrapping_add_signed(column as i64 * plan.column_stride as i64);
            Series::new(&plan.shape, column..column + 1, plan.index_bytes, start, plan.row_stride)
        }));
    }
    let stores = stream.stores_for(bytes);
    stream.split(plan.rows, bytes + plan.selected.len / 64, |rows| {
        let (hit_rows, padding) = (rows.start..rows.end.min(found), rows.start.max(found)..rows.end);
        if !hit_rows.is_empty() {
            dispatch!(stream.level, simd => hits.for_each_batch(simd, hit_rows, #[inline(always)] |row, base, positions| {
                for series in &series {
                    // SAFETY: these rows are the output's and this task's, and a line after the
                    // positions can be read.
                    unsafe { series.write(simd, row, base, positions, stores) };
                }
            }));
            stores.finish();
        }
        if !padding.is_empty() {
            for series in &series {
                // SAFETY: these rows are the output's and this task's.
                unsafe { series.copy(&raw const plan.fill as Address, 0, series.items(&padding)) };
            }
        }
    });
}
