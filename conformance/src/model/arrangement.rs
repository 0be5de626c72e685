//! Laying an array out as a random view of a larger tensor.

use backend_api::prelude::*;

use super::{Array, Values, for_each_index};
use crate::Outcome;

/// A recipe for a view of any shape. The default is the whole of a dense tensor.
#[derive(Clone, Debug, Default)]
pub(crate) struct Arrangement {
    /// Unused elements at the start, which misalign the view.
    pub lead: usize,
    /// For the axes in turn, starting again if there are more.
    pub axes: Vec<AxisArrangement>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct AxisArrangement {
    /// Axes with higher ranks vary faster in memory.
    pub rank: u8,
    pub margin: usize,
    /// The elements left out after each one.
    pub gap: usize,
    pub flip: bool,
    /// Applies only to views that are read.
    pub broadcast: bool,
}

/// An [`Arrangement`] for one shape.
struct Geometry {
    lead: usize,
    shape: Vec<usize>,
    axes: Vec<AxisArrangement>,
    /// The axes from the slowest in memory to the fastest.
    order: Vec<usize>,
}

impl Geometry {
    fn new(arrangement: &Arrangement, shape: &[usize], is_written: bool) -> Self {
        let recipes = arrangement
            .axes
            .iter()
            .copied()
            .cycle()
            .chain(std::iter::repeat(AxisArrangement::default()));
        let axes: Vec<_> = recipes.take(shape.len()).collect();
        let mut order: Vec<_> = (0..shape.len()).collect();
        order.sort_by_key(|&axis| axes[axis].rank);
        let mut geometry = Self { lead: arrangement.lead, shape: shape.into(), axes, order };
        geometry.axes.iter_mut().for_each(|axis| axis.broadcast &= !is_written);
        // Margins and gaps multiply, so the outer axes give theirs up until the tensor is modest.
        for axis in 0..shape.len() {
            if geometry.len() > 3 * shape.iter().product::<usize>() + 4096 {
                (geometry.axes[axis].margin, geometry.axes[axis].gap) = (0, 0);
            }
        }
        geometry
    }

    /// The elements along `axis` that are really there, and all that it spans in the tensor.
    fn sizes(&self, axis: usize) -> (usize, usize) {
        let AxisArrangement { margin, gap, broadcast, .. } = self.axes[axis];
        let distinct = if broadcast { 1 } else { self.shape[axis] };
        (distinct, distinct * (gap + 1) + 2 * margin)
    }

    fn stored_shape(&self) -> Vec<usize> {
        self.order.iter().map(|&axis| self.sizes(axis).1).collect()
    }

    fn len(&self) -> usize {
        self.stored_shape().into_iter().fold(1, usize::saturating_mul).saturating_add(self.lead)
    }

    /// Where each element of the view lies in the tensor, worked out without the library.
    fn positions(&self) -> Vec<usize> {
        let mut positions = Vec::new();
        let stored: Vec<_> =
            self.order.iter().map(|&axis| (axis, self.axes[axis], self.sizes(axis))).collect();
        for_each_index(&self.shape, |index| {
            positions.push(
                self.lead
                    + stored.iter().fold(0, |position, &(axis, recipe, (distinct, span))| {
                        let coordinate = if recipe.broadcast { 0 } else { index[axis] };
                        let coordinate =
                            if recipe.flip { distinct - 1 - coordinate } else { coordinate };
                        position * span + recipe.margin + coordinate * (recipe.gap + 1)
                    }),
            );
        });
        positions
    }
}

/// Makes the view of a [`Geometry`] with the library, for both kinds of view.
macro_rules! arrange {
    ($geometry:expr, $view:expr) => {{
        let (geometry, len) = ($geometry, $geometry.len());
        let view = $view
            .narrow(0, geometry.lead, len - geometry.lead)?
            .reshape(geometry.stored_shape())?;
        let mut inverse: Vec<_> = (0..geometry.order.len()).collect();
        inverse.sort_by_key(|&stored| geometry.order[stored]);
        let mut view = view.permute(inverse)?;
        for (axis, recipe) in geometry.axes.iter().enumerate() {
            let spanned = geometry.sizes(axis).1 - 2 * recipe.margin;
            view = view.narrow(axis, recipe.margin, spanned)?.step(axis, recipe.gap + 1)?;
            view = if recipe.flip { view.flip(axis)? } else { view };
        }
        view
    }};
}

/// A tensor on the device, the view of it that a test uses, and the host's copy.
pub(crate) struct Placed<T, D: Device> {
    tensor: Tensor<T, D>,
    geometry: Geometry,
    stored: Array,
    /// The elements of the view.
    pub array: Array,
}

impl<T: Element, D: TransferManager> Placed<T, D> {
    /// A view to read, whose elements, and those around it, come from `make`.
    pub(crate) fn input(
        stream: &StreamHandle<D>,
        shape: &[usize],
        arrangement: &Arrangement,
        make: &dyn Fn(DType, &[usize]) -> Array,
    ) -> Result<Self> {
        Self::new(stream, Geometry::new(arrangement, shape, false), make)
    }

    /// A view to write, which starts with arbitrary elements.
    pub(crate) fn output(
        stream: &StreamHandle<D>,
        shape: &[usize],
        arrangement: &Arrangement,
    ) -> Result<Self> {
        Self::new(stream, Geometry::new(arrangement, shape, true), &|dtype, shape| {
            Values::varied(77).array(dtype, shape)
        })
    }

    fn new(
        stream: &StreamHandle<D>,
        geometry: Geometry,
        make: &dyn Fn(DType, &[usize]) -> Array,
    ) -> Result<Self> {
        let stored = make(T::DTYPE, &[geometry.len()]);
        let array = stored.take(&geometry.shape, geometry.positions());
        Ok(Self {
            tensor: stream.upload(&stored.to_vec(), &stored.shape)?,
            geometry,
            stored,
            array,
        })
    }

    pub(crate) fn view(&self) -> Result<View<'_, T, D>> {
        arrange!(&self.geometry, self.tensor.view()).broadcast(&self.geometry.shape)
    }

    pub(crate) fn view_mut(&mut self) -> Result<ViewMut<'_, T, D>> {
        Ok(arrange!(&self.geometry, self.tensor.view_mut()))
    }

    /// Fails unless the view holds `expected` and nothing around it has changed.
    pub(crate) fn check_holds(&self, stream: &StreamHandle<D>, expected: &Array) -> Outcome {
        let stored = expect_stored(&self.stored, &self.geometry, expected);
        Array::of(&stream.download(&self.tensor)?, &stored.shape).check_is(&stored)
    }
}

fn expect_stored(before: &Array, geometry: &Geometry, expected: &Array) -> Array {
    let mut stored = before.clone();
    geometry
        .positions()
        .into_iter()
        .enumerate()
        .for_each(|(i, position)| stored.set(position, expected.element(i)));
    stored
}
