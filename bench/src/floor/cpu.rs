//! The best of one thread and all threads, and of ordinary and streaming stores.

use std::hint::black_box;

use anyhow::Result;
use backend_api::prelude::*;
use backend_cpu::Cpu;
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::{Floor, Traffic};
use crate::timer::Timer;

/// One thread cannot be the fastest above this size.
const ALONE_BYTES: usize = 16 << 20;
const TASK_BYTES: usize = 256 << 10;

impl Floor for Cpu {
    fn floor(&self, timer: Timer, traffic: Traffic) -> Result<f64> {
        let (read, written) = match traffic {
            Traffic::Memory { read, written } => (read, written),
            Traffic::ToDevice(bytes) | Traffic::ToHost(bytes) => (bytes, bytes),
        };
        // The device's own memory has the same pages as the operations use.
        let mut memory = self.default_stream().pinned::<u8>(read.max(written))?;
        let timer = Timer(timer.0 / 4);
        let mut least = |bytes: usize, loops: &[fn(&mut [u8])]| {
            let (memory, mut least) = (&mut memory[..bytes], f64::INFINITY);
            for body in loops {
                least = least.min(timer.median(&mut || {
                    memory.par_chunks_mut(TASK_BYTES).for_each(body);
                    Ok(())
                })?);
                if bytes <= ALONE_BYTES {
                    least = least.min(timer.median(&mut || {
                        body(memory);
                        Ok(())
                    })?);
                }
            }
            anyhow::Ok(least)
        };
        Ok(least(read, &[read_all])?
            + least(written, &[|bytes| black_box(bytes).fill(1), stream_all])?)
    }
}

fn read_all(bytes: &mut [u8]) {
    let words: &[u64] = bytemuck::pod_align_to(bytes).1;
    black_box(dispatch!(Level::new(), _simd => words.iter().fold(0, |folded, word| folded | word)));
}

fn stream_all(bytes: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE2 is part of x86-64, and each store is to an aligned part of `bytes`.
    unsafe {
        use std::arch::x86_64::{__m128i, _mm_set1_epi8, _mm_sfence, _mm_stream_si128};
        let vectors = bytes.align_to_mut::<__m128i>().1;
        vectors.iter_mut().for_each(|vector| _mm_stream_si128(vector, _mm_set1_epi8(1)));
        _mm_sfence();
    }
    #[cfg(not(target_arch = "x86_64"))]
    black_box(bytes).fill(1);
}
