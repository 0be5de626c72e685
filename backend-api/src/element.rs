//! The element types, at compile time and at run time.

use std::fmt;
use std::str::FromStr;

use crate::{Complex32, Complex64, Error, bf16, f16};

/// The one list of element types. Calls `$callback!` with a row for each.
#[doc(hidden)]
#[macro_export]
macro_rules! __element_types {
    ($($callback:ident)::+ { $($arguments:tt)* }) => {
        $($callback)::+! {
            { $($arguments)* }
            (Bool, bool, "bool", Bool)
            (I8, i8, "i8", Signed)
            (I16, i16, "i16", Signed)
            (I32, i32, "i32", Signed)
            (I64, i64, "i64", Signed)
            (U8, u8, "u8", Unsigned)
            (U16, u16, "u16", Unsigned)
            (U32, u32, "u32", Unsigned)
            (U64, u64, "u64", Unsigned)
            (F16, $crate::f16, "f16", Float)
            (BF16, $crate::bf16, "bf16", Float)
            (F32, f32, "f32", Float)
            (F64, f64, "f64", Float)
            (C64, $crate::Complex32, "c64", Complex)
            (C128, $crate::Complex64, "c128", Complex)
        }
    };
}

/// Evaluates an expression with a type name bound to the [`Element`] of a run-time [`DType`].
///
/// ```
/// use backend_api::{DType, match_dtype};
///
/// assert_eq!(match_dtype!(DType::C128, T => size_of::<T>()), 16);
/// ```
#[macro_export]
macro_rules! match_dtype {
    ($dtype:expr, $T:ident => $body:expr) => {{
        use $crate::__dtype_arms as arms;
        $crate::__element_types!(arms { $dtype, $T, $body })
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __dtype_arms {
    ({ $dtype:expr, $T:ident, $body:expr } $(($variant:ident, $type:ty, $name:literal, $kind:ident))*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}

macro_rules! define_elements {
    ({} $(($variant:ident, $type:ty, $name:literal, $kind:ident))*) => {
        /// An element type as a run-time value. It prints and parses as `"f32"`, `"c64"` and so on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl DType {
            /// Every element type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The size of one element.
            pub const fn bytes(self) -> usize {
                match self { $(Self::$variant => size_of::<$type>(),)* }
            }

            /// How an element's bits are read.
            pub const fn kind(self) -> Kind {
                match self { $(Self::$variant => Kind::$kind,)* }
            }

            const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }

        $(
            impl sealed::Sealed for $type {}
            impl Element for $type {
                const DTYPE: DType = DType::$variant;
            }
        )*
    };
}
__element_types!(define_elements {});

/// The families of element types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A byte that is true unless it is 0.
    Bool,
    /// A two's complement integer.
    Signed,
    /// An unsigned integer.
    Unsigned,
    /// An IEEE 754 binary float.
    Float,
    /// A real and an imaginary float.
    Complex,
}

impl DType {
    /// The type of each part of a complex type. Any other type is its own only part.
    pub const fn part(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            real => real,
        }
    }

    /// The bits of positive infinity, if this is a real float type.
    pub const fn infinity_bits(self) -> Option<u64> {
        match self {
            Self::F16 => Some(f16::INFINITY.to_bits() as u64),
            Self::BF16 => Some(bf16::INFINITY.to_bits() as u64),
            Self::F32 => Some(f32::INFINITY.to_bits() as u64),
            Self::F64 => Some(f64::INFINITY.to_bits()),
            _ => None,
        }
    }

    /// Makes bytes from a device valid for Rust, whose `bool` is 0 or 1.
    pub(crate) fn make_valid(self, bytes: &mut [u8]) {
        if self == Self::Bool {
            bytes.iter_mut().for_each(|byte| *byte = (*byte).min(1));
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.iter().find(|dtype| dtype.name() == name);
        found.copied().ok_or_else(|| Error::UnknownDType { name: name.into() })
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A type that tensors can hold: `bool`, the integers of 8 to 64 bits, [`struct@f16`], [`bf16`],
/// `f32`, `f64`, [`Complex32`] and [`Complex64`].
pub trait Element:
    sealed::Sealed
    + bytemuck::NoUninit
    + bytemuck::Zeroable
    + Default
    + PartialEq
    + fmt::Debug
    + fmt::Display
    + Send
    + Sync
    + Unpin
{
    /// This type as a run-time value.
    const DTYPE: DType;
}

/// A type that Where can write its coordinates in: `i32`, `i64`, `u32` or `u64`.
#[diagnostic::on_unimplemented(note = "indices are `i32`, `i64`, `u32` or `u64`")]
pub trait Index: Element {}
impl Index for i32 {}
impl Index for i64 {}
impl Index for u32 {}
impl Index for u64 {}

/// A type that has gradients: a real or complex float.
#[diagnostic::on_unimplemented(note = "only floats and complex numbers have gradients")]
pub trait Float: Element {}
impl Float for f16 {}
impl Float for bf16 {}
impl Float for f32 {}
impl Float for f64 {}
impl Float for Complex32 {}
impl Float for Complex64 {}

/// The bytes of `value`, followed by zeros.
pub(crate) fn padded_bytes<T: Element>(value: T) -> [u8; 16] {
    let mut bytes = [0; 16];
    bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    bytes
}

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("only little-endian 64-bit targets are supported");
