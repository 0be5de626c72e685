//! Launching both of Where's passes at once.

use backend_api::plan::FindPlan;
use backend_api::{Kind, Result};
use kernels::{Divisor, Find, Index, THREADS};

use crate::CudaStream;
use crate::arguments::{below_signs, columns};

/// The most blocks, since each reads the counts of all before it.
pub(crate) const MAX_BLOCKS: usize = 2049;
/// Beyond this, the second pass's wider stores gain more than its launch costs.
const MAX_OUTPUT_BYTES: usize = 64 << 20;
/// Up to this much traffic, one block is quicker than several, which must exchange their counts.
const ALONE_BYTES: usize = 20 << 10;
/// More is spread this thinly, until each multiprocessor has two blocks.
const BLOCK_BYTES: usize = 8 << 10;
/// The most that a block writes and lists on average, so that clusters spread over the card.
const BLOCK_OUTPUT_BYTES: usize = 64 << 10;
const BLOCK_ROWS: usize = 8 << 10;

/// The most elements of `width` bytes. One block is kept for an input that is not aligned.
pub(crate) const fn max_len(width: usize) -> usize {
    (MAX_BLOCKS - 1) * Find::MAX_BLOCK_VECTORS * 16 / width
}

/// # Safety
///
/// As for [`Select::find`](backend_api::Select::find).
pub(crate) unsafe fn find(stream: &CudaStream, plan: &FindPlan<'_>) -> Result<Option<usize>> {
    let (width, rank, output_bytes) =
        (plan.dtype.bytes(), plan.shape.len(), plan.rows * plan.row_bytes());
    let current = stream.enter()?;
    if rank > u32::COLUMNS || output_bytes > MAX_OUTPUT_BYTES || stream.is_capturing(&current)? {
        return Ok(None);
    }
    let vectors = (plan.input as usize % 16 + plan.len * width).div_ceil(16);
    let multiprocessors = stream.device.context.multiprocessors;
    let block_vectors = block_vectors(vectors, plan.rows, output_bytes, multiprocessors);
    let counter = stream.counter(&current)?;
    let ((epoch, notice), part) = (counter.next_pass(), plan.dtype.part());
    let arguments = Find {
        input: plan.input,
        output: plan.output,
        significant: if part.kind() == Kind::Float { below_signs(part) } else { u64::MAX },
        counts: counter.block_counts(),
        epoch,
        notice,
        len: plan.len as u32,
        rows: plan.rows as u32,
        block_vectors: block_vectors as u32,
        thread_vectors: block_vectors.div_ceil(THREADS).next_power_of_two() as u32,
        index_bytes: plan.index_bytes as u32,
        rows_at_once: (THREADS / rank) as u32,
        rank: Divisor::new(rank),
        columns: columns::<u32>(plan.shape, 0),
    };
    let grid = [vectors.div_ceil(block_vectors), 1];
    // SAFETY: the caller's promise, and the blocks cover the vectors and have a word each.
    unsafe { stream.launch(kernels::find(width), grid, &arguments)? };
    counter.wait(stream, epoch, &current)
}

/// How many of the input's `vectors` one block takes.
fn block_vectors(
    vectors: usize,
    rows: usize,
    output_bytes: usize,
    multiprocessors: usize,
) -> usize {
    let traffic = 16 * vectors + output_bytes;
    let blocks =
        if traffic <= ALONE_BYTES { 1 } else { (traffic / BLOCK_BYTES).min(2 * multiprocessors) };
    let blocks = blocks.max(output_bytes / BLOCK_OUTPUT_BYTES).max(rows / BLOCK_ROWS);
    // A warp's loads are then whole lines.
    vectors.div_ceil(blocks).next_multiple_of(8).min(Find::MAX_BLOCK_VECTORS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_input_at_any_offset_has_a_word_for_each_block() {
        let vectors = max_len(16) + 1;
        let each = block_vectors(vectors, MAX_OUTPUT_BYTES / 4, MAX_OUTPUT_BYTES, 200);
        assert!(vectors.div_ceil(each) <= MAX_BLOCKS);
    }
}
