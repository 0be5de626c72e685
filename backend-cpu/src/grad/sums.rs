//! Adding up strips of sums.

use std::mem::MaybeUninit;
use std::ops::Range;

use backend_api::backend::Address;
use backend_api::plan::{Axis, Walk};
use fearless_simd::{Simd, dispatch};
use num_traits::AsPrimitive;

use super::Term;
use crate::CpuStream;
use crate::simd::{AHEAD_BYTES, LINE, ahead_of_pieces, prefetch};

/// The most running sums that a task holds, all in the first cache.
const MAX_LANES: usize = 1024;
/// A row of at least this many contiguous terms is worth adding as vectors.
const LONG: usize = 32;
/// The hardware follows this many streams of terms by itself, if each goes on in the next strip.
const FEW_TERMS: usize = 16;

/// Sums cut into strips that are added up together, lane by lane.
pub(super) struct Sums<'a> {
    /// The axis along which a strip lies, and the most sums in one.
    along: Axis<2>,
    strip_len: usize,
    /// The other axes: those outside `along`, and the short ones inside it.
    outer: Walk<2>,
    inner: Walk<2>,
    terms: &'a Walk<1>,
    /// How many terms of each sum are added at once. More than 1 if the next terms of a strip
    /// follow it directly, which makes short strips as quick as long ones.
    fold: usize,
    /// Whether each sum's own terms lie side by side, so that it is added up by itself instead.
    is_by_rows: bool,
    /// How far from each line of terms the one to prefetch lies, as a wrapping offset.
    ahead: Address,
    parts: usize,
    part_bytes: isize,
}

impl<'a> Sums<'a> {
    pub(super) fn new<T>(
        sums: &Walk<2>,
        terms: &'a Walk<1>,
        parts: usize,
        part_bytes: isize,
    ) -> Self {
        let (width, axes, row) = (size_of::<T>() as isize, sums.axes(), terms.inner());
        let contiguous = Some(sums.inner()).filter(|axis| axis.strides[0] == width);
        let run = contiguous.map_or(1, |axis| axis.size);
        let is_by_rows = row.strides[0] == width && row.size >= LONG / 2;
        let folds = !is_by_rows
            && run < LONG
            && row.strides[0] == run as isize * width
            && run * row.size >= LONG;
        let index = match contiguous {
            Some(_) if folds || run >= LONG => Some(axes.len() - 1),
            _ if is_by_rows => axes.len().checked_sub(1),
            _ => (0..axes.len()).max_by_key(|&i| axes[i].size),
        };
        let along = index.map_or(Axis { size: 1, strides: [width, 0] }, |i| axes[i]);
        let (outer, inner) = index.map_or((axes, &[][..]), |i| (&axes[..i], &axes[i + 1..]));
        // A strided strip is read again for each term, so what it spans should stay in cache.
        let spanned = (16 << 10) / along.strides[0].unsigned_abs().max(1);
        let strip_len = spanned.clamp(if is_by_rows { 1 } else { 16 }, MAX_LANES);
        let strip_bytes = strip_len.min(along.size) * size_of::<T>();
        let goes_on = folds || is_by_rows || terms.len() <= FEW_TERMS;
        Self {
            along,
            strip_len,
            is_by_rows,
            ahead: if goes_on {
                AHEAD_BYTES as Address
            } else {
                ahead_of_pieces(strip_bytes, row.strides[0])
            },
            outer: Walk::new(sums.starts(), outer.iter().copied()),
            inner: Walk::new([0, 0], inner.iter().copied()),
            terms,
            fold: if folds { 1 << (row.size / 4).clamp(2, 256 / run).ilog2() } else { 1 },
            parts,
            part_bytes,
        }
    }

    /// Sums terms of type `T` into outputs of type `O`.
    pub(super) unsafe fn run<T: Term, O: Term<Sum = T::Sum>>(&self, stream: &CpuStream) {
        let (strips, terms) = (self.along.size.div_ceil(self.strip_len), self.terms.len());
        let sums = self.outer.len() * self.along.size * self.inner.len();
        let tasks = self.outer.len() * strips * self.parts;
        stream.split(tasks, sums * (terms + 1) * size_of::<T>(), |tasks| {
            let mut lanes = [MaybeUninit::uninit(); MAX_LANES];
            dispatch!(stream.level, simd => for task in tasks {
                let (rest, part) = if self.parts > 1 { (task / self.parts, task % self.parts) } else { (task, 0) };
                let (outer, strip) = if strips > 1 { (rest / strips, rest % strips) } else { (rest, 0) };
                let first = strip * self.strip_len;
                let [from, to] = self.along.advance(self.outer.at(outer), first as isize);
                let to = to.wrapping_add_signed(part as i64 * self.part_bytes as i64);
                let len = self.strip_len.min(self.along.size - first);
                let share = if self.parts > 1 { part * terms / self.parts..(part + 1) * terms / self.parts } else { 0..terms };
                for [from_offset, to_offset] in (0..self.inner.len()).map(|i| self.inner.at(i)) {
                    let lanes = &mut lanes[..len * self.fold];
                    lanes.fill(MaybeUninit::new(num_traits::zero()));
                    // SAFETY: the lanes were just filled, and the strip is the plan's and this task's.
                    unsafe {
                        let sums = self.add_up::<T>(simd, lanes.assume_init_mut(), from.wrapping_add(from_offset), share.clone());
                        self.store::<O>(simd, sums, to.wrapping_add(to_offset));
                    }
                }
            });
        });
    }

    #[inline(always)]
    unsafe fn add_up<'l, T: Term>(
        &self,
        simd: impl Simd,
        mut lanes: &'l mut [T::Sum],
        from: Address,
        share: Range<usize>,
    ) -> &'l [T::Sum] {
        let (len, row) = (lanes.len() >> self.fold.ilog2(), self.terms.inner());
        let stride = self.along.strides[0];
        if self.is_by_rows {
            for (i, sum) in lanes.iter_mut().enumerate() {
                // SAFETY: these are the terms of one of the strip's sums.
                *sum = unsafe {
                    self.add_rows::<T>(
                        simd,
                        from.wrapping_add_signed(i as i64 * stride as i64),
                        share.clone(),
                    )
                };
            }
            return lanes;
        }
        self.terms.for_each_row(
            share,
            #[inline(always)]
            |[offset], count| {
                let mut term = 0;
                while term < count {
                    let [first] = row.advance([from.wrapping_add(offset)], term as isize);
                    let lanes = &mut lanes[..len * self.fold.min(count - term)];
                    // SAFETY: these are terms of the strip, which lie side by side if they are folded.
                    unsafe {
                        if stride == size_of::<T>() as isize {
                            self.add::<T, 128>(
                                simd,
                                std::slice::from_raw_parts(first as *const T, lanes.len()),
                                lanes,
                            );
                        } else {
                            for (i, sum) in lanes.iter_mut().enumerate() {
                                *sum +=
                                    (*(first as *const T).byte_offset(i as isize * stride)).widen();
                            }
                        }
                    }
                    term += self.fold;
                }
            },
        );
        while lanes.len() > len {
            let (low, high) = lanes.split_at_mut(lanes.len() / 2);
            T::Sum::add(simd, low, high);
            lanes = low;
        }
        lanes
    }

    /// One sum, from terms that lie side by side in rows.
    #[inline(always)]
    unsafe fn add_rows<T: Term>(
        &self,
        simd: impl Simd,
        from: Address,
        share: Range<usize>,
    ) -> T::Sum {
        let (mut lanes, mut rest) = ([num_traits::zero(); LONG / 2], num_traits::zero());
        self.terms.for_each_row(
            share,
            #[inline(always)]
            |[offset], count| {
                // SAFETY: the caller's promise.
                let row = unsafe {
                    std::slice::from_raw_parts(from.wrapping_add(offset) as *const T, count)
                };
                let (vectors, tail) = row.as_chunks::<{ LONG / 2 }>();
                for vector in vectors {
                    self.add::<T, { LONG / 2 }>(simd, vector, &mut lanes);
                }
                tail.iter().for_each(|term| rest += term.widen());
            },
        );
        for half in [8, 4, 2, 1] {
            let (low, high) = lanes.split_at_mut(half);
            T::Sum::add(simd, low, high);
        }
        lanes[0] + rest
    }

    /// Adds each term to its lane, `N` at a time, and fetches ahead meanwhile.
    #[inline(always)]
    fn add<T: Term, const N: usize>(&self, simd: impl Simd, terms: &[T], lanes: &mut [T::Sum]) {
        let ((pieces, tail), (whole, rest)) = (terms.as_chunks::<N>(), lanes.as_chunks_mut::<N>());
        let fetch = |piece: &[T]| {
            let ahead = (piece.as_ptr() as Address).wrapping_add(self.ahead);
            (0..size_of_val(piece) as Address)
                .step_by(LINE)
                .for_each(|line| prefetch(ahead.wrapping_add(line)));
        };
        for (piece, lanes) in pieces.iter().zip(whole) {
            fetch(piece);
            T::add(simd, lanes, piece);
        }
        fetch(tail);
        T::add(simd, rest, tail);
    }

    #[inline(always)]
    unsafe fn store<O: Term>(&self, simd: impl Simd, sums: &[O::Sum], to: Address) {
        let stride = self.along.strides[1];
        // SAFETY: these are the strip's outputs.
        unsafe {
            if stride == size_of::<O>() as isize {
                return O::round(
                    simd,
                    sums,
                    std::slice::from_raw_parts_mut(to as *mut _, sums.len()),
                );
            }
            for (i, sum) in sums.iter().enumerate() {
                *(to as *mut O).byte_offset(i as isize * stride) = sum.as_();
            }
        }
    }
}
