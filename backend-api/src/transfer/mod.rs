//! Moving data: slices, pinned buffers, literals and feeds, written once over the copy primitives.

mod copy;
mod feed;
mod literal;
mod literal_copy;
mod pinned;
mod shape_tree;
mod shaped_buffer;

pub(crate) use feed::Feeds;
pub use feed::{Feed, Undelivered, Unsent, Wait};
pub use literal::Literal;
pub use pinned::{PinnedBuffer, Transfer};
pub use shape_tree::{ArrayShape, MAX_DEPTH, ShapeTree};
pub use shaped_buffer::{LeafMut, ShapedBuffer};
