//! The hook by which users' own kernels join the ordering.

use smallvec::SmallVec;

use super::{Owner, StreamHandle};
use crate::backend::Address;
use crate::plan::{Array, Walk};
use crate::{DType, Device, Result, Stream};

/// Memory that a user's kernel reads. Views, selections, argument arrays and shaped buffers make one
/// with `as_input`.
pub struct Input<'a, D: Device> {
    pub(crate) owner: Owner<'a, D>,
    pub(crate) address: Address,
}

/// Memory that a user's kernel writes, and may read. Made with `as_output`.
pub struct Output<'a, D: Device> {
    memory: Input<'a, D>,
    /// The bools in it, if Rust can borrow them in place.
    bools: Vec<Walk<1>>,
}

impl<'a, D: Device> Output<'a, D> {
    /// The caller borrows the memory, which holds `arrays`, exclusively.
    pub(crate) fn new<'b>(
        memory: Input<'a, D>,
        arrays: impl IntoIterator<Item = Array<'b>>,
    ) -> Self {
        let in_place = |array: &Array<'_>| !D::Stream::QUEUED && array.dtype == DType::Bool;
        Self { memory, bools: arrays.into_iter().filter(in_place).map(Array::walk).collect() }
    }
}

impl<D: Device> Drop for Output<'_, D> {
    fn drop(&mut self) {
        for bools in &self.bools {
            bools.for_each_row(0..bools.len(), |first, len| {
                for i in 0..len {
                    let byte = bools.inner().advance(first, i as isize)[0] as *mut u8;
                    // SAFETY: the backend is not queued, so this is a host pointer into the
                    // initialised memory that `self` borrows exclusively.
                    unsafe { *byte = (*byte).min(1) };
                }
            });
        }
    }
}

/// What a user's kernel is launched with.
#[non_exhaustive]
pub struct Launch<'a, D: Device> {
    /// The backend's stream.
    pub stream: &'a D::Stream,
    /// The address of each input: for a view, that of its element at index 0.
    pub inputs: &'a [Address],
    /// The address of each output.
    pub outputs: &'a [Address],
}

impl<D: Device> StreamHandle<D> {
    /// Runs `queue`, which queues the user's own work on the backend's stream, ordered like any
    /// operation that reads `inputs` and writes `outputs`. No lock is held meanwhile.
    ///
    /// A `bool` may be written as any byte: all but 0 are true.
    ///
    /// ```
    /// use backend_api::prelude::*;
    ///
    /// let device = backend_cpu::Cpu::new();
    /// let stream = device.default_stream();
    /// let input = stream.upload(&[21_u32], [])?;
    /// let mut output = stream.zeros::<u32>([])?;
    /// // SAFETY: on `Cpu` the addresses are host pointers, here each to one `u32`.
    /// unsafe {
    ///     stream.launch([input.as_input()], [output.as_output()], |launch| {
    ///         *(launch.outputs[0] as *mut u32) = 2 * *(launch.inputs[0] as *const u32);
    ///         Ok(())
    ///     })?;
    /// }
    /// assert_eq!(stream.download(&output)?, [42]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// The work is done, or queued on [`Launch::stream`], when `queue` returns. Of this library's
    /// memory it reads only the elements of the operands and writes only those of the outputs.
    pub unsafe fn launch<'a, R>(
        &self,
        inputs: impl IntoIterator<Item = Input<'a, D>>,
        outputs: impl IntoIterator<Item = Output<'a, D>>,
        queue: impl FnOnce(Launch<'_, D>) -> Result<R>,
    ) -> Result<R> {
        type Split<'a, D> = (SmallVec<[Owner<'a, D>; 8]>, SmallVec<[Address; 8]>);
        let _span = tracing::trace_span!("launch").entered();
        let held: SmallVec<[_; 4]> = outputs.into_iter().collect();
        let split = |memory: &Input<'a, D>| (memory.owner, memory.address);
        let (reads, inputs): Split<'a, D> = inputs.into_iter().map(|input| split(&input)).unzip();
        let (writes, outputs): Split<'a, D> = held.iter().map(|held| split(&held.memory)).unzip();
        self.submit(&reads, &writes, |stream| {
            queue(Launch { stream, inputs: &inputs, outputs: &outputs })
        })
    }
}
