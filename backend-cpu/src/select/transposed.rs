//! Testing a transposed input in the order of its memory, and transposing the bits instead.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use backend_api::TransferManager;
use backend_api::backend::Address;
use backend_api::plan::SelectPlan;
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u64x8};

use super::Tester;
use crate::scratch::Scratch;
use crate::{Cpu, CpuStream};

/// The steps along the contiguous axis in one patch: a line of bits.
const PATCH_ROWS: usize = 512;

#[repr(align(64))]
struct Patch([[u64; 8]; 64]);

/// Fills the slots with all bits in order. The input is rows of `row_len` elements, and is
/// contiguous from one row to the next along `axis`.
///
/// # Safety
///
/// As for [`backend_api::Select::select`].
pub(super) unsafe fn test_into_slots(
    stream: &CpuStream,
    plan: &SelectPlan,
    axis: usize,
    row_len: usize,
) {
    let scratch = Scratch::new(plan.selected());
    let rows = plan.walk().axes()[axis].size;
    let tester = Tester::new(stream.level, plan, &plan.walk().with_innermost(axis));
    // SAFETY: the caller owns the slots, which are whole aligned words.
    let words = unsafe {
        Cpu::zero(stream, scratch.slot(0), scratch.slots_bytes())
            .expect("zeroing cannot fail here");
        std::slice::from_raw_parts(scratch.slot(0) as *const AtomicU64, scratch.slots_bytes() / 8)
    };
    let (across, down) = (row_len.div_ceil(64), rows.div_ceil(PATCH_ROWS));
    let patches = scratch.len / (rows * row_len) * down * across;
    stream.split(patches, scratch.len * tester.dtype.bytes(), |patches| {
        let mut patch = Patch([[0; 8]; 64]);
        for index in patches {
            let (matrix, top) = (index / across / down, index / across % down * PATCH_ROWS);
            let (left, height) = (index % across * 64, PATCH_ROWS.min(rows - top));
            for (column, bits) in (left..).zip(&mut patch.0) {
                let first = (matrix * row_len + column) * rows + top;
                if column < row_len {
                    // SAFETY: these elements are the walk's, and their bits fit the line.
                    unsafe { tester.test(first..first + height, bits.as_mut_ptr() as Address) };
                } else {
                    *bits = [0; 8];
                }
            }
            dispatch!(stream.level, simd => transpose(simd, &mut patch));
            for row in 0..height {
                // Rows need not start on a word, so neighbouring patches can share one.
                let first = (matrix * rows + top + row) * row_len + left;
                let bits = u128::from(patch.0[row % 64][row / 64]) << (first % 64);
                for (word, bits) in (first / 64..).zip([bits as u64, (bits >> 64) as u64]) {
                    if bits != 0 {
                        words[word].fetch_or(bits, Relaxed);
                    }
                }
            }
        }
    });
}

/// Transposes eight 64-by-64 matrices of bits, one in each lane, by swapping ever smaller corners.
#[inline(always)]
fn transpose<S: Simd>(simd: S, Patch(lines): &mut Patch) {
    for side in [32, 16, 8, 4, 2, 1] {
        let low_halves = u64::MAX / ((1 << side) + 1);
        for upper in (0..64).filter(|line| line & side == 0) {
            let (a, b) = (
                u64x8::load_array(simd, lines[upper]),
                u64x8::load_array(simd, lines[upper + side]),
            );
            let differing = (a >> side as u32 ^ b) & low_halves;
            lines[upper] = (a ^ differing << side as u32).to_array();
            lines[upper + side] = (b ^ differing).to_array();
        }
    }
}
