//! What Where's first pass leaves in temporary storage, and how it is read back.
//!
//! After the total come the hits before each block of elements, and then a slot for each block with
//! room for one bit an element. A sparse block's slot lists the positions of its hits instead, which
//! is less to write and to read.

use std::ops::Range;

use backend_api::DType;
use backend_api::backend::Address;
use backend_api::plan::Selected;
use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use crate::list::{SPARSE, SPILL, list_dense, list_sparse};
use crate::simd::{LINE, Staging, Stores, copy, store};

/// The most elements in a block: their positions fit a `u16`.
pub(crate) const MAX_BLOCK_LEN: usize = 1 << 16;
/// The most input in a block, so that wide elements also spread over the threads.
const MAX_BLOCK_BYTES: usize = 128 << 10;
/// Hits are handed on once this many are listed, so that the list stays in the first cache.
const BATCH: usize = 4096;
/// Listing goes by this many words at a time.
const GROUP: usize = 8;
/// Room for a batch, the group that ends it, and the stores and loads that run past the last hit.
type List = Staging<{ 2 * (BATCH + 64 * GROUP + SPILL) }>;

// A sparse block's list fits its slot, and a batch.
const _: () = assert!(SPARSE >= u16::BITS as usize && MAX_BLOCK_LEN / SPARSE <= BATCH);

/// The temporary storage of one first pass.
#[derive(Clone, Copy)]
pub(crate) struct Scratch {
    address: Address,
    pub len: usize,
    pub block_len: usize,
}

impl Scratch {
    pub(crate) fn new(Selected { scratch, dtype, len }: Selected) -> Self {
        Self {
            address: scratch,
            len,
            block_len: MAX_BLOCK_LEN.min(MAX_BLOCK_BYTES >> dtype.bytes().ilog2()),
        }
    }

    pub(crate) fn bytes(dtype: DType, len: usize) -> usize {
        let scratch = Self::new(Selected { scratch: 0, dtype, len });
        scratch.slot(0) as usize + scratch.slots_bytes()
    }

    pub(crate) fn blocks(self) -> usize {
        (self.len + self.block_len - 1) >> self.block_len.ilog2()
    }

    pub(crate) fn elements(self, block: usize) -> Range<usize> {
        block * self.block_len..self.len.min((block + 1) * self.block_len)
    }

    /// The slots lie end to end, so before they are sealed they can hold all bits in order.
    pub(crate) fn slot(self, block: usize) -> Address {
        let header = (8 * (self.blocks() + 2)).next_multiple_of(LINE);
        self.address + (header + block * self.block_len / 8) as Address
    }

    pub(crate) fn slots_bytes(self) -> usize {
        self.len.div_ceil(8).next_multiple_of(LINE)
    }

    /// The hits before `block`, or after the last block the total. Until the counts are summed, the
    /// entry after a block's own holds its count.
    fn start(self, block: usize) -> *mut usize {
        (self.address + 8 * (block + 1) as Address) as *mut usize
    }

    /// Counts the bits of `block` and stores them in its slot.
    ///
    /// # Safety
    ///
    /// The caller owns the block. `bits` has its bits, then zeros to the end of a line, and may be
    /// the slot itself.
    #[inline(always)]
    pub(crate) unsafe fn seal<S: Simd>(self, simd: S, block: usize, bits: Address, stores: Stores) {
        let len = self.elements(block).len();
        // SAFETY: the caller's promise; a sparse list fits `List` and the slot.
        unsafe {
            let words =
                std::slice::from_raw_parts(bits as *const u64, len.div_ceil(64 * GROUP) * GROUP);
            let count = words.iter().map(|word| word.count_ones() as usize).sum();
            *self.start(block + 1) = count;
            if count <= len / SPARSE {
                let mut list = List::new();
                list_sparse(simd, words, list.address());
                copy(list.address(), self.slot(block), 2 * count);
            } else if bits != self.slot(block) {
                stores.copy(simd, bits, self.slot(block), size_of_val(words));
            }
        }
    }

    /// Turns the blocks' counts into starts and a total.
    ///
    /// # Safety
    ///
    /// The caller owns the storage, and every block is sealed.
    pub(crate) unsafe fn sum_counts(self) {
        // SAFETY: the caller's promise.
        unsafe {
            *self.start(0) = 0;
            (0..self.blocks()).for_each(|block| *self.start(block + 1) += *self.start(block));
            *(self.address as *mut usize) = *self.start(self.blocks());
        }
    }
}

/// The storage after the pass, to read.
#[derive(Clone, Copy)]
pub(crate) struct Hits<'a> {
    scratch: Scratch,
    starts: &'a [usize],
}

enum Slot<'a> {
    List(&'a [u16]),
    Bits(&'a [u64]),
}

impl<'a> Hits<'a> {
    /// # Safety
    ///
    /// A first pass wrote `selected`, and nothing writes it for `'a`.
    pub(crate) unsafe fn new(selected: Selected) -> Self {
        let scratch = Scratch::new(selected);
        // SAFETY: the pass wrote a start for each block, and the total.
        let starts = unsafe { std::slice::from_raw_parts(scratch.start(0), scratch.blocks() + 1) };
        Self { scratch, starts }
    }

    pub(crate) fn count(self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    #[inline(always)]
    fn slot(self, block: usize) -> Slot<'a> {
        let (len, address) = (self.scratch.elements(block).len(), self.scratch.slot(block));
        // SAFETY: this is what `seal` stored for such a count.
        unsafe {
            match self.starts[block + 1] - self.starts[block] {
                count if count <= len / SPARSE => {
                    Slot::List(std::slice::from_raw_parts(address as _, count))
                }
                _ => Slot::Bits(std::slice::from_raw_parts(address as _, len.div_ceil(64))),
            }
        }
    }

    /// Hands `visit` the hits numbered `rows`, in batches: the number of the first, the element
    /// that their positions count from, and those positions. A line after them can be read too.
    #[inline(always)]
    pub(crate) fn for_each_batch<S: Simd>(
        self,
        simd: S,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, usize, &[u16]),
    ) {
        let mut list = List::new();
        let list = list.address();
        let mut block = self.starts.partition_point(|&start| start <= rows.start) - 1;
        let (mut row, mut word) = (self.starts[block], 0);
        while row < rows.end {
            // SAFETY: `List` has room for a sparse block or a batch, and for what runs past them.
            let (listed, block_ends) = unsafe {
                match self.slot(block) {
                    Slot::List(positions) => {
                        copy(positions.as_ptr() as Address, list, size_of_val(positions));
                        (positions.len(), true)
                    }
                    Slot::Bits(words) => {
                        while row + words[word].count_ones() as usize <= rows.start
                            && row < rows.start
                        {
                            (row, word) = (row + words[word].count_ones() as usize, word + 1);
                        }
                        let mut listed = 0;
                        while word < words.len() && listed < BATCH.min(rows.end - row) {
                            let group = &words[word..words.len().min(word + GROUP)];
                            let end = list_dense(
                                simd,
                                group,
                                (64 * word) as u16,
                                list + 2 * listed as Address,
                            );
                            (listed, word) = ((end - list) as usize / 2, word + group.len());
                        }
                        (listed, word == words.len())
                    }
                }
            };
            let wanted = rows.start.saturating_sub(row)..listed.min(rows.end - row);
            if !wanted.is_empty() {
                // SAFETY: these entries were just listed, and there is room for a line after them.
                let positions = unsafe {
                    store(list + 2 * listed as Address, u8x64::splat(simd, 0));
                    std::slice::from_raw_parts(list as *const u16, listed)
                };
                visit(row + wanted.start, block * self.scratch.block_len, &positions[wanted]);
            }
            row += listed;
            if block_ends {
                (block, word) = (block + 1, 0);
            }
        }
    }

    /// The hits before `element`, given those `known` to be before an earlier one.
    #[inline(always)]
    pub(crate) fn before(self, element: usize, known: (usize, usize)) -> usize {
        if element == self.scratch.len {
            return self.count();
        }
        let (block, position) =
            (element >> self.scratch.block_len.ilog2(), element & (self.scratch.block_len - 1));
        match self.slot(block) {
            Slot::List(list) => {
                self.starts[block] + list.partition_point(|&hit| usize::from(hit) < position)
            }
            Slot::Bits(words) => {
                let (from, before) = match position.checked_sub(element - known.0) {
                    Some(from) => (from, known.1),
                    None => (0, self.starts[block]),
                };
                let below =
                    |at: usize| (words[at / 64] & ((1 << (at % 64)) - 1)).count_ones() as usize;
                let whole =
                    words[from / 64..position / 64].iter().map(|word| word.count_ones() as usize);
                before + whole.sum::<usize>() + below(position) - below(from)
            }
        }
    }
}
