//! Coordinates and counts.

use anyhow::{Result, bail, ensure};
use backend_api::prelude::*;
use backend_api::{Index, ShapedBuffer, Stream, match_dtype};

use super::hits::Hits;
use super::{Bench, Measured};
use crate::floor::Traffic;
use crate::input::Input;
use crate::workload::{Op, Workload};

/// One call, with its element type hidden.
type Call<'a, R> = Box<dyn Fn() -> Result<R, Error> + 'a>;

impl<D: Backend> Bench<D> {
    pub(super) fn select(&self, row: &Workload) -> Result<Measured> {
        let stored = match row.op {
            Op::Misaligned => row.len() + 1,
            Op::Stepped => 2 * row.len(),
            _ => row.len(),
        };
        let mask = Input::mask(row.dtype.0, stored, row.density()?, row.run.unwrap_or(1));
        let buffer = self.upload(&mask)?;
        let layout = match_dtype!(row.dtype.0, T => view::<T, D>(&buffer, row)?.layout().clone());
        let hits = Hits::new(&mask, &layout);
        let (read, count) = (mask.bytes.len(), hits.count);
        if row.op == Op::Count {
            let call: Call<'_, _> = match_dtype!(row.dtype.0, T => {
                let x = view::<T, D>(&buffer, row)?;
                Box::new(move || x.count_nonzero(self.stream()))
            });
            ensure!(call()? == count, "the count is not {count}");
            return self.time(Traffic::Memory { read, written: 0 }, call);
        }
        macro_rules! with_index {
            ($I:ty) => {{
                let call = match_dtype!(row.dtype.0, T => self.call::<T, $I>(&buffer, row, count)?);
                self.coordinates(row, &hits, read, &call)
            }};
        }
        match row.index() {
            DType::I32 => with_index!(i32),
            DType::I64 => with_index!(i64),
            DType::U32 => with_index!(u32),
            DType::U64 => with_index!(u64),
            other => bail!("{other} is not an index type"),
        }
    }

    fn call<'a, T: Element, I: Index>(
        &'a self,
        buffer: &'a ShapedBuffer<D>,
        row: &'a Workload,
        count: usize,
    ) -> Result<Call<'a, Tensor<I, D>>>
    where
        D: Where<T, I>,
    {
        let (stream, x) = (self.stream(), view::<T, D>(buffer, row)?);
        let columns = if row.op == Op::Compare { row.shape()[row.shape().len() - 1] } else { 0 };
        let y = stream.zeros::<T>([columns])?;
        Ok(Box::new(move || match row.op {
            Op::Nonzero => x.nonzero(stream),
            Op::Flatnonzero => x.flatnonzero(stream),
            Op::Threshold => x.select(stream, Predicate::gt(T::default()))?.argwhere(stream),
            Op::Compare => x.select(stream, Predicate::gt(&y))?.argwhere(stream),
            Op::Limit => {
                x.select(stream, Predicate::Nonzero)?.limit(count).argwhere(stream, I::default())
            }
            _ => x.argwhere(stream),
        }))
    }

    fn coordinates<I: Index>(
        &self,
        row: &Workload,
        hits: &Hits<'_>,
        read: usize,
        call: &Call<'_, Tensor<I, D>>,
    ) -> Result<Measured> {
        let (stream, flat) = (self.stream(), [row.len()]);
        // The third call is the one that is like those timed: it has two equal counts to go by.
        (0..2).try_for_each(|_| call().map(drop))?;
        let indices = stream.download(&call()?)?;
        let shape = if row.op == Op::Flatnonzero { &flat } else { row.shape() };
        hits.check(bytemuck::cast_slice(&indices), size_of::<I>(), shape, row.op != Op::Nonzero)?;
        let written = size_of_val(indices.as_slice());
        drop(indices);
        let mut measured = self.time(Traffic::Memory { read, written }, call)?;
        if self.cold && D::Stream::QUEUED && row.op == Op::Where {
            let zero = stream.zeros::<bool>([])?;
            let no_hits = zero.view().broadcast(row.shape())?;
            let mislead =
                &mut || Ok(no_hits.argwhere::<i64>(stream).and_then(|_| stream.synchronize())?);
            let whole = &mut || Ok(call().and_then(|_result| stream.synchronize())?);
            measured.cold = Some(("bad-guess", self.timer.median_after(mislead, whole)?));
        }
        Ok(measured)
    }
}

/// The row's shape over its flat `buffer`, in the layout that its operation names.
pub(super) fn view<'a, T: Element, D: Device>(
    buffer: &'a ShapedBuffer<D>,
    row: &Workload,
) -> Result<View<'a, T, D>, Error> {
    let (flat, shape) = (buffer.leaf::<T>(&[])?, row.shape());
    match row.op {
        Op::Misaligned => flat.narrow(0, 1, row.len())?.reshape(shape),
        Op::Stepped => flat.step(0, 2)?.reshape(shape),
        Op::Transposed | Op::TileTransposed => {
            let (axes, sizes): (Vec<_>, Vec<usize>) = shape.iter().enumerate().rev().unzip();
            flat.reshape(sizes)?.permute(axes)
        }
        _ => flat.reshape(shape),
    }
}
