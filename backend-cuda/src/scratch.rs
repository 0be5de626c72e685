//! The layout of Where's temporary storage, whose contents `scratch.cuh` describes.

use backend_api::backend::Address;
use backend_api::plan::Selected;
use kernels::{Scratch, THREADS};

/// A small input is spread over about this many blocks, and a large one over at most this many
/// until its spans are as long as they can be.
const FEW_SPANS: usize = 128;
const MANY_SPANS: usize = 4096;
/// What a block loads in one round.
const ROUND_BYTES: usize = 16 << 10;
/// The output that one block of the second pass should write.
const BLOCK_OUTPUT_BYTES: usize = 32 << 10;

/// Where the parts of the storage lie, and its size.
pub(crate) fn carve(Selected { scratch, dtype, len }: Selected) -> (Scratch, usize) {
    let one_round = ROUND_BYTES / dtype.bytes();
    let spread = (len / FEW_SPANS).clamp(one_round.min(16 * THREADS), one_round);
    let span_len = spread.max(len.div_ceil(MANY_SPANS)).next_power_of_two().min(Scratch::MAX_SPAN);
    let spans = len.div_ceil(span_len).max(1);
    let mut bytes = 0;
    let [total, starts, segment_starts, slots] =
        [16, 8 * (spans + 1), 2 * spans * span_len / Scratch::SEGMENT, spans * span_len / 8].map(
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

/// How many blocks share each span in a second pass that writes `bytes`.
pub(crate) fn splits(scratch: &Scratch, bytes: usize) -> usize {
    let segments_per_warp = scratch.span_len as usize / Scratch::SEGMENT / (THREADS / 32);
    let wanted =
        bytes / scratch.spans as usize / (crate::tune("WRITE_KB", BLOCK_OUTPUT_BYTES >> 10) << 10);
    1 << wanted.min(segments_per_warp).max(1).ilog2()
}

/// The blocks of a second pass: enough for the spans, and for padding `items` if none is a hit.
pub(crate) fn second_pass_blocks(scratch: &Scratch, splits: usize, items: usize) -> usize {
    (scratch.spans as usize * splits).max((items / (16 * THREADS)).min(1024))
}
