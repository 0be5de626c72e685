//! Tile and its gradient.

use anyhow::{Result, ensure};
use backend_api::Float;
use backend_api::prelude::*;
use rayon::prelude::*;

use super::select::view;
use super::{Bench, Measured};
use crate::floor::Traffic;
use crate::input::{Input, TASK_LEN};
use crate::workload::Workload;

impl<D: Backend> Bench<D> {
    pub(super) fn tile<T: Element>(&self, row: &Workload) -> Result<Measured>
    where
        D: Tile<T>,
    {
        let (stream, multiples) = (self.stream(), row.multiples()?);
        let input = Input::noise(T::DTYPE, row.len());
        let buffer = self.upload(&input)?;
        let x = view::<T, D>(&buffer, row)?;
        let tiled = x.tile(stream, &multiples)?;
        ensure!(tiled.len() == x.len() * multiples.iter().product::<usize>(), "the size is wrong");
        check_tiles(
            bytemuck::cast_slice(&stream.download(&tiled)?),
            tiled.shape(),
            &input,
            x.layout(),
        )?;
        let traffic =
            Traffic::Memory { read: input.bytes.len(), written: tiled.len() * size_of::<T>() };
        drop(tiled);
        self.time(traffic, || x.tile(stream, &multiples))
    }

    pub(super) fn tile_grad<T: Float>(
        &self,
        row: &Workload,
        widen: fn(T) -> f64,
    ) -> Result<Measured>
    where
        D: Tile<T> + TileGrad<T>,
    {
        let (stream, buffer) = (self.stream(), self.upload(&Input::noise(T::DTYPE, row.len()))?);
        let x = view::<T, D>(&buffer, row)?;
        let gradient = x.tile(stream, row.multiples()?)?;
        let copies = (gradient.len() / x.len()) as f64;
        let sums = stream.download(&gradient.tile_grad(stream, row.shape())?)?;
        let is_right = |(&sum, term): (&T, T)| {
            (widen(sum) - widen(term) * copies).abs() <= widen(term) * copies / 128.0
        };
        ensure!(sums.iter().zip(stream.download(&x)?).all(is_right), "a sum is wrong");
        let [read, written] = [gradient.len(), x.len()].map(|len| len * size_of::<T>());
        self.time(Traffic::Memory { read, written }, || gradient.tile_grad(stream, row.shape()))
    }
}

/// Fails unless each element of `tiled` is the input's at its coordinates modulo the input's shape.
fn check_tiles(tiled: &[u8], shape: &[usize], input: &Input, layout: &Layout) -> Result<()> {
    let (width, own) = (input.dtype.bytes(), layout.shape().iter().zip(layout.strides()));
    let own =
        own.rev().map(|(&size, &stride)| (size, stride as usize)).chain(std::iter::repeat((1, 0)));
    let axes: Vec<_> = shape.iter().rev().zip(own).filter(|&(&tiled, _)| tiled > 1).collect();
    let is_right = |(task, part): (usize, &[u8])| {
        let (mut rest, mut position) = (task * TASK_LEN, 0);
        // For each axis, innermost first: the coordinate in the output, and in the input.
        let mut place = Vec::new();
        for &(tiled, (size, stride)) in &axes {
            place.push((rest % tiled, rest % size));
            (position, rest) = (position + rest % size * stride, rest / tiled);
        }
        part.chunks_exact(width).all(|element| {
            let is_same = element.iter().eq(input.elements(position, 1));
            for ((outer, inner), &(&tiled, (size, stride))) in place.iter_mut().zip(&axes) {
                (*outer, *inner, position) = (*outer + 1, *inner + 1, position + stride);
                if *inner == size {
                    (*inner, position) = (0, position - size * stride);
                }
                if *outer < tiled {
                    break;
                }
                *outer = 0;
            }
            is_same
        })
    };
    ensure!(tiled.par_chunks(TASK_LEN * width).enumerate().all(is_right), "an element is wrong");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_tiles_pass() -> Result<()> {
        let (input, layout) =
            (Input { dtype: DType::U8, bytes: vec![1, 2] }, Layout::dense([2, 1])?);
        check_tiles(&[1, 1, 2, 2, 1, 1, 2, 2], &[2, 2, 2], &input, &layout)?;
        assert!(check_tiles(&[1, 1, 2, 2, 1, 1, 2, 1], &[2, 2, 2], &input, &layout).is_err());
        Ok(())
    }
}
