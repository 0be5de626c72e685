//! Ordering makes every wait that is needed, and no more.

use std::sync::atomic::Ordering::Relaxed;

use backend_api::prelude::*;

use crate::backend::{Fault, Faulty};

type Stream = StreamHandle<Faulty>;

fn streams<const N: usize>() -> Result<[Stream; N]> {
    let device = Faulty::new(Fault::None, &Options::default())?;
    Ok([(); N].map(|()| device.new_stream().expect("a deferred stream needs nothing")))
}

/// Queues more tasks than polling runs during a test.
fn stall(stream: &Stream) {
    (0..100_000).for_each(|_| stream.raw().inner.queue(|| {}));
}

fn read(stream: &Stream, tensor: &Tensor<u8, Faulty>) -> Result<()> {
    tensor.tile(stream, []).map(drop)
}

#[test]
fn work_that_is_known_to_have_ended_is_not_waited_for() -> Result<()> {
    let [a, b] = streams()?;
    let first = a.zeros([1])?;
    a.synchronize()?;
    read(&b, &first)?;
    let second = a.zeros([1])?;
    a.record()?.wait()?;
    read(&b, &second)?;
    assert_eq!(b.raw().waits.load(Relaxed), 0);
    Ok(())
}

#[test]
fn a_stream_waits_once_for_the_earliest_event_that_will_do() -> Result<()> {
    let [a, b, c] = streams()?;
    let (on_a, on_b) = (a.zeros([1])?, b.zeros([1])?);
    let _recorded = [a.record()?, b.record()?];
    let later = a.zeros([1])?;
    a.record()?;
    [&on_a, &on_b, &on_a, &on_b].into_iter().try_for_each(|tensor| read(&c, tensor))?;
    assert_eq!((a.raw().records.load(Relaxed), c.raw().waits.load(Relaxed)), (2, 2));
    read(&c, &later)?;
    assert_eq!((a.raw().records.load(Relaxed), c.raw().waits.load(Relaxed)), (2, 3));
    Ok(())
}

#[test]
fn long_lists_of_readers_and_events_lose_only_those_that_have_ended() -> Result<()> {
    let [writer, slow, readers @ ..] = streams::<42>()?;
    let mut tensor = writer.zeros([1])?;
    stall(&slow);
    let first_on_slow = slow.zeros([1])?;
    for reader in &readers {
        slow.zeros::<u8>([1])?;
        reader.wait(&slow.record()?)?;
        read(reader, &tensor)?;
    }
    writer.upload_into(&[1], &mut tensor)?;
    assert_eq!(writer.raw().waits.load(Relaxed), readers.len());
    read(&writer, &first_on_slow)?;
    assert_eq!(writer.raw().waits.load(Relaxed), readers.len() + 1);
    Ok(())
}
