//! Nested loops over several operands at once, made as few as possible.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::smallvec;

use crate::backend::Address;
use crate::layout::PerAxis;

/// One loop of a [`Walk`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis<const N: usize> {
    /// The number of steps.
    pub size: usize,
    /// How many bytes each operand moves in one step.
    pub strides: [isize; N],
}

/// A sequence of addresses for each of `N` operands, as nested loops.
///
/// No axis has size 1, and no two neighbours could be one. An empty walk has one axis, of size 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Walk<const N: usize> {
    starts: [Address; N],
    axes: PerAxis<Axis<N>>,
}

impl<const N: usize> Walk<N> {
    /// The walk from `starts` along `axes`, outermost first.
    #[inline]
    pub fn new(starts: [Address; N], axes: impl IntoIterator<Item = Axis<N>>) -> Self {
        let mut walk = Self { starts, axes: PerAxis::new() };
        axes.into_iter().for_each(|axis| walk.push(axis));
        walk
    }

    /// Adds a loop inside the others.
    #[inline(always)]
    pub(super) fn push(&mut self, axis: Axis<N>) {
        let whole = axis.strides.map(|stride| stride.wrapping_mul(axis.size as isize));
        match self.axes.last_mut() {
            _ if axis.size == 1 => {}
            Some(Axis { size: 0, .. }) => {}
            _ if axis.size == 0 => self.axes = smallvec![Axis { size: 0, strides: [0; N] }],
            // The product can only wrap ahead of an axis of size 0.
            Some(outer) if outer.strides == whole => {
                *outer = Axis { size: outer.size.wrapping_mul(axis.size), ..axis };
            }
            _ => self.axes.push(axis),
        }
    }

    /// Reorders the steps so that the addresses of one `operand`, which never overlap, rise.
    #[inline]
    pub(super) fn sort_by_addresses_of(&mut self, operand: usize) {
        let key = |axis: &Axis<N>| Reverse(axis.strides[operand]);
        if self.axes.is_sorted_by_key(key) && self.inner().strides[operand] >= 0 {
            return;
        }
        for axis in self.axes.iter_mut().filter(|axis| axis.strides[operand] < 0) {
            self.starts = axis.advance(self.starts, axis.size as isize - 1);
            axis.strides = axis.strides.map(|stride| -stride);
        }
        self.axes.sort_unstable_by_key(key);
        *self = Self::new(self.starts, self.axes.iter().copied());
    }

    /// The first address of each operand.
    pub fn starts(&self) -> [Address; N] {
        self.starts
    }

    /// The loops, outermost first.
    pub fn axes(&self) -> &[Axis<N>] {
        &self.axes
    }

    /// The innermost loop, which has size 1 if there are none.
    pub fn inner(&self) -> Axis<N> {
        self.axes.last().copied().unwrap_or(Axis { size: 1, strides: [0; N] })
    }

    /// The walk of one operand alone, whose loops may merge further.
    pub fn operand(&self, index: usize) -> Walk<1> {
        let alone = |axis: &Axis<N>| Axis { size: axis.size, strides: [axis.strides[index]] };
        Walk::new([self.starts[index]], self.axes.iter().map(alone))
    }

    /// The same steps in another order: with loop `index` innermost.
    pub fn with_innermost(&self, index: usize) -> Self {
        let mut axes = self.axes.clone();
        axes[index..].rotate_left(1);
        Self::new(self.starts, axes)
    }

    /// The number of steps in all.
    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.size).product()
    }

    /// Whether there are no steps.
    pub fn is_empty(&self) -> bool {
        self.inner().size == 0
    }

    /// The addresses at step `index`.
    #[inline]
    pub fn at(&self, mut index: usize) -> [Address; N] {
        let Some((outermost, inner)) = self.axes.split_first() else { return self.starts };
        let mut addresses = self.starts;
        for axis in inner.iter().rev() {
            addresses = axis.advance(addresses, (index % axis.size) as isize);
            index /= axis.size;
        }
        outermost.advance(addresses, index as isize)
    }

    /// Cuts the steps of `range` into stretches of the [innermost loop](Self::inner), and gives
    /// `visit` the first addresses and the length of each.
    #[inline(always)]
    pub fn for_each_row(&self, range: Range<usize>, mut visit: impl FnMut([Address; N], usize)) {
        if range.is_empty() {
            return;
        }
        let inner = self.inner();
        if range.end <= inner.size {
            return visit(inner.advance(self.starts, range.start as isize), range.len());
        }
        // Counting along the second axis as well leaves few rows to be found by division.
        let second = self.axes.iter().rev().nth(1);
        let second = second.copied().unwrap_or(Axis { size: 1, strides: [0; N] });
        let (mut index, mut column) = (range.start, range.start % inner.size);
        let mut row = range.start / inner.size % second.size;
        let mut row_start = self.at(index - column);
        loop {
            let len = (inner.size - column).min(range.end - index);
            visit(inner.advance(row_start, column as isize), len);
            (index, column, row) = (index + len, 0, row + 1);
            if index == range.end {
                return;
            } else if row < second.size {
                row_start = second.advance(row_start, 1);
            } else {
                (row, row_start) = (0, self.at(index));
            }
        }
    }

    /// Takes off the innermost loop if it is contiguous in every operand, and returns the bytes
    /// that each remaining step then covers.
    pub(super) fn take_run(&mut self, element_bytes: usize) -> usize {
        let inner = self.inner();
        if inner.strides != [element_bytes as isize; N] {
            return element_bytes;
        }
        self.axes.pop();
        inner.size * element_bytes
    }
}

impl<const N: usize> Axis<N> {
    /// `addresses` after `steps` steps along this axis.
    #[inline(always)]
    pub fn advance(&self, addresses: [Address; N], steps: isize) -> [Address; N] {
        std::array::from_fn(|i| addresses[i].wrapping_add_signed((self.strides[i] * steps) as i64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn walk(axes: &[(usize, isize)]) -> Walk<1> {
        Walk::new([1000], axes.iter().map(|&(size, stride)| Axis { size, strides: [stride] }))
    }

    #[test]
    fn neighbours_merge_across_axes_of_size_one() {
        assert_eq!(walk(&[(2, 12), (1, 99), (3, 4)]), walk(&[(6, 4)]));
        assert_eq!(walk(&[(2, 0), (3, 0)]), walk(&[(6, 0)]));
        assert_eq!(walk(&[(2, 16), (3, 4)]).axes().len(), 2);
    }

    #[test]
    fn an_axis_of_size_zero_empties_the_walk_however_large_the_rest() {
        let empty = walk(&[(usize::MAX, 0), (usize::MAX, 0), (0, 4), (5, 1)]);
        assert!(empty.is_empty());
        assert_eq!(empty.axes(), [Axis { size: 0, strides: [0] }]);
    }

    #[test]
    fn rows_cover_any_range_in_order() {
        let walk = walk(&[(2, -100), (3, 20), (4, 2)]);
        for (start, end) in (0..=24).flat_map(|start| (start..=24).map(move |end| (start, end))) {
            let mut visited = Vec::new();
            walk.for_each_row(start..end, |[first], len| {
                visited.extend((0..len as u64).map(|i| first + 2 * i));
            });
            let expected = (start..end).map(|i| 1000 - i / 12 * 100 + i / 4 % 3 * 20 + i % 4 * 2);
            assert_eq!(visited, expected.map(|address| address as u64).collect::<Vec<_>>());
        }
    }
}
