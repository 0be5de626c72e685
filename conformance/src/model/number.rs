//! Elements as the numbers that they stand for.

use backend_api::{DType, Kind, bf16, f16};
use bytemuck::pod_read_unaligned as read;

/// The value of an element. Comparing two of one type compares them as the language does.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Number {
    Whole(i128),
    Real(f64),
    /// Only its equality means anything.
    Complex(f64, f64),
}

impl Number {
    pub(crate) fn decode(dtype: DType, bytes: &[u8]) -> Self {
        let whole =
            |top: i128| bytes.iter().rfold(top, |value, &byte| value << 8 | i128::from(byte));
        match (dtype, dtype.kind()) {
            (_, Kind::Bool) => Self::Whole((bytes[0] != 0).into()),
            (_, Kind::Unsigned) => Self::Whole(whole(0)),
            (_, Kind::Signed) => Self::Whole(whole(-i128::from(bytes[bytes.len() - 1] >> 7))),
            (_, Kind::Complex) => {
                let (real, imaginary) = bytes.split_at(bytes.len() / 2);
                Self::Complex(
                    Self::decode(dtype.part(), real).real(),
                    Self::decode(dtype.part(), imaginary).real(),
                )
            }
            (DType::F16, _) => Self::Real(read::<f16>(bytes).to_f64()),
            (DType::BF16, _) => Self::Real(read::<bf16>(bytes).to_f64()),
            (DType::F32, _) => Self::Real(read::<f32>(bytes).into()),
            _ => Self::Real(read(bytes)),
        }
    }

    /// Rounds `value` to the real float type `dtype`.
    pub(crate) fn encode_real(dtype: DType, value: f64, bytes: &mut [u8]) {
        match dtype {
            DType::F16 => bytes.copy_from_slice(&f16::from_f32(value as f32).to_le_bytes()),
            DType::BF16 => bytes.copy_from_slice(&bf16::from_f32(value as f32).to_le_bytes()),
            DType::F32 => bytes.copy_from_slice(&(value as f32).to_le_bytes()),
            _ => bytes.copy_from_slice(&value.to_le_bytes()),
        }
    }

    pub(crate) fn real(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Real(value) | Self::Complex(value, _) => value,
        }
    }
}
