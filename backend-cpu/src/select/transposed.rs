//! Testing a transposed input in the order of its memory, and transposing the bits instead.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use backend_api::TransferManager;
use backend_api::backend::Address;
use backend_api::plan::SelectPlan;
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u64x8};

use super::Tester;
use crate::scratch::Scratch;
use crate::simd::{LINE, ahead_of_pieces, prefetch};
use crate::{Cpu, CpuStream};

/// The side of a square patch of elements: a line of bits.
const SIDE: usize = 512;

/// 64 lines of bits.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Strip([[u64; 8]; 64]);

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
    let (walk, width) = (plan.walk(), plan.selected().dtype.bytes());
    let ahead = ahead_of_pieces(SIDE.min(rows) * width, walk.inner().strides[0]);
    let tester = Tester { ahead, ..Tester::new(stream.level, plan, &walk.with_innermost(axis)) };
    // Where rows are whole words, each word is written once, and only the last line needs zeros.
    let zeroed = if row_len.is_multiple_of(64) { LINE } else { scratch.slots_bytes() };
    // SAFETY: the caller owns the slots, which are whole aligned lines.
    let words = unsafe {
        let end = scratch.slot(0) + scratch.slots_bytes() as Address;
        Cpu::zero(stream, end - zeroed as Address, zeroed).expect("zeroing cannot fail here");
        std::slice::from_raw_parts(
            scratch.slot(0) as *const MaybeUninit<AtomicU64>,
            scratch.slots_bytes() / 8,
        )
    };
    let (across, down) = (row_len.div_ceil(SIDE), rows.div_ceil(SIDE));
    let patches = scratch.len / (rows * row_len) * down * across;
    stream.split(patches, scratch.len * width, |patches| {
        let mut strips = vec![Strip([[0; 8]; 64]); SIDE.min(row_len).div_ceil(64)];
        for index in patches {
            let (matrix, top) = (index / across / down, index / across % down * SIDE);
            let (left, height) = (index % across * SIDE, SIDE.min(rows - top));
            let columns = SIDE.min(row_len - left);
            let strips = &mut strips[..columns.div_ceil(64)];
            for (column, bits) in (left..).zip(strips.iter_mut().flat_map(|strip| &mut strip.0)) {
                let first = (matrix * row_len + column) * rows + top;
                if column < row_len {
                    // SAFETY: these elements are the walk's, and their bits fit the line.
                    unsafe { tester.test(first..first + height, bits.as_mut_ptr() as Address) };
                } else {
                    *bits = [0; 8];
                }
            }
            dispatch!(stream.level, simd => strips.iter_mut().for_each(#[inline(always)] |strip| transpose(simd, strip)));
            for row in 0..height {
                let first = (matrix * rows + top + row) * row_len + left;
                prefetch(scratch.slot(0) + ((first + 8 * row_len) / 8) as Address);
                let bits = strips.iter().map(|strip| strip.0[row % 64][row / 64]);
                // SAFETY: these are the patch's own bits, and any word that they share is zeroed.
                unsafe { place(words, first..first + columns, bits) };
            }
        }
    });
}

/// Sets the bits of `words` in `range` from `bits`, which are 0 past its length.
///
/// # Safety
///
/// The range is the caller's. A word that is partly inside it was zeroed, and is only ever ORed into.
#[inline(always)]
unsafe fn place(
    words: &[MaybeUninit<AtomicU64>],
    range: Range<usize>,
    bits: impl Iterator<Item = u64>,
) {
    let mut carried = 0;
    for (index, bits) in (range.start / 64..range.end.div_ceil(64)).zip(bits.chain([0])) {
        let shifted = u128::from(bits) << (range.start % 64) | carried;
        carried = shifted >> 64;
        // SAFETY: the caller's promise; the word is inside an `UnsafeCell`.
        unsafe {
            if range.start <= 64 * index && 64 * (index + 1) <= range.end {
                words[index].as_ptr().cast_mut().write(AtomicU64::new(shifted as u64));
            } else {
                words[index].assume_init_ref().fetch_or(shifted as u64, Relaxed);
            }
        }
    }
}

/// Transposes eight 64-by-64 matrices of bits, one in each lane, by swapping ever smaller corners.
#[inline(always)]
fn transpose<S: Simd>(simd: S, Strip(lines): &mut Strip) {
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
