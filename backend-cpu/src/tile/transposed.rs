//! Copying a transposed input in patches, so that both sides move whole cache lines.

use backend_api::backend::Address;
use backend_api::plan::{Axis, Walk};
use fearless_simd::dispatch;

use crate::CpuStream;
use crate::moves::copy_along;
use crate::simd::{LINE, Staging, prefetch};

/// How much of each input row and each output row one patch takes.
const READ_BYTES: usize = 128;
const WRITTEN_BYTES: usize = 512;
/// Staged rows lie a line further apart than they are long, so that they spread over the cache.
const STAGED_ROW_BYTES: usize = WRITTEN_BYTES + LINE;
/// How many input rows ahead are fetched: the hardware does not follow such strides.
const PREFETCH_ROWS: isize = 16;

/// # Safety
///
/// The arguments are those of a [transposition](backend_api::plan::TilePlan::as_transposition)
/// that is valid for [`backend_api::Tile::tile`].
pub(super) unsafe fn copy(
    stream: &CpuStream,
    run_bytes: usize,
    reading: Axis<2>,
    writing: Axis<2>,
    rest: &Walk<2>,
) {
    let (height, width) = (READ_BYTES / run_bytes, WRITTEN_BYTES / run_bytes);
    let (down, across) = (reading.size.div_ceil(height), writing.size.div_ceil(width));
    let bytes = rest.len() * reading.size * writing.size * run_bytes;
    let stores = stream.stores_for(bytes);
    stream.split(rest.len() * down * across, 4 * bytes, |patches| {
        let mut staging = Staging::<{ READ_BYTES * STAGED_ROW_BYTES }>::new();
        let staging = staging.address();
        for patch in patches {
            let (top, left) = (patch % down * height, patch / down % across * width);
            let (height, width) = (height.min(reading.size - top), width.min(writing.size - left));
            let corner = reading.advance(rest.at(patch / down / across), top as isize);
            let corner = writing.advance(corner, left as isize);
            // SAFETY: the patch is this task's part of the plan, and fits the staging memory.
            unsafe {
                let column = Axis { size: height, strides: [reading.strides[0], STAGED_ROW_BYTES as isize] };
                for i in 0..width {
                    let [from, _] = writing.advance(corner, i as isize);
                    let ahead = from.wrapping_add_signed(writing.strides[0].wrapping_mul(PREFETCH_ROWS) as i64);
                    prefetch(ahead);
                    prefetch(ahead.wrapping_add(LINE as Address));
                    copy_along(run_bytes, [from, staging + (i * run_bytes) as Address], column);
                }
                let row = Axis { size: width, strides: [run_bytes as isize, writing.strides[1]] };
                for i in 0..height {
                    let from = staging + (i * STAGED_ROW_BYTES) as Address;
                    let [_, to] = reading.advance(corner, i as isize);
                    if row.strides[0] == row.strides[1] {
                        dispatch!(stream.level, simd => stores.copy(simd, from, to, width * run_bytes));
                    } else {
                        copy_along(run_bytes, [from, to], row);
                    }
                }
            }
        }
        stores.finish();
    });
}
