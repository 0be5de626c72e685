//! Copying many short runs of one size, without a call to `memcpy` for each.

use backend_api::backend::Address;
use backend_api::plan::{Axis, Walk};

use crate::simd::copy;

/// Copies a run from each source to its destination.
///
/// # Safety
///
/// Each pair is valid for [`std::ptr::copy_nonoverlapping`] of `bytes`.
#[inline(always)]
pub(crate) unsafe fn copy_runs(bytes: usize, pairs: impl Iterator<Item = [Address; 2]>) {
    /// Runs of `N` to `2 * N` bytes, as one move or as two that overlap.
    #[inline(always)]
    unsafe fn fixed<const N: usize>(bytes: usize, pairs: impl Iterator<Item = [Address; 2]>) {
        let last = (bytes - N) as u64;
        // SAFETY: both moves lie within the run.
        unsafe {
            if last == 0 {
                pairs.for_each(|[from, to]| copy(from, to, N));
            } else {
                pairs.for_each(|[from, to]| {
                    copy(from, to, N);
                    copy(from + last, to + last, N);
                });
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            1 => fixed::<1>(1, pairs),
            2..4 => fixed::<2>(bytes, pairs),
            4..8 => fixed::<4>(bytes, pairs),
            8..16 => fixed::<8>(bytes, pairs),
            16..32 => fixed::<16>(bytes, pairs),
            32..64 => fixed::<32>(bytes, pairs),
            64..=128 => fixed::<64>(bytes, pairs),
            _ => pairs.for_each(|[from, to]| copy(from, to, bytes)),
        }
    }
}

/// Copies a run at each step of `axis`, starting from `first`.
///
/// # Safety
///
/// As for [`copy_runs`].
pub(crate) unsafe fn copy_along(bytes: usize, first: [Address; 2], axis: Axis<2>) {
    unsafe fn fill<T: Copy>([from, to]: [Address; 2], len: usize) {
        // SAFETY: these are the runs of `copy_along`, each one `T`.
        unsafe {
            let value = (from as *const T).read_unaligned();
            (0..len).for_each(|i| (to as *mut T).add(i).write_unaligned(value));
        }
    }
    let (width, len) = (bytes as isize, axis.size);
    // SAFETY: each arm moves the same runs.
    unsafe {
        match (axis.strides, bytes) {
            (strides, _) if strides == [width; 2] => copy(first[0], first[1], bytes * len),
            ([0, 1], 1) => fill::<u8>(first, len),
            ([0, 2], 2) => fill::<u16>(first, len),
            ([0, 4], 4) => fill::<u32>(first, len),
            ([0, 8], 8) => fill::<u64>(first, len),
            _ => copy_runs(bytes, (0..len).map(|i| axis.advance(first, i as isize))),
        }
    }
}

/// Copies a run at each of the `steps` of `walk`, whose addresses are relative to `bases`.
///
/// # Safety
///
/// As for [`copy_runs`].
pub(crate) unsafe fn copy_walk(
    bytes: usize,
    bases: [Address; 2],
    walk: &Walk<2>,
    steps: std::ops::Range<usize>,
) {
    let strides = walk.inner().strides;
    walk.for_each_row(steps, |[from, to], size| {
        let first = [bases[0].wrapping_add(from), bases[1].wrapping_add(to)];
        // SAFETY: the caller's promise.
        unsafe { copy_along(bytes, first, Axis { size, strides }) };
    });
}
