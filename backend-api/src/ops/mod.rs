//! The safe operations. Each checks its call into a plan and hands that to a backend's primitive.
//!
//! The public methods are thin: they pick the primitive for their types, and pass it to a body that
//! is compiled once for each device.

mod find;
mod guess;
mod limited;
mod predicate;
mod scratch;
mod select;
mod selection;
mod tile;

pub(crate) use guess::Guesses;
pub use limited::Limited;
pub use predicate::{Operand, Predicate};
pub use scratch::Scratch;
pub use select::WhereOps;
pub use selection::Selection;
pub(crate) use tile::run_tile;
pub use tile::{TileOps, checked_multiples};

use crate::{Device, Result};

/// A backend's method that runs plans of type `P`.
type Primitive<D, P> = unsafe fn(&<D as Device>::Stream, &P) -> Result<()>;
