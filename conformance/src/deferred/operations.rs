//! Each primitive as plain loops over its plan. The scratch is the count and then a bit an element.

use std::cmp::Ordering;

use backend_api::backend::{Address, Piece, Pieces};
use backend_api::plan::{
    Direction, FindPlan, GatherPlan, GradPlan, OffsetsPlan, SelectPlan, Selected, Test, TilePlan,
    WritePlan,
};
use backend_api::{
    DType, Element, Float, Gather, Index, Result, Select, Stream, Tile, TileGrad, TransferManager,
    Where,
};

use super::memory::copy;
use super::{Deferred, DeferredStream};
use crate::model::Number;

/// Queues `kernel` on its own copy of `plan`.
///
/// # Safety
///
/// The plan is one that a primitive was called with. That goes for every kernel below.
unsafe fn launch<P: Clone + Send + 'static>(
    stream: &DeferredStream,
    plan: &P,
    kernel: unsafe fn(&P),
) -> Result<()> {
    let plan = plan.clone();
    // SAFETY: the plan's memory is ours when the task runs.
    stream.queue(move || unsafe { kernel(&plan) });
    Ok(())
}

unsafe fn bytes<'a>(address: Address, len: usize) -> &'a mut [u8] {
    // SAFETY: the caller's promise; tasks run one at a time.
    unsafe { std::slice::from_raw_parts_mut(address as *mut u8, len) }
}

fn step(address: Address, steps: usize, stride: isize) -> Address {
    address.wrapping_add_signed(steps as i64 * stride as i64)
}

// SAFETY: it copies each run of the plan.
unsafe impl<T: Element> Tile<T> for Deferred {
    unsafe fn tile(stream: &DeferredStream, plan: &TilePlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { launch(stream, plan, tile) }
    }
}

unsafe fn tile(plan: &TilePlan) {
    for [from, to] in (0..plan.walk().len()).map(|run| plan.walk().at(run)) {
        // SAFETY: these are the plan's own addresses.
        unsafe { copy(from, to, plan.run_bytes()) };
    }
}

// SAFETY: it writes each sum of the plan.
unsafe impl<T: Float> TileGrad<T> for Deferred {
    fn grad_scratch_bytes(_sums: usize, _terms: usize) -> usize {
        0
    }

    unsafe fn tile_grad(stream: &DeferredStream, plan: &GradPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { launch(stream, plan, tile_grad) }
    }
}

unsafe fn tile_grad(plan: &GradPlan) {
    let (dtype, terms) = (plan.dtype(), plan.terms());
    for [first, output] in (0..plan.sums().len()).map(|sum| plan.sums().at(sum)) {
        // SAFETY: these are the plan's own addresses.
        unsafe {
            let term = |i| {
                Number::decode(dtype, bytes(first.wrapping_add(terms.at(i)[0]), dtype.bytes()))
                    .real()
            };
            let sum = (0..terms.len()).map(term).fold(0.0, |sum, term| sum + term);
            Number::encode_real(dtype, sum, bytes(output, dtype.bytes()));
        }
    }
}

// SAFETY: the pass writes only the scratch, with the count first, and `find` only rows that fit.
unsafe impl<T: Element> Select<T> for Deferred {
    type Receipt = ();

    fn select_scratch_bytes(_: DType, len: usize) -> usize {
        8 + len.div_ceil(8)
    }

    unsafe fn select(stream: &DeferredStream, plan: &SelectPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { launch(stream, plan, select) }
    }

    unsafe fn count(stream: &DeferredStream, selected: Selected, (): ()) -> Result<usize> {
        let mut count = 0_usize;
        let piece = Piece { host: (&raw mut count).cast(), offset: 0, bytes: 8 };
        // SAFETY: the scratch starts with the count, and the piece is `count`.
        unsafe { Self::copy_out(stream, selected.scratch, Pieces(&[piece])) }.map(|()| count)
    }

    const MAX_FIND_LEN: usize = 256;

    unsafe fn find(stream: &DeferredStream, plan: &FindPlan<'_>) -> Result<Option<usize>> {
        stream.synchronize()?;
        let FindPlan { input, dtype, output, index_bytes, .. } = *plan;
        let address = |element: usize| step(input, element, dtype.bytes() as isize);
        // SAFETY: these are the plan's own elements, and the work before them has ended.
        let is_hit =
            |&element: &usize| unsafe { is_hit(plan.test(), dtype, [address(element); 2]) };
        let hits: Vec<_> = (0..plan.len).filter(is_hit).collect();
        let rows = hits.iter().take(plan.rows);
        let table: Vec<_> = rows.flat_map(|&hit| coordinates(plan.shape, hit)).collect();
        stream.queue(move || {
            for (item, coordinate) in table.into_iter().enumerate() {
                // SAFETY: this is in one of the table's rows, which are ours when the task runs.
                unsafe {
                    write_index(step(output, item, index_bytes as isize), index_bytes, coordinate)
                };
            }
        });
        Ok(Some(hits.len()))
    }
}

/// Whether the element at `x` passes `test`, against the one at `y` if it takes two.
unsafe fn is_hit(test: Test, dtype: DType, [x, y]: [Address; 2]) -> bool {
    let (part, width) = (dtype.part(), dtype.part().bytes());
    let passes = |index: usize| {
        // SAFETY: these are parts of the plan's own elements.
        let [x, y] = [x, y]
            .map(|address| unsafe { bytes(address + (index * width) as Address, width) as &[u8] });
        match test {
            Test::Within { ranges, .. } => {
                let (range, mask) = (ranges[index], u64::MAX >> (64 - 8 * width));
                let bits = x.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
                let key = if bits > mask / 2 { bits ^ range.flip } else { bits };
                key.wrapping_sub(range.low) & mask <= range.span
            }
            Test::Against(relation) => {
                match Number::decode(part, x).partial_cmp(&Number::decode(part, y)) {
                    Some(Ordering::Less) => relation.less,
                    Some(Ordering::Equal) => relation.equal,
                    Some(Ordering::Greater) => relation.greater,
                    None => false,
                }
            }
        }
    };
    let invert = match test {
        Test::Within { invert, .. } => invert,
        Test::Against(relation) => relation.invert,
    };
    (0..dtype.bytes() / width).all(passes) != invert
}

unsafe fn select(plan: &SelectPlan) {
    let Selected { scratch, dtype, len } = plan.selected();
    // SAFETY: this is the scratch that was asked for.
    let (count, bits) = unsafe { bytes(scratch, 8 + len.div_ceil(8)) }.split_at_mut(8);
    bits.fill(0);
    for element in 0..len {
        // SAFETY: these are the plan's own elements.
        let is_hit = unsafe { is_hit(plan.test(), dtype, plan.walk().at(element)) };
        bits[element / 8] |= u8::from(is_hit) << (element % 8);
    }
    count.copy_from_slice(
        &bits.iter().map(|byte| u64::from(byte.count_ones())).sum::<u64>().to_le_bytes(),
    );
}

/// The numbers of the elements that are hits.
unsafe fn hits(Selected { scratch, len, .. }: Selected) -> Vec<usize> {
    // SAFETY: `select` wrote these bits.
    let bits = unsafe { bytes(scratch + 8, len.div_ceil(8)) };
    (0..len).filter(|element| bits[element / 8] >> (element % 8) & 1 == 1).collect()
}

fn coordinates(shape: &[usize], element: usize) -> impl Iterator<Item = u64> {
    let along =
        move |axis: usize| element / shape[axis + 1..].iter().product::<usize>() % shape[axis];
    (0..shape.len()).map(move |axis| along(axis) as u64)
}

unsafe fn write_index(address: Address, index_bytes: usize, value: u64) {
    // SAFETY: the caller's promise.
    unsafe { bytes(address, index_bytes) }.copy_from_slice(&value.to_le_bytes()[..index_bytes]);
}

// SAFETY: each writes all of its plan's output.
unsafe impl<T: Element, I: Index> Where<T, I> for Deferred {
    unsafe fn write(stream: &DeferredStream, plan: &WritePlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { launch(stream, plan, write) }
    }

    unsafe fn offsets(stream: &DeferredStream, plan: &OffsetsPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { launch(stream, plan, offsets) }
    }
}

unsafe fn write(plan: &WritePlan) {
    // SAFETY: the plan's selection is ours.
    let hits = unsafe { hits(plan.selected) };
    let Some(plan) = plan.settled(hits.len()) else { return };
    for row in 0..plan.rows {
        let found = hits.get(row).into_iter().flat_map(|&hit| coordinates(&plan.shape, hit));
        let values = found.chain(std::iter::repeat(plan.fill)).take(plan.shape.len());
        for (column, value) in values.enumerate() {
            let address = step(step(plan.output, row, plan.row_stride), column, plan.column_stride);
            // SAFETY: this is one of the plan's coordinates.
            unsafe { write_index(address, plan.index_bytes, value) };
        }
    }
}

unsafe fn offsets(plan: &OffsetsPlan) {
    // SAFETY: the plan's selection is ours.
    let hits = unsafe { hits(plan.selected) };
    for entry in 0..plan.entries {
        let before = hits.partition_point(|&hit| hit < entry * plan.step).min(plan.limit);
        // SAFETY: this is one of the plan's entries.
        unsafe {
            write_index(step(plan.output, entry, plan.stride), plan.index_bytes, before as u64)
        };
    }
}

// SAFETY: it moves each hit's row, and pads the rest of a gather.
unsafe impl<T: Element> Gather<T> for Deferred {
    unsafe fn move_rows(stream: &DeferredStream, plan: &GatherPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { launch(stream, plan, move_rows) }
    }
}

unsafe fn move_rows(plan: &GatherPlan) {
    // SAFETY: the plan's selection is ours.
    let hits = unsafe { hits(plan.selected) };
    for row in 0..plan.rows {
        for [in_place, in_row] in (0..plan.runs.len()).map(|run| plan.runs.at(run)) {
            let place = hits.get(row).map(|&hit| plan.places.at(hit)[0].wrapping_add(in_place));
            let packed = step(plan.table, row, plan.row_stride).wrapping_add(in_row);
            // SAFETY: these are the plan's own addresses.
            unsafe {
                match (plan.direction, place) {
                    (Direction::Gather { .. }, Some(place)) => copy(place, packed, plan.run_bytes),
                    (Direction::Scatter, Some(place)) => copy(packed, place, plan.run_bytes),
                    (Direction::Gather { fill }, None) => {
                        bytes(packed, plan.run_bytes)
                            .iter_mut()
                            .zip(fill.iter().cycle())
                            .for_each(|(to, from)| *to = *from);
                    }
                    (Direction::Scatter, None) => {}
                }
            }
        }
    }
}
