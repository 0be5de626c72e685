//! The number of hits before evenly spaced elements.

use backend_api::plan::OffsetsPlan;
use fearless_simd::dispatch;

use crate::CpuStream;
use crate::scratch::Hits;

/// About the work of one offset, as bytes of memory traffic.
const ENTRY_COST_BYTES: usize = 64;

/// # Safety
///
/// As for [`backend_api::Where::offsets`].
pub(crate) unsafe fn write(stream: &CpuStream, plan: &OffsetsPlan) {
    // SAFETY: the caller's promise.
    let hits = unsafe { Hits::new(plan.selected) };
    let cost = plan.entries.saturating_mul(ENTRY_COST_BYTES + plan.step.min(1 << 15) / 8);
    stream.split(plan.entries, cost, |entries| {
        // The level is for its instruction that counts bits.
        dispatch!(stream.level, _simd => {
            let mut known = (0, 0);
            for entry in entries {
                known = (entry * plan.step, hits.before(entry * plan.step, known));
                let address = plan.output.wrapping_add_signed(entry as i64 * plan.stride as i64);
                let offset = known.1.min(plan.limit);
                // SAFETY: this entry is the output's and this task's.
                unsafe {
                    match plan.index_bytes {
                        4 => *(address as *mut u32) = offset as u32,
                        _ => *(address as *mut u64) = offset as u64,
                    }
                }
            }
        });
    });
}
