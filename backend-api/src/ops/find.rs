//! Where in one step, which spares a small input the scratch and the second pass.

use super::guess::Guess;
use crate::plan::{FindPlan, Form};
use crate::runtime::Owner;
use crate::view::Raw;
use crate::{Device, Index, Result, StreamHandle, Tensor};

/// A bad guess takes the step twice. Above this much traffic that is slower than the two passes, so
/// it is risked only while the counts are steady.
const REPEATABLE_BYTES: usize = 16 << 20;

/// A backend's [`find`](crate::Select::find), and the most elements that it takes.
pub(super) struct Finder<D: Device> {
    pub max_len: usize,
    pub find: unsafe fn(&D::Stream, &FindPlan<'_>) -> Result<Option<usize>>,
}

impl<D: Device> Finder<D> {
    /// The number of nonzero elements, or `None` if that takes the first pass.
    pub(super) fn count(
        &self,
        stream: &StreamHandle<D>,
        input: Raw<'_, D>,
    ) -> Result<Option<usize>> {
        let flat = [input.array.layout.len()];
        let plan = FindPlan::new(input.array, self.max_len, &flat, size_of::<u64>());
        let Some(plan) = plan else { return Ok(None) };
        let count = self.run(stream, input, &plan, &[])?;
        Ok(count.inspect(|&count| stream.guesses().learn(plan.len, count)))
    }

    /// Their coordinates, or `None` if those take both passes.
    #[inline]
    pub(super) fn coordinates<I: Index>(
        &self,
        stream: &StreamHandle<D>,
        input: Raw<'_, D>,
        form: Form,
    ) -> Result<Option<Tensor<I, D>>> {
        let len = input.array.layout.len();
        let shape = form.columns(input.array.shape(), &len);
        // Where a second column starts would depend on the count.
        let is_row_major = form != Form::Nonzero || shape.len() == 1;
        let plan = FindPlan::new(input.array, self.max_len, shape, size_of::<I>());
        let Some(plan) = plan.filter(|_| is_row_major) else { return Ok(None) };
        // The count that shows the first guess wrong makes the second right.
        for is_first in [true, false] {
            let Some(guess) = Guess::new(stream, shape, len, form) else { break };
            let traffic = len * plan.dtype.bytes() + guess.rows() * plan.row_bytes();
            if is_first && traffic > REPEATABLE_BYTES && !guess.is_steady(stream, len) {
                break;
            }
            let plan = FindPlan { output: guess.address(), rows: guess.rows(), ..plan };
            let Some(count) = self.run(stream, input, &plan, &[guess.owner()])? else { break };
            if is_first {
                stream.guesses().learn(len, count);
            }
            if guess.holds(count) {
                return guess.into_tensor(shape.len(), count).map(Some);
            }
        }
        Ok(None)
    }

    #[inline]
    fn run(
        &self,
        stream: &StreamHandle<D>,
        input: Raw<'_, D>,
        plan: &FindPlan<'_>,
        output: &[Owner<'_, D>],
    ) -> Result<Option<usize>> {
        let _span = tracing::trace_span!("find", ?input).entered();
        // SAFETY: the plan reaches only the operands, which `submit` has ordered.
        stream.submit(&[input.owner], output, |raw| unsafe { (self.find)(raw, plan) })
    }
}
