//! Summing tiles. The order of the additions depends on the plan alone, not on the threads.

mod sums;
mod term;

use backend_api::plan::GradPlan;
use backend_api::{DType, Float, Result, TileGrad, bf16, f16};

use self::sums::Sums;
use self::term::Term;
use crate::{Cpu, CpuStream};

/// Into how many parts the terms of each sum are cut, so that few sums still use many threads.
fn parts(sums: usize, terms: usize) -> usize {
    const TERMS_PER_TASK: usize = 1 << 15;
    const MAX_PARTIAL_SUMS: usize = 1 << 18;
    (sums * terms / TERMS_PER_TASK).min(MAX_PARTIAL_SUMS / sums).min(terms / 16).clamp(1, 256)
}

// SAFETY: the tasks between them write each sum once, and partial sums only to the scratch.
unsafe impl<T: Float> TileGrad<T> for Cpu {
    fn grad_scratch_bytes(sums: usize, terms: usize) -> usize {
        let parts = parts(sums, terms);
        if parts > 1 { parts * sums * size_of::<f64>() } else { 0 }
    }

    unsafe fn tile_grad(stream: &CpuStream, plan: &GradPlan) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { tile_grad(stream, plan) };
        Ok(())
    }
}

unsafe fn tile_grad(stream: &CpuStream, plan: &GradPlan) {
    // SAFETY: the caller's promise.
    unsafe {
        match plan.dtype() {
            DType::F16 => sum_in_parts::<f16>(stream, plan),
            DType::BF16 => sum_in_parts::<bf16>(stream, plan),
            DType::F32 => sum_in_parts::<f32>(stream, plan),
            _ => sum_in_parts::<f64>(stream, plan),
        }
    }
}

unsafe fn sum_in_parts<T: Term>(stream: &CpuStream, plan: &GradPlan) {
    let (sums, terms) = (plan.sums(), plan.terms());
    let parts = parts(sums.len(), terms.len());
    // SAFETY: the caller's promise; the scratch has room for `parts` of each sum.
    unsafe {
        if parts == 1 {
            return Sums::new::<T>(sums, terms, 1, 0).run::<T, T>(stream);
        }
        let (to_partials, partials, from_partials) = plan.in_parts(parts, size_of::<T::Sum>());
        let part_bytes = partials.inner().strides[0];
        Sums::new::<T>(&to_partials, terms, parts, part_bytes).run::<T, T::Sum>(stream);
        Sums::new::<T::Sum>(&from_partials, &partials, 1, 0).run::<T::Sum, T>(stream);
    }
}
