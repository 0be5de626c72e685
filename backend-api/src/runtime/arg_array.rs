//! A table of any length as one kernel argument.

use bytemuck::Pod;

use super::{Buffer, Input, StreamHandle};
use crate::backend::{Address, Piece};
use crate::{Device, Result, TransferManager};

/// Plain values for a kernel. Up to `N` travel inside its arguments; more go through pinned memory
/// to a device buffer, which is freed after the kernels that were launched with it.
///
/// It is made from all of its values at once and never changes, so no slot can be unset.
///
/// ```
/// use backend_api::{ArgArray, prelude::*};
///
/// let device = backend_cpu::Cpu::new();
/// let stream = device.default_stream();
/// let sizes = ArgArray::<u64, _>::new(stream, &[3; 300])?;
/// // SAFETY: the array is an input, and on `Cpu` the kernel runs on the host.
/// let sum: u64 = unsafe {
///     stream.launch([sizes.as_input()], [], |_| Ok(sizes.param().as_slice().iter().sum()))?
/// };
/// assert_eq!(sum, 900);
/// # Ok::<(), Error>(())
/// ```
pub struct ArgArray<T, D: Device, const N: usize = 8> {
    param: ArgArrayParam<T, N>,
    spilled: Buffer<D>,
}

/// An [`ArgArray`] as a kernel takes it, by value. `arg_array.cuh` in `kernels` is its C++ twin.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ArgArrayParam<T, const N: usize = 8> {
    len: u64,
    spilled: Address,
    inline: [T; N],
}

impl<T: Pod, D: TransferManager, const N: usize> ArgArray<T, D, N> {
    /// Takes `values`, and queues their upload if there are more than `N`.
    pub fn new(stream: &StreamHandle<D>, values: &[T]) -> Result<Self> {
        const { assert!(align_of::<T>() <= 16, "device memory is aligned to 16 bytes") };
        let mut inline = [T::zeroed(); N];
        let mut spill: &[u8] = &[];
        match inline.get_mut(..values.len()) {
            Some(slots) => slots.copy_from_slice(values),
            None => spill = bytemuck::cast_slice(values),
        }
        let spilled = Buffer::new(stream, spill.len())?;
        // SAFETY: the buffer is new and as large as the piece, which is borrowed.
        unsafe { stream.copy_in(&[Piece::reading(spill, 0)], spilled.owner(), spilled.address())? };
        let param = ArgArrayParam { len: values.len() as u64, spilled: spilled.address(), inline };
        Ok(Self { param, spilled })
    }

    /// What to pass to the kernel.
    pub fn param(&self) -> &ArgArrayParam<T, N> {
        &self.param
    }

    /// What to list among the inputs of the [launch](StreamHandle::launch).
    pub fn as_input(&self) -> Input<'_, D> {
        Input { owner: self.spilled.owner(), address: self.spilled.address() }
    }
}

impl<T, const N: usize> ArgArrayParam<T, N> {
    /// The values, for a kernel that runs on the host.
    ///
    /// # Safety
    ///
    /// The device's addresses are host pointers, and the caller is work that was launched with
    /// the array as an input.
    pub unsafe fn as_slice(&self) -> &[T] {
        let len = self.len as usize;
        // SAFETY: more than `N` values were uploaded, and the launch waited for that.
        let spilled = || unsafe { std::slice::from_raw_parts(self.spilled as *const T, len) };
        self.inline.get(..len).unwrap_or_else(spilled)
    }
}
