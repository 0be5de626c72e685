//! A stranger's program, which `cargo xtask package` builds outside the checkout.

use backend_api::prelude::*;

fn hits<D: Supports<f32>>(device: &D) -> Result<Vec<i64>> {
    let stream = device.default_stream();
    let tiled = stream.upload(&[0.0, 1.0], [1, 2])?.tile(stream, [2, 1])?;
    stream.download(&tiled.argwhere(stream)?)
}

fn main() -> Result<()> {
    assert_eq!(hits(&backend_cpu::Cpu::new())?, [0, 1, 1, 1]);
    #[cfg(feature = "all")]
    {
        assert_eq!(hits(&conformance::deferred::Deferred::open_with(0, &Options::default())?)?, [0, 1, 1, 1]);
        match backend_cuda::Cuda::open(0) {
            Ok(gpu) => assert_eq!(hits(&gpu)?, [0, 1, 1, 1]),
            Err(error) => println!("CUDA was built but not run: {error}"),
        }
    }
    Ok(())
}
