//! What makes an element a hit.

use crate::element::padded_bytes;
use crate::plan::{Comparison, Test};
use crate::view::Raw;
use crate::view::sealed::Operand as _;
use crate::{AsView, Device, Element, Result, Tensor, View};

/// A test that [`select`](crate::WhereOps::select) applies as it reads, so no mask is ever made.
///
/// NaN passes only `Nonzero` and `Ne`. Complex types have no order, so the other tests but `Eq` are
/// errors for them. The lower-case constructors take a scalar, a tensor or a view alike.
///
/// ```
/// use backend_api::prelude::*;
///
/// let device = backend_cpu::Cpu::new();
/// let stream = device.default_stream();
/// let scores = stream.upload(&[0.2_f32, 0.9, 0.6, 0.4], [2, 2])?;
/// assert_eq!(scores.select(stream, Predicate::gt(0.5))?.count()?, 2);
///
/// let per_column = stream.upload(&[0.1, 1.0], [2])?;
/// let hits = scores.select(stream, Predicate::gt(&per_column))?;
/// assert_eq!(stream.download(&hits.flatnonzero::<i32>(stream)?)?, [0, 2]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub enum Predicate<'a, T: Element, D: Device> {
    /// `x != 0`. Subnormals are nonzero, `-0.0` is zero, and a complex number is nonzero if either
    /// part is.
    Nonzero,
    /// `x == operand`
    Eq(Operand<'a, T, D>),
    /// `x != operand`
    Ne(Operand<'a, T, D>),
    /// `x < operand`
    Lt(Operand<'a, T, D>),
    /// `x <= operand`
    Le(Operand<'a, T, D>),
    /// `x > operand`
    Gt(Operand<'a, T, D>),
    /// `x >= operand`
    Ge(Operand<'a, T, D>),
    /// `low <= x && x <= high`
    Between(T, T),
}

/// What a [`Predicate`] compares with.
#[derive(Debug)]
pub enum Operand<'a, T: Element, D: Device> {
    /// One value for all elements.
    Scalar(T),
    /// A value for each. The view and the input broadcast to a common shape, as in NumPy.
    View(View<'a, T, D>),
}

macro_rules! constructors {
    ($($name:ident $variant:ident)*) => {$(
        #[doc = concat!("[`Self::", stringify!($variant), "`] against a scalar, a tensor or a view.")]
        pub fn $name(operand: impl Into<Operand<'a, T, D>>) -> Self {
            Self::$variant(operand.into())
        }
    )*};
}

impl<'a, T: Element, D: Device> Predicate<'a, T, D> {
    constructors!(eq Eq ne Ne lt Lt le Le gt Gt ge Ge);

    /// The test, and the second operand that it reads.
    pub(super) fn plan(&self) -> Result<(Test, Option<Raw<'_, D>>)> {
        let (comparison, operand) = match self {
            Self::Nonzero => return Ok((Test::nonzero(T::DTYPE), None)),
            &Self::Between(low, high) => {
                return Ok((Test::between(T::DTYPE, padded_bytes(low), padded_bytes(high))?, None));
            }
            Self::Eq(operand) => (Comparison::Eq, operand),
            Self::Ne(operand) => (Comparison::Ne, operand),
            Self::Lt(operand) => (Comparison::Lt, operand),
            Self::Le(operand) => (Comparison::Le, operand),
            Self::Gt(operand) => (Comparison::Gt, operand),
            Self::Ge(operand) => (Comparison::Ge, operand),
        };
        Ok(match operand {
            &Operand::Scalar(value) => {
                (Test::scalar(T::DTYPE, comparison, padded_bytes(value))?, None)
            }
            Operand::View(view) => (Test::against(T::DTYPE, comparison)?, Some(view.raw())),
        })
    }
}

impl<T: Element, D: Device> From<T> for Operand<'_, T, D> {
    fn from(value: T) -> Self {
        Self::Scalar(value)
    }
}

impl<'a, T: Element, D: Device> From<View<'a, T, D>> for Operand<'a, T, D> {
    fn from(view: View<'a, T, D>) -> Self {
        Self::View(view)
    }
}

impl<'a, T: Element, D: Device> From<&'a Tensor<T, D>> for Operand<'a, T, D> {
    fn from(tensor: &'a Tensor<T, D>) -> Self {
        Self::View(tensor.view())
    }
}
