//! Launching the count of hits before evenly spaced elements.

use backend_api::Result;
use backend_api::plan::OffsetsPlan;
use kernels::{Offsets, THREADS};

use crate::{CudaStream, scratch};

/// # Safety
///
/// As for [`backend_api::Where::offsets`].
pub(crate) unsafe fn write(stream: &CudaStream, plan: &OffsetsPlan) -> Result<()> {
    let arguments = Offsets {
        scratch: scratch::carve(plan.selected).0,
        entries: plan.entries as u64,
        step: plan.step as u64,
        limit: plan.limit as u64,
        output: plan.output,
        stride: plan.stride as i64,
        index_bytes: plan.index_bytes as u32,
    };
    let blocks = plan.entries.div_ceil(THREADS).min(64 * stream.resident_blocks());
    // SAFETY: the caller's promise, and the kernel takes any grid.
    unsafe { stream.launch(kernels::offsets(), [blocks, 1], &arguments) }
}
