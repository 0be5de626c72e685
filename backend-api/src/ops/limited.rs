//! Where's second pass, for a number of rows that the caller has fixed.

use super::{Primitive, Selection};
use crate::element::padded_bytes;
use crate::plan::{Direction, Form, GatherPlan, OffsetsPlan, Selected, WritePlan, check_index};
use crate::runtime::Owner;
use crate::view::Raw;
use crate::view::sealed::Operand;
use crate::{
    AsView, AsViewMut, DType, Device, Element, Error, Gather, Index, Layout, Result, Select,
    StreamHandle, Tensor, Where,
};

/// The first hits of a [`Selection`], up to a [limit](Selection::limit).
///
/// Every result has as many rows as the limit; those after the last hit hold the caller's `fill`.
/// Nothing here waits for the host, and the `_into` forms do not allocate either.
///
/// ```
/// use backend_api::prelude::*;
///
/// let device = backend_cpu::Cpu::new();
/// let stream = device.default_stream();
/// let hits = stream.upload(&[0, 7, 0, 8], [4])?.select(stream, Predicate::Nonzero)?;
/// assert_eq!(stream.download(&hits.limit(3).flatnonzero(stream, -1_i32)?)?, [1, 3, -1]);
/// assert_eq!(stream.download(&hits.count_view())?, [2]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Limited<'a, T: Element, D: Select<T>> {
    pub(super) selection: &'a Selection<'a, T, D>,
    pub(super) rows: usize,
}

/// The allocating and the `_into` method for one [`Form`].
macro_rules! coordinate_methods {
    ($($name:ident $into:ident $form:ident $doc:literal)*) => {$(
        #[doc = $doc]
        pub fn $name<I: Index>(&self, stream: &StreamHandle<D>, fill: I) -> Result<Tensor<I, D>>
        where
            D: Where<T, I>,
        {
            self.coordinates(stream, Form::$form, fill)
        }

        #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), into `output`.")]
        pub fn $into<I: Index>(
            &self,
            stream: &StreamHandle<D>,
            fill: I,
            output: &mut impl AsViewMut<I, D>,
        ) -> Result<()>
        where
            D: Where<T, I>,
        {
            let pass = self.on(stream);
            let shape = pass.coordinates_layout(Form::$form, I::DTYPE)?;
            Error::check_shape(stringify!($into), shape.shape(), output.shape())?;
            pass.write(Form::$form, padded_bytes(fill), output.raw(), D::write)
        }
    )*};
}

impl<T: Element, D: Select<T>> Limited<'_, T, D> {
    coordinate_methods! {
        argwhere argwhere_into Argwhere "The coordinates of the hits, as `[limit, rank]`."
        nonzero nonzero_into Nonzero "The coordinates of the hits, as `[rank, limit]`."
        flatnonzero flatnonzero_into Flat "The row-major positions of the hits, as `[limit]`."
    }

    /// As [`Selection::gather`], with the shape `[limit, trailing…]`.
    pub fn gather<V: Element>(
        &self,
        stream: &StreamHandle<D>,
        values: &impl AsView<V, D>,
        fill: V,
    ) -> Result<Tensor<V, D>>
    where
        D: Gather<V>,
    {
        let shape = GatherPlan::table_shape(self.selection.shape(), values.shape(), self.rows)?;
        let mut output = Tensor::unwritten(stream, Layout::dense(shape)?)?;
        self.gather_into(stream, values, fill, &mut output)?;
        Ok(output)
    }

    /// As [`gather`](Self::gather), into `output`.
    pub fn gather_into<V: Element>(
        &self,
        stream: &StreamHandle<D>,
        values: &impl AsView<V, D>,
        fill: V,
        output: &mut impl AsViewMut<V, D>,
    ) -> Result<()>
    where
        D: Gather<V>,
    {
        let shape = GatherPlan::table_shape(self.selection.shape(), values.shape(), self.rows)?;
        Error::check_shape("gather_into", &shape, output.shape())?;
        let element = padded_bytes(fill);
        let fill = std::array::from_fn(|i| element[i % size_of::<V>()]);
        self.on(stream).move_rows(
            Direction::Gather { fill },
            values.raw(),
            output.raw(),
            D::move_rows,
        )
    }

    /// As [`Selection::scatter`], from `values` that broadcast to `[limit, trailing…]`. Rows after
    /// the last hit go nowhere.
    pub fn scatter<V: Element>(
        &self,
        stream: &StreamHandle<D>,
        values: &impl AsView<V, D>,
        target: &mut impl AsViewMut<V, D>,
    ) -> Result<()>
    where
        D: Gather<V>,
    {
        let selected = self.selection.shape();
        let leading = target.shape().get(..selected.len()).unwrap_or(target.shape());
        Error::check_shape("scatter's target, in its leading axes,", selected, leading)?;
        let shape = GatherPlan::table_shape(selected, target.shape(), self.rows)?;
        let table = values.view().broadcast(shape)?;
        self.on(stream).move_rows(Direction::Scatter, target.raw(), table.raw(), D::move_rows)
    }

    /// As [`Selection::offsets`], with no offset above the limit.
    pub fn offsets<I: Index>(&self, stream: &StreamHandle<D>, axes: usize) -> Result<Tensor<I, D>>
    where
        D: Where<T, I>,
    {
        let mut output =
            Tensor::unwritten(stream, self.on(stream).offsets_layout(axes, I::DTYPE)?)?;
        self.offsets_into(stream, axes, &mut output)?;
        Ok(output)
    }

    /// As [`offsets`](Self::offsets), into `output`.
    pub fn offsets_into<I: Index>(
        &self,
        stream: &StreamHandle<D>,
        axes: usize,
        output: &mut impl AsViewMut<I, D>,
    ) -> Result<()>
    where
        D: Where<T, I>,
    {
        self.on(stream).offsets(axes, output.raw(), D::offsets)
    }

    pub(super) fn coordinates<I: Index>(
        &self,
        stream: &StreamHandle<D>,
        form: Form,
        fill: I,
    ) -> Result<Tensor<I, D>>
    where
        D: Where<T, I>,
    {
        let pass = self.on(stream);
        let output = Tensor::unwritten(stream, pass.coordinates_layout(form, I::DTYPE)?)?;
        pass.write(form, padded_bytes(fill), output.raw(), D::write)?;
        Ok(output)
    }

    fn on<'a>(&'a self, stream: &'a StreamHandle<D>) -> SecondPass<'a, D> {
        let Self { selection, rows } = *self;
        let (selected, shape) = (selection.selected, selection.shape());
        SecondPass { stream, scratch: selection.owner(), selected, shape, rows }
    }
}

/// A [`Limited`] without its element type. The callers hold each output exclusively.
struct SecondPass<'a, D: Device> {
    stream: &'a StreamHandle<D>,
    scratch: Owner<'a, D>,
    selected: Selected,
    shape: &'a [usize],
    rows: usize,
}

impl<D: Device> SecondPass<'_, D> {
    fn coordinates_layout(&self, form: Form, index_type: DType) -> Result<Layout> {
        form.check(self.shape, self.selected.len, index_type)?;
        Layout::dense(form.output_shape(self.shape.len(), self.rows))
    }

    fn write(
        &self,
        form: Form,
        fill: [u8; 16],
        output: Raw<'_, D>,
        write: Primitive<D, WritePlan>,
    ) -> Result<()> {
        let _span = tracing::trace_span!("write", form = form.name(), ?output).entered();
        self.stream.submit(&[self.scratch], &[output.owner], |stream| {
            if output.array.layout.is_empty() {
                return Ok(());
            }
            let fill = u128::from_le_bytes(fill) as u64;
            let plan = WritePlan::new(self.selected, self.shape, form, output.array, fill);
            // SAFETY: the output has the form's shape, and `submit` has ordered the operands.
            unsafe { write(stream, &plan) }
        })
    }

    fn offsets_layout(&self, axes: usize, index_type: DType) -> Result<Layout> {
        let rank = self.shape.len();
        let leading =
            self.shape.get(..axes).ok_or_else(|| Error::NoSuchAxis { axis: axes - 1, rank })?;
        check_index(self.selected.len.min(self.rows), index_type)?;
        Layout::dense([Layout::dense(leading)?.len() + 1])
    }

    fn offsets(
        &self,
        axes: usize,
        output: Raw<'_, D>,
        write: Primitive<D, OffsetsPlan>,
    ) -> Result<()> {
        let _span = tracing::trace_span!("offsets", ?output).entered();
        let layout = self.offsets_layout(axes, output.array.dtype)?;
        Error::check_shape("offsets_into", layout.shape(), output.array.shape())?;
        let plan = OffsetsPlan::new(self.selected, self.rows, output.array);
        // SAFETY: the output has an element for each entry, and `submit` has ordered the operands.
        self.stream
            .submit(&[self.scratch], &[output.owner], |stream| unsafe { write(stream, &plan) })
    }

    fn move_rows(
        &self,
        direction: Direction,
        places: Raw<'_, D>,
        table: Raw<'_, D>,
        move_rows: Primitive<D, GatherPlan>,
    ) -> Result<()> {
        let _span = tracing::trace_span!("move_rows", ?direction, ?places, ?table).entered();
        let (from, to) =
            if direction == Direction::Scatter { (table, places) } else { (places, table) };
        self.stream.submit(&[self.scratch, from.owner], &[to.owner], |stream| {
            if to.array.layout.is_empty() || table.array.layout.is_empty() {
                return Ok(());
            }
            let plan =
                GatherPlan::new(self.selected, self.shape, places.array, table.array, direction);
            // SAFETY: the table has the shape for these places, and `submit` has ordered them.
            unsafe { move_rows(stream, &plan) }
        })
    }
}
