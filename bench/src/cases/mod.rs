//! Our own calls: each is checked once, and then timed.

mod hits;
mod rows;
mod select;
mod tile;
mod transfer;

use anyhow::{Result, bail};
use backend_api::prelude::*;
use backend_api::{ArrayShape, ShapedBuffer, Stream, match_dtype};

use crate::floor::Traffic;
use crate::input::Input;
use crate::timer::Timer;
use crate::workload::{Op, Workload};

/// The outcome for one workload.
pub(crate) struct Measured {
    pub microseconds: f64,
    /// The least that the call has to move.
    pub traffic: Traffic,
    /// The name and time of the call's cold form, if that was asked for.
    pub cold: Option<(&'static str, f64)>,
}

/// Times workloads on one device.
pub(crate) struct Bench<D> {
    pub device: D,
    pub timer: Timer,
    /// Also time each call when the last one has left it nothing to reuse.
    pub cold: bool,
}

impl<D: Backend> Bench<D> {
    pub(crate) fn measure(&self, row: &Workload) -> Result<Measured> {
        match row.op {
            Op::Tile | Op::TileTransposed => match_dtype!(row.dtype.0, T => self.tile::<T>(row)),
            Op::TileGrad => match row.dtype.0 {
                DType::F16 => self.tile_grad::<f16>(row, f16::to_f64),
                DType::BF16 => self.tile_grad::<bf16>(row, bf16::to_f64),
                DType::F32 => self.tile_grad::<f32>(row, f64::from),
                DType::F64 => self.tile_grad::<f64>(row, f64::from),
                other => bail!("tile-grad is timed on real floats, not {other}"),
            },
            Op::Gather | Op::GatherRows | Op::Scatter | Op::Csr => {
                match_dtype!(row.dtype.0, T => self.rows::<T>(row))
            }
            Op::ToDevice | Op::ToHost | Op::ToVec | Op::PinnedToDevice | Op::PinnedToHost => {
                self.transfer(row)
            }
            _ => self.select(row),
        }
    }

    fn stream(&self) -> &StreamHandle<D> {
        self.device.default_stream()
    }

    fn upload(&self, input: &Input) -> Result<ShapedBuffer<D>> {
        let shape = ArrayShape::new(input.dtype, [input.bytes.len() / input.dtype.bytes()])?;
        Ok(self.stream().upload_bytes(&input.bytes, &shape)?)
    }

    /// Times `call`, the wait for it, and the freeing of its result.
    fn time<R>(
        &self,
        traffic: Traffic,
        mut call: impl FnMut() -> Result<R, Error>,
    ) -> Result<Measured> {
        self.time_whole(
            traffic,
            &mut || Ok(call().and_then(|_result| self.stream().synchronize())?),
        )
    }

    fn time_whole(
        &self,
        traffic: Traffic,
        call: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Measured> {
        let microseconds = self.timer.median(call)?;
        let mut cold = None;
        if self.cold && !D::Stream::QUEUED {
            let trim = &mut || Ok(self.device.trim()?);
            cold = Some(("fresh-pages", self.timer.median_after(trim, call)?));
        }
        Ok(Measured { microseconds, traffic, cold })
    }
}
