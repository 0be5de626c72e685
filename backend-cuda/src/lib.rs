//! The CUDA backend: cudarc, the driver's memory pool, and our own kernels as embedded PTX.
//!
//! It builds with no toolkit, and runs with a driver for CUDA 12.0 or newer on sm_70 or newer.
//!
//! ```
//! use backend_api::prelude::*;
//! use backend_cuda::Cuda;
//!
//! match Cuda::open(0) {
//!     Ok(gpu) => {
//!         let stream = gpu.default_stream();
//!         assert_eq!(stream.upload(&[0, 3, 4], [3])?.count_nonzero(stream)?, 2);
//!     }
//!     Err(error) => println!("no GPU: {error}"),
//! }
//! # Ok::<(), Error>(())
//! ```

mod allocator;
mod arguments;
mod borrow;
mod capture;
mod context;
mod counter;
mod device;
mod discovery;
mod driver;
mod find;
mod gather;
mod grad;
mod offsets;
mod scratch;
mod select;
mod sharing;
mod staging;
mod stream;
mod stream_cache;
mod tile;
mod transfer;
mod write;

pub use allocator::{CudaAllocator, CudaBlock, PinnedBlock};
pub use borrow::CudaMemory;
pub use cudarc;
pub use device::Cuda;
pub use kernels::ARG_ARRAY_HEADER;
pub use stream::{CudaEvent, CudaStream};
