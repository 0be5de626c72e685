//! The one error type.

use crate::{DType, MAX_DEPTH};

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed, with the numbers needed to fix it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it and its fields")]
pub enum Error {
    #[error("shape {shape:?} holds {expected} elements, but there are {found}")]
    LengthMismatch { shape: Vec<usize>, expected: usize, found: usize },
    #[error("the shape needs {expected} bytes, but there are {found}")]
    ByteCountMismatch { expected: usize, found: usize },
    #[error("{operation} needs shape {expected:?}, not {found:?}")]
    ShapeMismatch { operation: &'static str, expected: Vec<usize>, found: Vec<usize> },
    #[error("the size of shape {shape:?} overflows")]
    SizeOverflow { shape: Vec<usize> },
    #[error("{operation} takes at most {limit} elements, not {len}")]
    TooManyElements { operation: &'static str, len: usize, limit: usize },
    #[error("the size of shape {shape:?} tiled by multiples {multiples:?} overflows")]
    TileOverflow { shape: Vec<usize>, multiples: Vec<usize> },
    #[error("multiple {multiple} for axis {axis} is negative")]
    NegativeMultiple { axis: usize, multiple: i64 },
    #[error("shape {tiled:?} is not a whole number of tiles of shape {tile:?}")]
    NotTiled { tiled: Vec<usize>, tile: Vec<usize> },
    #[error("axis {axis} does not exist at rank {rank}")]
    NoSuchAxis { axis: usize, rank: usize },
    #[error("{len} elements from {start} do not fit axis {axis}, of size {size}")]
    OutOfRange { axis: usize, start: usize, len: usize, size: usize },
    #[error("the step for axis {axis} is 0")]
    ZeroStep { axis: usize },
    #[error("{axes:?} is not an order of {rank} axes")]
    NotAPermutation { axes: Vec<usize>, rank: usize },
    #[error("shape {from:?} does not broadcast to {to:?}")]
    NotBroadcastable { from: Vec<usize>, to: Vec<usize> },
    #[error("shape {shape:?} with strides {strides:?} cannot become {to:?} without a copy")]
    ReshapeNeedsCopy { shape: Vec<usize>, strides: Vec<isize>, to: Vec<usize> },
    #[error("strides {strides:?} do not fit shape {shape:?}: give one an axis, within isize")]
    BadStrides { shape: Vec<usize>, strides: Vec<isize> },
    #[error("the view reaches elements {first} to {last} of memory that holds {len}")]
    OutOfBounds { first: isize, last: isize, len: usize },
    #[error("shape {shape:?} with strides {strides:?} may overlap itself, so it cannot be written")]
    Overlapping { shape: Vec<usize>, strides: Vec<isize> },
    #[error("address {address:#x} is not a multiple of the size of {dtype}")]
    Misaligned { address: u64, dtype: DType },
    #[error("index type {index_type} cannot hold {largest}")]
    IndexTooNarrow { largest: u64, index_type: DType },
    #[error("{dtype} has no order: only Nonzero, Eq and Ne apply")]
    Unordered { dtype: DType },
    #[error("{name:?} is not an element type")]
    UnknownDType { name: String },
    #[error("the call needs {needed_bytes} bytes of scratch, but has {found_bytes}")]
    ScratchTooSmall { needed_bytes: usize, found_bytes: usize },

    #[error(
        "out of memory: asked for {requested_bytes} bytes with {in_use_bytes} in use and a limit of {limit_bytes}"
    )]
    OutOfMemory { requested_bytes: usize, in_use_bytes: usize, limit_bytes: usize },
    #[error("out of host memory: asked for {requested_bytes} bytes")]
    OutOfHostMemory { requested_bytes: usize },
    #[error("the memory belongs to {owner}, but the stream to {user}; use copy_from to move it")]
    WrongDevice { owner: String, user: String },
    #[error("no usable driver: {reason}")]
    NoDriver { reason: String },
    #[error("there is no device {id} among the {count} visible")]
    NoSuchDevice { id: usize, count: usize },
    #[error("entry {entry:?} of the visible-device list {list:?} {reason}")]
    BadVisibleDevice { list: String, entry: String, reason: String },
    #[error("{name} is not supported: {reason}")]
    UnsupportedDevice { name: String, reason: String },
    #[error("option {option} cannot be {value}: it must be {allowed}")]
    BadOption { option: &'static str, value: String, allowed: String },
    #[error("{call} failed with code {code}: {message}")]
    Backend { call: &'static str, code: i64, message: String },

    #[error("tuples nest deeper than {MAX_DEPTH}")]
    TooDeep,
    #[error("at {path:?} in the tree: expected {expected}, found {found}")]
    TreeMismatch { path: Vec<usize>, expected: String, found: String },
    #[error("the feed is closed")]
    FeedClosed,
    #[error("the feed is full, with {capacity} items")]
    FeedFull { capacity: usize },
    #[error("the feed is empty")]
    FeedEmpty,
}

impl Error {
    /// Fails unless `found` is the shape that `operation` needs.
    pub(crate) fn check_shape(
        operation: &'static str,
        expected: &[usize],
        found: &[usize],
    ) -> Result<()> {
        if expected == found {
            return Ok(());
        }
        Err(Self::ShapeMismatch { operation, expected: expected.into(), found: found.into() })
    }
}
