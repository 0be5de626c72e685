//! Moving rows between their selected places and a packed table.

use super::{Array, Axis, Selected, Walk};
use crate::backend::Address;
use crate::layout::PerAxis;
use crate::{Error, Result};

/// Which way rows move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From their places into the table. Rows after the last hit get `fill` in every element.
    Gather {
        /// One element's bytes, repeated.
        fill: [u8; 16],
    },
    /// From the table to their places. Rows after the last hit go nowhere.
    Scatter,
}

/// A copy between row `i` of a packed table and the place of hit `i`, for the first hits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GatherPlan {
    /// The outcome of the first pass.
    pub selected: Selected,
    /// Which way rows move.
    pub direction: Direction,
    /// The address of the place of each element that was tested.
    pub places: Walk<1>,
    /// The address of the table's first row.
    pub table: Address,
    /// The bytes from one row of the table to the next.
    pub row_stride: isize,
    /// The number of rows in the table; not 0.
    pub rows: usize,
    /// How far each run of a row lies from its place and from the start of its table row, as
    /// wrapping offsets. Never empty.
    pub runs: Walk<2>,
    /// The size of each run: a whole number of elements.
    pub run_bytes: usize,
    /// The size of one element.
    pub element_bytes: usize,
}

impl GatherPlan {
    /// The shape of a table with `rows` rows, for places whose leading axes broadcast to `selection`.
    pub(crate) fn table_shape(
        selection: &[usize],
        places: &[usize],
        rows: usize,
    ) -> Result<PerAxis<usize>> {
        let fits =
            |leading: &[usize]| leading.iter().zip(selection).all(|(&n, &to)| n == to || n == 1);
        match places.split_at_checked(selection.len()) {
            Some((leading, trailing)) if fits(leading) => {
                Ok([rows].into_iter().chain(trailing.iter().copied()).collect())
            }
            _ => Err(Error::NotBroadcastable { from: places.into(), to: selection.into() }),
        }
    }

    /// Plans a move between `places` and a `table` of their [shape](Self::table_shape).
    pub(crate) fn new(
        selected: Selected,
        selection: &[usize],
        places: Array<'_>,
        table: Array<'_>,
        direction: Direction,
    ) -> Self {
        let leading = selection.iter().enumerate().map(|(axis, &size)| Axis {
            size,
            strides: [if places.shape()[axis] == 1 { 0 } else { places.stride(axis) }],
        });
        let trailing = (1..table.layout.rank()).map(|axis| Axis {
            size: table.shape()[axis],
            strides: [places.stride(selection.len() + axis - 1), table.stride(axis)],
        });
        let (rows, element_bytes) = (table.shape()[0], table.dtype.bytes());
        let mut runs = Walk::new([0, 0], trailing);
        Self {
            selected,
            direction,
            places: Walk::new([places.start()], leading),
            table: table.start(),
            row_stride: if rows > 1 { table.stride(0) } else { 0 },
            rows,
            run_bytes: runs.take_run(element_bytes),
            runs,
            element_bytes,
        }
    }
}
