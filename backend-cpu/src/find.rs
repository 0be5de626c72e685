//! Both of Where's passes at once, on so few elements that their hits can be listed on the stack.

use backend_api::backend::Address;
use backend_api::plan::FindPlan;
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u8x64};

use crate::CpuStream;
use crate::list::{SPARSE, SPILL, list_dense, list_sparse};
use crate::select::Tester;
use crate::simd::{LINE, Staging, Stores, store};
use crate::stream::SHARING_BYTES;
use crate::write::Series;

/// The most input. A bad guess tests it twice, so it should stay in the first cache.
pub(crate) const MAX_BYTES: usize = 16 << 10;

/// Up to this many, dividing for each is quicker than setting up a [`Series`].
const FEW_COORDINATES: usize = 32;

/// # Safety
///
/// As for [`Select::find`](backend_api::Select::find).
pub(crate) unsafe fn find(stream: &CpuStream, plan: &FindPlan<'_>) -> Option<usize> {
    if plan.rows * plan.row_bytes() >= SHARING_BYTES {
        return None;
    }
    let (mut bits, mut list) =
        (Staging::<{ MAX_BYTES / 8 }>::new(), Staging::<{ 2 * (MAX_BYTES + SPILL) }>::new());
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
                let end = if count <= plan.len / SPARSE {
                    list_sparse(simd, words, list)
                } else {
                    list_dense(simd, &words[..plan.len.div_ceil(64)], 0, list)
                };
                let positions = std::slice::from_raw_parts(list as *const u16, count);
                if count * plan.shape.len() <= FEW_COORDINATES {
                    write_one_by_one(plan, positions);
                    return Some(count);
                }
                store(end, u8x64::splat(simd, 0));
                Series::of_table(plan.shape, plan.index_bytes, plan.output)
                    .write(simd, 0, 0, positions, Stores::Cached);
            }
        }
        Some(count)
    })
}

/// # Safety
///
/// The plan's table has a row for each position.
#[inline(always)]
unsafe fn write_one_by_one(plan: &FindPlan<'_>, positions: &[u16]) {
    let mut address = plan.output + (positions.len() * plan.row_bytes()) as Address;
    let mut put = |coordinate: u16| {
        address -= plan.index_bytes as Address;
        // SAFETY: the caller's promise.
        unsafe {
            match plan.index_bytes {
                4 => (address as *mut u32).write(coordinate.into()),
                _ => (address as *mut u64).write(coordinate.into()),
            }
        }
    };
    for mut element in positions.iter().rev().copied() {
        for &size in plan.shape[1..].iter().rev() {
            put(element % size as u16);
            element /= size as u16;
        }
        put(element);
    }
}
