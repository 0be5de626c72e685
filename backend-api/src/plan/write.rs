//! Where's second pass: coordinates and offsets.

use std::ops::RangeInclusive;

use super::{Array, Selected};
use crate::backend::Address;
use crate::layout::PerAxis;
use crate::{DType, Error, Kind, Result};

/// How the coordinates of the hits are laid out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// `[rows, rank]`
    Argwhere,
    /// `[rank, rows]`
    Nonzero,
    /// `[rows]`
    Flat,
}

impl Form {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Argwhere => "argwhere",
            Self::Nonzero => "nonzero",
            Self::Flat => "flatnonzero",
        }
    }

    #[inline]
    pub(crate) fn output_shape(self, rank: usize, rows: usize) -> PerAxis<usize> {
        match self {
            Self::Argwhere => PerAxis::from_slice(&[rows, rank]),
            Self::Nonzero => PerAxis::from_slice(&[rank, rows]),
            Self::Flat => PerAxis::from_slice(&[rows]),
        }
    }

    /// The shape in which coordinates are counted.
    pub(crate) fn columns<'a>(self, shape: &'a [usize], len: &'a usize) -> &'a [usize] {
        if self == Self::Flat { std::slice::from_ref(len) } else { shape }
    }

    /// Fails unless `index_type` holds every coordinate that `shape` allows.
    #[inline]
    pub(crate) fn check(self, shape: &[usize], len: usize, index_type: DType) -> Result<()> {
        let longest = self.columns(shape, &len).iter().copied().max().unwrap_or(0);
        check_index(longest.min(len).saturating_sub(1), index_type)
    }
}

#[inline]
pub(crate) fn check_index(largest: usize, index_type: DType) -> Result<()> {
    let value_bits = 8 * index_type.bytes() - usize::from(index_type.kind() == Kind::Signed);
    if largest as u128 >> value_bits != 0 {
        return Err(Error::IndexTooNarrow { largest: largest as u64, index_type });
    }
    Ok(())
}

/// A table with one row of coordinates for each of the first hits, and then rows of padding.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WritePlan {
    /// The outcome of the first pass.
    pub selected: Selected,
    /// The shape in which coordinates are counted: one column for each axis, and at least one.
    pub shape: PerAxis<usize>,
    /// The size of one coordinate: 4 or 8.
    pub index_bytes: usize,
    /// The address of the first row's first column.
    pub output: Address,
    /// The bytes from one row to the next.
    pub row_stride: isize,
    /// The bytes from one column to the next.
    pub column_stride: isize,
    /// The number of rows; not 0.
    pub rows: usize,
    /// The bits of each column of the rows after the last hit.
    pub fill: u64,
    /// The counts for which the output is wanted, if it was allocated before the count was known.
    /// [`settled`](Self::settled) says what to write then. Only a [queued](crate::Stream::QUEUED)
    /// backend is given a guess.
    pub guess: Option<RangeInclusive<usize>>,
}

impl WritePlan {
    /// Plans the writing of `output`, whose shape is the form's [own](Form::output_shape).
    pub(crate) fn new(
        selected: Selected,
        shape: &[usize],
        form: Form,
        output: Array<'_>,
        fill: u64,
    ) -> Self {
        let index_bytes = output.dtype.bytes();
        let row_axis = usize::from(form == Form::Nonzero);
        let shape = PerAxis::from_slice(form.columns(shape, &selected.len));
        let column_stride =
            if shape.len() > 1 { output.stride(1 - row_axis) } else { index_bytes as isize };
        Self {
            selected,
            shape,
            index_bytes,
            output: output.start(),
            row_stride: output.stride(row_axis),
            column_stride,
            rows: output.shape()[row_axis],
            fill,
            guess: None,
        }
    }

    /// Whether the output is dense, one row after another.
    pub fn is_row_major(&self) -> bool {
        self.column_stride == self.index_bytes as isize
            && self.row_stride == (self.shape.len() * self.index_bytes) as isize
    }

    /// What to write once the count is known. A good guess gives a dense table of exactly `count`
    /// rows. A bad one gives `None`: the output is thrown away, whatever it holds.
    pub fn settled(&self, count: usize) -> Option<Self> {
        let Some(guess) = &self.guess else { return Some(self.clone()) };
        let column_stride = self.index_bytes * if self.is_row_major() { 1 } else { count };
        (guess.contains(&count) && count > 0).then(|| Self {
            rows: count,
            column_stride: column_stride as isize,
            guess: None,
            ..self.clone()
        })
    }
}

/// The number of hits before each of some evenly spaced elements.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OffsetsPlan {
    /// The outcome of the first pass.
    pub selected: Selected,
    /// The number of offsets; not 0. The last counts all hits.
    pub entries: usize,
    /// Offset `i` counts the hits among the first `i * step` elements.
    pub step: usize,
    /// No offset is larger than this.
    pub limit: usize,
    /// The size of one offset: 4 or 8.
    pub index_bytes: usize,
    /// The address of the first offset.
    pub output: Address,
    /// The bytes from one offset to the next.
    pub stride: isize,
}

impl OffsetsPlan {
    pub(crate) fn new(selected: Selected, limit: usize, output: Array<'_>) -> Self {
        let entries = output.layout.len();
        Self {
            selected,
            entries,
            step: selected.len.checked_div(entries - 1).unwrap_or(0),
            limit,
            index_bytes: output.dtype.bytes(),
            output: output.start(),
            stride: output.stride(0),
        }
    }
}
