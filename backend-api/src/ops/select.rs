//! Where, as it starts from a tensor or a view.

use super::guess::Guess;
use super::scratch::Lease;
use super::{Predicate, Scratch, Selection};
use crate::layout::PerAxis;
use crate::plan::{Form, SelectPlan};
use crate::runtime::Owner;
use crate::view::Raw;
use crate::{AsView, Device, Element, Index, Result, Select, StreamHandle, Tensor, Where};

/// Where, on every tensor and view. Hits come out in row-major order.
///
/// An index type that cannot hold every coordinate that the shape allows is an error.
///
/// ```
/// use backend_api::prelude::*;
///
/// let device = backend_cpu::Cpu::new();
/// let stream = device.default_stream();
/// let x = stream.upload(&[0, 7, 0, 8, 0, 9], [2, 3])?;
/// assert_eq!(stream.download(&x.argwhere::<i64>(stream)?)?, [0, 1, 1, 0, 1, 2]);
/// assert_eq!(stream.download(&x.nonzero::<i64>(stream)?)?, [0, 1, 1, 1, 0, 2]);
/// assert_eq!(stream.download(&x.flatnonzero::<u32>(stream)?)?, [1, 3, 5]);
/// assert_eq!(x.count_nonzero(stream)?, 3);
/// # Ok::<(), Error>(())
/// ```
pub trait WhereOps<T: Element, D: Device>: AsView<T, D> {
    /// The coordinates of the [nonzero](Predicate::Nonzero) elements, as `[count, rank]`.
    /// It waits for the count.
    fn argwhere<I: Index>(&self, stream: &StreamHandle<D>) -> Result<Tensor<I, D>>
    where
        D: Where<T, I>,
    {
        coordinates(stream, self.raw(), Form::Argwhere)
    }

    /// As [`argwhere`](Self::argwhere), laid out as `[rank, count]`.
    fn nonzero<I: Index>(&self, stream: &StreamHandle<D>) -> Result<Tensor<I, D>>
    where
        D: Where<T, I>,
    {
        coordinates(stream, self.raw(), Form::Nonzero)
    }

    /// The row-major positions of the nonzero elements, as `[count]`. It waits for the count.
    fn flatnonzero<I: Index>(&self, stream: &StreamHandle<D>) -> Result<Tensor<I, D>>
    where
        D: Where<T, I>,
    {
        coordinates(stream, self.raw(), Form::Flat)
    }

    /// Waits for the number of nonzero elements.
    fn count_nonzero(&self, stream: &StreamHandle<D>) -> Result<usize>
    where
        D: Select<T>,
    {
        self.select(stream, Predicate::Nonzero)?.count()
    }

    /// The first pass: reads the input once and keeps which elements pass. It never waits.
    fn select(
        &self,
        stream: &StreamHandle<D>,
        predicate: Predicate<'_, T, D>,
    ) -> Result<Selection<'static, T, D>>
    where
        D: Select<T>,
    {
        FirstPass::new(self.raw(), &predicate)?.run(stream, None, D::select)
    }

    /// The [`Scratch`] that [`select_in`](Self::select_in) needs: about one bit an element.
    /// It suits any smaller input of the same type too.
    fn select_scratch_bytes(&self, predicate: &Predicate<'_, T, D>) -> Result<usize>
    where
        D: Select<T>,
    {
        Ok(FirstPass::new(self.raw(), predicate)?.scratch_bytes::<T>())
    }

    /// As [`select`](Self::select), in the caller's storage. It allocates nothing.
    fn select_in<'s>(
        &self,
        stream: &StreamHandle<D>,
        predicate: Predicate<'_, T, D>,
        scratch: &'s mut Scratch<D>,
    ) -> Result<Selection<'s, T, D>>
    where
        D: Select<T>,
    {
        FirstPass::new(self.raw(), &predicate)?.run(stream, Some(scratch), D::select)
    }
}

impl<T: Element, D: Device, V: AsView<T, D>> WhereOps<T, D> for V {}

/// A checked first pass that has no storage yet.
struct FirstPass<'a, D: Device> {
    plan: SelectPlan,
    shape: PerAxis<usize>,
    input: Raw<'a, D>,
    other: Option<Owner<'a, D>>,
    /// What a second pass that is queued with this one writes.
    output: Option<Owner<'a, D>>,
}

impl<'a, D: Device> FirstPass<'a, D> {
    fn new<T: Element>(input: Raw<'a, D>, predicate: &'a Predicate<'_, T, D>) -> Result<Self> {
        let (test, other) = predicate.plan()?;
        let (plan, shape) = SelectPlan::new(input.array, other.map(|other| other.array), test)?;
        Ok(Self { plan, shape, input, other: other.map(|other| other.owner), output: None })
    }

    fn scratch_bytes<T: Element>(&self) -> usize
    where
        D: Select<T>,
    {
        D::select_scratch_bytes(T::DTYPE, self.plan.selected().len)
    }

    fn run<'s, T: Element>(
        mut self,
        stream: &StreamHandle<D>,
        scratch: Option<&'s mut Scratch<D>>,
        select: unsafe fn(&D::Stream, &SelectPlan) -> Result<D::Receipt>,
    ) -> Result<Selection<'s, T, D>>
    where
        D: Select<T>,
    {
        let scratch = Lease::new(stream, self.scratch_bytes::<T>(), scratch)?;
        // SAFETY: `queue` gives a plan whose operands are ordered and whose scratch is as asked for.
        let receipt =
            self.queue(stream, &scratch, |stream, plan| unsafe { select(stream, plan) })?;
        Ok(Selection::new(stream, scratch, self.plan.selected(), self.shape, receipt))
    }

    fn queue<R>(
        &mut self,
        stream: &StreamHandle<D>,
        scratch: &Lease<'_, D>,
        work: impl FnOnce(&D::Stream, &SelectPlan) -> Result<R>,
    ) -> Result<R> {
        let _span = tracing::trace_span!("select", input = ?self.input).entered();
        self.plan.set_scratch(scratch.buffer().address());
        let (input, scratch) = (self.input.owner, scratch.buffer().owner());
        let reads = [input, self.other.unwrap_or(input)];
        let writes = [scratch, self.output.unwrap_or(scratch)];
        let (reads, writes) =
            (&reads[..=self.other.iter().len()], &writes[..=self.output.iter().len()]);
        stream.submit(reads, writes, |stream| work(stream, &self.plan))
    }
}

/// Both passes over the nonzero elements. See [`guess`](super::guess).
fn coordinates<T: Element, I: Index, D: Where<T, I>>(
    stream: &StreamHandle<D>,
    input: Raw<'_, D>,
    form: Form,
) -> Result<Tensor<I, D>> {
    let (shape, len) = (input.array.shape(), input.array.layout.len());
    form.check(shape, len, I::DTYPE)?;
    let nonzero = Predicate::<T, D>::Nonzero;
    let mut pass = FirstPass::new(input, &nonzero)?;
    let scratch = Lease::new(stream, pass.scratch_bytes::<T>(), None)?;
    let guess = Guess::new(stream, shape, len, form, I::DTYPE);
    pass.output = guess.as_ref().map(Guess::owner);
    // SAFETY: `queue` has ordered the operands, the output among them, and sized the scratch.
    let receipt = pass.queue(stream, &scratch, |stream, select| unsafe {
        match &guess {
            Some(guess) => {
                D::select_and_write(stream, select, &guess.plan(select.selected(), shape)?)
            }
            None => D::select(stream, select),
        }
    })?;
    let selection =
        Selection::<T, D>::new(stream, scratch, pass.plan.selected(), pass.shape, receipt);
    selection.coordinates_after(guess, stream, form)
}
