//! The deferred backend with one fault put in.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use backend_api::backend::{Address, Piece, Pieces, Runtime};
use backend_api::prelude::*;
use backend_api::{Allocator, DeviceInfo, Stream, Wait};
use conformance::deferred::{
    Deferred, DeferredAllocator, DeferredEvent, DeferredStream, HeapBlock, Scheduler,
};
use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    None,
    DroppedTail,
    RowsOutOfOrder,
    NegativeZeroCounted,
    SubnormalsFlushed,
    ImaginaryPartIgnored,
    ZeroMultipleAsOne,
    IgnoredStrides,
    UnwrittenOutput,
    MissingWait,
    EarlyReuse,
    WrongTupleTable,
    LostFeedItem,
}

pub(crate) struct Faulty {
    runtime: Runtime<Self>,
    fault: Fault,
    fed: AtomicUsize,
    /// How many more allocations succeed.
    pub allocations_left: Arc<AtomicUsize>,
}

pub(crate) struct FaultyStream {
    pub inner: DeferredStream,
    pub fault: Fault,
    /// The events that it has recorded, and those that it has waited for.
    pub records: AtomicUsize,
    pub waits: AtomicUsize,
    /// Keeps freed blocks until the last stream has ended, so that a fault is only a wrong result.
    quarantine: Arc<Mutex<Vec<HeapBlock>>>,
}

pub(crate) struct FaultyAllocator {
    inner: DeferredAllocator,
    left: Arc<AtomicUsize>,
    quarantine: Arc<Mutex<Vec<HeapBlock>>>,
}

impl Faulty {
    pub(crate) fn new(fault: Fault, options: &Options) -> Result<Self> {
        let (scheduler, quarantine) = (Arc::new(Scheduler::new(0)), Arc::default());
        let allocations_left = Arc::new(AtomicUsize::new(usize::MAX));
        let allocator = FaultyAllocator {
            inner: DeferredAllocator::default(),
            left: Arc::clone(&allocations_left),
            quarantine: Arc::clone(&quarantine),
        };
        let stream = move || {
            let (inner, quarantine) = (DeferredStream::new(&scheduler), Arc::clone(&quarantine));
            Ok(FaultyStream { inner, fault, records: 0.into(), waits: 0.into(), quarantine })
        };
        let runtime = Runtime::new(Self::discover()?.remove(0), options, allocator, stream)?;
        Ok(Self { runtime, fault, fed: AtomicUsize::new(0), allocations_left })
    }
}

// SAFETY: as for `Deferred`. The faults break the traits' promises on purpose, here and below, but
// touch only memory that is still allocated.
unsafe impl Device for Faulty {
    type Stream = FaultyStream;
    type Allocator = FaultyAllocator;

    fn discover() -> Result<Vec<DeviceInfo>> {
        Deferred::discover()
    }

    fn create(_: DeviceInfo, options: &Options) -> Result<Self> {
        Self::new(Fault::None, options)
    }

    fn runtime(&self) -> &Runtime<Self> {
        &self.runtime
    }
}

impl Backend for Faulty {}

// SAFETY: see `Device`.
unsafe impl Stream for FaultyStream {
    const QUEUED: bool = true;
    type Event = DeferredEvent;

    fn record(&self, timed: bool) -> Result<DeferredEvent> {
        self.records.fetch_add(1, Relaxed);
        self.inner.record(timed)
    }

    fn wait(&self, event: &DeferredEvent) -> Result<()> {
        self.waits.fetch_add(1, Relaxed);
        if self.fault == Fault::MissingWait { Ok(()) } else { self.inner.wait(event) }
    }

    fn synchronize(&self) -> Result<()> {
        self.inner.synchronize()
    }
}

impl FaultyAllocator {
    fn may_allocate(&self) -> bool {
        self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }
}

// SAFETY: see `Device`.
unsafe impl Allocator for FaultyAllocator {
    type Stream = FaultyStream;
    type Block = HeapBlock;
    type Pinned = HeapBlock;

    fn allocate(&self, stream: &FaultyStream, bytes: usize) -> Result<Option<HeapBlock>> {
        if self.may_allocate() { self.inner.allocate(&stream.inner, bytes) } else { Ok(None) }
    }

    unsafe fn free(&self, stream: &FaultyStream, mut block: HeapBlock) {
        match stream.fault {
            Fault::EarlyReuse | Fault::MissingWait => {
                if stream.fault == Fault::EarlyReuse {
                    block.poison();
                }
                stream.quarantine.lock().push(block);
            }
            // SAFETY: the caller's promise.
            _ => unsafe { self.inner.free(&stream.inner, block) },
        }
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<HeapBlock>> {
        if self.may_allocate() { self.inner.allocate_pinned(bytes) } else { Ok(None) }
    }

    unsafe fn free_pinned(&self, block: HeapBlock) {
        self.quarantine.lock().push(block);
    }

    fn reserved_bytes(&self) -> Result<usize> {
        self.inner.reserved_bytes()
    }

    fn trim(&self, _: &[&FaultyStream]) -> Result<()> {
        Ok(())
    }
}

// SAFETY: see `Device`.
unsafe impl TransferManager for Faulty {
    unsafe fn copy_in(stream: &FaultyStream, host: Pieces<'_>, device: Address) -> Result<()> {
        // SAFETY: the caller's promise; a tuple's table is the first of several pieces.
        unsafe {
            Deferred::copy_in(&stream.inner, host, device)?;
            if let (Fault::WrongTupleTable, [table @ Piece { bytes: 16.., .. }, _, ..]) =
                (stream.fault, host.0)
            {
                Deferred::copy_in(
                    &stream.inner,
                    Pieces(&[Piece { offset: 8, bytes: 8, ..*table }]),
                    device,
                )?;
            }
        }
        Ok(())
    }

    unsafe fn copy_out(stream: &FaultyStream, device: Address, host: Pieces<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { Deferred::copy_out(&stream.inner, device, host) }
    }

    unsafe fn copy_across(
        stream: &FaultyStream,
        owner: &FaultyStream,
        from: Address,
        to: Address,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { Deferred::copy_across(&stream.inner, &owner.inner, from, to, bytes) }
    }

    unsafe fn zero(stream: &FaultyStream, device: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { Deferred::zero(&stream.inner, device, bytes) }
    }

    fn infeed_literal(&self, literal: &Literal, _: Wait) -> Result<()> {
        let item = self.default_stream().upload_literal(literal)?;
        if self.fault == Fault::LostFeedItem && self.fed.fetch_add(1, Relaxed) % 20 == 19 {
            return Ok(());
        }
        Ok(self.infeed().try_send(item)?)
    }
}
