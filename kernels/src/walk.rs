//! The twins of `walk.cuh`.

use bytemuck::Zeroable;

use crate::Column;

/// The integer that a kernel counts in. `u32` is quicker and has the smaller arguments.
pub trait Index: Copy + Zeroable + Into<u64> + TryFrom<u64> {
    /// The most that it counts to: its top bit must be clear.
    const LIMIT: usize = (1 << (8 * size_of::<Self>() - 1)) - 1;
    /// The most axes in a [`Walk`].
    const AXES: usize = size_of::<Self::Axes>() / size_of::<Axis<Self>>();
    /// The most columns in a [`Table`](crate::Table).
    const COLUMNS: usize = size_of::<Self::Columns>() / size_of::<Column<Self>>();

    /// The array in a walk.
    type Axes: Copy + Zeroable + AsMut<[Axis<Self>]>;
    /// The array in a table.
    type Columns: Copy + Zeroable + AsMut<[Column<Self>]>;

    /// `value`, which the caller knows to fit.
    fn of(value: usize) -> Self {
        Self::try_from(value as u64).ok().expect("the kernel was chosen to fit its numbers")
    }
}

impl Index for u32 {
    type Axes = [Axis<Self>; 12];
    type Columns = [Column<Self>; 8];
}

impl Index for u64 {
    type Axes = [Axis<Self>; 40];
    type Columns = [Column<Self>; 32];
}

/// Division of numbers up to [`Index::LIMIT`] by a multiplication and a shift.
#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
pub struct Divisor<I> {
    size: I,
    magic: I,
    shift: I,
}

impl<I: Index> Divisor<I> {
    /// Divides by `size`, or by 1 if that is 0.
    #[inline]
    pub fn new(size: usize) -> Self {
        let size = size.max(1);
        let shift = size.next_power_of_two().ilog2();
        // Narrow division is several times as quick.
        let magic = match size_of::<I>() {
            4 => (1 << (31 + shift)) / size,
            _ => ((1 << (63 + shift)) / size as u128) as usize,
        };
        Self { size: I::of(size), magic: I::of(magic + 1), shift: I::of(shift as usize) }
    }
}

/// One loop of a [`Walk`].
#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
pub struct Axis<I> {
    by: Divisor<I>,
    strides: [i64; 2],
}

impl<I: Index> Axis<I> {
    /// `size` steps of `strides` bytes.
    pub fn new(size: usize, strides: [i64; 2]) -> Self {
        Self { by: Divisor::new(size), strides }
    }
}

/// Nested loops over one or two operands.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Walk<I: Index> {
    starts: [u64; 2],
    len: I,
    rank: I,
    outer_strides: [i64; 2],
    axes: I::Axes,
}

impl<I: Index> Walk<I> {
    /// The walk along `axes`, innermost first, padded to `min_rank`, 1 or more, with axes of size 1.
    /// `None` if it has too many axes or steps for `I`.
    pub fn new(
        starts: [u64; 2],
        axes: impl Iterator<Item = (usize, [i64; 2])>,
        min_rank: usize,
    ) -> Option<Self> {
        let (len, rank, axes_room) = Zeroable::zeroed();
        let mut walk = Self { starts, len, rank, outer_strides: [0; 2], axes: axes_room };
        let (mut len, mut rank) = (1_usize, 0);
        for (size, strides) in axes {
            len = len.checked_mul(size).filter(|&len| len <= I::LIMIT)?;
            *walk.axes.as_mut().get_mut(rank)? = Axis::new(size, strides);
            rank += 1;
        }
        for axis in &mut walk.axes.as_mut()[rank..rank.max(min_rank)] {
            *axis = Axis::new(1, [0; 2]);
        }
        let rank = rank.max(min_rank);
        (walk.len, walk.rank) = (I::of(len), I::of(rank));
        walk.outer_strides = walk.axes.as_mut()[rank - 1].strides;
        Some(walk)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_quotients<I: Index>() {
        let near_powers =
            (0..8 * size_of::<I>()).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
        let numbers: Vec<usize> =
            near_powers.chain([7, 641, 999_983]).filter(|&n| n <= I::LIMIT).collect();
        for &size in numbers.iter().filter(|&&size| size > 0) {
            let Divisor { magic, shift, .. } = Divisor::<I>::new(size);
            for &n in numbers.iter().chain(&[I::LIMIT / size * size, I::LIMIT / size * size - 1]) {
                let high = (2 * n as u128 * u128::from(magic.into())) >> (8 * size_of::<I>());
                assert_eq!(high as usize >> shift.into(), n / size, "{n} / {size}");
            }
        }
    }

    #[test]
    fn divisors_are_exact_up_to_the_limit() {
        check_quotients::<u32>();
        check_quotients::<u64>();
    }
}
