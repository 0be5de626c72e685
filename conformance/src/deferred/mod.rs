//! A deliberately simple backend that defers all work until something waits, and then runs the
//! ready streams in a seeded order.
//!
//! It tests the shared ordering code on machines without a GPU: a wait that is missing shows as a
//! wrong result, and memory that is unwritten or freed holds [`POISON`]. It is also the worked example
//! for backend authors: this file has the device, `stream.rs` the queue, `memory.rs` allocation and
//! copies, and `operations.rs` each primitive as plain loops.

mod memory;
mod operations;
mod stream;

use std::sync::Arc;

use backend_api::backend::Runtime;
use backend_api::{Backend, Device, DeviceInfo, Options, Platform, Result};
pub use memory::{DeferredAllocator, HeapBlock, POISON};
pub use stream::{DeferredEvent, DeferredStream, Scheduler};

/// The deferred backend. Its memory is host memory.
pub struct Deferred {
    runtime: Runtime<Self>,
}

// SAFETY: there is one runtime, and every stream can use all host memory.
unsafe impl Device for Deferred {
    type Stream = DeferredStream;
    type Allocator = DeferredAllocator;

    /// Two devices, so that choosing among them can be tested.
    fn discover() -> Result<Vec<DeviceInfo>> {
        let describe = |ordinal| DeviceInfo {
            name: "deferred".into(),
            platform: Platform("deferred"),
            ordinal,
            memory_bytes: 1 << 30,
            ..DeviceInfo::default()
        };
        Ok(vec![describe(0), describe(1)])
    }

    fn create(info: DeviceInfo, options: &Options) -> Result<Self> {
        let scheduler = Arc::new(Scheduler::new(info.ordinal as u64));
        let create_stream = move || Ok(DeferredStream::new(&scheduler));
        Ok(Self {
            runtime: Runtime::new(info, options, DeferredAllocator::default(), create_stream)?,
        })
    }

    fn runtime(&self) -> &Runtime<Self> {
        &self.runtime
    }
}

impl Backend for Deferred {}
