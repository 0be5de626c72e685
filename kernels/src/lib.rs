//! The CUDA kernels as embedded PTX, and the arguments that Rust passes them.
//!
//! Each argument type mirrors the C++ struct of its name under `cuda/`, where its fields are
//! described. `cargo xtask ptx` regenerates `ptx/` from those sources.

mod arguments;
#[rustfmt::skip]
#[path = "../ptx/catalog.rs"]
mod catalog;
mod pattern;
mod walk;

use std::borrow::Cow;
use std::ffi::CStr;
use std::marker::PhantomData;

pub use arguments::*;
pub use catalog::MODULE_COUNT;
pub use pattern::Pattern;
pub use walk::{Axis, Divisor, Index, Walk};

/// The threads in every block.
pub const THREADS: usize = 256;
/// The warps in every block.
pub const WARPS: usize = THREADS / 32;

/// The C++ header for kernels that take an `ArgArray`, to write beside them or to hand to NVRTC.
pub const ARG_ARRAY_HEADER: &str = include_str!("../include/arg_array.cuh");

/// One kernel in a module of its own, so that only those in use are compiled by the driver.
pub struct Module {
    /// Its number, below [`MODULE_COUNT`].
    pub id: usize,
    /// The name of its entry point.
    pub name: &'static CStr,
    ptx: &'static str,
}

impl Module {
    /// Its PTX, which ends with a 0 byte. The form for `overlapping` launches needs sm_90, and waits
    /// by itself for the kernel before it on its stream.
    pub fn ptx(&self, overlapping: bool) -> Cow<'static, str> {
        if !overlapping {
            return self.ptx.into();
        }
        self.ptx.replace(".target sm_70", ".target sm_90").replace("// sm_90: ", "").into()
    }
}

/// A kernel whose one parameter is an `A`.
pub struct Kernel<A> {
    /// Its code.
    pub module: &'static Module,
    arguments: PhantomData<A>,
}

/// The element types that the first pass tells apart: by width, and whether they have two parts.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names give the bits")]
pub enum Element {
    B8,
    B16,
    B32,
    B64,
    C64,
    C128,
}

impl<A> Kernel<A> {
    fn narrow(modules: &'static [Module], variant: usize) -> Self {
        Self { module: &modules[variant], arguments: PhantomData }
    }

    fn indexed<I: Index>(modules: &'static [Module], variant: usize) -> Self {
        Self::narrow(modules, 2 * variant + usize::from(size_of::<I>() == 8))
    }
}

fn by_unit(unit_bytes: usize) -> usize {
    unit_bytes.ilog2() as usize
}

/// Any strided copy, in units of 1 to 16 bytes.
pub fn tile_runs<I: Index>(unit_bytes: usize) -> Kernel<Walk<I>> {
    Kernel::indexed::<I>(&catalog::TILE_RUNS, by_unit(unit_bytes))
}

/// Tiles into dense output, with no set-up.
pub fn tile_dense(unit_bytes: usize) -> Kernel<TileDense> {
    Kernel::narrow(&catalog::TILE_DENSE, by_unit(unit_bytes))
}

/// Large tiles.
pub fn tile_chunks(unit_bytes: usize) -> Kernel<TileChunks> {
    Kernel::narrow(&catalog::TILE_CHUNKS, by_unit(unit_bytes))
}

/// Copies of a transposed input.
pub fn tile_transposed(unit_bytes: usize) -> Kernel<TileTransposed> {
    Kernel::narrow(&catalog::TILE_TRANSPOSED, by_unit(unit_bytes))
}

/// Sums of tiles.
pub fn grad<I: Index>(terms: Format) -> Kernel<Grad<I>> {
    Kernel::indexed::<I>(&catalog::GRAD, terms as usize)
}

/// The first pass over dense elements.
pub fn select_dense(element: Element) -> Kernel<SelectDense> {
    Kernel::narrow(&catalog::SELECT_DENSE, element as usize)
}

/// The first pass over rows of whole vectors.
pub fn select_vectors(element: Element) -> Kernel<SelectVectors> {
    Kernel::narrow(&catalog::SELECT_VECTORS, element as usize)
}

/// The first pass over strided elements, or against a second operand.
pub fn select_strided<I: Index>(element: Element) -> Kernel<SelectStrided<I>> {
    Kernel::indexed::<I>(&catalog::SELECT_STRIDED, element as usize)
}

/// The bits of a transposed input, which [`select_seal`] finishes.
pub fn select_transposed(element: Element) -> Kernel<SelectStrided<u32>> {
    Kernel::narrow(&catalog::SELECT_TRANSPOSED, element as usize)
}

/// The end of a first pass whose bits are in the scratch.
pub fn select_seal() -> Kernel<Counting> {
    Kernel::narrow(&catalog::SELECT_SEAL, 0)
}

/// Both passes over a small dense input, whose elements have 1 to 16 bytes.
pub fn find(element_bytes: usize) -> Kernel<Find> {
    Kernel::narrow(&catalog::FIND, by_unit(element_bytes))
}

/// The second pass.
pub fn write<I: Index>() -> Kernel<Write<I>> {
    Kernel::indexed::<I>(&catalog::WRITE, 0)
}

/// The hits before evenly spaced elements.
pub fn offsets() -> Kernel<Offsets> {
    Kernel::narrow(&catalog::OFFSETS, 0)
}

/// Moves of selected rows, in units of 1 to 16 bytes.
pub fn gather<I: Index>(unit_bytes: usize) -> Kernel<Gather<I>> {
    Kernel::indexed::<I>(&catalog::GATHER, by_unit(unit_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks the kernel's name and the size of its parameter, and returns its id.
    fn check<A>(kernel: Kernel<A>, name: &str) -> usize {
        assert_eq!(kernel.module.name.to_str(), Ok(name));
        let parameter =
            format!(".align {} .b8 {name}_param_0[{}]", align_of::<A>(), size_of::<A>());
        assert!(kernel.module.ptx.contains(&parameter), "no {parameter}");
        let overlapping = kernel.module.ptx(true);
        let has_line = |text| overlapping.lines().any(|line| line.trim() == text);
        assert!(
            has_line(".target sm_90") && has_line("griddepcontrol.wait;"),
            "{name} does not wait"
        );
        assert!(!overlapping.contains("ld.global.nc"), "a load of {name} could pass its wait");
        kernel.module.id
    }

    #[test]
    fn every_kernel_is_the_variant_asked_for_and_takes_arguments_of_our_size() {
        use Element::{B8, B16, B32, B64, C64, C128};
        let mut ids = vec![
            check(select_seal(), "select_seal"),
            check(offsets(), "offsets"),
            check(write::<u32>(), "write_u32"),
            check(write::<u64>(), "write_u64"),
        ];
        for (unit, bits) in [1, 2, 4, 8, 16].map(|unit| (unit, 8 * unit)) {
            ids.extend([
                check(tile_runs::<u32>(unit), &format!("tile_runs_u{bits}_u32")),
                check(tile_runs::<u64>(unit), &format!("tile_runs_u{bits}_u64")),
                check(find(unit), &format!("find_u{bits}")),
                check(tile_dense(unit), &format!("tile_dense_u{bits}")),
                check(tile_chunks(unit), &format!("tile_chunks_u{bits}")),
                check(tile_transposed(unit), &format!("tile_transposed_u{bits}")),
                check(gather::<u32>(unit), &format!("gather_u{bits}_u32")),
                check(gather::<u64>(unit), &format!("gather_u{bits}_u64")),
            ]);
        }
        for element in [B8, B16, B32, B64, C64, C128] {
            let name = format!("{element:?}").to_lowercase();
            ids.extend([
                check(select_dense(element), &format!("select_dense_{name}")),
                check(select_strided::<u32>(element), &format!("select_strided_{name}_u32")),
                check(select_strided::<u64>(element), &format!("select_strided_{name}_u64")),
                check(select_vectors(element), &format!("select_vectors_{name}")),
                check(select_transposed(element), &format!("select_transposed_{name}")),
            ]);
        }
        for format in [Format::F16, Format::BF16, Format::F32, Format::F64] {
            let name = format!("{format:?}").to_lowercase();
            ids.push(check(grad::<u32>(format), &format!("grad_{name}_u32")));
            ids.push(check(grad::<u64>(format), &format!("grad_{name}_u64")));
        }
        ids.sort_unstable();
        assert!(ids.into_iter().eq(0..MODULE_COUNT));
    }
}
