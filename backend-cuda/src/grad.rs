//! Launching the sums of tiles.

use backend_api::plan::{GradPlan, Walk};
use backend_api::{DType, Float, Result, TileGrad};
use kernels::{Format, Grad, Index, Step, THREADS};

use crate::arguments::{self, address_bits, check_len, in_groups, narrow_or_wide};
use crate::{Cuda, CudaStream};

/// The threads that keep a large card busy. It is fixed, so the order of the additions is too.
const BUSY_THREADS: usize = 1 << 18;
/// The fewest terms that are worth a thread of their own.
const TERMS_PER_THREAD: usize = 4;

/// Into how many parts the terms of each sum may be cut, at the price of a second launch.
fn max_parts(sums: usize, terms: usize) -> usize {
    if terms < 2048 { 1 } else { (terms / 256).min(4 * BUSY_THREADS / sums).clamp(1, 1024) }
}

// SAFETY: one thread writes each sum, and partial sums go only to the scratch.
unsafe impl<T: Float> TileGrad<T> for Cuda {
    fn grad_scratch_bytes(sums: usize, terms: usize) -> usize {
        let parts = max_parts(sums, terms);
        if parts > 1 { parts * sums * size_of::<f64>() } else { 0 }
    }

    unsafe fn tile_grad(stream: &CudaStream, plan: &GradPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { tile_grad(stream, plan) }
    }
}

unsafe fn tile_grad(stream: &CudaStream, plan: &GradPlan) -> Result<()> {
    let (sums, terms, dtype) = (plan.sums(), plan.terms(), plan.dtype());
    check_len("tile_grad", sums.len() * terms.len().max(1))?;
    let whole = Round::new(sums, terms, dtype, dtype);
    let parts = whole.useful_parts().min(max_parts(sums.len(), terms.len()));
    // SAFETY: the caller's promise; the scratch has room for `parts` of each sum.
    unsafe {
        if parts == 1 {
            return whole.launch(stream, 1, 0);
        }
        let partial = if dtype == DType::F64 { dtype } else { DType::F32 };
        let (to_partials, partials, from_partials) = plan.in_parts(parts, partial.bytes());
        Round::new(&to_partials, terms, dtype, partial).launch(
            stream,
            parts,
            partials.inner().strides[0],
        )?;
        Round::new(&from_partials, &partials, partial, dtype).launch(stream, 1, 0)
    }
}

/// One launch, with its threads laid out as the terms are in memory.
struct Round {
    sums: Walk<2>,
    terms: Walk<1>,
    step: Step,
    sum_lanes: usize,
    term_lanes: usize,
    types: [DType; 2],
}

impl Round {
    fn new(sums: &Walk<2>, terms: &Walk<1>, input: DType, output: DType) -> Self {
        let per_vector = 16 / input.bytes();
        let is_aligned = |sums: &Walk<2>, terms| {
            (address_bits(&sums.operand(0)) | address_bits(terms)).is_multiple_of(16)
        };
        let (sums, terms, step) = if let Some(sums) = in_vectors(sums, [input, output], per_vector)
            && is_aligned(&sums, terms)
            && address_bits(&sums).is_multiple_of(16.min(per_vector * output.bytes()) as u64)
        {
            (sums, terms.clone(), Step::VectorOfSums)
        } else if let Some(terms) = in_vectors(terms, [input], per_vector)
            && is_aligned(sums, &terms)
        {
            (sums.clone(), terms, Step::VectorOfTerms)
        } else {
            (sums.clone(), terms.clone(), Step::OneTerm)
        };
        let (run, row) = (sums.inner(), terms.inner());
        let (sum_stride, term_stride) =
            (run.strides[0].unsigned_abs(), row.strides[0].unsigned_abs());
        // How many sums lie between one term and the next.
        let between = if row.size == 1 || (term_stride == 0 && sum_stride != 0) {
            usize::MAX
        } else if run.size == 1 || term_stride < sum_stride {
            1
        } else {
            run.size
        };
        let sum_lanes = if between < 32 { between } else { sums.len().min(32) };
        let coalescing = if between < 32 { (32 / between).min(row.size.div_ceil(2)) } else { 1 };
        let wanted =
            (BUSY_THREADS / sums.len()).min(terms.len() / TERMS_PER_THREAD).max(coalescing);
        let term_lanes = 1 << wanted.clamp(1, THREADS / sum_lanes).ilog2();
        Self { sums, terms, step, sum_lanes, term_lanes, types: [input, output] }
    }

    fn useful_parts(&self) -> usize {
        let threads_per_sum =
            (BUSY_THREADS / self.sums.len()).min(self.terms.len() / (4 * TERMS_PER_THREAD));
        (threads_per_sum / self.term_lanes).max(1)
    }

    unsafe fn launch(&self, stream: &CudaStream, parts: usize, part_stride: isize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            narrow_or_wide(
                || self.launch_in::<u32>(stream, parts, part_stride),
                || self.launch_in::<u64>(stream, parts, part_stride),
            )
        }
    }

    unsafe fn launch_in<I: Index>(
        &self,
        stream: &CudaStream,
        parts: usize,
        part_stride: isize,
    ) -> Option<Result<()>> {
        let [input, output] = self.types.map(|dtype| match dtype {
            DType::F16 => Format::F16,
            DType::BF16 => Format::BF16,
            DType::F32 => Format::F32,
            _ => Format::F64,
        });
        let groups = THREADS / (self.sum_lanes * self.term_lanes);
        let arguments = Grad::<I> {
            sums: arguments::walk(&self.sums)?,
            terms: arguments::walk(&self.terms)?,
            part_stride: part_stride as i64,
            sum_lanes: self.sum_lanes as u32,
            term_lanes: self.term_lanes as u32,
            groups: groups as u32,
            step: self.step,
            output,
        };
        let blocks = self.sums.len().div_ceil(groups * self.sum_lanes);
        // SAFETY: the caller's promise, and the blocks cover the sums.
        Some(unsafe { stream.launch(kernels::grad(input), [blocks, parts], &arguments) })
    }
}

/// `walk` with a step for each `len` elements, if it has runs of that many in each operand.
fn in_vectors<const N: usize>(walk: &Walk<N>, types: [DType; N], len: usize) -> Option<Walk<N>> {
    let is_dense = walk.inner().strides == types.map(|dtype| dtype.bytes() as isize);
    in_groups(walk, len).filter(|_| is_dense)
}
