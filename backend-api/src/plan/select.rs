//! Where's first pass.

use super::{Array, Axis, Test, Walk, check_len};
use crate::backend::Address;
use crate::layout::{PerAxis, left_padded};
use crate::{DType, Result};

/// The temporary storage of one first pass, and what the backend sized it by.
#[derive(Clone, Copy, Debug)]
pub struct Selected {
    /// Where the storage starts.
    pub scratch: Address,
    /// The type of the elements tested.
    pub dtype: DType,
    /// How many were tested. It can be 0.
    pub len: usize,
}

/// A test of each element of a view, in row-major order.
#[derive(Clone, Debug)]
pub struct SelectPlan {
    selected: Selected,
    walk: Walk<2>,
    test: Test,
}

impl SelectPlan {
    /// Plans the test of `input`, against `other` if there is one, and returns the shape that the
    /// two broadcast to. The plan has no scratch yet.
    pub(crate) fn new(
        input: Array<'_>,
        other: Option<Array<'_>>,
        test: Test,
    ) -> Result<(Self, PerAxis<usize>)> {
        let Some(other) = other else { return Self::of_equals(input, input, test) };
        let rank = input.layout.rank().max(other.layout.rank());
        let sizes = left_padded(input.shape(), rank, 1).zip(left_padded(other.shape(), rank, 1));
        let shape: PerAxis<_> =
            sizes.map(|(own, theirs)| if own == 1 { theirs } else { own }).collect();
        let layouts = (input.layout.broadcast(&shape)?, other.layout.broadcast(&shape)?);
        Self::of_equals(
            Array { layout: &layouts.0, ..input },
            Array { layout: &layouts.1, ..other },
            test,
        )
    }

    fn of_equals(input: Array<'_>, other: Array<'_>, test: Test) -> Result<(Self, PerAxis<usize>)> {
        let len = input.layout.len();
        check_len("select", len)?;
        let axes = input
            .shape()
            .iter()
            .enumerate()
            .map(|(axis, &size)| Axis { size, strides: [input.stride(axis), other.stride(axis)] });
        let walk = Walk::new([input.start(), other.start()], axes);
        let selected = Selected { scratch: 0, dtype: input.dtype, len };
        Ok((Self { selected, walk, test }, PerAxis::from_slice(input.shape())))
    }

    pub(crate) fn set_scratch(&mut self, scratch: Address) {
        self.selected.scratch = scratch;
    }

    /// Where the outcome goes.
    pub fn selected(&self) -> Selected {
        self.selected
    }

    /// The address of each element and of the one it is [tested against](Test::Against). Under
    /// any other test the second operand is the first again.
    pub fn walk(&self) -> &Walk<2> {
        &self.walk
    }

    /// What makes an element a hit.
    pub fn test(&self) -> Test {
        self.test
    }

    /// If the input is transposed, and so better read along a long axis that is not the innermost:
    /// that axis's number in the walk, and the elements in each of its steps.
    pub fn transposed_axis(&self) -> Option<(usize, usize)> {
        const LONG: usize = 16;
        let contiguous =
            |axis: &Axis<2>| axis.strides[0].unsigned_abs() == self.selected.dtype.bytes();
        let (inner, outer) = self.walk.axes().split_last()?;
        let index = outer.iter().rposition(|axis| contiguous(axis) && axis.size >= LONG)?;
        let row_len = self.walk.axes()[index + 1..].iter().map(|axis| axis.size).product();
        (inner.strides[0] != 0 && !contiguous(inner) && row_len >= 2 * LONG)
            .then_some((index, row_len))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Layout;

    #[test]
    fn only_a_long_contiguous_axis_above_long_strided_rows_is_transposed() -> Result<()> {
        let axis = |shape: [usize; 2], strides: [isize; 2]| -> Result<_> {
            let input =
                Array { base: 0, dtype: DType::F32, layout: &Layout::new(shape, strides, 0)? };
            Ok(SelectPlan::new(input, None, Test::nonzero(DType::F32))?.0.transposed_axis())
        };
        assert_eq!(axis([16, 32], [1, 16])?, Some((0, 32)));
        for (shape, strides) in [
            ([15, 32], [1, 15]),
            ([16, 31], [1, 16]),
            ([16, 32], [2, 32]),
            ([16, 32], [1, 0]),
            ([16, 32], [1, 1]),
        ] {
            assert_eq!(axis(shape, strides)?, None, "{shape:?} with strides {strides:?}");
        }
        Ok(())
    }
}
