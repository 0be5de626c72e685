//! The layout of Where's temporary storage, whose contents `scratch.cuh` describes.

use backend_api::backend::Address;
use backend_api::plan::Selected;
use kernels::{Scratch, THREADS};

/// A small input is spread over about this many blocks.
const FEW_SPANS: usize = 128;
/// A larger one keeps to as many as run at once, until each has this much to read.
const WAVE_SPANS: usize = 512;
const LONG_SPAN_BYTES: usize = 64 << 10;
/// Each span costs about 2 ns, so a large input has at most this many until they are as long as they
/// can be.
const MANY_SPANS: usize = 4096;
/// What a block loads in one round.
const ROUND_BYTES: usize = 16 << 10;

/// Where the parts of the storage lie, and its size.
pub(crate) fn carve(Selected { scratch, dtype, len }: Selected) -> (Scratch, usize) {
    let one_round = ROUND_BYTES / dtype.bytes();
    let spread = (len / FEW_SPANS).clamp(one_round.min(16 * THREADS), one_round);
    let in_one_wave = len.div_ceil(WAVE_SPANS).min(LONG_SPAN_BYTES / dtype.bytes());
    let span_len = spread
        .max(in_one_wave)
        .max(len.div_ceil(MANY_SPANS))
        .next_power_of_two()
        .min(Scratch::MAX_SPAN);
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
