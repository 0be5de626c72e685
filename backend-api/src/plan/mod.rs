//! Checked descriptions of work. Backends take nothing else, so no check is written twice.
//!
//! A plan holds addresses and strides in bytes. Only this crate makes them.

mod chunks;
mod find;
mod gather;
mod grad;
mod select;
mod test;
mod tile;
mod walk;
mod write;

pub use chunks::Chunks;
pub use find::FindPlan;
pub use gather::{Direction, GatherPlan};
pub use grad::GradPlan;
pub use select::{SelectPlan, Selected};
pub(crate) use test::Comparison;
pub use test::{KeyRange, Relation, Test};
pub use tile::TilePlan;
pub use walk::{Axis, Walk};
pub(crate) use write::{Form, check_index};
pub use write::{OffsetsPlan, WritePlan};

use crate::backend::Address;
use crate::{DType, Error, Layout, Result};

/// The most elements that Where and `tile_grad` read. Only a broadcast view can hold more.
pub const MAX_ELEMENTS: usize = 1 << 46;

fn check_len(operation: &'static str, len: usize) -> Result<()> {
    if len > MAX_ELEMENTS {
        return Err(Error::TooManyElements { operation, len, limit: MAX_ELEMENTS });
    }
    Ok(())
}

/// An operand as planning sees it: elements of a type, laid out from a base address.
#[derive(Clone, Copy)]
pub(crate) struct Array<'a> {
    pub base: Address,
    pub dtype: DType,
    pub layout: &'a Layout,
}

impl<'a> Array<'a> {
    /// The address of the element at index 0.
    pub(crate) fn start(self) -> Address {
        self.base.wrapping_add_signed(self.in_bytes(self.layout.offset()) as i64)
    }

    pub(crate) fn shape(self) -> &'a [usize] {
        self.layout.shape()
    }

    /// The stride of `axis` in bytes.
    fn stride(self, axis: usize) -> isize {
        self.in_bytes(self.layout.strides()[axis])
    }

    /// The size and byte stride of each axis, after enough axes of size 1 to make `rank`.
    fn padded_axes(self, rank: usize) -> impl Iterator<Item = (usize, isize)> {
        let own = (0..self.layout.rank()).map(move |axis| (self.shape()[axis], self.stride(axis)));
        std::iter::repeat_n((1, 0), rank - self.layout.rank()).chain(own)
    }

    /// Only a stride that is never taken can wrap: that of an empty view or an axis of size 1.
    fn in_bytes(self, elements: isize) -> isize {
        elements.wrapping_mul(self.dtype.bytes() as isize)
    }

    /// Visits each element.
    pub(crate) fn walk(self) -> Walk<1> {
        let axes = self.padded_axes(self.layout.rank());
        Walk::new([self.start()], axes.map(|(size, stride)| Axis { size, strides: [stride] }))
    }
}
