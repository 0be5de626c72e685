//! Grouped-query attention's `repeat_kv`, and its gradient.

use backend_api::Float;
use backend_api::prelude::*;

/// `[B, H, S, D]` to `[B, H * repeats, S, D]`, with each head's copies side by side.
///
/// A new axis after the heads is what gets tiled. Tiling the head axis itself would give the heads
/// in the order 0, 1, 0, 1 instead of 0, 0, 1, 1.
fn repeat_kv<T: Element, D: Tile<T>>(
    stream: &StreamHandle<D>,
    cache: &impl AsView<T, D>,
    [b, h, s, d]: [usize; 4],
    repeats: usize,
) -> Result<Tensor<T, D>> {
    let tiled = cache.view().reshape([b, h, 1, s, d])?.tile(stream, [1, 1, repeats, 1, 1])?;
    tiled.reshape([b, h * repeats, s, d])
}

fn repeat_kv_grad<T: Float, D: TileGrad<T>>(
    stream: &StreamHandle<D>,
    gradient: &impl AsView<T, D>,
    [b, h, s, d]: [usize; 4],
    repeats: usize,
) -> Result<Tensor<T, D>> {
    let tiles = gradient.view().reshape([b, h, repeats, s, d])?;
    tiles.tile_grad(stream, [b, h, 1, s, d])?.reshape([b, h, s, d])
}

#[cfg_attr(test, test)]
fn main() -> anyhow::Result<()> {
    let device = examples::open()?;
    let stream = device.default_stream();
    let halves = |values: &[u8]| values.iter().map(|&value| f16::from(value)).collect::<Vec<_>>();
    let shape = [1, 2, 1, 2];
    let cache = stream.upload(&halves(&[1, 2, 3, 4]), shape)?;

    let repeated = repeat_kv(stream, &cache, shape, 3)?;
    let summed = repeat_kv_grad(stream, &repeated, shape, 3)?;

    let (repeated, summed) = (stream.download(&repeated)?, stream.download(&summed)?);
    println!("repeated: {repeated:?}\ngradient: {summed:?}");
    assert_eq!(repeated, halves(&[1, 2, 1, 2, 1, 2, 3, 4, 3, 4, 3, 4]));
    assert_eq!(summed, halves(&[3, 6, 9, 12]));
    Ok(())
}
