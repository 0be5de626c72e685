//! The suite on the first card. `cargo xtask conformance` adds the tests that only CUDA has.

conformance::suite!(backend_cuda::Cuda);
