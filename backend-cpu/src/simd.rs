//! The instruction sets, and the few operations that `fearless_simd` does not cover.
//!
//! All other SIMD code is generic over the level and works on 64-byte vectors. It is marked
//! `#[inline(always)]`, since only code inlined into `dispatch!` is compiled for the level.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64 as x86;
use std::mem::MaybeUninit;

use backend_api::backend::Address;
use fearless_simd::prelude::*;
use fearless_simd::{Level, u8x64};
use half::f16;

/// The size of a cache line, and of our vectors.
pub(crate) const LINE: usize = 64;

/// How far ahead input is fetched. The hardware's own prefetcher stops at each page's end.
pub(crate) const AHEAD_BYTES: usize = 4096;

/// A set of vector instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SimdLevel {
    /// AVX-512 as of Ice Lake and Zen 4.
    Avx512,
    /// AVX2, with FMA and BMI2.
    Avx2,
    /// 64-bit Arm's vectors.
    Neon,
    /// What every processor of the compilation target has.
    Portable,
}

impl SimdLevel {
    /// The levels that this processor runs, best first.
    pub fn available() -> Vec<Self> {
        let all = [Self::Avx512, Self::Avx2, Self::Neon, Self::Portable];
        all.into_iter().filter(|level| level.detect().is_some()).collect()
    }

    pub(crate) fn detect(self) -> Option<Level> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => Level::new().as_avx512().map(Level::Avx512),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => Level::new().as_avx2().map(Level::Avx2),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => Level::new().as_neon().map(Level::Neon),
            Self::Portable => Some(Level::baseline()),
            _ => None,
        }
    }
}

/// Whether packing the chosen bytes of a vector is one instruction.
#[inline(always)]
pub(crate) fn has_compress<S: Simd>(simd: S) -> bool {
    match simd.level() {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => true,
        _ => false,
    }
}

/// Eight halves as `f32`, if the level has the instruction. `half` finds it too, but in a call that
/// is not inlined.
#[inline(always)]
pub(crate) fn widen_halves<S: Simd>(simd: S, halves: [f16; 8]) -> Option<[f32; 8]> {
    match (simd.level(), halves) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: both levels include F16C.
        (Level::Avx512(_) | Level::Avx2(_), halves) => unsafe {
            Some(bytemuck::cast(x86::_mm256_cvtph_ps(bytemuck::cast(halves))))
        },
        _ => None,
    }
}

/// The reverse of [`widen_halves`], to the nearest.
#[inline(always)]
pub(crate) fn round_to_halves<S: Simd>(simd: S, wide: [f32; 8]) -> Option<[f16; 8]> {
    match (simd.level(), wide) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: both levels include F16C.
        (Level::Avx512(_) | Level::Avx2(_), wide) => unsafe {
            const NEAREST: i32 = x86::_MM_FROUND_TO_NEAREST_INT;
            Some(bytemuck::cast(x86::_mm256_cvtps_ph::<NEAREST>(bytemuck::cast(wide))))
        },
        _ => None,
    }
}

/// Uninitialised working memory on the stack, aligned to a line.
#[repr(align(64))]
pub(crate) struct Staging<const BYTES: usize>(MaybeUninit<[u8; BYTES]>);

impl<const BYTES: usize> Staging<BYTES> {
    #[inline(always)]
    pub(crate) const fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    #[inline(always)]
    pub(crate) fn address(&mut self) -> Address {
        self.0.as_mut_ptr() as Address
    }
}

/// # Safety
///
/// A vector's worth of bytes at `address` is readable.
#[inline(always)]
pub(crate) unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, address: Address) -> V {
    // SAFETY: the caller's promise; an array of numbers takes any bytes.
    V::load_array(simd, unsafe { (address as *const V::Array).read_unaligned() })
}

/// # Safety
///
/// A vector's worth of bytes at `address` is writable.
#[inline(always)]
pub(crate) unsafe fn store<S: Simd, V: SimdBase<S>>(address: Address, vector: V) {
    // SAFETY: the caller's promise.
    unsafe { (address as *mut V::Array).write_unaligned(vector.to_array()) }
}

/// Starts to fetch the line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: Address) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        x86::_mm_prefetch::<{ x86::_MM_HINT_T1 }>(address as *const i8)
    };
    let _ = address;
}

/// How far ahead to fetch while reading pieces of `bytes` that lie `stride` apart.
pub(crate) fn ahead_of_pieces(bytes: usize, stride: isize) -> Address {
    stride.wrapping_mul(AHEAD_BYTES.div_ceil(bytes) as isize) as Address
}

/// The size of the last cache, or 0 on a processor whose stores we cannot steer past it anyway.
pub(crate) fn largest_cache_bytes() -> usize {
    #[cfg(target_arch = "x86_64")]
    if let Some(caches) = raw_cpuid::CpuId::new().get_cache_parameters() {
        let bytes =
            caches.map(|cache| cache.associativity() * cache.coherency_line_size() * cache.sets());
        return bytes.max().unwrap_or(0);
    }
    0
}

/// How a result reaches memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stores {
    /// Through the caches, where the next operation finds it.
    Cached,
    /// Past the caches, which saves reading each line before it is overwritten.
    /// A task that stores this way ends with [`Stores::finish`].
    Streaming,
}

impl Stores {
    /// # Safety
    ///
    /// `address` is the start of a writable line.
    #[inline(always)]
    pub(crate) unsafe fn line<S: Simd>(self, simd: S, address: Address, line: u8x64<S>) {
        #[cfg(target_arch = "x86_64")]
        if self == Self::Streaming {
            macro_rules! stream_as {
                ($vector:ty, $stream:path) => {{
                    let parts: [$vector; LINE / size_of::<$vector>()] =
                        std::mem::transmute(line.to_array());
                    for (i, part) in parts.into_iter().enumerate() {
                        $stream((address as *mut $vector).add(i), part);
                    }
                }};
            }
            // SAFETY: the caller's promise, and the level shows that the instruction exists.
            return unsafe {
                match simd.level() {
                    Level::Avx512(_) => stream_as!(x86::__m512i, x86::_mm512_stream_si512),
                    Level::Avx2(_) => stream_as!(x86::__m256i, x86::_mm256_stream_si256),
                    _ => stream_as!(x86::__m128i, x86::_mm_stream_si128),
                }
            };
        }
        let _ = simd;
        // SAFETY: the caller's promise.
        unsafe { store(address, line) }
    }

    /// # Safety
    ///
    /// As for [`std::ptr::copy_nonoverlapping`].
    #[inline(always)]
    pub(crate) unsafe fn copy<S: Simd>(self, simd: S, from: Address, to: Address, bytes: usize) {
        // SAFETY: each part lies within the caller's ranges, and the middle is whole lines.
        unsafe {
            if self == Self::Cached || bytes < 4 * LINE {
                return copy(from, to, bytes);
            }
            let head = to.wrapping_neg() % LINE as u64;
            let tail = bytes as u64 - (to + bytes as u64) % LINE as u64;
            // The ragged ends need their lines read, which goes on while the middle streams.
            if head > 0 {
                prefetch(to);
            }
            if tail < bytes as u64 {
                prefetch(to + tail);
            }
            for offset in (head..tail).step_by(LINE) {
                self.line(simd, to + offset, load(simd, from + offset));
            }
            copy(from, to, head as usize);
            copy(from + tail, to + tail, bytes - tail as usize);
        }
    }

    /// Orders this thread's streaming stores before whatever it does next.
    #[inline(always)]
    pub(crate) fn finish(self) {
        #[cfg(target_arch = "x86_64")]
        if self == Self::Streaming {
            // SAFETY: SSE is part of x86-64.
            unsafe { x86::_mm_sfence() };
        }
    }
}

/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
pub(crate) unsafe fn copy(from: Address, to: Address, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) }
}
