//! The right answer to Where.

use anyhow::{Result, ensure};
use backend_api::Layout;
use rayon::prelude::*;

use crate::input::{Input, TASK_LEN};

/// The ones of a mask, as a view of it shows them.
pub(super) struct Hits<'a> {
    mask: &'a Input,
    layout: &'a Layout,
    is_dense: bool,
    pub count: usize,
}

impl<'a> Hits<'a> {
    pub(super) fn new(mask: &'a Input, layout: &'a Layout) -> Self {
        let hits = Self { mask, layout, is_dense: layout.is_dense(), count: 0 };
        let elements = (0..layout.len()).into_par_iter().with_min_len(TASK_LEN);
        Self { count: elements.filter(|&element| hits.contains(element)).count(), ..hits }
    }

    /// The row-major number of each hit.
    pub(super) fn elements(&self) -> Vec<usize> {
        (0..self.layout.len()).into_par_iter().filter(|&element| self.contains(element)).collect()
    }

    #[inline]
    fn contains(&self, mut element: usize) -> bool {
        let mut position = self.layout.offset();
        if self.is_dense {
            return self.mask.is_set(position as usize + element);
        }
        for (size, stride) in self.layout.shape().iter().zip(self.layout.strides()).rev() {
            position += (element % size) as isize * stride;
            element /= size;
        }
        self.mask.is_set(position as usize)
    }

    /// Fails unless `indices` are the hits' coordinates in `shape`, by rows or by columns. As many
    /// rising elements as there are hits, each of them a hit, can only be the hits.
    pub(super) fn check(
        &self,
        indices: &[u8],
        width: usize,
        shape: &[usize],
        by_rows: bool,
    ) -> Result<()> {
        let (found, rank) = (indices.len() / width / shape.len(), shape.len());
        ensure!(found == self.count, "there are {found} rows for {} hits", self.count);
        let element = |row: usize| {
            shape.iter().enumerate().try_fold(0, |element, (axis, &size)| {
                let at = width * if by_rows { row * rank + axis } else { axis * found + row };
                let coordinate = match width {
                    4 => bytemuck::pod_read_unaligned::<u32>(&indices[at..at + 4]) as usize,
                    _ => bytemuck::pod_read_unaligned(&indices[at..at + 8]),
                };
                (coordinate < size).then(|| element * size + coordinate)
            })
        };
        let is_right = |row: usize| {
            element(row)
                .is_some_and(|n| self.contains(n) && (row == 0 || element(row - 1) < Some(n)))
        };
        let wrong =
            (0..found).into_par_iter().with_min_len(TASK_LEN).find_any(|&row| !is_right(row));
        ensure!(wrong.is_none(), "row {} is wrong", wrong.unwrap_or_default());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use backend_api::DType;

    use super::*;

    #[test]
    fn only_the_right_rows_pass() -> Result<()> {
        let (mask, layout) =
            (Input { dtype: DType::U8, bytes: vec![0, 1, 1, 0] }, Layout::dense([2, 2])?);
        let hits = Hits::new(&mask, &layout);
        let passes =
            |rows: &[u32]| hits.check(bytemuck::cast_slice(rows), 4, &[2, 2], true).is_ok();
        assert!(passes(&[0, 1, 1, 0]));
        for wrong in [&[0, 1][..], &[1, 0, 0, 1], &[0, 1, 0, 1], &[0, 1, 1, 1], &[0, 1, 0, 2]] {
            assert!(!passes(wrong), "{wrong:?}");
        }
        Ok(())
    }
}
