//! Single bounds that stand for many.

use super::{Gather, Tile, TileGrad, TransferManager, Where};
use crate::{Complex32, Complex64, Element, bf16, f16};

macro_rules! define_supports {
    ($($bounds:tt)*) => {
        /// Every operation on one element type but the gradient, for code that is generic over it.
        #[diagnostic::on_unimplemented(note = "add the bound `Supports<{T}>` to `{Self}`")]
        pub trait Supports<T: Element>: $($bounds)* {}

        impl<T: Element, D: $($bounds)*> Supports<T> for D {}
    };
}
define_supports!(
    TransferManager
        + Tile<T>
        + Gather<T>
        + Where<T, i32>
        + Where<T, i64>
        + Where<T, u32>
        + Where<T, u64>
);

macro_rules! define_backend {
    ({} $(($variant:ident, $type:ty, $name:literal, $kind:ident))*) => {
        /// Every operation on every element type, as [`match_dtype!`](crate::match_dtype) needs.
        ///
        /// Backends implement it by hand: a blanket implementation would turn one missing bound
        /// into an error for each type.
        #[diagnostic::on_unimplemented(note = "add the bound `Backend` to `{Self}`")]
        pub trait Backend:
            $(Supports<$type> +)*
            TileGrad<f16>
            + TileGrad<bf16>
            + TileGrad<f32>
            + TileGrad<f64>
            + TileGrad<Complex32>
            + TileGrad<Complex64>
        {
        }
    };
}
crate::__element_types!(define_backend {});
