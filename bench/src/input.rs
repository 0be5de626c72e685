//! Making inputs, on all cores since they run to gigabytes.

use backend_api::{DType, bf16, f16};
use rayon::prelude::*;

/// The elements that one task makes or checks.
pub(crate) const TASK_LEN: usize = 1 << 16;

/// Elements of any type, each a small whole number.
pub(crate) struct Input {
    pub dtype: DType,
    pub bytes: Vec<u8>,
}

impl Input {
    /// `len` zeros and ones. The share `density` are ones, in runs of `run`.
    pub(crate) fn mask(dtype: DType, len: usize, density: f64, run: usize) -> Self {
        let below = (density * (1_u64 << 32) as f64) as u64;
        let of_run = |number| u8::from(random(number) < below);
        match run {
            0 | 1 => Self::from_fn(dtype, len, of_run),
            _ => Self::from_fn(dtype, len, |index| of_run(index / run)),
        }
    }

    /// `len` numbers below 100.
    pub(crate) fn noise(dtype: DType, len: usize) -> Self {
        let limit = if dtype == DType::Bool { 2 } else { 100 };
        Self::from_fn(dtype, len, |index| ((random(!index) * limit) >> 32) as u8)
    }

    fn from_fn(dtype: DType, len: usize, value: impl Fn(usize) -> u8 + Sync) -> Self {
        fn fill<const N: usize>(bytes: &mut [u8], element: impl Fn(usize) -> u128 + Sync) {
            let elements = bytes.as_chunks_mut::<N>().0.par_iter_mut().with_min_len(TASK_LEN);
            elements
                .enumerate()
                .for_each(|(i, to)| to.copy_from_slice(&element(i).to_le_bytes()[..N]));
        }
        let bits: [_; 256] = std::array::from_fn(|number| encode(dtype, number as f64));
        let (mut bytes, element) = (vec![0; len * dtype.bytes()], |i| bits[usize::from(value(i))]);
        backend_api::support::advise_huge_pages(&bytes);
        match dtype.bytes() {
            1 => fill::<1>(&mut bytes, element),
            2 => fill::<2>(&mut bytes, element),
            4 => fill::<4>(&mut bytes, element),
            8 => fill::<8>(&mut bytes, element),
            _ => fill::<16>(&mut bytes, element),
        }
        Self { dtype, bytes }
    }

    /// The bytes of `len` elements from `first` on.
    pub(crate) fn elements(&self, first: usize, len: usize) -> &[u8] {
        &self.bytes[first * self.dtype.bytes()..][..len * self.dtype.bytes()]
    }

    /// Whether an element of a [mask](Self::mask) is 1.
    #[inline]
    pub(crate) fn is_set(&self, index: usize) -> bool {
        // An integer's 1 is in its first byte, and a float's in the last of its real part.
        let at = index * self.dtype.bytes();
        self.bytes[at] | self.bytes[at + self.dtype.part().bytes() - 1] != 0
    }
}

/// The bits of a whole `number` as `dtype`.
fn encode(dtype: DType, number: f64) -> u128 {
    match dtype.part() {
        DType::F16 => f16::from_f64(number).to_bits().into(),
        DType::BF16 => bf16::from_f64(number).to_bits().into(),
        DType::F32 => (number as f32).to_bits().into(),
        DType::F64 => number.to_bits().into(),
        _ => number as u128,
    }
}

/// 32 random bits for each number.
#[inline]
fn random(number: usize) -> u64 {
    let mix = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mix(mix(mix(number as u64 ^ 0x5eed))) >> 32
}
