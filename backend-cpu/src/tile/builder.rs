//! Building one chunk of output in cache.
//!
//! Each run of the source is first put in its first place. Then each repeating axis, from the
//! innermost out, is filled by copying what is already there, so the copies keep getting longer.

use backend_api::backend::Address;
use backend_api::plan::{Axis, Chunks, Walk};
use fearless_simd::{Level, dispatch};
use smallvec::SmallVec;

use super::spread::Spread;
use crate::moves::copy_walk;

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
        if spread.is_some() {
            axes = &axes[..axes.len().saturating_sub(2)];
        }
        let first = Stage::new([0, 0], moving(axes), run_bytes);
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
                    let first = [source.wrapping_add(from), chunk + to];
                    dispatch!(level, simd => spread.run(simd, first));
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
