//! Both of Where's passes at once, on so few elements that their hits can be listed on the stack.

use backend_api::plan::FindPlan;
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u8x64};

use crate::CpuStream;
use crate::scratch::list_sparse;
use crate::select::Tester;
use crate::simd::{LINE, Staging, Stores, store};
use crate::write::Series;

/// The most input. A bad guess tests it twice, which beyond this costs more than a good one saves.
pub(crate) const MAX_BYTES: usize = 4096;

/// # Safety
///
/// As for [`Select::find`](backend_api::Select::find).
pub(crate) unsafe fn find(stream: &CpuStream, plan: &FindPlan<'_>) -> usize {
    let (mut bits, mut list) =
        (Staging::<{ MAX_BYTES / 8 }>::new(), Staging::<{ 2 * (MAX_BYTES + LINE) }>::new());
    let (bits, list) = (bits.address(), list.address());
    // SAFETY: the input is readable, and the test writes these lines, which fit the staging memory.
    let words = unsafe {
        Tester::of_dense(stream.level, plan).test(0..plan.len, bits);
        std::slice::from_raw_parts(bits as *const u64, plan.len.next_multiple_of(8 * LINE) / 64)
    };
    dispatch!(stream.level, simd => {
        let count = words.iter().map(|word| word.count_ones() as usize).sum();
        if (1..=plan.rows).contains(&count) {
            // SAFETY: the list has room for each element and a line after, and the table for each hit.
            unsafe {
                list_sparse(simd, words, list);
                store(list + 2 * count as u64, u8x64::splat(simd, 0));
                let positions = std::slice::from_raw_parts(list as *const u16, count);
                Series::of_table(plan.shape, plan.index_bytes, plan.output)
                    .write(simd, 0, 0, positions, Stores::Cached);
            }
        }
        count
    })
}
