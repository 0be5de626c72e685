//! What each operation means, as naively as it can be said.

use backend_api::DType;

use super::{Array, Number, for_each_index};

/// The row-major number of `index` in `shape`, after wrapping each coordinate around its axis.
/// Extra leading coordinates are ignored, so this is tiling and broadcasting alike.
fn wrapped(index: &[usize], shape: &[usize]) -> usize {
    index[index.len() - shape.len()..]
        .iter()
        .zip(shape)
        .fold(0, |flat, (i, size)| flat * size + i % size)
}

pub(crate) fn tiled_shape(shape: &[usize], multiples: &[usize]) -> Vec<usize> {
    let from_end = |values: &[usize], i| values.iter().rev().nth(i).copied().unwrap_or(1);
    (0..shape.len().max(multiples.len()))
        .rev()
        .map(|i| from_end(shape, i) * from_end(multiples, i))
        .collect()
}

/// `input` tiled or broadcast to `shape`.
pub(crate) fn spread(input: &Array, shape: &[usize]) -> Array {
    let mut indices = Vec::new();
    for_each_index(shape, |index| indices.push(wrapped(index, &input.shape)));
    input.take(shape, indices)
}

pub(crate) fn tile_grad(gradient: &Array, shape: &[usize]) -> Array {
    let (dtype, part) = (gradient.dtype, gradient.dtype.part());
    let parts = dtype.bytes() / part.bytes();
    let mut sums = vec![0.0; shape.iter().product::<usize>() * parts];
    let mut terms =
        gradient.bytes.chunks(part.bytes()).map(|term| Number::decode(part, term).real());
    for_each_index(&gradient.shape, |index| {
        sums[wrapped(index, shape) * parts..][..parts]
            .iter_mut()
            .zip(&mut terms)
            .for_each(|(sum, term)| *sum += term);
    });
    let mut bytes = vec![0; sums.len() * part.bytes()];
    bytes
        .chunks_mut(part.bytes())
        .zip(sums)
        .for_each(|(bytes, sum)| Number::encode_real(part, sum, bytes));
    Array { dtype, shape: shape.into(), bytes }
}

pub(crate) fn numbers(array: &Array) -> impl Iterator<Item = Number> {
    array.bytes.chunks(array.dtype.bytes()).map(|element| Number::decode(array.dtype, element))
}

/// Which elements of a shape are hits.
pub(crate) struct Hits {
    pub shape: Vec<usize>,
    /// Their row-major numbers.
    pub flat: Vec<usize>,
}

/// The three layouts of coordinates.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Form {
    Argwhere,
    Nonzero,
    Flat,
}

impl Hits {
    pub(crate) fn new(shape: &[usize], passes: impl Iterator<Item = bool>) -> Self {
        Self {
            shape: shape.into(),
            flat: passes.enumerate().filter_map(|(i, passes)| passes.then_some(i)).collect(),
        }
    }

    pub(crate) fn nonzero(array: &Array) -> Self {
        let zero = Number::decode(array.dtype, &[0; 16][..array.dtype.bytes()]);
        Self::new(&array.shape, numbers(array).map(|number| number != zero))
    }

    fn index(&self, mut flat: usize, index: &mut [usize]) {
        for (coordinate, size) in index.iter_mut().zip(&self.shape).rev() {
            (*coordinate, flat) = (flat % size, flat / size);
        }
    }

    /// The coordinates of the first `rows` hits, padded with `fill`.
    pub(crate) fn coordinates(&self, form: Form, dtype: DType, rows: usize, fill: usize) -> Array {
        let rank = self.shape.len();
        let (shape, row_stride, column_stride) = match form {
            Form::Argwhere => (vec![rows, rank], rank, 1),
            Form::Nonzero => (vec![rank, rows], 1, rows),
            Form::Flat => {
                let padded = self.flat.iter().copied().chain(std::iter::repeat(fill));
                return indices(dtype, &[rows], padded.take(rows));
            }
        };
        let (mut table, mut index) = (vec![fill; rows * rank], vec![0; rank]);
        for (row, &flat) in self.flat.iter().take(rows).enumerate() {
            self.index(flat, &mut index);
            index
                .iter()
                .enumerate()
                .for_each(|(column, &i)| table[row * row_stride + column * column_stride] = i);
        }
        indices(dtype, &shape, table.into_iter())
    }

    pub(crate) fn offsets(&self, axes: usize, dtype: DType, limit: usize) -> Array {
        let (groups, group_len): (usize, usize) =
            (self.shape[..axes].iter().product(), self.shape[axes..].iter().product());
        let mut offsets = vec![0; groups + 1];
        self.flat.iter().take(limit).for_each(|flat| offsets[flat / group_len + 1] += 1);
        (0..groups).for_each(|group| offsets[group + 1] += offsets[group]);
        indices(dtype, &[groups + 1], offsets.into_iter())
    }

    /// The element numbers in `places` of the rows of the first `rows` hits.
    fn rows_of(&self, places: &[usize], rows: usize) -> Vec<usize> {
        let (leading, trailing) = places.split_at(self.shape.len());
        let (row_len, mut index) = (trailing.iter().product::<usize>(), vec![0; leading.len()]);
        let row = |&flat: &usize| {
            self.index(flat, &mut index);
            wrapped(&index, leading) * row_len..(wrapped(&index, leading) + 1) * row_len
        };
        self.flat.iter().take(rows).flat_map(row).collect()
    }

    pub(crate) fn gather(&self, values: &Array, rows: usize, fill: &[u8]) -> Array {
        let shape = [&[rows], &values.shape[self.shape.len()..]].concat();
        let mut table = values.take(&shape, self.rows_of(&values.shape, rows));
        table.bytes.extend(fill.repeat(shape.iter().product::<usize>() - table.len()));
        table
    }

    pub(crate) fn scatter(&self, table: &Array, target: &Array) -> Array {
        let mut target = target.clone();
        let places = self.rows_of(&target.shape, table.shape[0]);
        places.into_iter().enumerate().for_each(|(i, place)| target.set(place, table.element(i)));
        target
    }
}

fn indices(dtype: DType, shape: &[usize], values: impl Iterator<Item = usize>) -> Array {
    let mut bytes = Vec::new();
    values.for_each(|value| bytes.extend_from_slice(&value.to_le_bytes()[..dtype.bytes()]));
    Array { dtype, shape: shape.into(), bytes }
}
