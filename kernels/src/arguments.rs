//! The twins of the kernels' argument structs, and of the constants that launches depend on.
#![allow(missing_docs, reason = "each type and field is described at its C++ twin")]

use bytemuck::Zeroable;

use crate::{Axis, Divisor, Index, Pattern, THREADS, WARPS, Walk};

#[repr(C)]
pub struct TileDense {
    pub input: u64,
    pub output: u64,
    pub takes_several: u32,
    pub pattern: Pattern,
}

impl TileDense {
    pub const SEVERAL: usize = 4;
}

#[repr(C)]
pub struct TileChunks {
    pub jobs_per_piece: Divisor<u32>,
    pub pieces: Divisor<u32>,
    pub overlap: [i64; 2],
    pub jobs_per_block: u32,
    pub prefetched_lines: u32,
    pub is_aligned: u32,
    pub pattern: Pattern,
    pub jobs: Walk<u32>,
}

impl TileChunks {
    pub const MAX_JOBS: usize = 64;

    pub fn chunk_bytes(unit_bytes: usize) -> usize {
        THREADS * 16 * unit_bytes.min(4)
    }
}

#[repr(C)]
pub struct TileTransposed {
    pub reading: Axis<u32>,
    pub writing: Axis<u32>,
    pub down: Divisor<u32>,
    pub across: Divisor<u32>,
    pub rest: Walk<u32>,
}

impl TileTransposed {
    pub fn side(unit_bytes: usize) -> usize {
        if unit_bytes <= 4 { 64 } else { 32 }
    }
}

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F16,
    BF16,
    F32,
    F64,
}

#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    OneTerm,
    VectorOfSums,
    VectorOfTerms,
}

#[repr(C)]
pub struct Grad<I: Index> {
    pub sums: Walk<I>,
    pub terms: Walk<I>,
    pub part_stride: i64,
    pub sum_lanes: u32,
    pub term_lanes: u32,
    pub groups: u32,
    pub step: Step,
    pub output: Format,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Scratch {
    pub total: u64,
    pub starts: u64,
    pub slots: u64,
    pub segment_starts: u64,
    pub len: u64,
    pub span_len: u32,
    pub spans: u32,
}

impl Scratch {
    pub const MAX_SPAN: usize = 1 << 16;
    pub const SEGMENT: usize = 1024;
    pub const BATCH: usize = WARPS * Self::SEGMENT;
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Sharing {
    pub groups: Divisor<u32>,
    pub part_hits: Divisor<u32>,
    pub span_shift: u32,
    pub block_shift: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Notice {
    pub address: u64,
    pub tag: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Counting {
    pub scratch: Scratch,
    pub notice: Notice,
    pub tally: u64,
}

impl Counting {
    /// The bits of the tally, and of a notice, that hold the count.
    pub const COUNT_BITS: u32 = 40;
}

#[repr(u32)]
#[derive(Clone, Copy, Default)]
pub enum Comparing {
    #[default]
    WithRange,
    UnsignedPairs,
    SignedPairs,
    FloatPairs,
    BoolPairs,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Test {
    pub flip: u64,
    pub low: [u64; 2],
    pub span: [u64; 2],
    pub infinity: u64,
    pub less: u64,
    pub equal: u64,
    pub greater: u64,
    pub comparing: Comparing,
    pub invert: u32,
}

#[repr(C)]
pub struct SelectDense {
    pub counting: Counting,
    pub test: Test,
    pub input: u64,
}

#[repr(C)]
pub struct SelectVectors {
    pub counting: Counting,
    pub test: Test,
    pub vectors: Walk<u32>,
    pub is_repeated: [u32; 2],
}

#[repr(C)]
pub struct SelectStrided<I: Index> {
    pub counting: Counting,
    pub test: Test,
    pub input: Walk<I>,
    pub other: Walk<I>,
    pub down: Divisor<I>,
    pub across: Divisor<I>,
    pub rows: I,
    pub row_len: I,
}

#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
pub struct Column<I> {
    step: Divisor<I>,
    whole: Divisor<I>,
    minus_size: I,
}

impl<I: Index> Column<I> {
    /// For an axis of `size` steps, and the elements in one step and in all of them.
    #[inline]
    pub fn new(size: usize, step: Divisor<I>, whole: Divisor<I>) -> Self {
        Self { step, whole, minus_size: I::of(size.wrapping_neg() & (2 * I::LIMIT + 1)) }
    }
}

#[repr(C)]
pub struct Table<I: Index> {
    pub output: u64,
    pub row_stride: i64,
    pub column_stride: i64,
    pub rows: u64,
    pub first_column: u64,
    pub index_bytes: u32,
    pub rank: Divisor<u32>,
    pub is_row_major: u32,
    pub is_flat: u32,
    pub strands: [u32; 2],
    pub rows_per_cycle: [u32; 2],
    pub columns: I::Columns,
}

#[repr(C)]
pub struct Write<I: Index> {
    pub scratch: Scratch,
    pub fill: u64,
    pub least: u64,
    pub is_guess: u32,
    pub is_packed: u32,
    pub sharing: Sharing,
    pub table: Table<I>,
}

#[repr(C)]
pub struct Find {
    pub input: u64,
    pub output: u64,
    pub significant: u64,
    pub counts: u64,
    pub epoch: u64,
    pub notice: Notice,
    pub len: u32,
    pub rows: u32,
    pub block_vectors: u32,
    pub thread_vectors: u32,
    pub index_bytes: u32,
    pub rows_at_once: u32,
    pub rank: Divisor<u32>,
    pub columns: <u32 as Index>::Columns,
}

impl Find {
    pub const MAX_BLOCK_VECTORS: usize = 8 * THREADS;
}

#[repr(C)]
pub struct Offsets {
    pub scratch: Scratch,
    pub entries: u64,
    pub step: u64,
    pub limit: u64,
    pub output: u64,
    pub stride: i64,
    pub index_bytes: u32,
}

#[repr(C, align(16))]
pub struct Gather<I: Index> {
    pub fill: [u8; 16],
    pub scratch: Scratch,
    pub places: Walk<I>,
    pub units: Walk<I>,
    pub units_per_row: Divisor<I>,
    pub table: u64,
    pub rows: u64,
    pub row_stride: i64,
    pub sharing: Sharing,
    pub is_scatter: u32,
}
