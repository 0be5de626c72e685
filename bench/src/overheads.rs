//! What the runtime adds to the driver's own calls. Each floor is the raw call.

use std::sync::Barrier;
use std::time::Instant;

use anyhow::Result;
use backend_api::prelude::*;
use backend_cuda::Cuda;
use backend_cuda::cudarc::driver::result;

use crate::floor::PlainKernel;
use crate::report::Report;
use crate::timer::Timer;

/// The calls that are timed together. They fit the driver's queue, so none waits for the card.
const BATCH: usize = 200;

/// `gpu` has just been opened.
pub(crate) fn run(gpu: &Cuda, timer: Timer, report: &mut Report) -> Result<()> {
    let (stream, start) = (gpu.default_stream(), Instant::now());
    let rows =
        stream.upload(&[1.0_f32; 64], [8, 8])?.tile(stream, [2, 3])?.argwhere::<i64>(stream)?;
    anyhow::ensure!(stream.download(&rows)?.len() == 2 * 6 * 64, "the count is wrong");
    let first = start.elapsed().as_secs_f64() * 1e6;
    report.add("runtime", "first-tile-and-argwhere", &[("ours", first)]);

    let per_call = |call: &mut dyn FnMut() -> Result<()>| {
        let batch = &mut || (0..BATCH).try_for_each(|_| call());
        anyhow::Ok(timer.median_after(&mut || Ok(stream.synchronize()?), batch)? / BATCH as f64)
    };
    let raw = stream.raw().with_handle(Ok)?;
    for (name, bytes) in
        [("allocate-4KiB", 4 << 10), ("allocate-1MiB", 1 << 20), ("allocate-64MiB", 64 << 20)]
    {
        let ours = per_call(&mut || Ok(Scratch::new(stream, bytes).map(drop)?))?;
        // SAFETY: the stream is alive, its context is current, and the block is never used.
        let floor = per_call(&mut || unsafe {
            Ok(result::free_async(result::malloc_async(raw, bytes)?, raw)?)
        })?;
        report.add("runtime", name, &[("ours", ours), ("floor", floor)]);
    }
    for (name, threads) in [("queue-tile", 1), ("queue-tile-8-threads", 8)] {
        let [ours, floor] = [false, true].map(|raw| queue_on_threads(gpu, threads, raw));
        report.add("runtime", name, &[("ours", ours?), ("floor", floor?)]);
    }
    Ok(())
}

/// The microseconds from one small `tile_into`, or `raw` launch, to the next on any of the threads.
fn queue_on_threads(gpu: &Cuda, threads: usize, raw: bool) -> Result<f64> {
    const ROUNDS: usize = 41;
    let barrier = Barrier::new(threads);
    let prepare = |_| {
        let stream = gpu.new_stream()?;
        anyhow::Ok((stream.zeros::<f32>([4, 4])?, stream.zeros::<f32>([8, 8])?, stream))
    };
    let work = |(input, mut output, stream): (
        Tensor<f32, Cuda>,
        Tensor<f32, Cuda>,
        StreamHandle<Cuda>,
    )| {
        let mut batch = || {
            if !raw {
                return (0..BATCH).try_for_each(|_| input.tile_into(&stream, [2, 2], &mut output));
            }
            stream.raw().with_handle(|handle| {
                let writer = PlainKernel::both()?[1];
                // SAFETY: the output is this thread's, and each round waits.
                (0..BATCH).try_for_each(|_| unsafe { writer.launch(handle, output.address(), 256) })
            })
        };
        // A failed round must not leave the other threads at the barrier.
        let rounds: Vec<_> = (0..ROUNDS)
            .map(|_| {
                barrier.wait();
                let start = Instant::now();
                let queued = batch();
                barrier.wait();
                let time = start.elapsed();
                queued.and_then(|()| stream.synchronize()).map(|()| time)
            })
            .collect();
        rounds.into_iter().collect::<Result<Vec<_>, _>>()
    };
    let operands = (0..threads).map(prepare).collect::<Result<Vec<_>>>()?;
    let mut times = std::thread::scope(|scope| {
        let threads: Vec<_> = operands.into_iter().map(|own| scope.spawn(|| work(own))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("a thread panicked"))
            .collect::<Result<Vec<_>, _>>()
    })?
    .concat();
    times.sort_unstable();
    Ok(times[times.len() / 2].as_secs_f64() * 1e6 / (threads * BATCH) as f64)
}
