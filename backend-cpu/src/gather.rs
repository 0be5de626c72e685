//! Moving selected rows.

use backend_api::backend::Address;
use backend_api::plan::{Axis, Direction, GatherPlan, Walk};
use backend_api::{Element, Gather, Result};
use fearless_simd::dispatch;

use crate::moves::{copy_along, copy_runs, copy_walk};
use crate::scratch::Hits;
use crate::simd::{AHEAD_BYTES, Stores, prefetch};
use crate::{Cpu, CpuStream};

/// From this size up a run is worth streaming, despite its two ragged lines.
const STREAMED_RUN_BYTES: usize = 1024;
/// Finding a place costs about as much as this many bytes of memory traffic.
const PLACE_COST_BYTES: usize = 16;

// SAFETY: the tasks between them move each hit's row once, and pad the rest of a gather.
unsafe impl<T: Element> Gather<T> for Cpu {
    unsafe fn move_rows(stream: &CpuStream, plan: &GatherPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { move_rows(stream, plan) };
        Ok(())
    }
}

/// # Safety
///
/// As for [`Gather::move_rows`].
unsafe fn move_rows(stream: &CpuStream, plan: &GatherPlan) {
    // SAFETY: the caller's promise.
    let hits = unsafe { Hits::new(plan.selected) };
    let found = plan.rows.min(hits.count());
    let row_bytes = plan.runs.len() * plan.run_bytes;
    let bytes = found * (2 * row_bytes + PLACE_COST_BYTES);
    let is_long = plan.run_bytes >= STREAMED_RUN_BYTES;
    let stores = if is_long { stream.stores_for(found * row_bytes) } else { Stores::Cached };
    let swapped =
        |axis: &Axis<2>| Axis { size: axis.size, strides: [axis.strides[1], axis.strides[0]] };
    let runs = match plan.direction {
        Direction::Gather { .. } => plan.runs.clone(),
        Direction::Scatter => Walk::new([0, 0], plan.runs.axes().iter().map(swapped)),
    };
    let mover = Mover { stream, plan, runs, stores };
    stream.split(found, bytes, |rows| {
        dispatch!(stream.level, simd => hits.for_each_batch(simd, rows, |row, base, positions| {
            // SAFETY: these rows are the table's and this task's, and the places of hits differ.
            unsafe { mover.batch(row, base, positions) };
        }));
        stores.finish();
    });
    if let Direction::Gather { fill } = &plan.direction {
        let (padding, width) = (plan.rows - found, plan.element_bytes);
        let rows = Axis { size: padding, strides: [plan.row_stride] };
        let run = Axis { size: plan.run_bytes / width, strides: [width as isize] };
        let runs = plan.runs.operand(1);
        let axes = [rows].into_iter().chain(runs.axes().iter().copied()).chain([run]);
        let walk = Walk::new(rows.advance([plan.table], found as isize), axes);
        let strides = [0, walk.inner().strides[0]];
        stream.split(walk.len(), padding * row_bytes, |elements| {
            // SAFETY: these are elements of the table's last rows, and this task's.
            walk.for_each_row(elements, |[to], size| unsafe {
                copy_along(width, [fill.as_ptr() as Address, to], Axis { size, strides });
            });
        });
    }
}

struct Mover<'a> {
    stream: &'a CpuStream,
    plan: &'a GatherPlan,
    /// The plan's runs, as source and destination.
    runs: Walk<2>,
    stores: Stores,
}

impl Mover<'_> {
    /// Moves the rows from `row` on, for the elements at `positions` after `base`.
    #[inline(never)]
    unsafe fn batch(&self, row: usize, base: usize, positions: &[u16]) {
        let places = &self.plan.places;
        let elements = positions.iter().map(|&position| base + usize::from(position));
        // SAFETY: the caller's promise.
        unsafe {
            if let [along] = *places.axes() {
                let start = places.starts();
                let places = elements.map(|element| along.advance(start, element as isize)[0]);
                self.rows(row, places.inspect(|place| prefetch(place + AHEAD_BYTES as Address)));
            } else {
                self.rows(row, elements.map(|element| places.at(element)[0]));
            }
        }
    }

    #[inline(always)]
    unsafe fn rows(&self, first_row: usize, places: impl Iterator<Item = Address>) {
        let GatherPlan { table, row_stride, run_bytes, direction, .. } = *self.plan;
        let row =
            move |i: usize| table.wrapping_add_signed((first_row + i) as i64 * row_stride as i64);
        let pairs = places.enumerate().map(move |(i, place)| [place, row(i)]);
        let is_gather = direction != Direction::Scatter;
        // SAFETY: the caller's promise.
        unsafe {
            match (self.runs.axes(), self.stores) {
                ([], Stores::Cached) if is_gather => copy_runs(run_bytes, pairs),
                ([], Stores::Cached) => {
                    copy_runs(run_bytes, pairs.map(|[place, row]| [row, place]))
                }
                _ => pairs.for_each(|[place, row]| {
                    self.row(if is_gather { [place, row] } else { [row, place] })
                }),
            }
        }
    }

    unsafe fn row(&self, ends: [Address; 2]) {
        let (runs, run_bytes) = (&self.runs, self.plan.run_bytes);
        // SAFETY: the caller's promise.
        unsafe {
            if self.stores == Stores::Cached {
                return copy_walk(run_bytes, ends, runs, 0..runs.len());
            }
            for [from, to] in (0..runs.len()).map(|run| runs.at(run)) {
                let (from, to) = (ends[0].wrapping_add(from), ends[1].wrapping_add(to));
                dispatch!(self.stream.level, simd => self.stores.copy(simd, from, to, run_bytes));
            }
        }
    }
}
