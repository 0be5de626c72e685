//! Testing dense elements, 64 at a time.

use backend_api::backend::Address;
use backend_api::plan::{KeyRange, Relation, Test};
use backend_api::{DType, Kind};
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u8x64, u16x32, u32x16, u64x8};

use super::Tester;
use crate::simd::{LINE, load, prefetch};

/// Writes `count` words with a bit for each element at `operands[0]`.
///
/// # Safety
///
/// Both operands hold `64 * count` elements, and `words` has room.
pub(super) unsafe fn words(tester: &Tester, operands: [Address; 2], words: *mut u64, count: usize) {
    let Tester { level, dtype, ref test, ahead, .. } = *tester;
    let job = Job { dtype, operands, ahead, words, count };
    // SAFETY: the caller's promise; each vector's lanes are as wide as the type's parts.
    dispatch!(level, simd => unsafe {
        match dtype.part().bytes() {
            1 => job.run::<_, u8x64<_>>(simd, test),
            2 => job.run::<_, u16x32<_>>(simd, test),
            4 => job.run::<_, u32x16<_>>(simd, test),
            _ => job.run::<_, u64x8<_>>(simd, test),
        }
    });
}

/// A line of unsigned lanes.
trait Lanes<S: Simd>: SimdInt<S> {
    /// Lanes that take turns at holding the low bits of each of `values`.
    fn alternating(simd: S, values: [u64; 2]) -> Self;
}

macro_rules! impl_lanes {
    ($($vector:ident)*) => {$(
        impl<S: Simd> Lanes<S> for $vector<S> {
            #[inline(always)]
            fn alternating(simd: S, [even, odd]: [u64; 2]) -> Self {
                Self::splat(simd, even as _).zip_low(Self::splat(simd, odd as _))
            }
        }
    )*};
}
impl_lanes!(u8x64 u16x32 u32x16 u64x8);

struct Job {
    dtype: DType,
    operands: [Address; 2],
    ahead: Address,
    words: *mut u64,
    count: usize,
}

impl Job {
    #[inline(always)]
    unsafe fn run<S: Simd, V: Lanes<S>>(&self, simd: S, test: &Test) {
        let splat = |bits: u64| V::alternating(simd, [bits; 2]);
        let sign = splat(1 << (8 * LINE / V::LEN - 1));
        match *test {
            Test::Within { ranges, invert } => {
                let field =
                    |of: fn(&KeyRange) -> u64| V::alternating(simd, ranges.each_ref().map(of));
                let (flip, low, span) = (field(|r| r.flip), field(|r| r.low), field(|r| r.span));
                let is_float = V::LEN < LINE && ranges[0].flip != 0;
                // SAFETY: the caller's promise.
                unsafe {
                    self.for_each_word(
                        simd,
                        invert,
                        #[inline(always)]
                        |x: V, _| {
                            let key =
                                if is_float { x.simd_ge(sign).select(x ^ flip, x) } else { x };
                            (key - low).simd_le(span).to_bitmask()
                        },
                    );
                }
            }
            Test::Against(Relation { less, equal, greater, invert }) => {
                let kind = self.dtype.part().kind();
                let infinity = splat(self.dtype.part().infinity_bits().unwrap_or(0));
                let all = u64::MAX >> (64 - V::LEN);
                let [less, equal, greater] =
                    [less, equal, greater].map(|on| if on { all } else { 0 });
                let one = splat(1);
                // SAFETY: the caller's promise.
                unsafe {
                    self.for_each_word(
                        simd,
                        invert,
                        #[inline(always)]
                        |x: V, y: V| {
                            let (x, y, ordered) = match kind {
                                Kind::Bool => (x.min(one), y.min(one), all),
                                Kind::Signed => (x ^ sign, y ^ sign, all),
                                Kind::Float => {
                                    let (x_size, y_size) = (x & !sign, y & !sign);
                                    let x = x.simd_ge(sign).select(sign - x_size, sign + x_size);
                                    let y = y.simd_ge(sign).select(sign - y_size, sign + y_size);
                                    (x, y, x_size.max(y_size).simd_le(infinity).to_bitmask())
                                }
                                _ => (x, y, all),
                            };
                            let (below, above) =
                                (x.simd_lt(y).to_bitmask(), x.simd_gt(y).to_bitmask());
                            (below & less | above & greater | !(below | above) & equal) & ordered
                        },
                    );
                }
            }
        }
    }

    /// Writes each word from the bits that `passes` gives each line's lanes. A complex element
    /// passes if both of its parts do.
    #[inline(always)]
    unsafe fn for_each_word<S: Simd, V: Lanes<S>>(
        &self,
        simd: S,
        invert: bool,
        passes: impl Fn(V, V) -> u64,
    ) {
        let is_complex = V::LEN <= 16 && self.dtype.kind() == Kind::Complex;
        let invert = if invert { u64::MAX } else { 0 };
        let [mut input, mut other] = self.operands;
        for index in 0..self.count {
            let mut word = 0;
            for half in 0..1 + usize::from(is_complex) {
                let mut lanes = 0;
                for line in 0..64 / V::LEN {
                    prefetch(input.wrapping_add(self.ahead));
                    // SAFETY: the operands hold these lines.
                    lanes |=
                        unsafe { passes(load(simd, input), load(simd, other)) } << (line * V::LEN);
                    (input, other) = (input + LINE as Address, other + LINE as Address);
                }
                word |=
                    if is_complex { even_bits(lanes & lanes >> 1) << (32 * half) } else { lanes };
            }
            // SAFETY: the caller gave room for `count` words.
            unsafe { self.words.add(index).write(word ^ invert) };
        }
    }
}

/// Bits 0, 2, 4 and so on of `word`, side by side.
#[inline(always)]
fn even_bits(word: u64) -> u64 {
    let keep = |run: u32| u64::MAX / ((1 << run) + 1);
    [1, 2, 4, 8, 16]
        .into_iter()
        .fold(word & keep(1), |bits, run| (bits | bits >> run) & keep(2 * run))
}
