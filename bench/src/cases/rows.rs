//! Gathers, scatters and CSR.

use anyhow::{Result, ensure};
use backend_api::prelude::*;
use rayon::prelude::*;

use super::hits::Hits;
use super::{Bench, Measured};
use crate::floor::Traffic;
use crate::input::Input;
use crate::workload::{Op, Workload};

/// Memory moves in lines of this size, however little of one is wanted.
const LINE_BYTES: usize = 64;

impl<D: Backend> Bench<D> {
    pub(super) fn rows<T: Element>(&self, row: &Workload) -> Result<Measured>
    where
        D: Supports<T>,
    {
        if row.op == Op::Csr {
            return self.csr::<T>(row);
        }
        let masked = if row.op == Op::GatherRows { &row.shape()[..1] } else { row.shape() };
        let (stream, layout) = (self.stream(), Layout::dense(masked)?);
        let mask = Input::mask(DType::Bool, layout.len(), row.density()?, row.run.unwrap_or(1));
        let (hits, row_len) = (Hits::new(&mask, &layout).elements(), row.len() / layout.len());
        let values = Input::noise(T::DTYPE, row.len());
        let buffers = (self.upload(&mask)?, self.upload(&values)?);
        let x = buffers.1.leaf::<T>(&[])?.reshape(row.shape())?;
        let mask = buffers.0.leaf::<bool>(&[])?.reshape(masked)?;
        let select = || mask.select(stream, Predicate::Nonzero);

        let mut packed = select()?.gather(stream, &x)?;
        let mut target =
            stream.zeros::<T>(if row.op == Op::Scatter { row.shape() } else { &[] })?;
        if row.op == Op::Scatter {
            select()?.scatter(stream, &packed, &mut target)?;
            packed = select()?.gather(stream, &target)?;
        }
        check_rows(bytemuck::cast_slice(&stream.download(&packed)?), &values, &hits, row_len)?;

        let row_bytes = row_len * size_of::<T>();
        let places = values.bytes.len().min(hits.len() * row_bytes.max(LINE_BYTES));
        let table = hits.len() * row_bytes;
        if row.op == Op::Scatter {
            let traffic = Traffic::Memory { read: mask.len() + table, written: places };
            return self.time(traffic, || select()?.scatter(stream, &packed, &mut target));
        }
        let traffic = Traffic::Memory { read: mask.len() + places, written: table };
        self.time(traffic, || select()?.gather(stream, &x))
    }

    fn csr<T: Element>(&self, row: &Workload) -> Result<Measured>
    where
        D: Supports<T>,
    {
        let &[rows, columns] = row.shape() else { anyhow::bail!("csr takes a matrix") };
        let matrix = Input::mask(T::DTYPE, row.len(), row.density()?, row.run.unwrap_or(1));
        let (stream, buffer) = (self.stream(), self.upload(&matrix)?);
        let x = buffer.leaf::<T>(&[])?.reshape(row.shape())?;
        let numbers = stream.upload(&(0..columns as i64).collect::<Vec<_>>(), [1, columns])?;
        let call = || {
            let entries = x.select(stream, Predicate::Nonzero)?;
            let starts = entries.offsets::<i64>(stream, 1)?;
            Ok((starts, entries.gather(stream, &numbers)?, entries.gather(stream, &x)?))
        };

        let ((starts, found, values), hits) = (call()?, Hits::new(&matrix, x.layout()).elements());
        let before = (0..=rows).map(|row| hits.partition_point(|&hit| hit < row * columns) as i64);
        ensure!(stream.download(&starts)?.into_iter().eq(before), "the row starts are wrong");
        let right = hits.iter().map(|hit| (hit % columns) as i64);
        ensure!(stream.download(&found)?.into_iter().eq(right), "the columns are wrong");
        check_rows(bytemuck::cast_slice(&stream.download(&values)?), &matrix, &hits, 1)?;
        let written = 8 * (rows + 1) + hits.len() * (8 + size_of::<T>());
        self.time(Traffic::Memory { read: matrix.bytes.len(), written }, call)
    }
}

fn check_rows(table: &[u8], values: &Input, hits: &[usize], row_len: usize) -> Result<()> {
    let rows = table.par_chunks(row_len * values.dtype.bytes());
    ensure!(rows.len() == hits.len(), "there are {} rows for {} hits", rows.len(), hits.len());
    let is_right = |(row, hit): (&[u8], &usize)| row == values.elements(hit * row_len, row_len);
    ensure!(rows.zip(hits).all(is_right), "a row is wrong");
    Ok(())
}
