//! Where's first pass.

mod test;
mod transposed;

use std::ops::Range;

use backend_api::backend::Address;
use backend_api::plan::{Axis, FindPlan, SelectPlan, Selected, Test, Walk};
use backend_api::{DType, Element, Result, Select};
use fearless_simd::{Level, dispatch};

use crate::moves::copy_along;
use crate::scratch::{Hits, MAX_BLOCK_LEN, Scratch};
use crate::simd::{AHEAD_BYTES, LINE, Staging};
use crate::{Cpu, CpuStream, find};

/// The elements of a strided operand that are gathered at a time: few enough for the first cache.
const STAGED_LEN: usize = 1024;

// SAFETY: the pass writes only the scratch, `sum_counts` puts the total first, and `find` writes
// only rows that fit.
unsafe impl<T: Element> Select<T> for Cpu {
    type Receipt = ();

    fn select_scratch_bytes(dtype: DType, len: usize) -> usize {
        Scratch::bytes(dtype, len)
    }

    unsafe fn select(stream: &CpuStream, plan: &SelectPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { select(stream, plan) };
        Ok(())
    }

    unsafe fn count(_: &CpuStream, selected: Selected, (): ()) -> Result<usize> {
        // SAFETY: the pass ended during its call.
        Ok(unsafe { Hits::new(selected) }.count())
    }

    const MAX_FIND_LEN: usize = find::MAX_BYTES / size_of::<T>();

    unsafe fn find(stream: &CpuStream, plan: &FindPlan<'_>) -> Result<Option<usize>> {
        // SAFETY: the caller's promise.
        Ok(unsafe { find::find(stream, plan) })
    }
}

/// # Safety
///
/// As for [`Select::select`].
unsafe fn select(stream: &CpuStream, plan: &SelectPlan) {
    let scratch = Scratch::new(plan.selected());
    let stores = stream.stores_for(scratch.slots_bytes());
    let transposed = plan.transposed_axis();
    if let Some((axis, row_len)) = transposed {
        // SAFETY: the caller's promise.
        unsafe { transposed::test_into_slots(stream, plan, axis, row_len) };
    }
    let tester = Tester::new(stream.level, plan, plan.walk());
    stream.split(scratch.blocks(), scratch.len * tester.dtype.bytes(), |blocks| {
        let mut staged = Staging::<{ MAX_BLOCK_LEN / 8 }>::new();
        for block in blocks {
            // SAFETY: this task owns the block, and its bits fit the staging memory.
            unsafe {
                let bits = if transposed.is_some() {
                    scratch.slot(block)
                } else {
                    tester.test(scratch.elements(block), staged.address());
                    staged.address()
                };
                dispatch!(stream.level, simd => scratch.seal(simd, block, bits, stores));
            }
        }
        stores.finish();
    });
    // SAFETY: the tasks have sealed every block.
    unsafe { scratch.sum_counts() };
}

/// Tests any range of a walk's elements.
pub(crate) struct Tester {
    level: Level,
    dtype: DType,
    test: Test,
    input: Walk<1>,
    other: Option<Walk<1>>,
    /// How far from each line of input the one to prefetch lies, as a wrapping offset.
    ahead: Address,
}

impl Tester {
    fn new(level: Level, plan: &SelectPlan, walk: &Walk<2>) -> Self {
        let other = matches!(plan.test(), Test::Against(_)).then(|| walk.operand(1));
        Self {
            level,
            dtype: plan.selected().dtype,
            test: plan.test(),
            input: walk.operand(0),
            other,
            ahead: AHEAD_BYTES as Address,
        }
    }

    #[inline]
    pub(crate) fn of_dense(level: Level, plan: &FindPlan<'_>) -> Self {
        let axis = Axis { size: plan.len, strides: [plan.dtype.bytes() as isize] };
        let input = Walk::new([plan.input], [axis]);
        Self { level, dtype: plan.dtype, test: plan.test(), input, other: None, ahead: 0 }
    }

    /// Writes a bit for each of `elements`, and then zeros to the end of a line.
    ///
    /// # Safety
    ///
    /// The walk is readable, and `bits` is the start of a line with room for that.
    pub(crate) unsafe fn test(&self, elements: Range<usize>, bits: Address) {
        let width = self.dtype.bytes();
        let mut staging = [Staging::<{ STAGED_LEN * 16 }>::new(), Staging::new()];
        let [staged_input, staged_other] = staging.each_mut().map(Staging::address);
        let (mut next, mut words) = (elements.start, bits);
        while next < elements.end {
            let whole_words = (elements.end - next) / 64 * 64;
            let in_place = self
                .other
                .iter()
                .chain([&self.input])
                .map(|walk| contiguous_len(walk, next, width));
            let in_place = in_place.fold(whole_words, usize::min) / 64 * 64;
            let len =
                if in_place >= STAGED_LEN.min(whole_words).max(64) { in_place } else { STAGED_LEN };
            let part = next..elements.end.min(next + len);
            // SAFETY: each operand is whole words of elements, in place or staged.
            unsafe {
                let input = dense(&self.input, &part, width, staged_input);
                let other = self
                    .other
                    .as_ref()
                    .map_or(input, |walk| dense(walk, &part, width, staged_other));
                let word_count = part.len().div_ceil(64);
                test::words(self, [input, other], words as *mut u64, word_count);
                words += 8 * word_count as Address;
            }
            next = part.end;
        }
        // SAFETY: the last word was just written, and the caller gave room to the end of its line.
        unsafe {
            if !elements.len().is_multiple_of(64) {
                *(words as *mut u64).sub(1) &= (1 << (elements.len() % 64)) - 1;
            }
            (words as *mut u8).write_bytes(0, words.wrapping_neg() as usize % LINE);
        }
    }
}

/// How many elements from step `index` of `walk` on lie side by side.
fn contiguous_len(walk: &Walk<1>, index: usize, width: usize) -> usize {
    let row = walk.inner();
    match row.strides {
        [stride] if stride != width as isize => 0,
        _ if index < row.size => row.size - index,
        _ => row.size - index % row.size,
    }
}

/// The address of `part` of the walk's elements side by side and padded to whole words: where they
/// lie if they are so already, and otherwise in `staging`.
///
/// # Safety
///
/// The walk is readable, and `staging` has room if it is needed.
unsafe fn dense(walk: &Walk<1>, part: &Range<usize>, width: usize, staging: Address) -> Address {
    if part.len().is_multiple_of(64) && contiguous_len(walk, part.start, width) >= part.len() {
        return walk.at(part.start)[0];
    }
    let (strides, mut end) = ([walk.inner().strides[0], width as isize], staging);
    // SAFETY: the caller's promise.
    unsafe {
        walk.for_each_row(part.clone(), |[from], size| {
            copy_along(width, [from, end], Axis { size, strides });
            end += (size * width) as Address;
        });
        (end as *mut u8).write_bytes(0, (part.len().next_multiple_of(64) - part.len()) * width);
    }
    staging
}
