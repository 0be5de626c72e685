//! The main job: upload, Tile, Where and download.

use backend_api::prelude::*;

fn hot_spots<D>(device: &D, heat: &[f32]) -> Result<Vec<i64>>
where
    D: TransferManager + Tile<f32> + Where<f32, i64>,
{
    let stream = device.default_stream();
    let map = stream.upload(heat, [64, 64])?;
    let tiled = map.tile(stream, [2, 3])?; // [128, 192]
    let rows = tiled.argwhere::<i64>(stream)?; // [count, 2]
    stream.download(&rows)
}

#[cfg_attr(test, test)]
fn main() -> anyhow::Result<()> {
    let device = examples::open()?;
    let mut heat = [0.0; 64 * 64];
    heat[10 * 64 + 20] = 1.0;

    let rows = hot_spots(&device, &heat)?;
    let spots = rows.as_chunks::<2>().0;
    println!("hot spots on {}: {spots:?}", device.info());
    assert_eq!(spots, [[10, 20], [10, 84], [10, 148], [74, 20], [74, 84], [74, 148]]);
    Ok(())
}
