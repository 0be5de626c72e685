//! The layout of Where's temporary storage, whose contents `scratch.cuh` describes.

use backend_api::backend::Address;
use backend_api::plan::Selected;
use kernels::{Scratch, Sharing, THREADS, WARPS};

use crate::counter::MAX_FUSED_SPANS;

/// A small input is spread over about this many blocks.
const FEW_SPANS: usize = 128;
/// Up to this much input, few enough spans for one fused launch are worth more than the even finish
/// of many.
const FUSED_BYTES: usize = 128 << 20;
/// Each span costs about 2 ns, so a large input has at most this many until they are as long as they
/// can be.
const MANY_SPANS: usize = 4096;
/// What a block loads in one round.
const ROUND_BYTES: usize = 16 << 10;
/// The output that one block of the second pass should write.
const BLOCK_OUTPUT_BYTES: usize = 32 << 10;
/// From this many spans up, a block for each would not all run at once. A span with at most this
/// much output then gets only a warp.
const CROWDING_SPANS: usize = 1024;
const WARP_OUTPUT_BYTES: usize = 8 << 10;

/// Where the parts of the storage lie, and its size.
pub(crate) fn carve(Selected { scratch, dtype, len }: Selected) -> (Scratch, usize) {
    let one_round = ROUND_BYTES / dtype.bytes();
    let spread = (len / FEW_SPANS).clamp(one_round.min(16 * THREADS), one_round);
    let most_spans = if len <= FUSED_BYTES / dtype.bytes() { MAX_FUSED_SPANS } else { MANY_SPANS };
    let span_len = spread.max(len.div_ceil(most_spans)).next_power_of_two().min(Scratch::MAX_SPAN);
    let spans = len.div_ceil(span_len).max(1);
    // Room for the most spans of any shorter input too, so that storage for one length suits those.
    let starts = spans.max(len.div_ceil(Scratch::SEGMENT).min(MANY_SPANS));
    let mut bytes = 0;
    let [total, starts, segment_starts, slots] =
        [16, 8 * (starts + 1), 2 * spans * span_len / Scratch::SEGMENT, spans * span_len / 8].map(
            |part| {
                let start = usize::next_multiple_of(bytes, 128);
                bytes = start + part;
                scratch + start as Address
            },
        );
    let (len, span_len, spans) = (len as u64, span_len as u32, spans as u32);
    (Scratch { total, starts, slots, segment_starts, len, span_len, spans }, bytes)
}

/// The address of a word after the total, for a pass that cannot use its stream's tally.
pub(crate) fn own_tally(scratch: &Scratch) -> Address {
    scratch.total + 8
}

/// How a second pass that writes `bytes` for its hits shares the spans, and its blocks.
pub(crate) fn share(scratch: &Scratch, bytes: usize) -> (Sharing, usize) {
    let (spans, segments) = (scratch.spans as usize, scratch.span_len as usize / Scratch::SEGMENT);
    if spans >= CROWDING_SPANS && bytes / spans <= WARP_OUTPUT_BYTES {
        return (Sharing { shift: 0, is_sparse: 1 }, spans.div_ceil(WARPS));
    }
    let shift = (bytes / spans / BLOCK_OUTPUT_BYTES).clamp(1, segments).ilog2();
    (Sharing { shift, is_sparse: 0 }, spans << shift)
}

/// The blocks for padding `bytes` of output, in case there are no hits.
pub(crate) fn padding_blocks(bytes: usize) -> usize {
    (bytes / BLOCK_OUTPUT_BYTES).min(1024)
}
