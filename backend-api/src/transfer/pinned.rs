//! Copies that outlive their call, and so own their host memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use crate::backend::{Address, Block};
use crate::runtime::Owner;
use crate::view::sealed::Operand;
use crate::{
    Allocator, AsView, Completion, Device, Element, Error, Event, Layout, Result, StreamHandle,
    Tensor, TransferManager,
};

/// Host memory that the device copies to and from while the host goes on. It is a slice, as fast
/// to read as any other, and its memory is kept for reuse when it is dropped.
pub struct PinnedBuffer<T, D: Device> {
    block: Option<<D::Allocator as Allocator>::Pinned>,
    len: usize,
    home: StreamHandle<D>,
    element: PhantomData<T>,
}

impl<T: Element, D: Device> PinnedBuffer<T, D> {
    fn unwritten(stream: &StreamHandle<D>, len: usize) -> Result<Self> {
        let requested_bytes = Layout::dense([len])?.bytes(size_of::<T>())?;
        let allocate = |allocator: &D::Allocator| allocator.allocate_pinned(requested_bytes.max(1));
        let block = stream.shared().allocate_or_trim(allocate)?;
        let block = block.ok_or(Error::OutOfHostMemory { requested_bytes })?;
        Ok(Self { block: Some(block), len, home: stream.clone(), element: PhantomData })
    }

    fn address(&self) -> Address {
        self.block.as_ref().expect("only `drop` takes the block").address()
    }

    fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }
}

impl<T: Element, D: Device> Deref for PinnedBuffer<T, D> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: users only get buffers that were written in full and that no copy is using.
        unsafe { std::slice::from_raw_parts(self.address() as *const T, self.len) }
    }
}

impl<T: Element, D: Device> DerefMut for PinnedBuffer<T, D> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and the block is this buffer's alone.
        unsafe { std::slice::from_raw_parts_mut(self.address() as *mut T, self.len) }
    }
}

impl<T, D: Device> Drop for PinnedBuffer<T, D> {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            // SAFETY: the block is this allocator's, and a `Transfer` keeps it while a copy runs.
            unsafe { self.home.shared().allocator.free_pinned(block) }
        }
    }
}

impl<T: Element, D: Device> fmt::Debug for PinnedBuffer<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PinnedBuffer {}[{}]", T::DTYPE, self.len)
    }
}

/// A copy in flight. Waiting for it, or `.await`ing it, gives its [`PinnedBuffer`].
/// If it is dropped, the copy goes on and the buffer is freed afterwards.
///
/// ```
/// use backend_api::prelude::*;
///
/// let device = backend_cpu::Cpu::new();
/// let streams = &device.stream_groups()[0];
/// let mut batch = streams.host_to_device.pinned::<f32>(4)?;
/// batch[2] = 1.0;
///
/// let (tensor, upload) = streams.host_to_device.upload_async(batch, [2, 2])?;
/// let rows = tensor.argwhere::<i64>(&streams.compute)?;
/// let download = streams.device_to_host.download_async(&rows)?;
///
/// let _reusable = upload.wait()?;
/// assert_eq!(*download.wait()?, [1, 0]);
/// # Ok::<(), Error>(())
/// ```
pub struct Transfer<T: Element, D: Device> {
    buffer: Option<PinnedBuffer<T, D>>,
    completion: Completion<D>,
    is_download: bool,
}

impl<T: Element, D: Device> Transfer<T, D> {
    /// Holds `buffer` until the copy that `queued` reports has ended.
    fn new(
        stream: &StreamHandle<D>,
        buffer: PinnedBuffer<T, D>,
        is_download: bool,
        queued: Result<()>,
    ) -> Result<Self> {
        // The event is recorded at once, so that users of this batch do not wait for the next.
        let event = queued.and_then(|()| Event::untimed(stream)).inspect_err(|_| {
            // The copy may still be running. If this fails too, the stream runs no more.
            let _ = stream.synchronize();
        })?;
        Ok(Self { buffer: Some(buffer), completion: event.into_future(), is_download })
    }

    /// Whether the copy has ended, or its failure. Never blocks.
    pub fn is_complete(&self) -> Result<bool> {
        self.completion.event.is_complete()
    }

    /// Blocks until the copy has ended.
    pub fn wait(mut self) -> Result<PinnedBuffer<T, D>> {
        self.completion.event.wait()?;
        Ok(self.finish())
    }

    fn finish(&mut self) -> PinnedBuffer<T, D> {
        let buffer = self.buffer.take().expect("a finished transfer was polled again");
        if self.is_download {
            // SAFETY: the copy has ended, and wrote all of these bytes.
            T::DTYPE.make_valid(unsafe {
                std::slice::from_raw_parts_mut(buffer.address() as *mut u8, buffer.bytes())
            });
        }
        buffer
    }
}

impl<T: Element, D: Device> Unpin for Transfer<T, D> {}

impl<T: Element, D: Device> Future for Transfer<T, D> {
    type Output = Result<PinnedBuffer<T, D>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(Pin::new(&mut self.completion).poll(context))?;
        Poll::Ready(Ok(self.finish()))
    }
}

impl<T: Element, D: Device> Drop for Transfer<T, D> {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take()
            && self.is_complete() == Ok(false)
        {
            self.completion.event.on_complete(move |_| drop(buffer));
        }
    }
}

impl<T: Element, D: Device> fmt::Debug for Transfer<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transfer of {:?}", self.buffer)
    }
}

impl<D: TransferManager> StreamHandle<D> {
    /// A pinned buffer of `len` zeros.
    pub fn pinned<T: Element>(&self, len: usize) -> Result<PinnedBuffer<T, D>> {
        let buffer = PinnedBuffer::unwritten(self, len)?;
        // SAFETY: the block holds this many bytes, and zero is valid for every element type.
        unsafe { (buffer.address() as *mut u8).write_bytes(0, buffer.bytes()) };
        Ok(buffer)
    }

    /// Queues a copy of `buffer` to a new tensor, which can be used at once on any stream.
    pub fn upload_async<T: Element>(
        &self,
        buffer: PinnedBuffer<T, D>,
        shape: impl AsRef<[usize]>,
    ) -> Result<(Tensor<T, D>, Transfer<T, D>)> {
        let layout = Layout::dense(shape)?;
        layout.check_len(buffer.len)?;
        let tensor = Tensor::unwritten(self, layout)?;
        let (from, to) = (buffer.address(), tensor.address());
        let queued = self.copy_pinned(&[], &[tensor.raw().owner], from, to, buffer.bytes());
        Ok((tensor, Transfer::new(self, buffer, false, queued)?))
    }

    /// Queues a copy of `view`, in row-major order, to a new pinned buffer.
    pub fn download_async<T: Element>(&self, view: &impl AsView<T, D>) -> Result<Transfer<T, D>> {
        let buffer = PinnedBuffer::unwritten(self, view.len())?;
        let queued = self.read_densely(view.raw(), |owner, from| {
            self.copy_pinned(&[owner], &[], from, buffer.address(), buffer.bytes())
        });
        Transfer::new(self, buffer, true, queued)
    }

    /// Queues a copy between an operand and a buffer that goes into a [`Transfer`] next.
    fn copy_pinned(
        &self,
        reads: &[Owner<'_, D>],
        writes: &[Owner<'_, D>],
        from: Address,
        to: Address,
        bytes: usize,
    ) -> Result<()> {
        let _span = tracing::trace_span!("copy_pinned", bytes).entered();
        self.submit(reads, writes, |stream| match bytes {
            0 => Ok(()),
            // SAFETY: `submit` orders the device's end, and the transfer holds the host's.
            _ => unsafe { D::copy_across(stream, stream, from, to, bytes) },
        })
    }
}
