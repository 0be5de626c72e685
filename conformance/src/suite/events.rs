//! Events, futures and callbacks.

use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

use backend_api::prelude::*;

use crate::{Context, Outcome, check, check_eq};

tests!(events:
    an_event_can_be_polled_waited_for_timed_and_awaited,
    callbacks_run_once_in_order_on_a_worker,
    a_callback_may_panic_wait_or_drop_the_device
);

fn an_event_can_be_polled_waited_for_timed_and_awaited<D: Backend>(
    context: &Context<D>,
) -> Outcome {
    let stream = context.stream();
    let after_work = || context.linger(stream).and_then(|()| stream.record());
    let (clock, start, polled) = (Instant::now(), stream.record()?, after_work()?);
    while !polled.is_complete()? {}
    let waited = after_work()?;
    waited.wait()?;
    check!(waited.is_complete()?);
    let awaited = after_work()?;
    pollster::block_on(awaited.clone().into_future())?;
    check!(awaited.is_complete()?);
    let (part, whole) = (polled.duration_since(&start)?, after_work()?.duration_since(&start)?);
    check!(
        Duration::ZERO < part && part < whole && whole <= 2 * clock.elapsed(),
        "{part:?} and {whole:?}"
    );
    check_eq!(start.duration_since(&awaited)?, Duration::ZERO);
    Ok(())
}

fn callbacks_run_once_in_order_on_a_worker<D: Backend>(context: &Context<D>) -> Outcome {
    let (stream, (sender, receiver)) = (context.stream(), channel());
    context.linger(stream)?;
    for number in 0..100 {
        stream.zeros::<u8>([10])?;
        let (event, sender) = (stream.record()?, sender.clone());
        event.clone().on_complete(move |status| {
            _ = sender.send((number, status, event.is_complete(), thread::current().id()))
        });
    }
    drop(sender);
    let calls: Vec<_> = receiver.into_iter().collect();
    check!(calls.iter().map(|call| call.0).eq(0..100));
    check!(calls.iter().all(|(_, status, done, worker)| status.is_ok()
        && *done == Ok(true)
        && *worker != thread::current().id()));
    Ok(())
}

fn a_callback_may_panic_wait_or_drop_the_device<D: Backend>(context: &Context<D>) -> Outcome {
    let (device, (sender, receiver)) = (context.open(|_| {})?, channel());
    let (stream, linger) = (device.default_stream().clone(), context.device.new_stream()?);
    context.linger(&stream)?;
    let event = stream.record()?;
    // This unwinds as a panic does, without a message among the results.
    event.on_complete(|_| std::panic::resume_unwind(Box::new(())));
    context.linger(&linger)?;
    let (waiter, slow) = (sender.clone(), linger.record()?);
    event.on_complete(move |_| {
        let awaited =
            stream.wait(&slow).and_then(|()| pollster::block_on(stream.record()?.into_future()));
        let _ = waiter.send(("waited", awaited.and_then(|()| stream.synchronize())));
    });
    event.on_complete(move |_| drop(device));
    event.on_complete(move |status| _ = sender.send(("last", status)));
    drop(event);
    check_eq!(receiver.into_iter().collect::<Vec<_>>(), [("waited", Ok(())), ("last", Ok(()))]);
    Ok(())
}
