//! Predicates as integer arithmetic, so that kernels depend on an element's width and not its type.

use crate::{DType, Error, Kind, Result};

/// What makes an element a hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    /// Each [part](DType::part) is in its range; or, if `invert`, not each. A real type has one
    /// part, and its two ranges are the same.
    Within {
        /// The ranges of the real and the imaginary part.
        ranges: [KeyRange; 2],
        /// Whether the answer is turned around.
        invert: bool,
    },
    /// It stands in a relation to the matching element of a second operand.
    Against(Relation),
}

/// A set of values of one real type, as a range of keys.
///
/// A value's key is its bits, XORed with `flip` if the top bit is set. That puts floats in order,
/// with -0 next to +0 and the NaNs beyond the infinities. The value is in the set if
/// `key - low <= span`, in unsigned arithmetic that wraps at the type's width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyRange {
    /// All but the sign bit for a float; 0 for any other type.
    pub flip: u64,
    /// The first key in the set.
    pub low: u64,
    /// How many more follow it.
    pub span: u64,
}

/// The outcomes of a comparison that pass. A NaN has none. An element is a hit if each of its parts
/// passes; or, if `invert`, not each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relation {
    /// The element is below the other.
    pub less: bool,
    /// They are equal.
    pub equal: bool,
    /// The element is above the other.
    pub greater: bool,
    /// Whether the answer is turned around.
    pub invert: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// The keys of one real type as numbers in their natural order.
struct Keys {
    dtype: DType,
    min: i128,
    max: i128,
}

impl Keys {
    fn of(dtype: DType) -> Self {
        let all = (1_i128 << (8 * dtype.bytes())) - 1;
        let (min, max) = match (dtype.infinity_bits(), dtype.kind()) {
            (Some(infinity), _) => (!i128::from(infinity), i128::from(infinity)),
            (_, Kind::Signed) => (!(all / 2), all / 2),
            _ => (0, all),
        };
        Self { dtype, min, max }
    }

    fn mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * self.dtype.bytes())
    }

    /// The first and last key that equal the value at the start of `bytes`. A NaN has none.
    fn equal_to(&self, bytes: &[u8]) -> Option<(i128, i128)> {
        let bits = bytemuck::pod_read_unaligned::<u64>(&bytes[..8]) & self.mask();
        let magnitude = i128::from(bits & (self.mask() / 2));
        let negative = bits > self.mask() / 2;
        let key = match self.dtype.kind() {
            Kind::Bool if bits != 0 => return Some((1, self.max)),
            Kind::Float if magnitude == 0 => return Some((-1, 0)),
            Kind::Float if magnitude > self.max => return None,
            Kind::Float if negative => !magnitude,
            Kind::Signed if negative => self.min + magnitude,
            _ => bits.into(),
        };
        Some((key, key))
    }

    fn range(&self, (low, high): (i128, i128)) -> Option<KeyRange> {
        let flip = if self.dtype.kind() == Kind::Float { self.mask() / 2 } else { 0 };
        let span = u64::try_from(high - low).ok()?;
        Some(KeyRange { flip, low: low as u64 & self.mask(), span })
    }

    /// The test for `ranges`, where `None` is the empty set.
    fn test(&self, ranges: [Option<KeyRange>; 2], invert: bool) -> Test {
        match ranges {
            [Some(real), Some(imaginary)] => Test::Within { ranges: [real, imaginary], invert },
            _ => {
                let everything = KeyRange { flip: 0, low: 0, span: self.mask() };
                Test::Within { ranges: [everything; 2], invert: !invert }
            }
        }
    }
}

impl Comparison {
    fn check(self, dtype: DType) -> Result<()> {
        if dtype.kind() == Kind::Complex && !matches!(self, Self::Eq | Self::Ne) {
            return Err(Error::Unordered { dtype });
        }
        Ok(())
    }
}

impl Test {
    /// Passes all but zero. A float's two zeros have the last key and the first.
    #[inline]
    pub(crate) fn nonzero(dtype: DType) -> Self {
        let mask = u64::MAX >> (64 - 8 * dtype.part().bytes());
        let zero = match dtype.part().kind() {
            Kind::Float => KeyRange { flip: mask / 2, low: mask, span: 1 },
            _ => KeyRange { flip: 0, low: 0, span: 0 },
        };
        Self::Within { ranges: [zero; 2], invert: true }
    }

    /// Compares with the scalar whose bytes are at the start of `value`.
    pub(crate) fn scalar(dtype: DType, comparison: Comparison, value: [u8; 16]) -> Result<Self> {
        comparison.check(dtype)?;
        let keys = Keys::of(dtype.part());
        let range_at = |offset: usize| {
            let (first, last) = keys.equal_to(&value[offset..])?;
            keys.range(match comparison {
                Comparison::Eq | Comparison::Ne => (first, last),
                Comparison::Lt => (keys.min, first - 1),
                Comparison::Le => (keys.min, last),
                Comparison::Gt => (last + 1, keys.max),
                Comparison::Ge => (first, keys.max),
            })
        };
        let ranges = [0, dtype.bytes() - dtype.part().bytes()].map(range_at);
        Ok(keys.test(ranges, comparison == Comparison::Ne))
    }

    pub(crate) fn between(dtype: DType, low: [u8; 16], high: [u8; 16]) -> Result<Self> {
        Comparison::Le.check(dtype)?;
        let keys = Keys::of(dtype);
        let ends = keys.equal_to(&low).zip(keys.equal_to(&high));
        let range = ends.and_then(|((first, _), (_, last))| keys.range((first, last)));
        Ok(keys.test([range; 2], false))
    }

    pub(crate) fn against(dtype: DType, comparison: Comparison) -> Result<Self> {
        use Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
        comparison.check(dtype)?;
        Ok(Self::Against(Relation {
            less: matches!(comparison, Lt | Le),
            equal: matches!(comparison, Eq | Ne | Le | Ge),
            greater: matches!(comparison, Gt | Ge),
            invert: comparison == Ne,
        }))
    }
}
