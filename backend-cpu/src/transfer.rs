//! Copies, on as many threads as their size merits.

use backend_api::backend::{Address, Piece, Pieces};
use backend_api::{Result, TransferManager};
use fearless_simd::dispatch;

use crate::simd::LINE;
use crate::{Cpu, CpuStream};

/// Copies each piece between the source and destination that `ends` gives it.
///
/// # Safety
///
/// The ends are valid for [`std::ptr::copy_nonoverlapping`].
unsafe fn copy_pieces(
    stream: &CpuStream,
    pieces: Pieces<'_>,
    ends: impl Fn(Piece) -> [Address; 2] + Sync,
) {
    let span = pieces.span();
    let stores = stream.stores_for(span.len());
    stream.split(span.len().div_ceil(LINE), 2 * span.len(), |lines| {
        for piece in pieces.within(span.start + lines.start * LINE..span.start + lines.end * LINE) {
            let [from, to] = ends(piece);
            // SAFETY: the caller's promise; the tasks take disjoint parts.
            dispatch!(stream.level, simd => unsafe { stores.copy(simd, from, to, piece.bytes) });
        }
        stores.finish();
    });
}

// SAFETY: each copy is complete when it returns, and touches only its two ends.
unsafe impl TransferManager for Cpu {
    unsafe fn copy_in(stream: &CpuStream, host: Pieces<'_>, device: Address) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { copy_pieces(stream, host, |p| [p.host as Address, device + p.offset as Address]) };
        Ok(())
    }

    unsafe fn copy_out(stream: &CpuStream, device: Address, host: Pieces<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { copy_pieces(stream, host, |p| [device + p.offset as Address, p.host as Address]) };
        Ok(())
    }

    unsafe fn copy_across(
        stream: &CpuStream,
        _: &CpuStream,
        source: Address,
        destination: Address,
        bytes: usize,
    ) -> Result<()> {
        let piece = Piece { host: source as *mut u8, offset: 0, bytes };
        // SAFETY: the caller's promise; all of this device's memory is host memory.
        unsafe { Self::copy_in(stream, Pieces(&[piece]), destination) }
    }

    unsafe fn zero(stream: &CpuStream, device: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise; the tasks take disjoint parts.
        stream.split(bytes, bytes, |part| unsafe {
            (device as *mut u8).add(part.start).write_bytes(0, part.len());
        });
        Ok(())
    }
}
