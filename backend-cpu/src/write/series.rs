//! Coordinates, computed a line of output at a time.
//!
//! Division is done in `f64`, which is exact for [`MAX_ELEMENTS`](backend_api::plan::MAX_ELEMENTS)
//! and which every level has in its vectors.

use std::ops::Range;

use backend_api::backend::Address;
use backend_api::plan::Axis;
use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u8x16, u8x64, u64x8};
use smallvec::SmallVec;

use crate::moves::copy_along;
use crate::simd::{LINE, Staging, Stores, load, store};

/// Adding this to a small number rounds it to a whole one, which the low bits then hold.
const ROUNDER: f64 = (3_u64 << 51) as f64;
/// The coordinates in one vector.
const LANES: usize = 8;

/// Coordinates that are evenly spaced in the output: all of a row-major table, or one column.
pub(crate) struct Series {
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

    /// Some `columns` of the coordinates in `shape`, which lie `stride` apart from `start` on.
    #[inline]
    pub(super) fn new(
        shape: &[usize],
        columns: Range<usize>,
        index_bytes: usize,
        start: Address,
        stride: isize,
    ) -> Self {
        let (period, len) = (columns.len(), columns.len() + LANES);
        let is_flat = shape.len() == 1;
        let mut constants = SmallVec::from_elem(0, Self::FIELDS * len);
        let mut step: f64 = shape[columns.end..].iter().map(|&size| size as f64).product();
        for (column, &size) in shape[columns].iter().enumerate().rev() {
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
        Self { start, stride, index_bytes, period, is_flat, constants }
    }

    /// All of a dense row-major table of the coordinates in `shape`.
    #[inline]
    pub(crate) fn of_table(shape: &[usize], index_bytes: usize, start: Address) -> Self {
        Self::new(shape, 0..shape.len(), index_bytes, start, index_bytes as isize)
    }

    pub(super) fn items(&self, rows: &Range<usize>) -> Range<usize> {
        rows.start * self.period..rows.end * self.period
    }

    fn address(&self, item: usize) -> Address {
        self.start.wrapping_add_signed(item as i64 * self.stride as i64)
    }

    /// Sets `items` from the coordinates at `from`, which lie `stride` apart.
    pub(super) unsafe fn copy(&self, from: Address, stride: usize, items: Range<usize>) {
        let axis = Axis { size: items.len(), strides: [stride as isize, self.stride] };
        // SAFETY: the caller's promise.
        unsafe { copy_along(self.index_bytes, [from, self.address(items.start)], axis) };
    }

    /// Writes the rows from `row` on, for the elements at `positions` after `base`.
    #[inline(always)]
    pub(crate) unsafe fn write<S: Simd>(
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
        let batch = Batch { simd, series: self, first_item: items.start, base, positions };
        let mut item = items.start;
        // SAFETY: each store is to the caller's items, and a line is stored only where one starts.
        unsafe {
            while item < items.end {
                let in_line = (self.address(item) as usize % LINE) >> self.index_bytes.ilog2();
                let lines = if is_dense && in_line == 0 {
                    (items.end - item) >> per_line.ilog2()
                } else {
                    0
                };
                // Each kind of loop is compiled apart, with nothing left to decide inside it.
                match (lines, self.index_bytes, self.is_flat) {
                    (0, ..) => {
                        let len =
                            (items.end - item).min(per_line - if is_dense { in_line } else { 0 });
                        batch.write_few(item..item + len);
                        item += len;
                    }
                    (_, 8, true) => batch.write_lines::<1, true>(item, lines, stores),
                    (_, 8, false) => batch.write_lines::<1, false>(item, lines, stores),
                    (_, _, true) => batch.write_lines::<2, true>(item, lines, stores),
                    (_, _, false) => batch.write_lines::<2, false>(item, lines, stores),
                }
                item += lines * per_line;
            }
        }
    }
}

/// The hits whose coordinates are a series's items from `first_item` on. A line after their
/// positions can be read, and the methods that write take only items of the batch.
struct Batch<'a, S> {
    simd: S,
    series: &'a Series,
    first_item: usize,
    base: usize,
    positions: &'a [u16],
}

/// How to make a vector of coordinates, and any other that starts in the same column.
struct Recipe<S: Simd> {
    /// The position of its first hit.
    hit: Address,
    which: u8x64<S>,
    scales_and_biases: [f64x8<S>; 4],
    size: f64x8<S>,
    base: u64,
}

impl<S: Simd> Batch<'_, S> {
    #[inline(always)]
    fn recipe(&self, item: usize) -> Recipe<S> {
        let Series { period, constants, .. } = self.series;
        let (row, column) = ((item - self.first_item) / period, (item - self.first_item) % period);
        let field = |number: usize| {
            constants.as_ptr().wrapping_add(number * (period + LANES) + column) as Address
        };
        let (simd, hit) = (self.simd, self.positions.as_ptr().wrapping_add(row) as Address);
        // SAFETY: each field has a vector from any column on.
        unsafe {
            let scales_and_biases = [
                load(simd, field(1)),
                load(simd, field(2)),
                load(simd, field(3)),
                load(simd, field(4)),
            ];
            let (which, size) = (load(simd, field(0)), load(simd, field(5)));
            Recipe { hit, which, scales_and_biases, size, base: self.base as u64 }
        }
    }

    /// Writes whole lines of `N` vectors each. Lines that start in the same column are written
    /// together, so that their recipes stay in registers.
    #[inline(always)]
    unsafe fn write_lines<const N: usize, const IS_FLAT: bool>(
        &self,
        item: usize,
        lines: usize,
        stores: Stores,
    ) {
        let (period, per_line) = (self.series.period, N * LANES);
        let shared_twos = period.trailing_zeros().min(per_line.ilog2());
        let (phases, rows_per_cycle) = (period >> shared_twos, per_line >> shared_twos);
        for phase in 0..phases.min(lines) {
            let first = item + phase * per_line;
            let (low, high) = (self.recipe(first), self.recipe(first + (N - 1) * LANES));
            let (mut address, end, mut rows) =
                (self.series.address(first), self.series.address(item + lines * per_line), 0);
            while address < end {
                // SAFETY: the caller's promise.
                unsafe {
                    let low = low.make(self.simd, rows, IS_FLAT);
                    let line = match N {
                        1 => low.bitcast(),
                        _ => self
                            .simd
                            .narrow_u64x8(low, high.make(self.simd, rows, IS_FLAT))
                            .bitcast(),
                    };
                    stores.line(self.simd, address, line);
                }
                (address, rows) = (address + (phases * LINE) as Address, rows + rows_per_cycle);
            }
        }
    }

    /// Writes at most a line's worth of items, to any places.
    #[inline(always)]
    unsafe fn write_few(&self, items: Range<usize>) {
        let mut staging = Staging::<LINE>::new();
        for first in items.clone().step_by(LANES) {
            // SAFETY: the caller's promise; a narrow coordinate is the low half of a wide one.
            unsafe {
                store(
                    staging.address(),
                    self.recipe(first).make(self.simd, 0, self.series.is_flat),
                );
                self.series.copy(staging.address(), 8, first..items.end.min(first + LANES));
            }
        }
    }
}

impl<S: Simd> Recipe<S> {
    /// The vector that lies `rows` further on.
    ///
    /// # Safety
    ///
    /// Eight positions from its first hit's on are readable.
    #[inline(always)]
    unsafe fn make(&self, simd: S, rows: usize, is_flat: bool) -> u64x8<S> {
        // SAFETY: the caller's promise.
        let hits: u8x16<S> = unsafe { load(simd, self.hit + 2 * rows as Address) };
        let positions =
            u8x64::block_splat(hits).swizzle_dyn_within_blocks(self.which).bitcast::<u64x8<S>>()
                & 0xffff;
        if is_flat {
            return positions + self.base;
        }
        let [step_scale, step_bias, axis_scale, axis_bias] = self.scales_and_biases;
        let element = (positions + (ROUNDER.to_bits() + self.base)).bitcast::<f64x8<S>>() - ROUNDER;
        let steps = element.mul_add(step_scale, step_bias) + ROUNDER;
        let whole_axes =
            f64x8::splat(simd, ROUNDER) - (element.mul_add(axis_scale, axis_bias) + ROUNDER);
        whole_axes.mul_add(self.size, steps).bitcast::<u64x8<S>>() - ROUNDER.to_bits()
    }
}
