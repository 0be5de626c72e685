//! The primitives behind Tile and Where.

use super::Device;
use crate::plan::{
    FindPlan, GatherPlan, GradPlan, OffsetsPlan, SelectPlan, Selected, TilePlan, WritePlan,
};
use crate::{DType, Element, Float, Index, Result};

/// The device can [tile](crate::TileOps::tile) `T`.
///
/// # Safety
///
/// The primitive writes every byte of the plan's output, and nothing else.
#[diagnostic::on_unimplemented(note = "add the bound `Tile<{T}>` or `Supports<{T}>` to `{Self}`")]
pub unsafe trait Tile<T: Element>: Device {
    /// Queues the copy. It neither allocates, waits nor uploads.
    ///
    /// # Safety
    ///
    /// See the [module](super).
    unsafe fn tile(stream: &Self::Stream, plan: &TilePlan) -> Result<()>;
}

/// The device can [sum the tiles](crate::TileOps::tile_grad) of `T`.
///
/// # Safety
///
/// The primitive writes every element of the plan's output, and nothing else but its scratch.
#[diagnostic::on_unimplemented(note = "add the bound `TileGrad<{T}>` or `Backend` to `{Self}`")]
pub unsafe trait TileGrad<T: Float>: Device {
    /// The temporary storage for summing `terms` real numbers into each of `sums`.
    fn grad_scratch_bytes(sums: usize, terms: usize) -> usize;

    /// Queues the sums, in an order that depends on the plan alone.
    ///
    /// # Safety
    ///
    /// See the [module](super). The scratch is as large as was asked for.
    unsafe fn tile_grad(stream: &Self::Stream, plan: &GradPlan) -> Result<()>;
}

/// The device can run Where's first pass over `T`: [select](crate::WhereOps::select) and count.
///
/// # Safety
///
/// [`select`](Self::select) writes only the scratch. It leaves the number of hits in the first 8
/// bytes, as a `u64`; the rest is in a form of the backend's choice. [`find`](Self::find) writes
/// only its table. A count that it returns is the true one, and if the table has room, it gets that
/// many rows.
#[diagnostic::on_unimplemented(note = "add the bound `Select<{T}>` or `Supports<{T}>` to `{Self}`")]
pub unsafe trait Select<T: Element>: Device {
    /// What the backend needs to find one pass's count quickly.
    type Receipt: Copy + Send + Sync;

    /// The temporary storage for `len` elements of `dtype`, which is `T`'s. It is at least 8, and
    /// never less for a longer input.
    fn select_scratch_bytes(dtype: DType, len: usize) -> usize;

    /// Queues the pass. It neither allocates, waits nor uploads.
    ///
    /// # Safety
    ///
    /// See the [module](super). The scratch is as large as was asked for.
    unsafe fn select(stream: &Self::Stream, plan: &SelectPlan) -> Result<Self::Receipt>;

    /// Blocks until the pass has counted its hits.
    ///
    /// # Safety
    ///
    /// The receipt is from this stream, for the pass that last wrote `selected`.
    unsafe fn count(
        stream: &Self::Stream,
        selected: Selected,
        receipt: Self::Receipt,
    ) -> Result<usize>;

    /// The most elements that [`find`](Self::find) is offered.
    const MAX_FIND_LEN: usize = 0;

    /// An optional shortcut for small inputs: both passes at once, with no scratch. It blocks until
    /// it knows the count, and if the table has room for that many rows, they are written or queued.
    /// `None` leaves the call to the two passes.
    ///
    /// # Safety
    ///
    /// See the [module](super).
    unsafe fn find(_stream: &Self::Stream, _plan: &FindPlan<'_>) -> Result<Option<usize>> {
        Ok(None)
    }
}

/// The device can run Where's second pass, which turns a selection of `T` into indices of type `I`.
///
/// # Safety
///
/// Each primitive writes every element of its plan's output, and nothing else.
#[diagnostic::on_unimplemented(
    note = "add the bound `Where<{T}, {I}>` or `Supports<{T}>` to `{Self}`"
)]
pub unsafe trait Where<T: Element, I: Index>: Select<T> {
    /// Queues the writing of coordinates. It neither allocates, waits nor uploads.
    ///
    /// # Safety
    ///
    /// See the [module](super). The plan's selection is this backend's own.
    unsafe fn write(stream: &Self::Stream, plan: &WritePlan) -> Result<()>;

    /// Queues the writing of offsets. It neither allocates, waits nor uploads.
    ///
    /// # Safety
    ///
    /// As for [`write`](Self::write).
    unsafe fn offsets(stream: &Self::Stream, plan: &OffsetsPlan) -> Result<()>;
}

/// The device can [gather](crate::Selection::gather) and [scatter](crate::Selection::scatter) rows
/// of `T`.
///
/// # Safety
///
/// A gather writes every packed row, a scatter only the selected places, and neither anything else.
#[diagnostic::on_unimplemented(note = "add the bound `Gather<{T}>` or `Supports<{T}>` to `{Self}`")]
pub unsafe trait Gather<T: Element>: Device {
    /// Queues the move. It neither allocates, waits nor uploads.
    ///
    /// # Safety
    ///
    /// See the [module](super). The plan's selection is this backend's own.
    unsafe fn move_rows(stream: &Self::Stream, plan: &GatherPlan) -> Result<()>;
}
