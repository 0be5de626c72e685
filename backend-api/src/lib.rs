//! A small, safe device layer. Write code once against these traits; the application picks a
//! backend by type.
//!
//! ```
//! use backend_api::prelude::*;
//!
//! fn hot_spots<D>(device: &D, heat: &[f32]) -> Result<Vec<i64>>
//! where
//!     D: TransferManager + Tile<f32> + Where<f32, i64>,
//! {
//!     let stream = device.default_stream();
//!     let map = stream.upload(heat, [64, 64])?;
//!     let tiled = map.tile(stream, [2, 3])?;
//!     let rows = tiled.argwhere::<i64>(stream)?;
//!     stream.download(&rows)
//! }
//!
//! let mut heat = [0.0; 64 * 64];
//! heat[65] = 1.0;
//! let rows = hot_spots(&backend_cpu::Cpu::new(), &heat)?;
//! assert_eq!(rows[..6], [1, 1, 1, 65, 1, 129]);
//! # Ok::<(), Error>(())
//! ```
//!
//! | To | Start at |
//! | --- | --- |
//! | Open a device | [`Device`], [`Options`] |
//! | Move data | [`StreamHandle`], [`Literal`], [`Feed`] |
//! | Compute | [`TileOps`], [`WhereOps`], [`Selection`] |
//! | Run your own kernel | [`StreamHandle::launch`], [`ArgArray`] |
//! | Write a backend | [`backend`], [`plan`], [`support`] |

pub mod backend;
mod element;
mod error;
mod layout;
#[cfg(doctest)]
mod misuse;
mod ops;
pub mod plan;
mod runtime;
pub mod support;
mod tensor;
mod transfer;
mod view;

pub use backend::{
    Allocator, Backend, Device, Gather, Select, Stream, Supports, Tile, TileGrad, TransferManager,
    Where,
};
pub use element::{DType, Element, Float, Index, Kind};
pub use error::{Error, Result};
pub use half::{bf16, f16};
pub use layout::{IntoLayout, Layout};
pub use num_complex::{Complex32, Complex64};
pub use ops::{
    Limited, Operand, Predicate, Scratch, Selection, TileOps, WhereOps, checked_multiples,
};
pub use runtime::{
    ArgArray, ArgArrayParam, Completion, DeviceInfo, Event, Input, Launch, MemoryLimit,
    MemoryStats, Options, Output, Platform, StreamGroup, StreamHandle,
};
pub use tensor::Tensor;
pub use transfer::{
    ArrayShape, Feed, LeafMut, Literal, MAX_DEPTH, PinnedBuffer, ShapeTree, ShapedBuffer, Transfer,
    Undelivered, Unsent, Wait,
};
pub use view::{AsView, AsViewMut, View, ViewMut};

/// The traits and types that nearly every user needs.
pub mod prelude {
    pub use crate::{
        AsView, AsViewMut, Backend, Complex32, Complex64, DType, Device, Element, Error, Gather,
        Layout, Literal, Options, Predicate, Result, Scratch, Select, Selection, StreamHandle,
        Supports, Tensor, Tile, TileGrad, TileOps, TransferManager, View, ViewMut, Where, WhereOps,
        bf16, f16,
    };
}
