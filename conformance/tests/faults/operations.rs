//! The deferred backend's operations, each followed by the damage that its fault would do.

use backend_api::backend::Address;
use backend_api::plan::{
    GatherPlan, GradPlan, OffsetsPlan, SelectPlan, Selected, TilePlan, WritePlan,
};
use backend_api::prelude::*;
use backend_api::{Float, Index, Kind};
use conformance::deferred::{Deferred, POISON};

use crate::backend::{Fault, Faulty, FaultyStream};

/// The memory at `address`, which a plan names, for a task of that plan's stream.
fn bytes<'a>(address: Address, len: usize) -> &'a mut [u8] {
    // SAFETY: the plan's memory is ours while its tasks run, and they run one at a time.
    unsafe { std::slice::from_raw_parts_mut(address as *mut u8, len) }
}

impl FaultyStream {
    /// Queues `damage` behind the work that `queued` reports.
    fn then<P: Clone + Send + 'static>(
        &self,
        queued: Result<()>,
        plan: &P,
        damage: fn(Fault, &P),
    ) -> Result<()> {
        let (fault, plan) = (self.fault, plan.clone());
        queued.map(|()| self.inner.queue(move || damage(fault, &plan)))
    }
}

// SAFETY: see `Device` for `Faulty`, here and below.
unsafe impl<T: Element> Tile<T> for Faulty {
    unsafe fn tile(stream: &FaultyStream, plan: &TilePlan) -> Result<()> {
        // SAFETY: the caller's promise.
        stream.then(unsafe { <Deferred as Tile<T>>::tile(&stream.inner, plan) }, plan, after_tile)
    }
}

fn after_tile(fault: Fault, plan: &TilePlan) {
    let (walk, run) = (plan.walk(), plan.run_bytes());
    match fault {
        Fault::UnwrittenOutput if walk.len() % 8 == 7 => {
            bytes(walk.at(walk.len() - 1)[1], run).fill(POISON)
        }
        Fault::IgnoredStrides if walk.axes().iter().all(|axis| axis.strides[0] != 0) => {
            let mut sources: Vec<_> = (0..walk.len()).map(|step| walk.at(step)[0]).collect();
            sources.sort_unstable();
            for (step, source) in sources.into_iter().enumerate() {
                bytes(walk.at(step)[1], run).copy_from_slice(bytes(source, run));
            }
        }
        _ => {}
    }
}

// SAFETY: as above.
unsafe impl<T: Float> TileGrad<T> for Faulty {
    fn grad_scratch_bytes(sums: usize, terms: usize) -> usize {
        <Deferred as TileGrad<T>>::grad_scratch_bytes(sums, terms)
    }

    unsafe fn tile_grad(stream: &FaultyStream, plan: &GradPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        stream.then(
            unsafe { <Deferred as TileGrad<T>>::tile_grad(&stream.inner, plan) },
            plan,
            |fault, plan| {
                // An empty tile never reaches a backend, so this is where one meets a zero multiple.
                if fault == Fault::ZeroMultipleAsOne && plan.terms().is_empty() {
                    bytes(plan.sums().at(0)[1], plan.dtype().bytes()).fill(POISON);
                }
            },
        )
    }
}

// SAFETY: as above.
unsafe impl<T: Element> Select<T> for Faulty {
    type Receipt = ();

    fn select_scratch_bytes(dtype: DType, len: usize) -> usize {
        <Deferred as Select<T>>::select_scratch_bytes(dtype, len)
    }

    unsafe fn select(stream: &FaultyStream, plan: &SelectPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        stream.then(
            unsafe { <Deferred as Select<T>>::select(&stream.inner, plan) },
            plan,
            after_select,
        )
    }

    unsafe fn count(stream: &FaultyStream, selected: Selected, (): ()) -> Result<usize> {
        // SAFETY: the caller's promise.
        unsafe { <Deferred as Select<T>>::count(&stream.inner, selected, ()) }
    }
}

fn after_select(fault: Fault, plan: &SelectPlan) {
    let Selected { scratch, dtype, len } = plan.selected();
    let (count, bits) = bytes(scratch, 8 + len.div_ceil(8)).split_at_mut(8);
    let (width, exponent) = (dtype.part().bytes(), dtype.part().infinity_bits().unwrap_or(0));
    for index in 0..len {
        let real = bytes(plan.walk().at(index)[0], width)
            .iter()
            .rfold(0, |x, &byte| x << 8 | u64::from(byte));
        let is_hit = match (fault, dtype.kind()) {
            (Fault::DroppedTail, _) if len > 64 && index >= len / 64 * 64 => false,
            (Fault::NegativeZeroCounted, Kind::Float) if real == 1 << (8 * width - 1) => true,
            (Fault::SubnormalsFlushed, Kind::Float) if real & exponent == 0 => false,
            (Fault::ImaginaryPartIgnored, Kind::Complex) if real == 0 => false,
            _ => continue,
        };
        bits[index / 8] = bits[index / 8] & !(1 << (index % 8)) | u8::from(is_hit) << (index % 8);
    }
    count.copy_from_slice(
        &bits.iter().map(|byte| u64::from(byte.count_ones())).sum::<u64>().to_le_bytes(),
    );
}

// SAFETY: as above.
unsafe impl<T: Element, I: Index> Where<T, I> for Faulty {
    unsafe fn write(stream: &FaultyStream, plan: &WritePlan) -> Result<()> {
        // SAFETY: the caller's promise.
        stream.then(
            unsafe { <Deferred as Where<T, I>>::write(&stream.inner, plan) },
            plan,
            |fault, plan| {
                if fault == Fault::RowsOutOfOrder && plan.rows > 33 && plan.is_row_major() {
                    let row_bytes = plan.row_stride as usize;
                    bytes(plan.output, 34 * row_bytes)[32 * row_bytes..].rotate_left(row_bytes);
                }
            },
        )
    }

    unsafe fn offsets(stream: &FaultyStream, plan: &OffsetsPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { <Deferred as Where<T, I>>::offsets(&stream.inner, plan) }
    }
}

// SAFETY: as above.
unsafe impl<T: Element> Gather<T> for Faulty {
    unsafe fn move_rows(stream: &FaultyStream, plan: &GatherPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { <Deferred as Gather<T>>::move_rows(&stream.inner, plan) }
    }
}
