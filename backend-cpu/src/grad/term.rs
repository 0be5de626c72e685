//! The types that are summed, and what they are summed in.

use std::mem::MaybeUninit;

use backend_api::{bf16, f16};
use fearless_simd::Simd;
use num_traits::AsPrimitive;

use crate::simd::{HALVES, round_to_halves, widen_halves};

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

impl Term for f16 {
    type Sum = f32;

    #[inline(always)]
    fn add<S: Simd>(simd: S, sums: &mut [f32], terms: &[Self]) {
        let (whole, rest) = sums[..terms.len()].as_chunks_mut();
        let (vectors, tail) = terms.as_chunks();
        for (sums, &terms) in whole.iter_mut().zip(vectors) {
            f32::add(simd, sums as &mut [f32; HALVES], &widen_halves(simd, terms));
        }
        rest.iter_mut().zip(tail).for_each(|(sum, term)| *sum += term.widen());
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        self.to_f32()
    }

    #[inline(always)]
    fn round<S: Simd>(simd: S, sums: &[f32], output: &mut [MaybeUninit<Self>]) {
        let ((vectors, tail), (whole, rest)) = (sums.as_chunks(), output.as_chunks_mut::<HALVES>());
        for (output, &sums) in whole.iter_mut().zip(vectors) {
            output.write_copy_of_slice(&round_to_halves(simd, sums));
        }
        rest.iter_mut().zip(tail).for_each(|(output, &sum)| _ = output.write(Self::from_f32(sum)));
    }
}
