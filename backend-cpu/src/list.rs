//! From bits to lists of their positions. Each function returns where its list ends, and may write
//! up to [`SPILL`] entries past that.

use backend_api::backend::Address;
use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u8x16, u8x64, u16x8, u16x32};

use crate::simd::{LINE, Staging, has_compress, load, store};

pub(crate) const SPILL: usize = 64;
/// Up to one bit in this many, [`list_sparse`] is the quicker.
pub(crate) const SPARSE: usize = 16;

/// For each byte, the positions of its bits.
static POSITIONS: [[u16; 8]; 256] = {
    let (mut table, mut i) = ([[0; 8]; 256], 0);
    while i < 256 * 8 {
        let (byte, bit) = (i / 8, i % 8);
        if byte >> bit & 1 == 1 {
            table[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u16;
        }
        i += 1;
    }
    table
};

/// Lists `first` plus the position of each bit of `words`.
///
/// # Safety
///
/// `list` has room, here and in the rest of this file.
#[inline(always)]
pub(crate) unsafe fn list_dense<S: Simd>(
    simd: S,
    words: &[u64],
    mut first: u16,
    mut list: Address,
) -> Address {
    for &word in words {
        // SAFETY: the caller's promise.
        unsafe {
            if has_compress(simd) {
                list = list_word(
                    simd,
                    word,
                    list,
                    #[inline(always)]
                    |bits| bits + first,
                );
            } else {
                let (mut end, mut first) = (list, u16x8::splat(simd, first));
                for byte in word.to_le_bytes() {
                    (end, first) = (list_byte(simd, byte, first, end), first + 8);
                }
                list = end;
            }
        }
        first = first.wrapping_add(64);
    }
    list
}

/// Lists the position of each bit of `words`, which are whole lines and at most 2^16 bits. It first
/// lists the bytes that have any, so the others cost next to nothing, and few branches are hard to
/// predict.
///
/// # Safety
///
/// As for [`list_dense`].
#[inline(always)]
pub(crate) unsafe fn list_sparse<S: Simd>(simd: S, words: &[u64], mut list: Address) -> Address {
    const STRETCH: usize = 2048;
    let (mut places, mut packed) =
        (Staging::<{ 2 * (STRETCH + SPILL) }>::new(), Staging::<{ STRETCH + LINE }>::new());
    let (places, packed) = (places.address(), packed.address());
    let bytes: &[u8] = bytemuck::cast_slice(words);
    for (stretch, lines) in bytes.as_chunks::<LINE>().0.chunks(STRETCH / LINE).enumerate() {
        let mut len = 0;
        // SAFETY: the staging memory has room for a stretch, and each read is of what was written.
        unsafe {
            for (index, &line) in lines.iter().enumerate() {
                let line = u8x64::load_array(simd, line);
                let occupied = line.simd_ne(0);
                if has_compress(simd) {
                    store(packed + len, line.compress(occupied));
                } else if occupied.all_false() {
                    continue;
                }
                let first = (stretch * STRETCH + index * LINE) as u16;
                let end = list_dense(simd, &[occupied.to_bitmask()], first, places + 2 * len);
                len = (end - places) / 2;
            }
            if has_compress(simd) {
                store(packed + len, u8x16::splat(simd, 0));
                store(places + 2 * len, u8x16::splat(simd, 0));
                for at in (0..len).step_by(8) {
                    let word = ((packed + at) as *const u64).read();
                    list = list_eight_bytes(simd, word, load(simd, places + 2 * at), list);
                }
            } else {
                for &place in std::slice::from_raw_parts(places as *const u16, len as usize) {
                    let byte = *bytes.get_unchecked(usize::from(place));
                    list = list_byte(simd, byte, u16x8::splat(simd, place) << 3, list);
                }
            }
        }
    }
    list
}

/// Lists the bits of `word`, whose bytes come from `places`: each bit looks up its own byte's.
#[inline(always)]
unsafe fn list_eight_bytes<S: Simd>(
    simd: S,
    word: u64,
    places: u16x8<S>,
    list: Address,
) -> Address {
    let gaps = (places - u16x8::from_fn(simd, |i| i as u16)) << 3;
    let gaps = u8x64::block_splat(gaps.bitcast());
    // SAFETY: the caller's promise.
    unsafe {
        list_word(
            simd,
            word,
            list,
            #[inline(always)]
            |bits| {
                let which: u8x64<S> = ((bits >> 3) * 0x0202 + 0x0100).bitcast();
                bits + gaps.swizzle_dyn_within_blocks(which).bitcast::<u16x32<S>>()
            },
        )
    }
}

/// Lists the `position` of each bit of `word`, at a level that [can compress](has_compress).
#[inline(always)]
unsafe fn list_word<S: Simd>(
    simd: S,
    word: u64,
    list: Address,
    position: impl Fn(u16x32<S>) -> u16x32<S>,
) -> Address {
    let chosen = mask8x64::from_bitmask(simd, word);
    let (low, high) = simd.widen_u8x64(u8x64::from_fn(simd, |i| i as u8).compress(chosen));
    // SAFETY: the caller's promise.
    unsafe {
        store(list, position(low));
        if word.count_ones() > 32 {
            store(list + 64, position(high));
        }
    }
    list + 2 * Address::from(word.count_ones())
}

#[inline(always)]
unsafe fn list_byte<S: Simd>(simd: S, byte: u8, first: u16x8<S>, list: Address) -> Address {
    // SAFETY: the caller's promise.
    unsafe { store(list, u16x8::load_array(simd, POSITIONS[usize::from(byte)]) + first) };
    list + 2 * Address::from(byte.count_ones())
}
