//! Where, as it starts from a tensor or a view.

use super::find::Finder;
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
        match finder::<T, D>().count(stream, self.raw())? {
            Some(count) => Ok(count),
            None => self.select(stream, Predicate::Nonzero)?.count(),
        }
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
        FirstPass::new(self.raw(), &predicate)?.run(stream, None)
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
        FirstPass::new(self.raw(), &predicate)?.run(stream, Some(scratch))
    }
}

impl<T: Element, D: Device, V: AsView<T, D>> WhereOps<T, D> for V {}

/// A checked first pass that has no storage yet.
struct FirstPass<'a, D: Device> {
    plan: SelectPlan,
    shape: PerAxis<usize>,
    input: Raw<'a, D>,
    other: Option<Owner<'a, D>>,
}

impl<'a, D: Device> FirstPass<'a, D> {
    fn new<T: Element>(input: Raw<'a, D>, predicate: &'a Predicate<'_, T, D>) -> Result<Self> {
        let (test, other) = predicate.plan()?;
        let (plan, shape) = SelectPlan::new(input.array, other.map(|other| other.array), test)?;
        Ok(Self { plan, shape, input, other: other.map(|other| other.owner) })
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
    ) -> Result<Selection<'s, T, D>>
    where
        D: Select<T>,
    {
        let scratch = Lease::new(stream, self.scratch_bytes::<T>(), scratch)?;
        let _span = tracing::trace_span!("select", input = ?self.input).entered();
        self.plan.set_scratch(scratch.buffer().address());
        let reads = [self.input.owner, self.other.unwrap_or(self.input.owner)];
        let (reads, writes) = (&reads[..=self.other.iter().len()], &[scratch.buffer().owner()]);
        // SAFETY: `submit` has ordered the plan's operands, and its scratch is as asked for.
        let receipt = stream.submit(reads, writes, |raw| unsafe { D::select(raw, &self.plan) })?;
        Ok(Selection::new(stream, scratch, self.plan.selected(), self.shape, receipt))
    }
}

fn finder<T: Element, D: Select<T>>() -> Finder<D> {
    Finder { max_len: D::MAX_FIND_LEN, find: D::find }
}

/// The coordinates of the nonzero elements, in one step if the backend can.
fn coordinates<T: Element, I: Index, D: Where<T, I>>(
    stream: &StreamHandle<D>,
    input: Raw<'_, D>,
    form: Form,
) -> Result<Tensor<I, D>> {
    form.check(input.array.shape(), input.array.layout.len(), I::DTYPE)?;
    if let Some(found) = finder::<T, D>().coordinates(stream, input, form)? {
        return Ok(found);
    }
    FirstPass::new(input, &Predicate::<T, D>::Nonzero)?.run(stream, None)?.coordinates(stream, form)
}
