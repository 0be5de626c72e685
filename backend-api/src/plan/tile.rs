//! Tile, and every other strided copy, as a broadcast over runs of bytes.

use super::{Array, Axis, Walk};
use crate::layout::PerAxis;
use crate::{DType, Error, Layout, Result};

/// A copy of one run of bytes at each step of a walk over input and output.
///
/// An axis whose input stride is 0 repeats. Output strides are positive and fall from the
/// outermost axis inwards, so the walk writes in the order of addresses.
#[derive(Clone, Debug)]
pub struct TilePlan {
    walk: Walk<2>,
    run_bytes: usize,
}

impl TilePlan {
    /// The dense layout of `shape` tiled by `multiples`.
    #[inline]
    pub(crate) fn output(shape: &[usize], multiples: &[usize], dtype: DType) -> Result<Layout> {
        let overflow = || Error::TileOverflow { shape: shape.into(), multiples: multiples.into() };
        let (longer, shorter) =
            if shape.len() < multiples.len() { (multiples, shape) } else { (shape, multiples) };
        let mut tiled = PerAxis::from_slice(longer);
        for (size, &n) in tiled.iter_mut().rev().zip(shorter.iter().rev()) {
            *size = size.checked_mul(n).ok_or_else(overflow)?;
        }
        match Layout::dense(&tiled) {
            Ok(layout) if layout.bytes(dtype.bytes()).is_ok() => Ok(layout),
            _ => Err(overflow()),
        }
    }

    /// Fills `output`, whose shape is that of `input` times some multiples, with tiles.
    #[inline]
    pub(crate) fn new(input: Array<'_>, output: Array<'_>) -> Self {
        let mut walk = Walk::new([input.start(), output.start()], []);
        if output.layout.is_empty() {
            walk.push(Axis { size: 0, strides: [0; 2] });
        } else {
            let rank = output.layout.rank();
            for ((size, from), (tiled, to)) in input.padded_axes(rank).zip(output.padded_axes(rank))
            {
                walk.push(Axis {
                    size: tiled / size,
                    strides: [0, to.wrapping_mul(size as isize)],
                });
                walk.push(Axis { size, strides: [from, to] });
            }
            walk.sort_by_addresses_of(1);
        }
        Self { run_bytes: walk.take_run(input.dtype.bytes()), walk }
    }

    /// The input and output address of each run.
    pub fn walk(&self) -> &Walk<2> {
        &self.walk
    }

    /// The size of each run.
    pub fn run_bytes(&self) -> usize {
        self.run_bytes
    }

    /// The bytes written in all. Backends are never given a plan in which this is 0.
    pub fn output_bytes(&self) -> usize {
        self.walk.len() * self.run_bytes
    }

    /// Whether the runs lie side by side in the output.
    #[inline]
    pub fn has_dense_output(&self) -> bool {
        let follow = |bytes: usize, axis: &Axis<2>| {
            (axis.strides[1] == bytes as isize).then(|| bytes * axis.size)
        };
        self.walk.axes().iter().rev().try_fold(self.run_bytes, follow).is_some()
    }

    /// The plan as a transposition, if it has short runs that are contiguous in the input along
    /// one long axis and in the output along another: those two axes, and the walk over the rest.
    pub fn as_transposition(&self) -> Option<(Axis<2>, Axis<2>, Walk<2>)> {
        const LONG: usize = 8;
        let (&writing, outer) = self.walk.axes().split_last()?;
        let contiguous = |axis: &Axis<2>| axis.strides[0].unsigned_abs() == self.run_bytes;
        let index = outer.iter().rposition(|axis| contiguous(axis) && axis.size >= LONG)?;
        let rest = outer.iter().enumerate().filter(|&(i, _)| i != index).map(|(_, &axis)| axis);
        (self.run_bytes <= 16 && writing.size >= LONG && writing.strides[0] != 0)
            .then(|| (outer[index], writing, Walk::new(self.walk.starts(), rest)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(shape: &[usize], multiples: &[usize]) -> (usize, Vec<(usize, [isize; 2])>) {
        let input = Layout::dense(shape).unwrap();
        let output = TilePlan::output(shape, multiples, DType::F32).unwrap();
        let array = |layout| Array { base: 0, dtype: DType::F32, layout };
        let plan = TilePlan::new(array(&input), array(&output));
        assert_eq!(plan.output_bytes(), output.len() * 4);
        (plan.run_bytes(), plan.walk().axes().iter().map(|a| (a.size, a.strides)).collect())
    }

    #[test]
    fn only_a_long_axis_that_is_contiguous_on_one_side_makes_a_transposition() {
        let sizes = |shape: [usize; 2], strides: [isize; 2]| {
            let (input, output) =
                (Layout::new(shape, strides, 0).unwrap(), Layout::dense(shape).unwrap());
            let array = |layout| Array { base: 0, dtype: DType::F32, layout };
            let found = TilePlan::new(array(&input), array(&output)).as_transposition();
            found.map(|(reading, writing, _)| [reading.size, writing.size])
        };
        assert_eq!(sizes([8, 9], [1, 8]), Some([8, 9]));
        for (shape, strides) in
            [([7, 9], [1, 7]), ([8, 7], [1, 8]), ([8, 9], [2, 16]), ([8, 9], [1, 0])]
        {
            assert_eq!(sizes(shape, strides), None, "{shape:?} with strides {strides:?}");
        }
    }

    #[test]
    fn any_output_is_written_in_the_order_of_its_addresses() {
        let input = Layout::dense([2, 3]).unwrap();
        for (strides, offset, steps, is_dense) in [
            ([3, 1], 0, vec![], true),
            ([1, 2], 0, vec![(3, [4, 8]), (2, [12, 4])], true),
            ([3, -1], 2, vec![(2, [12, 12]), (3, [-4, 4])], true),
            ([-3, -1], 5, vec![(6, [-4, 4])], true),
            ([4, 1], 0, vec![(2, [12, 16])], false),
            ([6, 2], 0, vec![(6, [4, 8])], false),
        ] {
            let output = Layout::new([2, 3], strides, offset).unwrap();
            let array = |layout| Array { base: 0, dtype: DType::F32, layout };
            let plan = TilePlan::new(array(&input), array(&output));
            let found: Vec<_> = plan.walk().axes().iter().map(|a| (a.size, a.strides)).collect();
            assert_eq!(
                (plan.walk().starts()[1], found, plan.has_dense_output()),
                (0, steps, is_dense)
            );
        }
    }

    #[test]
    fn a_tile_by_ones_is_one_run() {
        assert_eq!(plan(&[2, 3, 4], &[1, 1, 1]), (96, vec![]));
    }

    #[test]
    fn a_single_element_becomes_a_fill() {
        assert_eq!(plan(&[1, 1], &[7, 100]), (4, vec![(700, [0, 4])]));
    }

    #[test]
    fn untiled_axes_join_the_run() {
        assert_eq!(plan(&[2, 1, 5, 3], &[1, 4, 1, 1]), (60, vec![(2, [60, 240]), (4, [0, 60])]));
    }
}
