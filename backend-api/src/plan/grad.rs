//! The gradient of Tile, as sums of real numbers.

use super::{Array, Axis, Walk, check_len};
use crate::backend::Address;
use crate::layout::{PerAxis, left_padded};
use crate::{DType, Error, Layout, Result};

/// A sum over one walk at each step of another. A complex number counts as two real ones.
#[derive(Clone, Debug)]
pub struct GradPlan {
    dtype: DType,
    sums: Walk<2>,
    terms: Walk<1>,
    scratch: Address,
}

impl GradPlan {
    /// Checks that `gradient` is whole tiles of `tile`, and counts the sums and the terms of each.
    pub(crate) fn check(gradient: &Layout, tile: &Layout, dtype: DType) -> Result<(usize, usize)> {
        let rank = gradient.rank();
        let divides = |(size, &tiled): (usize, &usize)| tiled.is_multiple_of(size);
        if tile.rank() > rank
            || !left_padded(tile.shape(), rank, 1).zip(gradient.shape()).all(divides)
        {
            let (tiled, tile) = (gradient.shape().into(), tile.shape().into());
            return Err(Error::NotTiled { tiled, tile });
        }
        check_len("tile_grad", gradient.len())?;
        let sums = tile.bytes(dtype.bytes())? / dtype.part().bytes();
        Ok((sums, gradient.len().checked_div(tile.len()).unwrap_or(0)))
    }

    /// Plans a call that passed [`check`](Self::check) with some sums to make.
    pub(crate) fn new(gradient: Array<'_>, output: Array<'_>, scratch: Address) -> Self {
        let (rank, dtype) = (gradient.layout.rank(), gradient.dtype.part());
        let (mut sums, mut terms) = (PerAxis::new(), PerAxis::new());
        for ((tiled, from), (size, to)) in gradient.padded_axes(rank).zip(output.padded_axes(rank))
        {
            sums.push(Axis { size, strides: [from, to] });
            terms.push(Axis { size: tiled / size, strides: [from.wrapping_mul(size as isize)] });
        }
        let parts = gradient.dtype.bytes() / dtype.bytes();
        sums.push(Axis { size: parts, strides: [dtype.bytes() as isize; 2] });
        let sums = Walk::new([gradient.start(), output.start()], sums);
        Self { dtype, sums, terms: Walk::new([0], terms), scratch }
    }

    /// The type of the terms and sums: `f16`, `bf16`, `f32` or `f64`. Halves are summed in `f32`.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// For each sum, the address of its first term and its own. Never empty.
    pub fn sums(&self) -> &Walk<2> {
        &self.sums
    }

    /// How far each term lies from the first, as a wrapping offset. If it is empty, the sums are 0.
    pub fn terms(&self) -> &Walk<1> {
        &self.terms
    }

    /// The plan as two rounds, for a backend that cuts each sum into `parts` of `sum_bytes` and
    /// asked for scratch to hold them. It gives the sums of the first round, which go to the first
    /// part; the offsets of the parts, which are the terms of the second round; and its sums.
    pub fn in_parts(&self, parts: usize, sum_bytes: usize) -> (Walk<2>, Walk<1>, Walk<2>) {
        let (mut first, mut second) = (PerAxis::new(), PerAxis::new());
        let mut dense = sum_bytes as isize;
        for &Axis { size, strides: [from, to] } in self.sums.axes().iter().rev() {
            first.insert(0, Axis { size, strides: [from, dense] });
            second.insert(0, Axis { size, strides: [dense, to] });
            dense *= size as isize;
        }
        let [gradient, output] = self.sums.starts();
        let offsets = Walk::new([0], [Axis { size: parts, strides: [dense] }]);
        (
            Walk::new([gradient, self.scratch], first),
            offsets,
            Walk::new([self.scratch, output], second),
        )
    }
}
