//! Arrays that own device memory.

use std::fmt;
use std::marker::PhantomData;

use crate::runtime::Buffer;
use crate::view::{Raw, sealed};
use crate::{AsView, AsViewMut, Device, Element, Layout, Result, StreamHandle};

/// A dense row-major array in the memory of a device, which it shares with no other tensor.
///
/// Make one with [`StreamHandle::upload`] or [`StreamHandle::zeros`], and borrow it with
/// [`AsView::view`]. Dropping it frees the memory after the queued work that uses it.
///
/// ```
/// use backend_api::prelude::*;
///
/// let device = backend_cpu::Cpu::new();
/// let tensor = device.default_stream().upload(&[1, 2, 3, 4, 5, 6], [2, 3])?;
/// assert_eq!(tensor.reshape([3, 2])?.shape(), [3, 2]);
/// # Ok::<(), Error>(())
/// ```
pub struct Tensor<T, D: Device> {
    pub(crate) buffer: Buffer<D>,
    pub(crate) layout: Layout,
    element: PhantomData<T>,
}

impl<T: Element, D: Device> Tensor<T, D> {
    /// A tensor with a dense `layout`, which the caller writes in full before a user sees it.
    pub(crate) fn unwritten(stream: &StreamHandle<D>, layout: Layout) -> Result<Self> {
        Ok(Self::from_buffer(Buffer::new(stream, layout.bytes(size_of::<T>())?)?, layout))
    }

    pub(crate) fn from_buffer(buffer: Buffer<D>, layout: Layout) -> Self {
        debug_assert!(layout.is_dense() && layout.len() * size_of::<T>() <= buffer.bytes());
        Self { buffer, layout, element: PhantomData }
    }

    /// The same memory under another shape with as many elements. The tensor is dropped if the
    /// shape does not fit; [`View::reshape`](crate::View::reshape) only borrows it.
    pub fn reshape(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let layout = Layout::dense(shape)?;
        layout.check_len(self.layout.len())?;
        Ok(Self { layout, ..self })
    }
}

impl<T: Element, D: Device> sealed::Operand<D> for Tensor<T, D> {
    fn raw(&self) -> Raw<'_, D> {
        Raw::new(self.buffer.owner(), self.buffer.address(), T::DTYPE, &self.layout)
    }
}

impl<T: Element, D: Device> AsView<T, D> for Tensor<T, D> {}
impl<T: Element, D: Device> AsViewMut<T, D> for Tensor<T, D> {}

impl<T: Element, D: Device> fmt::Debug for Tensor<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor {:?}", sealed::Operand::raw(self))
    }
}
