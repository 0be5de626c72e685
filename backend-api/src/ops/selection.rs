//! The outcome of Where's first pass.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::Limited;
use super::guess::Guess;
use super::scratch::Lease;
use crate::layout::PerAxis;
use crate::plan::{Form, GatherPlan, Selected};
use crate::runtime::Owner;
use crate::{
    AsView, AsViewMut, Element, Gather, Index, Layout, Result, Select, Stream, StreamHandle,
    Tensor, View, Where,
};

/// Which elements passed a [`Predicate`](crate::Predicate). It gives any result any number of times,
/// on any stream, and never reads the input again.
///
/// A result with a row for each hit waits for the [count](Self::count). Those of a
/// [limited](Self::limit) selection never wait.
///
/// ```
/// use backend_api::prelude::*;
///
/// let device = backend_cpu::Cpu::new();
/// let stream = device.default_stream();
/// let matrix = stream.upload(&[0, 7, 0, 8, 0, 9], [2, 3])?;
/// let hits = matrix.select(stream, Predicate::Nonzero)?;
/// assert_eq!(stream.download(&hits.gather(stream, &matrix)?)?, [7, 8, 9]);
/// assert_eq!(stream.download(&hits.offsets::<i32>(stream, 1)?)?, [0, 1, 3]);
/// # Ok::<(), Error>(())
/// ```
pub struct Selection<'s, T: Element, D: Select<T>> {
    pub(super) selected: Selected,
    shape: PerAxis<usize>,
    scratch: Lease<'s, D>,
    stream: StreamHandle<D>,
    receipt: D::Receipt,
    /// Whether the host has waited for the count already. The count itself is not kept, since each
    /// replay of a captured graph changes it.
    was_counted: AtomicBool,
}

impl<'s, T: Element, D: Select<T>> Selection<'s, T, D> {
    pub(super) fn new(
        stream: &StreamHandle<D>,
        scratch: Lease<'s, D>,
        selected: Selected,
        shape: PerAxis<usize>,
        receipt: D::Receipt,
    ) -> Self {
        Self {
            selected,
            shape,
            scratch,
            stream: stream.clone(),
            receipt,
            was_counted: AtomicBool::new(false),
        }
    }

    /// The shape that was tested.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Waits for the number of hits.
    pub fn count(&self) -> Result<usize> {
        let _span = tracing::trace_span!("count").entered();
        // SAFETY: the receipt is this stream's, and `self` has held the scratch since that pass.
        let count = unsafe { D::count(self.stream.raw(), self.selected, self.receipt)? };
        if !self.was_counted.swap(true, Relaxed) {
            self.stream.guesses().learn(self.selected.len, count);
        }
        Ok(count)
    }

    /// The number of hits where it lies on the device, as a scalar. No limit applies to it.
    pub fn count_view(&self) -> View<'_, u64, D> {
        View::new(self.owner(), self.selected.scratch, Layout::dense([]).expect("one element fits"))
    }

    /// Keeps the first `rows` hits. Results then have exactly that many rows, and never wait.
    pub fn limit(&self, rows: usize) -> Limited<'_, T, D> {
        Limited { selection: self, rows }
    }

    /// The coordinates of the hits, as `[count, rank]`.
    pub fn argwhere<I: Index>(&self, stream: &StreamHandle<D>) -> Result<Tensor<I, D>>
    where
        D: Where<T, I>,
    {
        self.coordinates(stream, Form::Argwhere)
    }

    /// The coordinates of the hits, as `[rank, count]`.
    pub fn nonzero<I: Index>(&self, stream: &StreamHandle<D>) -> Result<Tensor<I, D>>
    where
        D: Where<T, I>,
    {
        self.coordinates(stream, Form::Nonzero)
    }

    /// The row-major positions of the hits, as `[count]`.
    pub fn flatnonzero<I: Index>(&self, stream: &StreamHandle<D>) -> Result<Tensor<I, D>>
    where
        D: Where<T, I>,
    {
        self.coordinates(stream, Form::Flat)
    }

    /// The values at the hits, as `[count, trailing…]`.
    ///
    /// The leading axes of `values` broadcast to the selection's shape and the rest are carried
    /// along: an `[8400, 80]` selection of `[8400, 1, 4]` boxes gives `[count, 4]`.
    pub fn gather<V: Element>(
        &self,
        stream: &StreamHandle<D>,
        values: &impl AsView<V, D>,
    ) -> Result<Tensor<V, D>>
    where
        D: Gather<V>,
    {
        GatherPlan::table_shape(self.shape(), values.shape(), 0)?;
        self.limit(self.count()?).gather(stream, values, V::default())
    }

    /// Writes row `i` of `values` to the place of hit `i` in `target`, and leaves the rest alone.
    ///
    /// The leading axes of `target` are the selection's shape, and `values` broadcasts to
    /// `[count, trailing…]`.
    pub fn scatter<V: Element>(
        &self,
        stream: &StreamHandle<D>,
        values: &impl AsView<V, D>,
        target: &mut impl AsViewMut<V, D>,
    ) -> Result<()>
    where
        D: Gather<V>,
    {
        self.limit(self.count()?).scatter(stream, values, target)
    }

    /// For each index of the first `axes` axes, the hits before it, and then the total: the row
    /// pointer of CSR, and the offsets of a grouped matrix product. It never waits.
    pub fn offsets<I: Index>(&self, stream: &StreamHandle<D>, axes: usize) -> Result<Tensor<I, D>>
    where
        D: Where<T, I>,
    {
        self.limit(self.selected.len).offsets(stream, axes)
    }

    pub(super) fn coordinates<I: Index>(
        &self,
        stream: &StreamHandle<D>,
        form: Form,
    ) -> Result<Tensor<I, D>>
    where
        D: Where<T, I>,
    {
        form.check(self.shape(), self.selected.len, I::DTYPE)?;
        // A second pass that is queued before the count is known need not wait for the host.
        let is_early = D::Stream::QUEUED && !self.was_counted.load(Relaxed);
        let guess = is_early.then(|| Guess::new(stream, self.shape(), self.selected.len, form));
        let guess = guess.flatten().filter(|guess| guess.rows() > 0);
        if let Some(guess) = &guess {
            let plan = guess.plan(self.selected, self.shape())?;
            // SAFETY: the plan is for this selection, and `submit` has ordered the operands.
            stream.submit(&[self.owner()], &[guess.owner()], |stream| unsafe {
                D::write(stream, &plan)
            })?;
        }
        let count = self.count()?;
        match guess.filter(|guess| guess.holds(count)) {
            Some(guess) => guess.into_tensor(self.shape().len(), count),
            None => self.limit(count).coordinates(stream, form, I::default()),
        }
    }

    pub(super) fn owner(&self) -> Owner<'_, D> {
        self.scratch.buffer().owner()
    }
}

impl<T: Element, D: Select<T>> fmt::Debug for Selection<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Selection of {}{:?} on {}", T::DTYPE, self.shape(), self.stream.device_info())
    }
}
