//! Where's second pass: coordinates, computed a line of output at a time.
//!
//! Division is done in `f64`, which is exact for [`MAX_ELEMENTS`](backend_api::plan::MAX_ELEMENTS)
//! and which every level has in its vectors.

use std::ops::Range;

use backend_api::backend::Address;
use backend_api::plan::{OffsetsPlan, WritePlan};
use backend_api::{Element, Index, Result, Where};
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f64x8, u8x16, u8x64, u64x8};
use smallvec::SmallVec;

use crate::moves::copy_along;
use crate::scratch::Hits;
use crate::simd::{LINE, Staging, Stores, load, store};
use crate::{Cpu, CpuStream, offsets};

/// Adding this to a small number rounds it to a whole one, which the low bits then hold.
const ROUNDER: f64 = (3_u64 << 51) as f64;
/// The coordinates in one vector.
const LANES: usize = 8;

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
    let Some(plan) = &plan.settled(hits.count()) else { return };
    let (rank, found) = (plan.shape.len(), plan.rows.min(hits.count()));
    let bytes = plan.rows * rank * plan.index_bytes;
    let mut series = SmallVec::<[Series; 1]>::new();
    if plan.is_row_major() {
        series.push(Series::new(plan, 0..rank));
    } else {
        series.extend((0..rank).map(|column| Series::new(plan, column..column + 1)));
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

/// Coordinates that are evenly spaced in the output: all of a row-major table, or one column.
struct Series {
    start: Address,
    stride: isize,
    index_bytes: usize,
    /// The columns that it takes in turn.
    period: usize,
    /// Whether a coordinate is simply the element's number.
    is_flat: bool,
    /// [`Self::FIELDS`] rows of `period + LANES` constants, one for each item from the start of an
    /// output row on, so that a vector can be loaded from any column.
    constants: SmallVec<[u64; Self::FIELDS * (4 + LANES)]>,
}

impl Series {
    /// Which hit, as bytes for a swizzle; the scale and bias that divide by the elements in one
    /// step of the column's axis; those that divide by the whole axis; and the axis's size.
    const FIELDS: usize = 6;

    fn new(plan: &WritePlan, columns: Range<usize>) -> Self {
        let (period, len) = (columns.len(), columns.len() + LANES);
        let is_flat = plan.shape.len() == 1;
        let mut constants = SmallVec::from_elem(0, Self::FIELDS * len);
        let mut step: f64 = plan.shape[columns.end..].iter().map(|&size| size as f64).product();
        for (column, &size) in plan.shape[columns.clone()].iter().enumerate().rev() {
            // Aiming at the middle of each quotient's range makes rounding give the floor.
            let divide = |by: f64| [1.0 / by, 0.5 / by - 0.5];
            let ([a, b], [c, d]) = (divide(step), divide(step * size as f64));
            step *= size as f64;
            let (mut item, mut hit) = (column, 0);
            while item < len {
                constants[item] = 0x0100 + 0x0202 * hit;
                for (field, value) in [a, b, c, d, size as f64].into_iter().enumerate() {
                    constants[(field + 1) * len + item] = value.to_bits();
                }
                (item, hit) = (item + period, hit + 1);
            }
        }
        let start =
            plan.output.wrapping_add_signed(columns.start as i64 * plan.column_stride as i64);
        let stride = if period > 1 { plan.column_stride } else { plan.row_stride };
        Self { start, stride, index_bytes: plan.index_bytes, period, is_flat, constants }
    }

    fn items(&self, rows: &Range<usize>) -> Range<usize> {
        rows.start * self.period..rows.end * self.period
    }

    fn address(&self, item: usize) -> Address {
        self.start.wrapping_add_signed(item as i64 * self.stride as i64)
    }

    /// Sets `items` from the coordinates at `from`, which lie `stride` apart.
    unsafe fn copy(&self, from: Address, stride: usize, items: Range<usize>) {
        let axis =
            backend_api::plan::Axis { size: items.len(), strides: [stride as isize, self.stride] };
        // SAFETY: the caller's promise.
        unsafe { copy_along(self.index_bytes, [from, self.address(items.start)], axis) };
    }

    /// Writes the rows from `row` on, for the elements at `positions` after `base`.
    #[inline(always)]
    unsafe fn write<S: Simd>(
        &self,
        simd: S,
        row: usize,
        base: usize,
        positions: &[u16],
        stores: Stores,
    ) {
        let items = self.items(&(row..row + positions.len()));
        let per_line = LINE >> self.index_bytes.ilog2();
        let is_dense = self.stride == self.index_bytes as isize;
        let mut cursor = Cursor::new(simd, self, base, positions);
        let mut staging = Staging::<LINE>::new();
        let mut item = items.start;
        // SAFETY: each store is to the caller's items, and a line is stored only where one starts.
        unsafe {
            while item < items.end {
                let address = self.address(item);
                let to_line_end =
                    per_line - ((address as usize % LINE) >> self.index_bytes.ilog2());
                let whole_lines = if is_dense && to_line_end == per_line {
                    (items.end - item) / per_line
                } else {
                    0
                };
                for line in 0..whole_lines {
                    stores.line(simd, address + (line * LINE) as Address, cursor.next_line());
                }
                item += whole_lines * per_line;
                let len = (items.end - item).min(if is_dense { to_line_end } else { per_line });
                if len > 0 {
                    store(staging.address(), cursor.next_line());
                    self.copy(staging.address(), self.index_bytes, item..item + len);
                    item += len;
                    cursor.seek(item - items.start);
                }
            }
        }
    }
}

/// A place in the coordinates of one batch.
struct Cursor<'a, S: Simd> {
    simd: S,
    series: &'a Series,
    first: Address,
    /// The position of the next coordinate's hit, and its column.
    hit: Address,
    column: usize,
    /// How far one vector moves them.
    step: (Address, usize),
    base: u64,
}

impl<'a, S: Simd> Cursor<'a, S> {
    #[inline(always)]
    fn new(simd: S, series: &'a Series, base: usize, positions: &[u16]) -> Self {
        let first = positions.as_ptr() as Address;
        let step = (2 * (LANES / series.period) as Address, LANES % series.period);
        Self { simd, series, first, hit: first, column: 0, step, base: base as u64 }
    }

    #[inline(always)]
    fn seek(&mut self, item: usize) {
        self.hit = self.first + 2 * (item / self.series.period) as Address;
        self.column = item % self.series.period;
    }

    #[inline(always)]
    unsafe fn next_line(&mut self) -> u8x64<S> {
        // SAFETY: the caller's promise.
        unsafe {
            let low = self.next_vector();
            if self.series.index_bytes == 8 {
                return low.bitcast();
            }
            self.simd.narrow_u64x8(low, self.next_vector()).bitcast()
        }
    }

    /// # Safety
    ///
    /// Eight positions from the cursor's on are readable.
    #[inline(always)]
    unsafe fn next_vector(&mut self) -> u64x8<S> {
        let (simd, series) = (self.simd, self.series);
        let constants = series.constants.as_ptr().wrapping_add(self.column) as Address;
        let field_bytes = 8 * (series.period + LANES) as Address;
        // SAFETY: the caller's promise, and each field has a vector from any column on.
        let (hits, which): (u8x16<S>, u8x64<S>) =
            unsafe { (load(simd, self.hit), load(simd, constants)) };
        (self.hit, self.column) = (self.hit + self.step.0, self.column + self.step.1);
        if self.column >= series.period {
            (self.hit, self.column) = (self.hit + 2, self.column - series.period);
        }
        let positions: u64x8<S> =
            u8x64::block_splat(hits).swizzle_dyn_within_blocks(which).bitcast();
        if series.is_flat {
            return (positions & 0xffff) + self.base;
        }
        // SAFETY: as above.
        let [step_scale, step_bias, axis_scale, axis_bias, size]: [f64x8<S>; 5] = unsafe {
            let field = |number: Address| constants + number * field_bytes;
            [
                load(simd, field(1)),
                load(simd, field(2)),
                load(simd, field(3)),
                load(simd, field(4)),
                load(simd, field(5)),
            ]
        };
        let element: f64x8<S> = ((positions & 0xffff) + (ROUNDER.to_bits() + self.base)).bitcast();
        let element = element - ROUNDER;
        let steps = element.mul_add(step_scale, step_bias) + ROUNDER;
        let whole_axes =
            f64x8::splat(simd, ROUNDER) - (element.mul_add(axis_scale, axis_bias) + ROUNDER);
        whole_axes.mul_add(size, steps).bitcast::<u64x8<S>>() - ROUNDER.to_bits()
    }
}
