//! Streams volumes through upload, `argwhere` and download, with the three overlapped, and compares
//! the time with that of each stage alone. On `Cpu` every call runs at once, so nothing overlaps.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use backend_api::prelude::*;
use backend_api::{PinnedBuffer, Transfer};

const SHAPE: [usize; 3] = if cfg!(test) { [16; 3] } else { [256; 3] };
const VOLUMES: usize = 64;
/// The volumes in each stage. With two, a stage has its next one queued while it works.
const DEPTH: usize = 2;

/// Runs `VOLUMES` volumes through `buffers`, which it gives back, and hands `consume` each one's
/// coordinates. A real reader would refill each buffer before its upload.
fn pipeline<D: Supports<u8>>(
    device: &D,
    buffers: &mut Vec<PinnedBuffer<u8, D>>,
    mut consume: impl FnMut(&[i32]),
) -> Result<()> {
    let streams = &device.stream_groups()[0];
    let mut uploads = VecDeque::new();
    let mut downloads = VecDeque::<Transfer<i32, D>>::new();
    let mut unread = VOLUMES;
    loop {
        while unread > 0
            && let Some(buffer) = buffers.pop()
        {
            uploads.push_back(streams.host_to_device.upload_async(buffer, SHAPE)?);
            unread -= 1;
        }
        let Some((volume, upload)) = uploads.pop_front() else { break };
        // This waits for its own volume alone, while later uploads and earlier downloads go on.
        let rows = volume.argwhere(&streams.compute)?;
        downloads.push_back(streams.device_to_host.download_async(&rows)?);
        buffers.push(upload.wait()?);
        if downloads.len() > DEPTH
            && let Some(oldest) = downloads.pop_front()
        {
            consume(&oldest.wait()?);
        }
    }
    downloads.into_iter().try_for_each(|download| download.wait().map(|rows| consume(&rows)))
}

/// The least time of a few runs, of which the first also loads kernels and pins memory.
fn time<D: Device>(device: &D, mut work: impl FnMut() -> Result<()>) -> Result<Duration> {
    (0..3).try_fold(Duration::MAX, |least, _| {
        let start = Instant::now();
        work().and_then(|()| device.synchronize()).map(|()| least.min(start.elapsed()))
    })
}

/// Times volumes in which one voxel in every `spacing` is set.
fn compare<D: Supports<u8>>(device: &D, spacing: usize) -> Result<()> {
    let (stream, len) = (device.default_stream(), SHAPE.iter().product());
    let read = || {
        let mut buffer = stream.pinned::<u8>(len)?;
        buffer.iter_mut().step_by(spacing).for_each(|voxel| *voxel = 1);
        Ok(buffer)
    };
    let mut buffers = (0..=DEPTH).map(|_| read()).collect::<Result<Vec<_>>>()?;
    let volume = stream.upload(&buffers[0], SHAPE)?;
    let rows = volume.argwhere::<i32>(stream)?;

    let upload = time(device, || {
        (0..VOLUMES).try_for_each(|_| {
            let upload = stream.upload_async(buffers.remove(0), SHAPE)?.1;
            upload.wait().map(|buffer| buffers.push(buffer))
        })
    })?;
    let search =
        time(device, || (0..VOLUMES).try_for_each(|_| volume.argwhere::<i32>(stream).map(drop)))?;
    let download = time(device, || {
        (0..VOLUMES).try_for_each(|_| stream.download_async(&rows)?.wait().map(drop))
    })?;
    // How far the bus itself lets the two directions overlap differs from host to host.
    let streams = &device.stream_groups()[0];
    let copies = time(device, || {
        (0..VOLUMES).try_for_each(|_| {
            let upload = streams.host_to_device.upload_async(buffers.remove(0), SHAPE)?.1;
            streams.device_to_host.download_async(&rows)?.wait()?;
            upload.wait().map(|buffer| buffers.push(buffer))
        })
    })?;
    let together = time(device, || pipeline(device, &mut buffers, |_| {}))?;
    let ratio = together.div_duration_f64(upload.max(search).max(download));
    println!("with one voxel in {spacing} set");
    println!("  alone: upload {upload:.1?}, argwhere {search:.1?}, download {download:.1?}");
    println!("  both copies at once, with no argwhere: {copies:.1?}");
    println!("  overlapped: {together:.1?}, {ratio:.2} times the slowest stage");

    let (expected, mut right) = (stream.download(&rows)?, 0);
    pipeline(device, &mut buffers, |rows| right += usize::from(rows == expected))?;
    assert_eq!((expected.len(), right), (3 * len / spacing, VOLUMES));
    Ok(())
}

#[cfg_attr(test, test)]
fn main() -> anyhow::Result<()> {
    let device = examples::open()?;
    Ok([128, 32].into_iter().try_for_each(|spacing| compare(&device, spacing))?)
}
