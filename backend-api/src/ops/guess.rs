//! Guessing how many hits there will be, so that a result can be written before they are counted.
//!
//! On a queued backend, learning the count, allocating and launching again leaves the device idle
//! for several microseconds. So the result is allocated first, for about as many hits as the stream
//! last found in such an input. If the count is outside the guess, that room is thrown away.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::backend::Address;
use crate::plan::{Array, Form, Selected, WritePlan};
use crate::runtime::{Buffer, Owner};
use crate::{Device, Index, Layout, Result, Stream, StreamHandle, Tensor};

/// How far the result's size may lie on either side of the last one. Twice this, plus what the
/// allocator adds, is the most that a result holds beyond its own bytes: 256 KiB.
const MARGIN_BYTES: usize = 96 << 10;
/// As [`MARGIN_BYTES`], on a backend that is not queued, where a bad guess costs little.
const UNQUEUED_MARGIN_BYTES: usize = 256;

/// Room for a result whose count is not known yet.
pub(super) struct Guess<I, D: Device> {
    buffer: Buffer<D>,
    counts: RangeInclusive<usize>,
    form: Form,
    index_type: PhantomData<I>,
}

impl<I: Index, D: Device> Guess<I, D> {
    /// A guess for the `len` elements of `shape`, if one can help and there is memory to spare.
    #[inline]
    pub(super) fn new(
        stream: &StreamHandle<D>,
        shape: &[usize],
        len: usize,
        form: Form,
    ) -> Option<Self> {
        let row_bytes = form.columns(shape, &len).len() * size_of::<I>();
        let margin_bytes = if D::Stream::QUEUED { MARGIN_BYTES } else { UNQUEUED_MARGIN_BYTES };
        let counts = stream.guesses().counts(len, margin_bytes.checked_div(row_bytes)?);
        let buffer = Buffer::if_at_hand(stream, counts.end() * row_bytes)?;
        Some(Self { buffer, counts, form, index_type: PhantomData })
    }

    pub(super) fn owner(&self) -> Owner<'_, D> {
        self.buffer.owner()
    }

    pub(super) fn address(&self) -> Address {
        self.buffer.address()
    }

    /// The rows that there is room for.
    pub(super) fn rows(&self) -> usize {
        *self.counts.end()
    }

    /// Whether the room is enough for `count` rows, and not too much.
    pub(super) fn holds(&self, count: usize) -> bool {
        self.counts.contains(&count)
    }

    /// Whether the counts for `len` elements have been [steady](Guesses::is_steady).
    pub(super) fn is_steady(&self, stream: &StreamHandle<D>, len: usize) -> bool {
        stream.guesses().is_steady(len, &self.counts)
    }

    /// The second pass that fills the room if the guess holds.
    pub(super) fn plan(&self, selected: Selected, shape: &[usize]) -> Result<WritePlan> {
        let layout = &Layout::dense(self.form.output_shape(shape.len(), self.rows()))?;
        let output = Array { base: self.address(), dtype: I::DTYPE, layout };
        let plan = WritePlan::new(selected, shape, self.form, output, 0);
        Ok(WritePlan { guess: Some(self.counts.clone()), ..plan })
    }

    /// The result, once the room has been filled for a `count` that it [holds](Self::holds).
    #[inline]
    pub(super) fn into_tensor(self, rank: usize, count: usize) -> Result<Tensor<I, D>> {
        Ok(Tensor::from_buffer(self.buffer, Layout::dense(self.form.output_shape(rank, count))?))
    }
}

/// The last two counts for each class of input.
#[derive(Default)]
pub(crate) struct Guesses([Counts; 32]);

struct Counts {
    last: AtomicUsize,
    earlier: AtomicUsize,
}

impl Default for Counts {
    /// Few hits are likeliest, but that is no steady count yet.
    fn default() -> Self {
        Self { last: AtomicUsize::new(0), earlier: AtomicUsize::new(usize::MAX) }
    }
}

impl Guesses {
    #[inline]
    fn slot(&self, len: usize) -> &Counts {
        // The top bits of a multiplicative hash: lengths are often powers of two.
        &self.0[len.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - self.0.len().ilog2())]
    }

    /// The counts to make room for, among `len` elements: those within `margin` of the last.
    #[inline]
    fn counts(&self, len: usize, margin: usize) -> RangeInclusive<usize> {
        let most = (self.slot(len).last.load(Relaxed).max(margin) + margin).min(len);
        most.saturating_sub(2 * margin)..=most
    }

    /// Whether `counts` would have held the count before the last too.
    fn is_steady(&self, len: usize, counts: &RangeInclusive<usize>) -> bool {
        counts.contains(&self.slot(len).earlier.load(Relaxed))
    }

    #[inline]
    pub(super) fn learn(&self, len: usize, count: usize) {
        let Counts { last, earlier } = self.slot(len);
        earlier.store(last.load(Relaxed), Relaxed);
        last.store(count, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_steady_once_two_in_a_row_are_near() {
        let guesses = Guesses::default();
        let steady_after = |count| {
            guesses.learn(1000, count);
            guesses.is_steady(1000, &guesses.counts(1000, 10))
        };
        assert!(!guesses.is_steady(1000, &guesses.counts(1000, 10)));
        assert_eq!([500, 510, 521, 521].map(steady_after), [false, true, false, true]);
    }

    #[test]
    fn a_guess_holds_the_last_count_and_wastes_a_bounded_amount() {
        let guesses = Guesses::default();
        assert_eq!(guesses.counts(100, 6144), 0..=100);
        assert_eq!(guesses.counts(1 << 30, 6144), 0..=12288);
        guesses.learn(1 << 30, 1_000_000);
        assert_eq!(guesses.counts(1 << 30, 6144), 1_000_000 - 6144..=1_000_000 + 6144);
    }
}
