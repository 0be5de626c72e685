//! From the plans' walks to the kernels'.

use backend_api::plan::{Axis, Walk};
use backend_api::{DType, Error, Result};
use bytemuck::Zeroable;
use kernels::{Column, Counting, Divisor, Index};

/// The most elements in one operation: the first pass counts in this many bits, and the widest
/// walk has as many axes. It is more than any card holds.
const MAX_ELEMENTS: usize = (1 << Counting::COUNT_BITS) - kernels::Scratch::MAX_SPAN;

pub(crate) fn check_len(operation: &'static str, len: usize) -> Result<()> {
    if len > MAX_ELEMENTS {
        return Err(Error::TooManyElements { operation, len, limit: MAX_ELEMENTS });
    }
    Ok(())
}

/// Runs `narrow`, or `wide` if the numbers do not fit that. Each gives `None` if they do not.
pub(crate) fn narrow_or_wide(
    narrow: impl FnOnce() -> Option<Result<()>>,
    wide: impl FnOnce() -> Option<Result<()>>,
) -> Result<()> {
    narrow().or_else(wide).expect("a length that passed `check_len` fits the wide kernels")
}

fn two<T: Copy, U: Default, const N: usize>(values: [T; N], convert: impl Fn(T) -> U) -> [U; 2] {
    std::array::from_fn(|i| values.get(i).copied().map(&convert).unwrap_or_default())
}

pub(crate) fn axis<I: Index>(axis: Axis<2>) -> kernels::Axis<I> {
    kernels::Axis::new(axis.size, two(axis.strides, |stride| stride as i64))
}

/// `walk` for a kernel that counts in `I`, if it fits.
pub(crate) fn walk<I: Index, const N: usize>(walk: &Walk<N>) -> Option<kernels::Walk<I>> {
    walk_of_rank(walk, 1)
}

pub(crate) fn walk_of_rank<I: Index, const N: usize>(
    walk: &Walk<N>,
    min_rank: usize,
) -> Option<kernels::Walk<I>> {
    let axes =
        walk.axes().iter().rev().map(|axis| (axis.size, two(axis.strides, |stride| stride as i64)));
    kernels::Walk::new(two(walk.starts(), u64::from), axes, min_rank)
}

/// How to find the coordinates in `shape`, for as many axes from `first` on as a kernel takes.
#[inline]
pub(crate) fn columns<I: Index>(shape: &[usize], first: usize) -> I::Columns {
    let (mut columns, mut len, mut step) = (I::Columns::zeroed(), 1, Divisor::new(1));
    // An empty input has no hits, and its other axes can be of any size.
    if !shape.contains(&0) {
        for (axis, &size) in shape[first..].iter().enumerate().rev() {
            len *= size;
            let whole = Divisor::new(len);
            if let Some(column) = columns.as_mut().get_mut(axis) {
                *column = Column::new(size, step, whole);
            }
            step = whole;
        }
    }
    columns
}

/// A word with `bits` in each of its lanes of type `part`.
pub(crate) fn in_every_lane(part: DType, bits: u64) -> u64 {
    bits * (u64::MAX / (u64::MAX >> (64 - 8 * part.bytes())))
}

/// A word with all but the top bit of each lane.
pub(crate) fn below_signs(part: DType) -> u64 {
    in_every_lane(part, u64::MAX >> (65 - 8 * part.bytes()))
}

/// The bits that are set in any address or stride of `walk`.
pub(crate) fn address_bits<const N: usize>(walk: &Walk<N>) -> u64 {
    let strides = walk.axes().iter().flat_map(|axis| axis.strides).map(|stride| stride as u64);
    strides.chain(walk.starts()).fold(0, |bits, value| bits | value)
}

/// The widest load, up to 16 bytes, that divides every number that has only these `bits`.
pub(crate) fn unit_bytes(bits: u64) -> usize {
    1 << (bits | 16).trailing_zeros()
}

/// `runs` with a step for each unit of each run.
pub(crate) fn in_units(runs: &Walk<2>, run_bytes: usize, unit_bytes: usize) -> Walk<2> {
    let units = Axis { size: run_bytes / unit_bytes, strides: [unit_bytes as isize; 2] };
    Walk::new(runs.starts(), runs.axes().iter().copied().chain([units]))
}

/// `walk` with one step for each `len` of its innermost loop's, if that comes out even.
pub(crate) fn in_groups<const N: usize>(walk: &Walk<N>, len: usize) -> Option<Walk<N>> {
    let (inner, outer) = walk.axes().split_last()?;
    let strides = inner.strides.map(|stride| stride.wrapping_mul(len as isize));
    let groups = outer.iter().copied().chain([Axis { size: inner.size / len, strides }]);
    inner.size.is_multiple_of(len).then(|| Walk::new(walk.starts(), groups))
}
