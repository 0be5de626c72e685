//! Cutting a tile into equal chunks of output that can be built once and written many times.

use super::{Axis, TilePlan, Walk};
use crate::backend::Address;
use crate::layout::PerAxis;

/// Chunk sizes are a multiple of the first of these that they can be: a cache line,
/// and the least that memory writes without reading.
const ALIGNMENTS: [usize; 2] = [128, 32];

/// A [`TilePlan`] as a list of jobs, each of which writes one contiguous chunk of output.
///
/// Every chunk is gathered from its source by the same [pattern](Self::pattern), and jobs with the
/// same source are neighbours, so a backend builds a chunk in fast memory and streams it out.
///
/// One axis is cut into `pieces`. If that does not come out even, the last piece is moved back to
/// overlap the one before it, and its job skips the bytes that they share.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Chunks {
    /// How far each run of a chunk lies from its source and from its start, as wrapping offsets.
    pub pattern: Walk<2>,
    /// The size of each run.
    pub run_bytes: usize,
    /// The size of each chunk.
    pub bytes: usize,
    /// The source and destination of each job, before last pieces are moved back.
    pub jobs: Walk<2>,
    /// The number of pieces.
    pub pieces: usize,
    /// Job `i` belongs to piece `i / jobs_per_piece % pieces`.
    pub jobs_per_piece: usize,
    /// How far back the source and the destination of a last piece lie.
    pub overlap: [isize; 2],
}

impl Chunks {
    /// Cuts `plan` into chunks of at most `max_bytes`, without cutting any `unit` of bytes.
    /// `unit` divides the plan's runs and `max_bytes`.
    pub fn new(plan: &TilePlan, max_bytes: usize, unit: usize) -> Self {
        let mut outer = plan.walk().axes();
        let mut next = Some(Axis { size: plan.run_bytes() / unit, strides: [unit as isize; 2] });
        let (mut inner, mut bytes) = (PerAxis::new(), unit);
        let mut cut = Axis { size: 1, strides: [0; 2] };
        let mut overlap = [0; 2];
        while let Some(axis) = next {
            let size = piece_size(axis.size, bytes, max_bytes);
            let pieces = axis.size.div_ceil(size);
            cut = Axis { size: pieces, strides: axis.strides.map(|stride| stride * size as isize) };
            overlap = axis.strides.map(|stride| stride * (pieces * size - axis.size) as isize);
            inner.push(Axis { size, ..axis });
            bytes *= size;
            let goes_on = outer.last().is_some_and(|axis| axis.strides[1] == bytes as isize);
            next = if pieces == 1 && goes_on { outer.split_off_last().copied() } else { None };
        }
        let repeats = |axis: &Axis<2>| axis.strides[0] == 0;
        let repeating = || outer.iter().copied().filter(repeats);
        let moving = outer.iter().copied().filter(|axis| !repeats(axis));
        let mut jobs = Walk::new(plan.walk().starts(), moving);
        let jobs_per_piece = if repeats(&cut) {
            repeating().chain([cut]).for_each(|axis| jobs.push(axis));
            1
        } else {
            jobs.push(cut);
            repeating().for_each(|axis| jobs.push(axis));
            repeating().map(|axis| axis.size).product()
        };
        let mut pattern = Walk::new([0, 0], inner.iter().rev().copied());
        let run_bytes = pattern.take_run(unit);
        Self { pattern, run_bytes, bytes, jobs, pieces: cut.size, jobs_per_piece, overlap }
    }

    /// The source and destination of job `index`, and how many bytes at its start it skips.
    #[inline]
    pub fn job(&self, index: usize) -> ([Address; 2], usize) {
        let addresses = self.jobs.at(index);
        if self.overlap[1] == 0 || index / self.jobs_per_piece % self.pieces + 1 < self.pieces {
            return (addresses, 0);
        }
        (Axis { size: 1, strides: self.overlap }.advance(addresses, -1), self.overlap[1] as usize)
    }
}

/// How many of an axis's `size` steps, of `step_bytes` each, make one piece.
fn piece_size(size: usize, step_bytes: usize, max_bytes: usize) -> usize {
    let most = max_bytes / step_bytes;
    if size <= most {
        return size;
    }
    let steps_to =
        |alignment: usize| alignment >> step_bytes.trailing_zeros().min(alignment.ilog2());
    let grain = ALIGNMENTS.map(steps_to).into_iter().find(|&steps| 4 * steps <= most).unwrap_or(1);
    let pieces = size.div_ceil(most / grain * grain);
    size.div_ceil(pieces).next_multiple_of(grain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_even_and_as_aligned_as_their_steps_allow() {
        assert_eq!(piece_size(100, 12, 4096), 100);
        assert_eq!(piece_size(1000, 12, 4096) * 12, 24 * 128);
        assert_eq!(piece_size(1000, 36, 4096) * 36, 126 * 32);
        assert_eq!(piece_size(1000, 375, 4096), 10);
    }
}
