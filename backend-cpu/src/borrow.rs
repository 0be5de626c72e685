//! Using host memory in place: slices, and ndarray views behind the `ndarray` feature.

use backend_api::backend::Address;
use backend_api::{AsView, Device, Element, IntoLayout, Result, Tensor, View, ViewMut};

use crate::Cpu;

impl Cpu {
    /// Borrows `values` under a shape or any [`Layout`](backend_api::Layout) that stays inside them.
    pub fn view<'a, T: Element>(
        &'a self,
        values: &'a [T],
        layout: impl IntoLayout,
    ) -> Result<View<'a, T, Self>> {
        let base = values.as_ptr() as Address;
        // SAFETY: the slice is borrowed for `'a`, and no work outlives its call.
        unsafe { View::from_raw(self.default_stream(), None, base, values.len(), layout) }
    }

    /// As [`view`](Self::view), to write to. The layout must not overlap itself.
    ///
    /// ```
    /// use backend_api::prelude::*;
    ///
    /// let cpu = backend_cpu::Cpu::new();
    /// let mut tiled = [0; 4];
    /// cpu.view(&[4, 5], [2])?.tile_into(cpu.default_stream(), [2], &mut cpu.view_mut(&mut tiled, [4])?)?;
    /// assert_eq!(tiled, [4, 5, 4, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn view_mut<'a, T: Element>(
        &'a self,
        values: &'a mut [T],
        layout: impl IntoLayout,
    ) -> Result<ViewMut<'a, T, Self>> {
        let base = values.as_mut_ptr() as Address;
        // SAFETY: the slice is borrowed exclusively for `'a`, and no work outlives its call.
        unsafe {
            ViewMut::from_view(View::from_raw(
                self.default_stream(),
                None,
                base,
                values.len(),
                layout,
            )?)
        }
    }

    /// The elements of `tensor`, where they lie.
    pub fn as_slice<'a, T: Element>(&self, tensor: &'a Tensor<T, Self>) -> &'a [T] {
        // SAFETY: a tensor is dense and written in full, and its bools are 0 or 1 on this backend.
        unsafe { std::slice::from_raw_parts(tensor.address() as *const T, tensor.len()) }
    }
}

#[cfg(feature = "ndarray")]
mod ndarray_views {
    use backend_api::{Error, Layout};
    use ndarray::{ArrayView, ArrayViewD, ArrayViewMut, Dimension};

    use super::{Address, AsView, Cpu, Device, Element, Result, Tensor, View, ViewMut};

    impl Cpu {
        /// Borrows an ndarray view of any layout.
        ///
        /// ```
        /// use backend_api::prelude::*;
        ///
        /// let cpu = backend_cpu::Cpu::new();
        /// let matrix = ndarray::array![[0, 7], [0, 0]];
        /// let rows = cpu.view_ndarray(matrix.t())?.argwhere::<i64>(cpu.default_stream())?;
        /// assert_eq!(cpu.as_ndarray(&rows)?, ndarray::array![[1, 0]].into_dyn());
        /// # Ok::<(), Error>(())
        /// ```
        pub fn view_ndarray<'a, T: Element, N: Dimension>(
            &'a self,
            array: ArrayView<'a, T, N>,
        ) -> Result<View<'a, T, Self>> {
            // SAFETY: the array's elements are borrowed for `'a`.
            unsafe { self.view_around(array.as_ptr(), array.shape(), array.strides()) }
        }

        /// As [`view_ndarray`](Self::view_ndarray), to write to.
        pub fn view_ndarray_mut<'a, T: Element, N: Dimension>(
            &'a self,
            mut array: ArrayViewMut<'a, T, N>,
        ) -> Result<ViewMut<'a, T, Self>> {
            let first = array.as_mut_ptr();
            // SAFETY: the array's elements are borrowed exclusively for `'a`.
            unsafe { ViewMut::from_view(self.view_around(first, array.shape(), array.strides())?) }
        }

        /// `tensor` as an ndarray view, where it lies.
        pub fn as_ndarray<'a, T: Element>(
            &self,
            tensor: &'a Tensor<T, Self>,
        ) -> Result<ArrayViewD<'a, T>> {
            // ndarray refuses an empty shape whose other axes overflow.
            ArrayViewD::from_shape(tensor.shape(), self.as_slice(tensor))
                .map_err(|_| Error::SizeOverflow { shape: tensor.shape().into() })
        }

        /// # Safety
        ///
        /// `first` is the element at index 0 of an array that outlives the view.
        unsafe fn view_around<T: Element>(
            &self,
            first: *const T,
            shape: &[usize],
            strides: &[isize],
        ) -> Result<View<'_, T, Self>> {
            let (low, high) = Layout::new(shape, strides, 0)?.extent().unwrap_or_default();
            let layout = Layout::new(shape, strides, low.unsigned_abs())?;
            let (base, len) = (first.wrapping_offset(low) as Address, high.abs_diff(low) + 1);
            // SAFETY: the caller's promise; no operation touches the gaps between elements.
            unsafe { View::from_raw(self.default_stream(), None, base, len, layout) }
        }
    }
}
