//! Launching Where's first pass.

use backend_api::backend::{Address, Piece, Pieces};
use backend_api::plan::{FindPlan, SelectPlan, Selected, Test};
use backend_api::{DType, Element, Kind, Result, Select, TransferManager};
use kernels::{
    Comparing, Counting, Divisor, Index, Notice, SelectDense, SelectStrided, SelectVectors, THREADS,
};

use crate::arguments::{
    self, address_bits, below_signs, check_len, in_every_lane, in_groups, narrow_or_wide,
    walk_of_rank,
};
use crate::{Cuda, CudaStream, find, scratch};

// SAFETY: the kernels write only the scratch, a table's own rows and the stream's words, and the total
// comes first.
unsafe impl<T: Element> Select<T> for Cuda {
    /// The pass's number on its stream, unless it was captured in a graph.
    type Receipt = Option<u64>;

    fn select_scratch_bytes(dtype: DType, len: usize) -> usize {
        scratch::carve(Selected { scratch: 0, dtype, len }).1
    }

    unsafe fn select(stream: &CudaStream, plan: &SelectPlan) -> Result<Option<u64>> {
        // SAFETY: the caller's promise.
        unsafe { select(stream, plan) }
    }

    unsafe fn count(stream: &CudaStream, selected: Selected, pass: Option<u64>) -> Result<usize> {
        // SAFETY: the caller's promise.
        unsafe { count(stream, selected.scratch, pass) }
    }

    const MAX_FIND_LEN: usize = find::max_len(size_of::<T>());

    unsafe fn find(stream: &CudaStream, plan: &FindPlan<'_>) -> Result<Option<usize>> {
        // SAFETY: the caller's promise.
        unsafe { find::find(stream, plan) }
    }
}

unsafe fn count(stream: &CudaStream, total: Address, pass: Option<u64>) -> Result<usize> {
    let current = stream.enter()?;
    if let Some(pass) = pass
        && let Some(count) = stream.counter(&current)?.wait(stream, pass, &current)?
    {
        return Ok(count);
    }
    let mut count = 0_usize;
    let piece = Piece { host: (&raw mut count).cast(), offset: 0, bytes: size_of::<usize>() };
    // SAFETY: the pass on this stream wrote the total, and the piece is `count`.
    unsafe { Cuda::copy_out(stream, total, Pieces(&[piece])) }.map(|()| count)
}

/// # Safety
///
/// As for [`Select::select`].
unsafe fn select(stream: &CudaStream, plan: &SelectPlan) -> Result<Option<u64>> {
    let (counting, pass) = start(stream, plan)?;
    let (element, grid) = (element(plan.selected().dtype), [counting.scratch.spans as usize, 1]);
    // SAFETY: the caller's promise, and there is a block for each span.
    unsafe {
        if let Some(dense) = dense(plan, counting) {
            stream.launch(kernels::select_dense(element), grid, &dense)?;
        } else if let Some(arguments) = vectors(plan, counting) {
            stream.launch(kernels::select_vectors(element), grid, &arguments)?;
        } else if let Some((arguments, blocks)) = transposed(plan, counting) {
            stream.launch(kernels::select_transposed(element), [blocks, 1], &arguments)?;
            stream.launch(kernels::select_seal(), grid, &counting)?;
        } else {
            narrow_or_wide(
                || {
                    Some(stream.launch(
                        kernels::select_strided::<u32>(element),
                        grid,
                        &strided(plan, counting)?,
                    ))
                },
                || {
                    Some(stream.launch(
                        kernels::select_strided::<u64>(element),
                        grid,
                        &strided(plan, counting)?,
                    ))
                },
            )?;
        }
    }
    Ok(pass)
}

/// Finds the pass its words for counting.
fn start(stream: &CudaStream, plan: &SelectPlan) -> Result<(Counting, Option<u64>)> {
    check_len("select", plan.selected().len)?;
    let (scratch, current) = (scratch::carve(plan.selected()).0, stream.enter()?);
    if stream.is_capturing(&current)? {
        // A graph can be replayed at any time on any stream, so it shares nothing with this one.
        let tally = scratch::own_tally(&scratch);
        // SAFETY: the word is in the plan's scratch, which is the caller's to write.
        unsafe { Cuda::zero(stream, tally, 8)? };
        return Ok((Counting { scratch, notice: Notice::default(), tally }, None));
    }
    let counter = stream.counter(&current)?;
    let (pass, notice) = counter.next_pass();
    Ok((Counting { scratch, notice, tally: counter.tally() }, Some(pass)))
}

fn element(dtype: DType) -> kernels::Element {
    use kernels::Element::{B8, B16, B32, B64, C64, C128};
    match (dtype.kind(), dtype.bytes()) {
        (Kind::Complex, 8) => C64,
        (Kind::Complex, _) => C128,
        (_, bytes) => [B8, B16, B32, B64][bytes.ilog2() as usize],
    }
}

fn dense(plan: &SelectPlan, counting: Counting) -> Option<SelectDense> {
    let (walk, selected) = (plan.walk(), plan.selected());
    let is_one_run =
        walk.axes().len() == 1 && walk.inner().strides[0] == selected.dtype.bytes() as isize;
    (matches!(plan.test(), Test::Within { .. }) && (is_one_run || selected.len <= 1))
        .then(|| SelectDense { counting, test: test(plan), input: walk.starts()[0] })
}

fn vectors(plan: &SelectPlan, counting: Counting) -> Option<SelectVectors> {
    let (walk, width) = (plan.walk(), plan.selected().dtype.bytes());
    let is_repeated = walk.inner().strides.map(|stride| stride == 0);
    let vectors = in_groups(walk, 16 / width).filter(|vectors| !vectors.is_empty())?;
    let suits = |operand: usize| {
        let is_dense = walk.inner().strides[operand] == width as isize;
        is_repeated[operand]
            || (is_dense && address_bits(&vectors.operand(operand)).is_multiple_of(16))
    };
    (suits(0) && suits(1)).then_some(())?;
    let (vectors, is_repeated) = (arguments::walk(&vectors)?, is_repeated.map(u32::from));
    Some(SelectVectors { counting, test: test(plan), vectors, is_repeated })
}

fn strided<I: Index>(plan: &SelectPlan, counting: Counting) -> Option<SelectStrided<I>> {
    Some(SelectStrided {
        counting,
        test: test(plan),
        input: walk_of_rank(&plan.walk().operand(0), 2)?,
        other: walk_of_rank(&plan.walk().operand(1), 2)?,
        down: Divisor::new(1),
        across: Divisor::new(1),
        rows: I::of(0),
        row_len: I::of(0),
    })
}

/// The arguments and the blocks for a transposed input that is large enough for a second launch.
fn transposed(plan: &SelectPlan, counting: Counting) -> Option<(SelectStrided<u32>, usize)> {
    const MIN_LEN: usize = 1 << 16;
    let (axis, row_len) = plan.transposed_axis().filter(|_| plan.selected().len >= MIN_LEN)?;
    let (strided, rows) = (strided(plan, counting)?, plan.walk().axes()[axis].size);
    let (down, across) = (rows.div_ceil(32), row_len.div_ceil(THREADS));
    let blocks = plan.selected().len / (rows * row_len) * down * across;
    let (down, across) = (Divisor::new(down), Divisor::new(across));
    Some((
        SelectStrided { down, across, rows: rows as u32, row_len: row_len as u32, ..strided },
        blocks,
    ))
}

fn test(plan: &SelectPlan) -> kernels::Test {
    let part = plan.selected().dtype.part();
    let all = |on: bool| if on { u64::MAX } else { 0 };
    match plan.test() {
        Test::Within { ranges, invert } => kernels::Test {
            flip: in_every_lane(part, ranges[0].flip),
            low: ranges.map(|range| range.low),
            span: ranges.map(|range| range.span),
            invert: all(invert) as u32,
            ..Default::default()
        },
        Test::Against(relation) => kernels::Test {
            flip: below_signs(part),
            infinity: in_every_lane(part, part.infinity_bits().unwrap_or(0)),
            less: all(relation.less),
            equal: all(relation.equal),
            greater: all(relation.greater),
            comparing: match part.kind() {
                Kind::Bool => Comparing::BoolPairs,
                Kind::Signed => Comparing::SignedPairs,
                Kind::Unsigned => Comparing::UnsignedPairs,
                Kind::Float | Kind::Complex => Comparing::FloatPairs,
            },
            invert: all(relation.invert) as u32,
            ..Default::default()
        },
    }
}
