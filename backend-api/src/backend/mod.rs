//! What a backend writes: small `unsafe` traits of primitives over checked plans and raw addresses.
//!
//! Everything safe and convenient is written once above them, so a primitive checks nothing. When
//! one is called, its plan's addresses are live memory of the stream's device, the memory that it
//! writes overlaps no other operand, and the stream already waits for whatever it must follow.

mod allocator;
mod bundles;
mod device;
mod operations;
mod stream;
mod transfer;

pub use allocator::{Allocator, Block};
pub use bundles::{Backend, Supports};
pub use device::Device;
pub use operations::{Gather, Select, Tile, TileGrad, Where};
pub use stream::{Access, Foreign, RawEvent, Stream};
pub use transfer::{Piece, Pieces, TransferManager};

pub use crate::runtime::Runtime;

/// An address in a device's memory. On a backend that is not [queued](Stream::QUEUED), it is a
/// host pointer whose provenance has been exposed.
pub type Address = u64;
