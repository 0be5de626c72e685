//! Guessing how many hits there will be, so that the second pass need not wait for the host.
//!
//! On a queued backend, learning the count, allocating and launching again leaves the device idle
//! for several microseconds. So the result is allocated first, for about as many hits as the stream
//! last found in such an input, and the second pass is queued at once. If the count is outside the
//! guess, that pass ends early and the call goes on as it would have without it.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::plan::{Array, Form, Selected, WritePlan};
use crate::runtime::{Buffer, Owner};
use crate::{DType, Device, Index, Layout, Result, Stream, StreamHandle, Tensor};

/// How far the result's size may lie on either side of the last one. Twice this, plus what the
/// allocator adds, is the most that a result holds beyond its own bytes: 256 KiB.
const MARGIN_BYTES: usize = 96 << 10;

/// Room for a result whose count is not known yet.
pub(super) struct Guess<D: Device> {
    buffer: Buffer<D>,
    counts: RangeInclusive<usize>,
    form: Form,
    index_type: DType,
}

impl<D: Device> Guess<D> {
    /// A guess for the `len` elements of `shape`, if one can help and there is memory to spare.
    pub(super) fn new(
        stream: &StreamHandle<D>,
        shape: &[usize],
        len: usize,
        form: Form,
        index_type: DType,
    ) -> Option<Self> {
        let row_bytes = form.columns(shape, &len).len() * index_type.bytes();
        if !D::Stream::QUEUED || row_bytes == 0 {
            return None;
        }
        let counts = stream.guesses().counts(len, row_bytes);
        let buffer = Buffer::if_at_hand(stream, counts.end() * row_bytes)?;
        (buffer.bytes() > 0).then_some(Self { buffer, counts, form, index_type })
    }

    pub(super) fn owner(&self) -> Owner<'_, D> {
        self.buffer.owner()
    }

    pub(super) fn plan(&self, selected: Selected, shape: &[usize]) -> Result<WritePlan> {
        let layout = &Layout::dense(self.form.output_shape(shape.len(), *self.counts.end()))?;
        let output = Array { base: self.buffer.address(), dtype: self.index_type, layout };
        let plan = WritePlan::new(selected, shape, self.form, output, 0);
        Ok(WritePlan { guess: Some(self.counts.clone()), ..plan })
    }

    /// The result, if the [plan](Self::plan) has been queued and wrote one for this `count`.
    pub(super) fn settle<I: Index>(
        self,
        rank: usize,
        count: usize,
    ) -> Option<Result<Tensor<I, D>>> {
        let layout = || Layout::dense(self.form.output_shape(rank, count));
        self.counts
            .contains(&count)
            .then(layout)
            .map(|layout| Ok(Tensor::from_buffer(self.buffer, layout?)))
    }
}

/// The last count for each class of input.
#[derive(Default)]
pub(crate) struct Guesses([AtomicUsize; 32]);

impl Guesses {
    fn slot(&self, len: usize) -> &AtomicUsize {
        // The top bits of a multiplicative hash: lengths are often powers of two.
        &self.0[len.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - self.0.len().ilog2())]
    }

    /// The counts to make room for, among `len` elements.
    fn counts(&self, len: usize, row_bytes: usize) -> RangeInclusive<usize> {
        let margin = MARGIN_BYTES / row_bytes;
        let most = (self.slot(len).load(Relaxed).max(margin) + margin).min(len);
        most.saturating_sub(2 * margin)..=most
    }

    pub(super) fn learn(&self, len: usize, count: usize) {
        self.slot(len).store(count, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guess_holds_the_last_count_and_wastes_a_bounded_amount() {
        let guesses = Guesses::default();
        assert_eq!(guesses.counts(100, 16), 0..=100);
        assert_eq!(guesses.counts(1 << 30, 16), 0..=12288);
        guesses.learn(1 << 30, 1_000_000);
        assert_eq!(guesses.counts(1 << 30, 16), 1_000_000 - 6144..=1_000_000 + 6144);
    }
}
