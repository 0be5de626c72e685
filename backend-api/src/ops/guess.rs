//! Guessing how many hits there will be, so that the second pass need not wait for the host.
//!
//! On a queued backend, learning the count, allocating and launching again leaves the device idle
//! for several microseconds. So the result is allocated first, for about as many hits as the stream
//! last found in such an input, and the second pass is queued at once. If the count is outside the
//! guess, that pass ends early and the call goes on as it would have without it.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// How far the result's size may lie on either side of the last one. Twice this, plus what the
/// allocator adds, is the most that a result holds beyond its own bytes: 256 KiB.
const MARGIN_BYTES: usize = 96 << 10;

/// The last count for each class of input.
#[derive(Default)]
pub(crate) struct Guesses([AtomicUsize; 32]);

impl Guesses {
    fn slot(&self, len: usize) -> &AtomicUsize {
        // The top bits of a multiplicative hash: lengths are often powers of two.
        &self.0[len.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - self.0.len().ilog2())]
    }

    /// The counts to make room for, among `len` elements.
    pub(super) fn guess(&self, len: usize, row_bytes: usize) -> RangeInclusive<usize> {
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
        assert_eq!(guesses.guess(100, 16), 0..=100);
        assert_eq!(guesses.guess(1 << 30, 16), 0..=12288);
        guesses.learn(1 << 30, 1_000_000);
        assert_eq!(guesses.guess(1 << 30, 16), 1_000_000 - 6144..=1_000_000 + 6144);
    }
}
