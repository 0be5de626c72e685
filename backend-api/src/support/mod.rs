//! Parts that more than one backend needs.

mod block_cache;
mod crew;
mod pages;

pub use block_cache::BlockCache;
pub use crew::{Crew, Job};
pub use pages::advise_huge_pages;
