//! A row of short runs, each repeated in place, as from grey to RGB.

use backend_api::backend::Address;
use backend_api::plan::Axis;
use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32, u8x64, u64x2};

use crate::moves::copy_along;
use crate::simd::{LINE, load, store};

/// Longer runs are better repeated by `memcpy`.
const MAX_RUN_BYTES: usize = 128;

/// For each byte of a line, its place among 16 bytes of source.
type Shuffle = [u8; LINE];

pub(super) struct Spread {
    /// From one run to the next, and from its copies to the next one's.
    along: Axis<2>,
    repeats: Axis<2>,
    run_bytes: usize,
    method: Method,
}

enum Method {
    /// One shuffle makes all copies of several neighbouring `runs`.
    Packed { runs: usize, shuffle: Shuffle },
    /// One makes a line of copies to store every `step` bytes, and another their last line.
    Lines { step: usize, shuffles: [Shuffle; 2] },
    /// A run needs no shuffle, since it fills a vector.
    Whole,
}

impl Spread {
    /// The spread that the last two of a chunk's `axes` make, if they do.
    pub(super) fn new(axes: &[Axis<2>], run_bytes: usize) -> Option<Self> {
        let (&repeats, outer) = axes.split_last().filter(|(axis, _)| axis.strides[0] == 0)?;
        let along = outer.last().copied().unwrap_or(Axis { size: 1, strides: [0; 2] });
        let group = run_bytes * repeats.size;
        let method = if run_bytes > 16 {
            (run_bytes <= MAX_RUN_BYTES).then_some(Method::Whole)?
        } else if group > LINE {
            // A run is loaded as two halves, which may overlap.
            let half = half_bytes(run_bytes);
            let places = (0..half).chain(8 + 2 * half - run_bytes..8 + half).cycle();
            let shuffles =
                [0, (group - LINE) % run_bytes].map(|skip| shuffle(places.clone().skip(skip)));
            Method::Lines { step: LINE - LINE % run_bytes, shuffles }
        } else {
            let runs = (16 / run_bytes).min(LINE / group);
            (along.strides[0] == run_bytes as isize && along.size >= 4 * runs).then_some(())?;
            let copies = |run| (run * run_bytes..(run + 1) * run_bytes).cycle().take(group);
            Method::Packed { runs, shuffle: shuffle((0..runs).flat_map(copies)) }
        };
        Some(Self { along, repeats, run_bytes, method })
    }

    /// # Safety
    ///
    /// The runs from `first[0]` on are readable, and their copies from `first[1]` on writable.
    #[inline(always)]
    pub(super) unsafe fn run<S: Simd>(&self, simd: S, first: [Address; 2]) {
        let Self { along, repeats, run_bytes, .. } = *self;
        let place = |run: usize| along.advance(first, run as isize);
        // SAFETY: each load lies within the runs, and each store within their copies.
        unsafe {
            match &self.method {
                Method::Packed { runs, shuffle } => {
                    let (shuffle, ends) = (u8x64::load_array(simd, *shuffle), place(along.size));
                    let mut next = first;
                    while next[0] + 16 <= ends[0] && next[1] + LINE as Address <= ends[1] {
                        let source: u8x16<S> = load(simd, next[0]);
                        store(
                            next[1],
                            u8x64::block_splat(source).swizzle_dyn_within_blocks(shuffle),
                        );
                        next = along.advance(next, *runs as isize);
                    }
                    while next != ends {
                        copy_along(run_bytes, next, repeats);
                        next = along.advance(next, 1);
                    }
                }
                &Method::Lines { step, shuffles: [each, last] } => {
                    let (each, last) =
                        (u8x64::load_array(simd, each), u8x64::load_array(simd, last));
                    for [from, mut to] in (0..along.size).map(place) {
                        let source = u8x64::block_splat(
                            u64x2::load_array(simd, halves(from, run_bytes)).bitcast(),
                        );
                        let (line, end) = (
                            source.swizzle_dyn_within_blocks(each),
                            to + (run_bytes * repeats.size - LINE) as Address,
                        );
                        while to < end {
                            store(to, line);
                            to += step as Address;
                        }
                        store(end, source.swizzle_dyn_within_blocks(last));
                    }
                }
                Method::Whole if run_bytes <= 32 => self.whole::<S, u8x16<S>>(simd, first),
                Method::Whole if run_bytes <= 64 => self.whole::<S, u8x32<S>>(simd, first),
                Method::Whole => self.whole::<S, u8x64<S>>(simd, first),
            }
        }
    }

    /// Stores runs that two vectors cover.
    #[inline(always)]
    unsafe fn whole<S: Simd, V: SimdBase<S>>(&self, simd: S, first: [Address; 2]) {
        let (bytes, last) = (self.run_bytes as Address, (self.run_bytes - V::LEN) as Address);
        for [from, mut to] in
            (0..self.along.size).map(|run| self.along.advance(first, run as isize))
        {
            let end = to + self.repeats.size as Address * bytes;
            // SAFETY: both vectors lie within a run.
            unsafe {
                let (head, tail): (V, V) = (load(simd, from), load(simd, from + last));
                while to < end {
                    store(to, head);
                    store(to + last, tail);
                    to += bytes;
                }
            }
        }
    }
}

fn shuffle(places: impl Iterator<Item = usize>) -> Shuffle {
    let mut shuffle = [0; LINE];
    shuffle.iter_mut().zip(places).for_each(|(byte, place)| *byte = place as u8);
    shuffle
}

/// The widest load of which two cover a run of 1 to 16 bytes.
#[inline(always)]
fn half_bytes(run_bytes: usize) -> usize {
    1 << run_bytes.min(8).ilog2()
}

/// The first and the last [half](half_bytes) of the run at `from`.
#[inline(always)]
unsafe fn halves(from: Address, run_bytes: usize) -> [u64; 2] {
    #[inline(always)]
    unsafe fn both<T: Into<u64>>(from: Address, run_bytes: usize) -> [u64; 2] {
        let last = from + (run_bytes - size_of::<T>()) as Address;
        // SAFETY: both lie within the run.
        unsafe {
            [(from as *const T).read_unaligned().into(), (last as *const T).read_unaligned().into()]
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match half_bytes(run_bytes) {
            1 => both::<u8>(from, run_bytes),
            2 => both::<u16>(from, run_bytes),
            4 => both::<u32>(from, run_bytes),
            _ => both::<u64>(from, run_bytes),
        }
    }
}
