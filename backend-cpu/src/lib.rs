//! The CPU backend: rayon, and SIMD chosen at run time.
//!
//! Each operation runs during its call, so a small one takes nanoseconds, and slices and ndarray
//! views can be [borrowed](Cpu::view) as they are. A large one is shared with the device's own pool.
//!
//! ```
//! use backend_api::prelude::*;
//! use backend_cpu::Cpu;
//!
//! let cpu = Cpu::new();
//! let scores = [0.1_f32, 0.8, 0.3, 0.9];
//! let stream = cpu.default_stream();
//! let hits = cpu.view(&scores, [2, 2])?.select(stream, Predicate::gt(0.5))?;
//! assert_eq!(cpu.as_slice(&hits.argwhere::<i64>(stream)?), [0, 1, 1, 1]);
//! # Ok::<(), Error>(())
//! ```

mod allocator;
mod borrow;
mod device;
mod find;
mod gather;
mod grad;
mod list;
mod moves;
mod offsets;
mod scratch;
mod select;
mod simd;
mod stream;
mod tile;
mod transfer;
mod write;

pub use allocator::{CpuAllocator, HostBlock};
pub use device::Cpu;
pub use simd::SimdLevel;
pub use stream::{CpuEvent, CpuStream};
