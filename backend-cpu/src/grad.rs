//! Summing tiles. The order of the additions depends on the plan alone, not on the threads.

use std::mem::MaybeUninit;
use std::ops::Range;

use backend_api::backend::Address;
use backend_api::plan::{Axis, GradPlan, Walk};
use backend_api::{DType, Float, Result, TileGrad, bf16, f16};
use fearless_simd::dispatch;
use half::slice::HalfFloatSliceExt;
use num_traits::AsPrimitive;

use crate::{Cpu, CpuStream};

/// The most running sums that a task holds, all in the first cache.
const MAX_LANES: usize = 1024;
/// A row of at least this many contiguous terms is worth adding as vectors.
const LONG: usize = 32;

/// Into how many parts the terms of each sum are cut, so that few sums still use many threads.
fn parts(sums: usize, terms: usize) -> usize {
    const TERMS_PER_TASK: usize = 1 << 15;
    const MAX_PARTIAL_SUMS: usize = 1 << 18;
    (sums * terms / TERMS_PER_TASK).min(MAX_PARTIAL_SUMS / sums).min(terms / 16).clamp(1, 256)
}

// SAFETY: the tasks between them write each sum once, and partial sums only to the scratch.
unsafe impl<T: Float> TileGrad<T> for Cpu {
    fn grad_scratch_bytes(sums: usize, terms: usize) -> usize {
        let parts = parts(sums, terms);
        if parts > 1 { parts * sums * size_of::<f64>() } else { 0 }
    }

    unsafe fn tile_grad(stream: &CpuStream, plan: &GradPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { tile_grad(stream, plan) };
        Ok(())
    }
}

unsafe fn tile_grad(stream: &CpuStream, plan: &GradPlan) {
    // SAFETY: the caller's promise.
    unsafe {
        match plan.dtype() {
            DType::F16 => sum_in_parts::<f16>(stream, plan),
            DType::BF16 => sum_in_parts::<bf16>(stream, plan),
            DType::F32 => sum_in_parts::<f32>(stream, plan),
            _ => sum_in_parts::<f64>(stream, plan),
        }
    }
}

/// A type that is summed in `Sum`.
trait Term: Copy + 'static {
    type Sum: Term<Sum = Self::Sum> + num_traits::NumAssign + AsPrimitive<Self>;

    /// Adds each term to its sum. There are at most [`MAX_LANES`].
    fn add(sums: &mut [Self::Sum], terms: &[Self]);
    fn widen(self) -> Self::Sum;
    /// Rounds each sum to its output.
    fn round(sums: &[Self::Sum], output: &mut [MaybeUninit<Self>]);
}

macro_rules! impl_term {
    ($($term:ty => $sum:ty, $narrow:expr;)*) => {$(
        impl Term for $term {
            type Sum = $sum;

            #[inline(always)]
            fn add(sums: &mut [$sum], terms: &[Self]) {
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term.widen());
            }

            #[inline(always)]
            fn widen(self) -> $sum {
                self.into()
            }

            #[inline(always)]
            fn round(sums: &[$sum], output: &mut [MaybeUninit<Self>]) {
                output.iter_mut().zip(sums).for_each(|(output, &sum)| _ = output.write($narrow(sum)));
            }
        }
    )*};
}
impl_term! {
    bf16 => f32, bf16::from_f32;
    f32 => f32, f32::from;
    f64 => f64, f64::from;
}

/// `half` converts slices with the processor's own instructions, but not inlined single values.
impl Term for f16 {
    type Sum = f32;

    #[inline(always)]
    fn add(sums: &mut [f32], terms: &[Self]) {
        for (sums, terms) in sums.chunks_mut(128).zip(terms.chunks(128)) {
            let wide = &mut [0.0; 128][..terms.len()];
            terms.convert_to_f32_slice(wide);
            f32::add(sums, wide);
        }
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        self.to_f32()
    }

    #[inline(always)]
    fn round(sums: &[f32], output: &mut [MaybeUninit<Self>]) {
        for (sums, output) in sums.chunks(128).zip(output.chunks_mut(128)) {
            let narrow = &mut [Self::ZERO; 128][..sums.len()];
            narrow.convert_from_f32_slice(sums);
            output.write_copy_of_slice(narrow);
        }
    }
}

unsafe fn sum_in_parts<T: Term>(stream: &CpuStream, plan: &GradPlan) {
    let (sums, terms) = (plan.sums(), plan.terms());
    let parts = parts(sums.len(), terms.len());
    // SAFETY: the caller's promise; the scratch has room for `parts` of each sum.
    unsafe {
        if parts == 1 {
            return Sums::new::<T>(sums, terms, 1, 0).run::<T, T>(stream);
        }
        let (to_partials, partials, from_partials) = plan.in_parts(parts, size_of::<T::Sum>());
        let part_bytes = partials.inner().strides[0];
        Sums::new::<T>(&to_partials, terms, parts, part_bytes).run::<T, T::Sum>(stream);
        Sums::new::<T::Sum>(&from_partials, &partials, 1, 0).run::<T::Sum, T>(stream);
    }
}

/// Sums cut into strips that are added up together, lane by lane.
struct Sums<'a> {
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
    parts: usize,
    part_bytes: isize,
}

impl<'a> Sums<'a> {
    fn new<T>(sums: &Walk<2>, terms: &'a Walk<1>, parts: usize, part_bytes: isize) -> Self {
        let (width, axes, row) = (size_of::<T>() as isize, sums.axes(), terms.inner());
        let contiguous = Some(sums.inner()).filter(|axis| axis.strides[0] == width);
        let run = contiguous.map_or(1, |axis| axis.size);
        let folds = run < LONG && row.strides[0] == run as isize * width && run * row.size >= LONG;
        let index = match contiguous {
            Some(_) if folds || run >= LONG => Some(axes.len() - 1),
            None if folds => None,
            _ => (0..axes.len()).max_by_key(|&i| axes[i].size),
        };
        let along = index.map_or(Axis { size: 1, strides: [width, 0] }, |i| axes[i]);
        let (outer, inner) = index.map_or((axes, &[][..]), |i| (&axes[..i], &axes[i + 1..]));
        // A strided strip is read again for each term, so what it spans should stay in cache.
        let spanned = (16 << 10) / along.strides[0].unsigned_abs().max(1);
        Self {
            along,
            strip_len: spanned.clamp(16, MAX_LANES),
            outer: Walk::new(sums.starts(), outer.iter().copied()),
            inner: Walk::new([0, 0], inner.iter().copied()),
            terms,
            fold: if folds { 1 << (row.size / 4).clamp(2, 256 / run).ilog2() } else { 1 },
            parts,
            part_bytes,
        }
    }

    /// Sums terms of type `T` into outputs of type `O`.
    unsafe fn run<T: Term, O: Term<Sum = T::Sum>>(&self, stream: &CpuStream) {
        let (strips, terms) = (self.along.size.div_ceil(self.strip_len), self.terms.len());
        let sums = self.outer.len() * self.along.size * self.inner.len();
        let tasks = self.outer.len() * strips * self.parts;
        stream.split(tasks, sums * (terms + 1) * size_of::<T>(), |tasks| {
            let mut lanes = [MaybeUninit::uninit(); MAX_LANES];
            // The level is for the compiler's own vectorising.
            dispatch!(stream.level, _simd => for task in tasks {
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
                        let sums = self.add_up::<T>(lanes.assume_init_mut(), from.wrapping_add(from_offset), share.clone());
                        self.store::<O>(sums, to.wrapping_add(to_offset));
                    }
                }
            });
        });
    }

    #[inline(always)]
    unsafe fn add_up<'l, T: Term>(
        &self,
        mut lanes: &'l mut [T::Sum],
        from: Address,
        share: Range<usize>,
    ) -> &'l [T::Sum] {
        let (len, row) = (lanes.len() >> self.fold.ilog2(), self.terms.inner());
        let stride = self.along.strides[0];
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
                            T::add(
                                lanes,
                                std::slice::from_raw_parts(first as *const T, lanes.len()),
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
            T::Sum::add(low, high);
            lanes = low;
        }
        lanes
    }

    #[inline(always)]
    unsafe fn store<O: Term>(&self, sums: &[O::Sum], to: Address) {
        let stride = self.along.strides[1];
        // SAFETY: these are the strip's outputs.
        unsafe {
            if stride == size_of::<O>() as isize {
                return O::round(sums, std::slice::from_raw_parts_mut(to as *mut _, sums.len()));
            }
            for (i, sum) in sums.iter().enumerate() {
                *(to as *mut O).byte_offset(i as isize * stride) = sum.as_();
            }
        }
    }
}
