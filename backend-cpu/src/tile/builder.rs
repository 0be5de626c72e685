//! Building one chunk of output in cache.
//!
//! Each run of the source is first put in its first place. Then each repeating axis, from the
//! innermost out, is filled by copying what is already there, so the copies keep getting longer.

use backend_api::backend::Address;
use backend_api::plan::{Axis, Chunks, Walk};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x64};
use smallvec::SmallVec;

use crate::moves::{copy_along, copy_walk, is_fill};
use crate::simd::{LINE, load, store};

/// A repeated block is doubled until it is this long, and then copied as it is.
const LONG_BYTES: usize = 512;

type Axes = SmallVec<[Axis<2>; 8]>;

/// The steps that build a chunk, worked out once for all chunks.
pub(super) struct Builder {
    /// Reads the source. If there is a `spread`, each of its steps is the start of one.
    first: Stage,
    spread: Option<Spread>,
    /// These copy within the chunk.
    repeats: SmallVec<[Stage; 4]>,
}

struct Stage {
    walk: Walk<2>,
    bytes: usize,
}

impl Stage {
    fn new(starts: [Address; 2], axes: Axes, bytes: usize) -> Self {
        // Order does not matter in cache, so the longest loop goes inside.
        let walk = Walk::new(starts, axes);
        let longest = (0..walk.axes().len()).max_by_key(|&i| walk.axes()[i].size);
        Self { walk: longest.map(|i| walk.with_innermost(i)).unwrap_or(walk), bytes }
    }
}

impl Builder {
    pub(super) fn new(chunks: &Chunks) -> Self {
        let (mut axes, run_bytes) = (chunks.pattern.axes(), chunks.run_bytes);
        let moving =
            |axes: &[Axis<2>]| axes.iter().copied().filter(|a| a.strides[0] != 0).collect::<Axes>();
        let spread = Spread::new(axes, run_bytes);
        let first = match *axes {
            [ref outer @ .., _, _] if spread.is_some() => {
                axes = outer;
                Stage::new([0, 0], moving(outer), run_bytes)
            }
            // Many copies of one number are stored from a register, so their loop stays inside.
            [ref outer @ .., fill]
                if is_fill(run_bytes, fill) && fill.size * run_bytes >= LONG_BYTES =>
            {
                axes = outer;
                let walk = Walk::new([0, 0], moving(outer).into_iter().chain([fill]));
                Stage { walk, bytes: run_bytes }
            }
            _ => Stage::new([0, 0], moving(axes), run_bytes),
        };
        let mut repeats = SmallVec::new();
        for (index, axis) in axes.iter().enumerate().rev().filter(|(_, axis)| axis.strides[0] == 0)
        {
            let in_chunk = |axis: Axis<2>| Axis { size: axis.size, strides: [axis.strides[1]; 2] };
            let blocks: Axes = moving(&axes[..index]).into_iter().map(in_chunk).collect();
            let (mut filled, whole) =
                (axis.strides[1] as usize, axis.strides[1] as usize * axis.size);
            while filled < whole {
                let bytes = filled.min(whole - filled);
                let size =
                    if filled >= LONG_BYTES && bytes == filled { whole / filled - 1 } else { 1 };
                let mut axes = blocks.clone();
                axes.push(Axis { size, strides: [0, bytes as isize] });
                repeats.push(Stage::new([0, filled as Address], axes, bytes));
                filled += size * bytes;
            }
        }
        Self { first, spread, repeats }
    }

    /// # Safety
    ///
    /// `source` is a job's, and `chunk` has room for one.
    pub(super) unsafe fn build(&self, level: Level, source: Address, chunk: Address) {
        let Stage { walk, bytes } = &self.first;
        // SAFETY: the stages stay within the pattern, and read only what earlier ones wrote.
        unsafe {
            if let Some(spread) = &self.spread {
                for [from, to] in (0..walk.len()).map(|step| walk.at(step)) {
                    dispatch!(level, simd => spread.run(simd, source.wrapping_add(from), chunk + to));
                }
            } else {
                copy_walk(*bytes, [source, chunk], walk, 0..walk.len());
            }
            for Stage { walk, bytes } in &self.repeats {
                copy_walk(*bytes, [chunk; 2], walk, 0..walk.len());
            }
        }
    }
}

/// Neighbouring short runs, each repeated a few times, as from grey to RGB: one shuffle makes a
/// line of them.
struct Spread {
    runs: usize,
    run_bytes: usize,
    repeats: usize,
    runs_per_line: usize,
    /// For each byte of a line, its place among 16 bytes of source.
    sources: [u8; LINE],
}

impl Spread {
    fn new(axes: &[Axis<2>], run_bytes: usize) -> Option<Self> {
        let &[.., along, Axis { size: repeats, strides: [0, _] }] = axes else { return None };
        let runs_per_line = (16 / run_bytes).min(LINE / (run_bytes * repeats));
        if along.strides[0] != run_bytes as isize
            || runs_per_line == 0
            || along.size < 4 * runs_per_line
        {
            return None;
        }
        let mut sources = [0; LINE];
        for (run, bytes) in sources.chunks_mut(run_bytes * repeats).take(runs_per_line).enumerate()
        {
            let run = (run * run_bytes) as u8..((run + 1) * run_bytes) as u8;
            bytes.iter_mut().zip(run.cycle()).for_each(|(byte, source)| *byte = source);
        }
        Some(Self { runs: along.size, run_bytes, repeats, runs_per_line, sources })
    }

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S, mut from: Address, mut to: Address) {
        let (run, group) = (self.run_bytes as Address, (self.run_bytes * self.repeats) as Address);
        let (from_end, to_end) =
            (from + self.runs as Address * run, to + self.runs as Address * group);
        let (sources, step) =
            (u8x64::load_array(simd, self.sources), self.runs_per_line as Address);
        // SAFETY: the loop ends before a load or a store would pass the last run.
        unsafe {
            while from + 16 <= from_end && to + LINE as Address <= to_end {
                let source: u8x16<S> = load(simd, from);
                store(to, u8x64::block_splat(source).swizzle_dyn_within_blocks(sources));
                (from, to) = (from + step * run, to + step * group);
            }
            while from < from_end {
                copy_along(
                    self.run_bytes,
                    [from, to],
                    Axis { size: self.repeats, strides: [0, run as isize] },
                );
                (from, to) = (from + run, to + group);
            }
        }
    }
}
