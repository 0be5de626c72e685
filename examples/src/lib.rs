//! The one place where the examples name a backend.

use backend_api::prelude::*;

/// The backend that the `cuda` feature picks.
#[cfg(feature = "cuda")]
pub type Chosen = backend_cuda::Cuda;
/// The backend that the `cuda` feature picks.
#[cfg(not(feature = "cuda"))]
pub type Chosen = backend_cpu::Cpu;

/// Opens the first device of the chosen backend.
pub fn open() -> Result<Chosen> {
    Chosen::open_with(0, &Options::default())
}
