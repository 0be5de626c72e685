//! The copy primitives, and the device-wide transfers built on them.

use std::ops::Range;

use super::{Address, Tile};
use crate::{ArrayShape, Feed, Literal, Result, ShapeTree, Undelivered, Wait};

/// The device can copy in, out and across. Most transfers are methods of
/// [`StreamHandle`](crate::StreamHandle); the feeds are here.
///
/// `Tile<u8>` comes with it, since a tile by ones is the copy that rearranges a view.
///
/// ```
/// use backend_api::{Wait, prelude::*};
///
/// let device = backend_cpu::Cpu::new();
/// let batch = Literal::from(vec![1.5_f32, 2.5]);
/// device.infeed_literal(&batch, Wait::Forever)?;
///
/// // The consumer takes buffers that are already on the device, and passes its results on.
/// let buffer = device.infeed().recv()?;
/// device.outfeed().send(buffer)?;
///
/// assert_eq!(device.outfeed_literal(&batch.shape(), Wait::Forever)?, batch);
/// # Ok::<(), Error>(())
/// ```
///
/// # Safety
///
/// Each primitive writes all of its destination and nothing else, and is done with host memory
/// when it says so, even if it fails.
#[diagnostic::on_unimplemented(note = "add the bound `TransferManager` to `{Self}`")]
pub unsafe trait TransferManager: Tile<u8> {
    /// Queues a copy of host memory to `device`, and is done with the host memory on return.
    /// It may overwrite the gaps between the pieces.
    ///
    /// # Safety
    ///
    /// See the [module](super). The pieces are readable.
    unsafe fn copy_in(stream: &Self::Stream, host: Pieces<'_>, device: Address) -> Result<()>;

    /// Copies from `device` to host memory in stream order, and blocks until that is done.
    ///
    /// # Safety
    ///
    /// See the [module](super). The pieces are writable.
    unsafe fn copy_out(stream: &Self::Stream, device: Address, host: Pieces<'_>) -> Result<()>;

    /// Queues a copy whose ends are each device memory or pinned memory. The source is from the
    /// allocator of `owner`'s device, which may be another than `stream`'s.
    ///
    /// # Safety
    ///
    /// See the [module](super). Pinned memory stays alive and untouched until the copy has ended.
    unsafe fn copy_across(
        stream: &Self::Stream,
        owner: &Self::Stream,
        source: Address,
        destination: Address,
        bytes: usize,
    ) -> Result<()>;

    /// Queues the zeroing of device memory.
    ///
    /// # Safety
    ///
    /// See the [module](super).
    unsafe fn zero(stream: &Self::Stream, device: Address, bytes: usize) -> Result<()>;

    /// The queue from the host to the code that drives the device.
    fn infeed(&self) -> Feed<Self> {
        self.runtime().feeds.lock().infeed.clone()
    }

    /// The queue from the code that drives the device to the host.
    fn outfeed(&self) -> Feed<Self> {
        self.runtime().feeds.lock().outfeed.clone()
    }

    /// Uploads `literal` and sends it to the [infeed](Self::infeed).
    fn infeed_literal(&self, literal: &Literal, wait: Wait) -> Result<()> {
        let stream = &self.stream_groups()[0].host_to_device;
        Ok(self.infeed().send_within(stream.upload_literal(literal)?, wait)?)
    }

    /// Uploads the bytes of one array and sends it to the [infeed](Self::infeed).
    fn infeed_bytes(&self, bytes: &[u8], shape: &ArrayShape, wait: Wait) -> Result<()> {
        let stream = &self.stream_groups()[0].host_to_device;
        Ok(self.infeed().send_within(stream.upload_bytes(bytes, shape)?, wait)?)
    }

    /// Downloads the next item of the [outfeed](Self::outfeed), in the layouts of `shape`.
    /// An item that has another shape, or cannot be downloaded, stays first in the feed.
    fn outfeed_literal(&self, shape: &ShapeTree, wait: Wait) -> Result<Literal> {
        let stream = &self.stream_groups()[0].device_to_host;
        let feed = self.outfeed();
        let buffer = feed.recv_if(wait, |buffer| buffer.shape().check_alike(shape))?;
        stream.download_literal_as(&buffer, shape).inspect_err(|_| feed.put_back(buffer))
    }

    /// Drains the streams, closes and renews the feeds, and [trims](super::Device::trim) memory.
    /// Tensors stay valid. Returns the items that were still in the feeds.
    fn reset(&self) -> Result<Undelivered<Self>> {
        self.trim()?;
        Ok(self.runtime().feeds.lock().renew())
    }
}

/// A stretch of host memory, and its place in a block of device memory.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    /// The host memory.
    pub host: *mut u8,
    /// How far into the device block it belongs.
    pub offset: usize,
    /// Its size.
    pub bytes: usize,
}

// SAFETY: a piece only names memory; whoever copies it is given the right to by an unsafe call.
unsafe impl Sync for Piece {}

impl Piece {
    /// A piece that is only read.
    pub fn reading(bytes: &[u8], offset: usize) -> Self {
        Self { host: bytes.as_ptr().cast_mut(), offset, bytes: bytes.len() }
    }
}

/// The host side of one copy: pieces that do not overlap, in the order of their offsets.
/// A tuple of many small leaves is one copy of many pieces.
#[derive(Clone, Copy, Debug)]
pub struct Pieces<'a>(pub &'a [Piece]);

impl<'a> Pieces<'a> {
    /// The offsets from the start of the first piece to the end of the last.
    pub fn span(self) -> Range<usize> {
        let ends = self.0.first().zip(self.0.last());
        ends.map_or(0..0, |(first, last)| first.offset..last.offset + last.bytes)
    }

    /// The parts of the pieces whose offsets lie in `range`.
    pub fn within(self, range: Range<usize>) -> impl Iterator<Item = Piece> + 'a {
        let first = self.0.partition_point(|piece| piece.offset + piece.bytes <= range.start);
        self.0[first..].iter().take_while(move |piece| piece.offset < range.end).map(move |piece| {
            let offset = piece.offset.max(range.start);
            let bytes = (piece.offset + piece.bytes).min(range.end) - offset;
            Piece { host: piece.host.wrapping_add(offset - piece.offset), offset, bytes }
        })
    }
}
