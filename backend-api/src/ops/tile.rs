//! Tile and its gradient.

use super::scratch::Lease;
use super::{Primitive, Scratch};
use crate::plan::{GradPlan, TilePlan};
use crate::view::Raw;
use crate::view::sealed::Operand;
use crate::{
    AsView, AsViewMut, Device, Element, Error, Float, Layout, Result, StreamHandle, Tensor, Tile,
    TileGrad,
};

/// Tile and its gradient, on every tensor and view.
pub trait TileOps<T: Element, D: Device>: AsView<T, D> {
    /// Repeats the array `multiples[i]` times along each axis `i`, keeping every bit. The shorter
    /// of shape and multiples is padded with ones on the left, so `tile(stream, [])` is a dense copy.
    ///
    /// ```
    /// use backend_api::prelude::*;
    ///
    /// let device = backend_cpu::Cpu::new();
    /// let stream = device.default_stream();
    /// let tiled = stream.upload(&[4, 5], [2])?.tile(stream, [2, 1])?;
    /// assert_eq!(tiled.shape(), [2, 2]);
    /// assert_eq!(stream.download(&tiled)?, [4, 5, 4, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    fn tile(&self, stream: &StreamHandle<D>, multiples: impl AsRef<[usize]>) -> Result<Tensor<T, D>>
    where
        D: Tile<T>,
    {
        let layout = TilePlan::output(self.shape(), multiples.as_ref(), T::DTYPE)?;
        let output = Tensor::unwritten(stream, layout)?;
        run_tile(stream, self.raw(), output.raw(), D::tile)?;
        Ok(output)
    }

    /// As [`tile`](Self::tile), into `output`. It neither allocates nor waits.
    fn tile_into(
        &self,
        stream: &StreamHandle<D>,
        multiples: impl AsRef<[usize]>,
        output: &mut impl AsViewMut<T, D>,
    ) -> Result<()>
    where
        D: Tile<T>,
    {
        let layout = TilePlan::output(self.shape(), multiples.as_ref(), T::DTYPE)?;
        Error::check_shape("tile_into", layout.shape(), output.shape())?;
        run_tile(stream, self.raw(), output.raw(), D::tile)
    }

    /// Sums the tiles of `input_shape` that make up this gradient. Halves are summed in `f32` and
    /// rounded once, and one backend gives the same bits on every run.
    ///
    /// ```
    /// use backend_api::prelude::*;
    ///
    /// let device = backend_cpu::Cpu::new();
    /// let stream = device.default_stream();
    /// let gradient = stream.upload(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], [6])?;
    /// assert_eq!(stream.download(&gradient.tile_grad(stream, [2])?)?, [9.0, 12.0]);
    /// # Ok::<(), Error>(())
    /// ```
    fn tile_grad(
        &self,
        stream: &StreamHandle<D>,
        input_shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<T, D>>
    where
        T: Float,
        D: TileGrad<T>,
    {
        let layout = Layout::dense(input_shape)?;
        GradPlan::check(self.layout(), &layout, T::DTYPE)?;
        let mut output = Tensor::unwritten(stream, layout)?;
        self.tile_grad_into(stream, &mut output, None)?;
        Ok(output)
    }

    /// The [`Scratch`] that [`tile_grad_into`](Self::tile_grad_into) needs for `input_shape`.
    fn tile_grad_scratch_bytes(&self, input_shape: impl AsRef<[usize]>) -> Result<usize>
    where
        T: Float,
        D: TileGrad<T>,
    {
        let (sums, terms) = GradPlan::check(self.layout(), &Layout::dense(input_shape)?, T::DTYPE)?;
        Ok(if sums == 0 { 0 } else { D::grad_scratch_bytes(sums, terms) })
    }

    /// As [`tile_grad`](Self::tile_grad), into `output`. With `scratch` it allocates nothing.
    fn tile_grad_into(
        &self,
        stream: &StreamHandle<D>,
        output: &mut impl AsViewMut<T, D>,
        scratch: Option<&mut Scratch<D>>,
    ) -> Result<()>
    where
        T: Float,
        D: TileGrad<T>,
    {
        let scratch = Lease::new(stream, self.tile_grad_scratch_bytes(output.shape())?, scratch)?;
        run_grad(stream, self.raw(), output.raw(), &scratch, D::tile_grad)
    }
}

impl<T: Element, D: Device, V: AsView<T, D>> TileOps<T, D> for V {}

/// Turns the signed multiples that model files hold into those that [`TileOps::tile`] takes.
///
/// ```
/// assert_eq!(backend_api::checked_multiples(&[2_i64, 0]), Ok(vec![2, 0]));
/// assert!(backend_api::checked_multiples(&[2_i32, -1]).is_err());
/// ```
pub fn checked_multiples<N: Copy + Into<i64>>(multiples: &[N]) -> Result<Vec<usize>> {
    let convert = |(axis, multiple): (usize, i64)| {
        usize::try_from(multiple).map_err(|_| Error::NegativeMultiple { axis, multiple })
    };
    multiples.iter().map(|&multiple| multiple.into()).enumerate().map(convert).collect()
}

/// Fills `output`, which the caller holds exclusively and which is whole tiles of `input`.
pub(crate) fn run_tile<D: Device>(
    stream: &StreamHandle<D>,
    input: Raw<'_, D>,
    output: Raw<'_, D>,
    tile: Primitive<D, TilePlan>,
) -> Result<()> {
    let _span = tracing::trace_span!("tile", ?input, ?output).entered();
    let plan = TilePlan::new(input.array, output.array);
    stream.submit(&[input.owner], &[output.owner], |stream| {
        // SAFETY: the plan reaches only the operands, which `submit` has ordered.
        if plan.walk().is_empty() { Ok(()) } else { unsafe { tile(stream, &plan) } }
    })
}

fn run_grad<D: Device>(
    stream: &StreamHandle<D>,
    gradient: Raw<'_, D>,
    output: Raw<'_, D>,
    scratch: &Lease<'_, D>,
    sum: Primitive<D, GradPlan>,
) -> Result<()> {
    let _span = tracing::trace_span!("tile_grad", ?gradient, ?output).entered();
    let scratch = scratch.buffer();
    stream.submit(&[gradient.owner], &[output.owner, scratch.owner()], |stream| {
        if output.array.layout.is_empty() {
            return Ok(());
        }
        // SAFETY: sizing the scratch checked the shapes, and `submit` has ordered the operands.
        unsafe { sum(stream, &GradPlan::new(gradient.array, output.array, scratch.address())) }
    })
}
