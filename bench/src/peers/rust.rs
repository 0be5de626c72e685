//! What a Rust user would reach for on the CPU: candle's `repeat`, and an ndarray iterator.

use std::hint::black_box;

use anyhow::Result;
use backend_api::DType;
use ndarray::{ArrayView, Dimension, Ix1, Ix2, Ix3, Ix4, IxDyn};

use crate::input::Input;
use crate::report::Report;
use crate::timer::Timer;
use crate::workload::{Op, Workload};

pub(super) fn time(row: &Workload, timer: Timer, report: &mut Report) -> Result<()> {
    // Both go by the width of an element alone, and neither has a type of 16 bytes.
    let width = row.dtype.0.bytes();
    let (who, time) = match (row.op, width) {
        (Op::Tile, ..16) => ("candle", repeat(row, timer)?),
        (Op::Where, 1) => ("ndarray", iterate::<u8>(row, timer, DType::U8)?),
        (Op::Where, 2) => ("ndarray", iterate::<u16>(row, timer, DType::U16)?),
        (Op::Where, 4) => ("ndarray", iterate::<u32>(row, timer, DType::U32)?),
        (Op::Where, 8) => ("ndarray", iterate::<u64>(row, timer, DType::U64)?),
        _ => return Ok(()),
    };
    report.add(&row.op.to_string(), &row.name, &[(who, time)]);
    Ok(())
}

fn repeat(row: &Workload, timer: Timer) -> Result<f64> {
    use candle_core::DType::{F16, I64, U8, U32};
    let dtype = [U8, F16, U32, I64][row.dtype.0.bytes().ilog2() as usize];
    let (bytes, multiples) = (Input::noise(row.dtype.0, row.len()).bytes, row.multiples()?);
    let x = candle_core::Tensor::from_raw_buffer(
        &bytes,
        dtype,
        row.shape(),
        &candle_core::Device::Cpu,
    )?;
    timer.median(&mut || Ok(x.repeat(&*multiples)?.contiguous().map(drop)?))
}

fn iterate<T: bytemuck::Pod + Default + PartialEq>(
    row: &Workload,
    timer: Timer,
    dtype: DType,
) -> Result<f64> {
    fn argwhere<T: Default + PartialEq, N: Dimension>(x: ArrayView<'_, T, IxDyn>) -> Result<()> {
        let mut rows = Vec::new();
        x.into_dimensionality::<N>()?
            .indexed_iter()
            .filter(|(_, value)| **value != T::default())
            .for_each(|(index, _)| {
                rows.extend(
                    ndarray::IntoDimension::into_dimension(index).slice().iter().map(|&i| i as i64),
                );
            });
        black_box(rows);
        Ok(())
    }
    let mask = Input::mask(dtype, row.len(), row.density()?, row.run.unwrap_or(1));
    let values: Vec<T> =
        mask.bytes.chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect();
    let x = ArrayView::from_shape(row.shape(), &values)?;
    // A user knows the rank, and a fixed one is several times as fast.
    timer.median(&mut || match x.ndim() {
        1 => argwhere::<T, Ix1>(x.view()),
        2 => argwhere::<T, Ix2>(x.view()),
        3 => argwhere::<T, Ix3>(x.view()),
        4 => argwhere::<T, Ix4>(x.view()),
        _ => argwhere::<T, IxDyn>(x.view()),
    })
}
