//! Using cudarc's memory in place.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::sync::Arc;

use backend_api::backend::{Access, Foreign};
use backend_api::{Device, Element, Error, IntoLayout, Result, View, ViewMut};
use cudarc::driver::{
    self as safe, CudaSlice, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, SyncOnDrop, sys,
};

use crate::stream::shared_handle;
use crate::{Cuda, CudaEvent, CudaStream};

/// Device memory that cudarc owns: a `CudaSlice`, a `CudaView` or a `CudaViewMut`.
pub trait CudaMemory<T>: DevicePtr<T> + Sync + sealed::Sealed {}
impl<T, M: DevicePtr<T> + Sync + sealed::Sealed> CudaMemory<T> for M {}

mod sealed {
    /// `DevicePtr` is a safe trait, so only cudarc's own types are trusted with it.
    pub trait Sealed {}
}
impl<T> sealed::Sealed for CudaSlice<T> {}
impl<T> sealed::Sealed for CudaView<'_, T> {}
impl<T> sealed::Sealed for CudaViewMut<'_, T> {}

impl Cuda {
    /// Borrows cudarc's `memory` under a shape or any [`Layout`](backend_api::Layout) that stays
    /// inside it. Each operation on the view follows the earlier work on the memory's own stream,
    /// and that stream's later work, its freeing included, follows the operation.
    ///
    /// ```no_run
    /// use backend_api::prelude::*;
    /// use backend_cuda::{Cuda, cudarc::driver::CudaContext};
    ///
    /// let theirs = CudaContext::new(0)?.new_stream()?;
    /// let scores = theirs.clone_htod(&[0.1_f32, 0.9, 0.7, 0.2])?;
    ///
    /// let gpu = Cuda::adopt(theirs.context(), &Options::default())?;
    /// let stream = gpu.adopt_stream(&theirs)?;
    /// let hits = gpu.view(&scores, [2, 2])?.select(&stream, Predicate::gt(0.5))?;
    /// assert_eq!(hits.count()?, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn view<'a, T: Element, M: CudaMemory<T>>(
        &'a self,
        memory: &'a M,
        layout: impl IntoLayout,
    ) -> Result<View<'a, T, Self>> {
        // SAFETY: the wrappers are transparent.
        let lent = unsafe { &*std::ptr::from_ref(memory).cast::<Lent<Shared<T, M>>>() };
        self.view_of(memory, lent, layout)
    }

    /// As [`view`](Self::view), to write to. The layout must not overlap itself.
    pub fn view_mut<'a, T: Element, M: CudaMemory<T> + DevicePtrMut<T>>(
        &'a self,
        memory: &'a mut M,
        layout: impl IntoLayout,
    ) -> Result<ViewMut<'a, T, Self>> {
        // SAFETY: the wrappers are transparent, and the memory is borrowed exclusively.
        unsafe {
            let lent = &*std::ptr::from_mut(memory).cast::<Lent<Exclusive<T, M>>>();
            ViewMut::from_view(self.view_of(&*lent.0.0.get(), lent, layout)?)
        }
    }

    fn view_of<'a, T: Element>(
        &'a self,
        memory: &impl CudaMemory<T>,
        owner: &'a dyn Foreign<CudaStream>,
        layout: impl IntoLayout,
    ) -> Result<View<'a, T, Self>> {
        self.check_context(memory.stream().context())?;
        // cudarc would otherwise leave its context current in place of another library's.
        let _current = self.resources.context.enter()?;
        let (address, record_on_drop) = memory.device_ptr(memory.stream());
        std::mem::forget(record_on_drop);
        if !address.is_multiple_of(size_of::<T>() as u64) {
            return Err(Error::Misaligned { address, dtype: T::DTYPE });
        }
        // SAFETY: safe cudarc code only makes initialised memory; `owner` borrows and orders it.
        unsafe { View::from_raw(self.default_stream(), Some(owner), address, memory.len(), layout) }
    }
}

/// Makes `later` wait for the work now in `earlier`. Both are streams of `ours`'s context.
fn join(ours: &CudaStream, earlier: sys::CUstream, later: sys::CUstream) -> Result<()> {
    if earlier == later {
        return Ok(());
    }
    let event = CudaEvent::new(&ours.device.context, false)?;
    event.record(earlier).and_then(|()| event.hold(later))
}

/// Borrowed memory, as cudarc orders it.
trait Lender: Sync {
    fn stream(&self) -> Arc<safe::CudaStream>;

    /// Makes `stream` wait for the memory's other users. Dropping the guard makes it the last one.
    ///
    /// # Safety
    ///
    /// As for [`Foreign::acquire`].
    unsafe fn claim<'a>(&'a self, stream: &'a safe::CudaStream, access: Access) -> SyncOnDrop<'a>;
}

#[repr(transparent)]
struct Shared<T, M>(M, PhantomData<fn(T)>);

impl<T, M: CudaMemory<T>> Lender for Shared<T, M> {
    fn stream(&self) -> Arc<safe::CudaStream> {
        Arc::clone(self.0.stream())
    }

    unsafe fn claim<'a>(&'a self, stream: &'a safe::CudaStream, _: Access) -> SyncOnDrop<'a> {
        self.0.device_ptr(stream).1
    }
}

#[repr(transparent)]
struct Exclusive<T, M>(UnsafeCell<M>, PhantomData<fn(T)>);

// SAFETY: the memory is `Sync`, and is borrowed mutably only for a write, which is exclusive.
unsafe impl<T, M: Sync> Sync for Exclusive<T, M> {}

impl<T, M: CudaMemory<T> + DevicePtrMut<T>> Lender for Exclusive<T, M> {
    fn stream(&self) -> Arc<safe::CudaStream> {
        // SAFETY: the only mutable borrow is within one writer's call of `claim`.
        Arc::clone(unsafe { (*self.0.get()).stream() })
    }

    unsafe fn claim<'a>(&'a self, stream: &'a safe::CudaStream, access: Access) -> SyncOnDrop<'a> {
        // SAFETY: a writer holds the exclusive borrow of the view.
        unsafe {
            match access {
                Access::Read => (*self.0.get()).device_ptr(stream).1,
                Access::Write => (*self.0.get()).device_ptr_mut(stream).1,
            }
        }
    }
}

/// Orders our work as if it ran on the memory's own stream.
#[repr(transparent)]
struct Lent<L>(L);

impl<L: Lender> Foreign<CudaStream> for Lent<L> {
    unsafe fn acquire(&self, ours: &CudaStream, access: Access) -> Result<()> {
        let (theirs, _current) = (self.0.stream(), ours.enter()?);
        if shared_handle(&theirs) != ours.handle() {
            ours.enter_outside_capture("borrow from another stream")?;
        }
        // SAFETY: the caller's promise.
        std::mem::forget(unsafe { self.0.claim(&theirs, access) });
        join(ours, shared_handle(&theirs), ours.handle())
    }

    unsafe fn release(&self, ours: &CudaStream, access: Access) -> Result<()> {
        let (theirs, _current) = (self.0.stream(), ours.enter()?);
        join(ours, ours.handle(), shared_handle(&theirs))?;
        // SAFETY: the caller's promise.
        drop(unsafe { self.0.claim(&theirs, access) });
        Ok(())
    }
}
