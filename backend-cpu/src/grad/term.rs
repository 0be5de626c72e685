//! The types that are summed, and what they are summed in.

use std::mem::MaybeUninit;

use backend_api::{bf16, f16};
use fearless_simd::Simd;
use half::slice::HalfFloatSliceExt;
use num_traits::AsPrimitive;

use crate::simd::{round_to_halves, widen_halves};

/// A type that is summed in `Sum`.
pub(super) trait Term: Copy + 'static {
    type Sum: Term<Sum = Self::Sum> + num_traits::NumAssign + AsPrimitive<Self>;

    /// Adds each term to its sum.
    fn add<S: Simd>(simd: S, sums: &mut [Self::Sum], terms: &[Self]);
    fn widen(self) -> Self::Sum;
    /// Rounds each sum to its output.
    fn round<S: Simd>(simd: S, sums: &[Self::Sum], output: &mut [MaybeUninit<Self>]);
}

macro_rules! impl_term {
    ($($term:ty => $sum:ty, $narrow:expr;)*) => {$(
        impl Term for $term {
            type Sum = $sum;

            #[inline(always)]
            fn add<S: Simd>(_: S, sums: &mut [$sum], terms: &[Self]) {
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term.widen());
            }

            #[inline(always)]
            fn widen(self) -> $sum {
                self.into()
            }

            #[inline(always)]
            fn round<S: Simd>(_: S, sums: &[$sum], output: &mut [MaybeUninit<Self>]) {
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

/// `half` converts what the level cannot, many at a call.
impl Term for f16 {
    type Sum = f32;

    #[inline(always)]
    fn add<S: Simd>(simd: S, sums: &mut [f32], terms: &[Self]) {
        let mut done = 0;
        for (sums, &terms) in sums.as_chunks_mut::<8>().0.iter_mut().zip(terms.as_chunks().0) {
            let Some(wide) = widen_halves(simd, terms) else { break };
            f32::add(simd, sums, &wide);
            done += wide.len();
        }
        for (sums, terms) in sums[done..].chunks_mut(128).zip(terms[done..].chunks(128)) {
            let wide = &mut [0.0; 128][..terms.len()];
            terms.convert_to_f32_slice(wide);
            f32::add(simd, sums, wide);
        }
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        self.to_f32()
    }

    #[inline(always)]
    fn round<S: Simd>(simd: S, sums: &[f32], output: &mut [MaybeUninit<Self>]) {
        let mut done = 0;
        for (&sums, output) in sums.as_chunks().0.iter().zip(output.as_chunks_mut::<8>().0) {
            let Some(narrow) = round_to_halves(simd, sums) else { break };
            output.write_copy_of_slice(&narrow);
            done += narrow.len();
        }
        for (sums, output) in sums[done..].chunks(128).zip(output[done..].chunks_mut(128)) {
            let narrow = &mut [Self::ZERO; 128][..sums.len()];
            narrow.convert_from_f32_slice(sums);
            output.write_copy_of_slice(narrow);
        }
    }
}
