//! Copies between ordinary host memory and tensors, and between devices.

use crate::backend::{Address, Piece, Pieces};
use crate::ops::run_tile;
use crate::runtime::{Buffer, Owner};
use crate::support::advise_huge_pages;
use crate::view::Raw;
use crate::{
    AsView, AsViewMut, Element, Error, Event, Layout, Result, Stream, StreamHandle, Tensor, Tile,
    TransferManager,
};

impl<D: TransferManager> StreamHandle<D> {
    /// Copies row-major `values` to a new tensor. They may be changed or freed once it returns.
    ///
    /// ```
    /// use backend_api::prelude::*;
    ///
    /// let device = backend_cpu::Cpu::new();
    /// let stream = device.default_stream();
    /// let tensor = stream.upload(&[1_u8, 2, 3, 4], [2, 2])?;
    /// assert_eq!(stream.download(&tensor)?, [1, 2, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn upload<T: Element>(
        &self,
        values: &[T],
        shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<T, D>> {
        let layout = Layout::dense(shape)?;
        layout.check_len(values.len())?;
        let mut tensor = Tensor::unwritten(self, layout)?;
        self.upload_into(values, &mut tensor)?;
        Ok(tensor)
    }

    /// Copies row-major `values` into `output`.
    pub fn upload_into<T: Element>(
        &self,
        values: &[T],
        output: &mut impl AsViewMut<T, D>,
    ) -> Result<()> {
        output.layout().check_len(values.len())?;
        self.write_densely(output.raw(), |owner, address| {
            // SAFETY: the piece is borrowed, and as large as the dense memory at `address`.
            unsafe {
                self.copy_in(&[Piece::reading(bytemuck::cast_slice(values), 0)], owner, address)
            }
        })
    }

    /// A new tensor of zeros.
    pub fn zeros<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<T, D>> {
        let tensor = Tensor::unwritten(self, Layout::dense(shape)?)?;
        self.zero(&tensor.buffer)?;
        Ok(tensor)
    }

    /// Waits for `view`, and returns its elements in row-major order.
    pub fn download<T: Element>(&self, view: &impl AsView<T, D>) -> Result<Vec<T>> {
        let mut values = empty_vec::<T>(view.len(), view.layout().bytes(size_of::<T>())?)?;
        // SAFETY: the vector has room for the view, and takes the elements once they are all there.
        unsafe {
            self.download_to(view.raw(), values.as_mut_ptr().cast())?;
            values.set_len(view.len());
        }
        Ok(values)
    }

    /// As [`download`](Self::download), into the caller's slice, which saves faulting in new pages.
    pub fn download_into<T: Element>(
        &self,
        view: &impl AsView<T, D>,
        values: &mut [T],
    ) -> Result<()> {
        view.layout().check_len(values.len())?;
        // SAFETY: the slice is as large as the view, and initialised.
        unsafe { self.download_to(view.raw(), values.as_mut_ptr().cast()) }.inspect_err(|error| {
            if matches!(error, Error::Backend { .. }) {
                // A broken copy can leave any bytes, which are not all valid as `bool`.
                values.fill(T::default());
            }
        })
    }

    /// Copies `view`, which may be on another device, to a new tensor on this stream's. The copy
    /// is direct where the devices have peer access.
    pub fn copy_from<T: Element>(&self, view: &impl AsView<T, D>) -> Result<Tensor<T, D>> {
        let copy = Tensor::unwritten(self, Layout::dense(view.shape())?)?;
        let (source, bytes) = (view.raw(), copy.buffer.bytes());
        let _span = tracing::trace_span!("copy_from", ?source).entered();
        let home =
            if self.shares_device_with(source.owner.home) { self } else { source.owner.home };
        home.read_densely(source, |owner, address| {
            self.submit_across(&[owner], &[copy.buffer.owner()], |stream| match bytes {
                0 => Ok(()),
                // SAFETY: both ends are dense, of this size, and ordered by `submit_across`.
                _ => unsafe { D::copy_across(stream, home.raw(), address, copy.address(), bytes) },
            })
        })?;
        // Recorded now, so that the copy's users do not also wait for what is queued behind it.
        Event::untimed(self)?;
        Ok(copy)
    }

    /// # Safety
    ///
    /// `host` has room for the elements of `source`.
    unsafe fn download_to(&self, source: Raw<'_, D>, host: *mut u8) -> Result<()> {
        let (dtype, bytes) =
            (source.array.dtype, source.array.layout.bytes(source.array.dtype.bytes())?);
        self.read_densely(source, |owner, address| {
            // SAFETY: the caller gives room for these bytes, which are dense at `address`.
            unsafe { self.copy_out(owner, address, &[Piece { host, offset: 0, bytes }]) }
        })?;
        if D::Stream::QUEUED {
            // SAFETY: the copy has initialised them.
            dtype.make_valid(unsafe { std::slice::from_raw_parts_mut(host, bytes) });
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The pieces are readable and fit the memory at `device`, which the caller holds exclusively.
    pub(crate) unsafe fn copy_in(
        &self,
        host: &[Piece],
        owner: Owner<'_, D>,
        device: Address,
    ) -> Result<()> {
        let bytes = Pieces(host).span().len();
        let _span = tracing::trace_span!("upload", bytes).entered();
        self.submit(&[], &[owner], |stream| match bytes {
            0 => Ok(()),
            // SAFETY: the caller vouches for the memory, and `submit` has ordered it.
            _ => unsafe { D::copy_in(stream, Pieces(host), device) },
        })
    }

    /// # Safety
    ///
    /// The pieces are writable, and fit the memory at `device`.
    pub(super) unsafe fn copy_out(
        &self,
        owner: Owner<'_, D>,
        device: Address,
        host: &[Piece],
    ) -> Result<()> {
        let bytes = Pieces(host).span().len();
        let _span = tracing::trace_span!("download", bytes).entered();
        self.submit(&[owner], &[], |stream| match bytes {
            0 => Ok(()),
            // SAFETY: the caller vouches for the memory, and `submit` has ordered it.
            _ => unsafe { D::copy_out(stream, device, Pieces(host)) },
        })
    }

    /// Zeroes a buffer that the caller holds exclusively.
    pub(super) fn zero(&self, buffer: &Buffer<D>) -> Result<()> {
        self.submit(&[], &[buffer.owner()], |stream| match buffer.bytes() {
            0 => Ok(()),
            // SAFETY: this is the whole buffer, which `submit` has ordered.
            bytes => unsafe { D::zero(stream, buffer.address(), bytes) },
        })
    }

    /// Copies between two arrays of one shape and type. The caller holds `to` exclusively.
    pub(super) fn rearrange(&self, from: Raw<'_, D>, to: Raw<'_, D>) -> Result<()> {
        run_tile(self, from, to, <D as Tile<u8>>::tile)
    }

    /// Has `read` take the elements of `source` from dense memory: its own, or else a copy.
    pub(super) fn read_densely<R>(
        &self,
        source: Raw<'_, D>,
        read: impl FnOnce(Owner<'_, D>, Address) -> Result<R>,
    ) -> Result<R> {
        if source.array.layout.is_dense() {
            return read(source.owner, source.array.start());
        }
        self.with_dense_twin(source, |twin| {
            self.rearrange(source, twin)?;
            read(twin.owner, twin.array.base)
        })
    }

    /// Has `write` put the elements of `output` in dense memory: its own, or else a stand-in.
    pub(super) fn write_densely(
        &self,
        output: Raw<'_, D>,
        write: impl FnOnce(Owner<'_, D>, Address) -> Result<()>,
    ) -> Result<()> {
        if output.array.layout.is_dense() {
            return write(output.owner, output.array.start());
        }
        self.with_dense_twin(output, |twin| {
            write(twin.owner, twin.array.base)?;
            self.rearrange(twin, output)
        })
    }

    fn with_dense_twin<R>(
        &self,
        of: Raw<'_, D>,
        body: impl FnOnce(Raw<'_, D>) -> Result<R>,
    ) -> Result<R> {
        self.check_device(&of.owner)?;
        let (dtype, layout) = (of.array.dtype, Layout::dense(of.array.shape())?);
        let buffer = Buffer::new(self, layout.bytes(dtype.bytes())?)?;
        body(Raw::new(buffer.owner(), buffer.address(), dtype, &layout))
    }
}

/// A vector with room for `len` elements, or an error that says that `bytes` were too many.
pub(super) fn empty_vec<T>(len: usize, bytes: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| Error::OutOfHostMemory { requested_bytes: bytes })?;
    advise_huge_pages(values.spare_capacity_mut());
    Ok(values)
}
