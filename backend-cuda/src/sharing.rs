//! How a second pass shares the spans among its blocks, as `sharing.cuh` describes.

use kernels::{Divisor, Scratch, Sharing, WARPS};

/// The output that one block should write, and the least of a crowded span that is worth another.
const BLOCK_BYTES: usize = 32 << 10;
const PART_BYTES: usize = 16 << 10;
/// About as many blocks as run at once.
const WAVE_BLOCKS: usize = 640;
/// From this many spans up, those with at most this much output get only a warp each.
const CROWDING_SPANS: usize = 1024;
const WARP_BYTES: usize = 8 << 10;
/// Only a span that lists its hits can go to one warp. Nearly all do up to one hit in this many.
const LISTED_FROM: usize = 24;
/// The most spans in a group: if each has blocks of its own, and if they go to warps.
const GROUP_SPANS: [usize; 2] = [8, 32];
/// Spans form at least this many groups, so that few blocks are left over.
const FEW_GROUPS: usize = 8;

/// The sharing and its blocks, for about `hits` rows of `row_bytes`.
pub(crate) fn share(scratch: &Scratch, hits: usize, row_bytes: usize) -> (Sharing, usize) {
    let (spans, segments) = (scratch.spans as usize, scratch.span_len as usize / Scratch::SEGMENT);
    let (span_bytes, is_listed) =
        (hits * row_bytes / spans, hits <= scratch.len as usize / LISTED_FROM);
    let by_warps = spans >= CROWDING_SPANS && is_listed && span_bytes <= WARP_BYTES;
    let span_shift = (spans / FEW_GROUPS).clamp(1, GROUP_SPANS[usize::from(by_warps)]).ilog2();
    let block_shift = if by_warps {
        span_shift - spans.div_ceil(WAVE_BLOCKS).next_power_of_two().min(WARPS).ilog2()
    } else {
        span_shift + (span_bytes / BLOCK_BYTES).clamp(1, segments).ilog2()
    };
    let even_hits = hits.div_ceil(spans << block_shift.saturating_sub(span_shift));
    let part_hits = Divisor::new(even_hits.max(PART_BYTES / row_bytes.max(1)));
    let groups = spans.div_ceil(1 << span_shift);
    let sharing = Sharing { groups: Divisor::new(groups), part_hits, span_shift, block_shift };
    (sharing, groups << block_shift)
}

/// The blocks for padding `bytes` of output, in case there are no hits.
pub(crate) fn padding_blocks(bytes: usize) -> usize {
    (bytes / BLOCK_BYTES).min(1024)
}
