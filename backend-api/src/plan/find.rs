//! Both of Where's passes at once.

use super::{Array, Test};
use crate::DType;
use crate::backend::Address;

/// A count of the nonzero elements of a dense input, and their coordinates if they fit a table.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FindPlan<'a> {
    /// The address of the first element.
    pub input: Address,
    /// The type of the elements.
    pub dtype: DType,
    /// How many there are; not 0.
    pub len: usize,
    /// The shape in which coordinates are counted: one column for each axis, and at least one.
    pub shape: &'a [usize],
    /// The size of one coordinate: 4 or 8.
    pub index_bytes: usize,
    /// The address of the table, which is dense and row-major.
    pub output: Address,
    /// The rows that it has room for. It can be 0.
    pub rows: usize,
}

impl<'a> FindPlan<'a> {
    /// A plan with no table yet, if `input` is dense and has 1 to `max_len` elements.
    #[inline]
    pub(crate) fn new(
        input: Array<'_>,
        max_len: usize,
        shape: &'a [usize],
        index_bytes: usize,
    ) -> Option<Self> {
        let (dtype, len) = (input.dtype, input.layout.len());
        let suits = (1..=max_len).contains(&len) && !shape.is_empty() && input.layout.is_dense();
        let input = input.start();
        suits.then_some(Self { input, dtype, len, shape, index_bytes, output: 0, rows: 0 })
    }

    /// What makes an element a hit.
    #[inline]
    pub fn test(&self) -> Test {
        Test::nonzero(self.dtype)
    }

    /// The size of one row of the table.
    #[inline]
    pub fn row_bytes(&self) -> usize {
        self.shape.len() * self.index_bytes
    }
}
