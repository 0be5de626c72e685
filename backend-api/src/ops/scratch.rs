//! Temporary storage that the caller can supply.

use std::fmt;

use crate::runtime::Buffer;
use crate::{Device, Error, Result, StreamHandle};

/// Opaque temporary storage. Calls that are given it allocate nothing, so they can be captured in a
/// CUDA graph.
///
/// ```
/// use backend_api::prelude::*;
///
/// let device = backend_cpu::Cpu::new();
/// let stream = device.default_stream();
/// let mask = stream.upload(&[false, true, true], [3])?;
///
/// let mut scratch = Scratch::new(stream, mask.select_scratch_bytes(&Predicate::Nonzero)?)?;
/// let selection = mask.select_in(stream, Predicate::Nonzero, &mut scratch)?;
/// assert_eq!(stream.download(&selection.flatnonzero::<u32>(stream)?)?, [1, 2]);
/// # Ok::<(), Error>(())
/// ```
pub struct Scratch<D: Device>(Buffer<D>);

impl<D: Device> Scratch<D> {
    /// Allocates `bytes` of it.
    pub fn new(stream: &StreamHandle<D>, bytes: usize) -> Result<Self> {
        Buffer::new(stream, bytes).map(Self)
    }

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }
}

impl<D: Device> fmt::Debug for Scratch<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scratch of {} bytes", self.bytes())
    }
}

/// One call's exclusive hold on temporary storage.
pub(super) enum Lease<'a, D: Device> {
    Own(Buffer<D>),
    Lent(&'a Buffer<D>),
}

impl<'a, D: Device> Lease<'a, D> {
    /// Borrows the caller's `scratch`, or allocates if there is none.
    pub(super) fn new(
        stream: &StreamHandle<D>,
        needed_bytes: usize,
        scratch: Option<&'a mut Scratch<D>>,
    ) -> Result<Self> {
        match scratch {
            None => Buffer::new(stream, needed_bytes).map(Self::Own),
            Some(scratch) if scratch.bytes() >= needed_bytes => Ok(Self::Lent(&scratch.0)),
            Some(short) => Err(Error::ScratchTooSmall { needed_bytes, found_bytes: short.bytes() }),
        }
    }

    pub(super) fn buffer(&self) -> &Buffer<D> {
        match self {
            Self::Own(buffer) => buffer,
            Self::Lent(buffer) => buffer,
        }
    }
}
