//! Ordering between streams and threads, each on a stream that is kept busy so that a fault can show.

use std::any::Any;

use backend_api::prelude::*;

use super::{counting, in_use, on_threads};
use crate::{Context, Outcome, check, check_eq};

tests!(ordering:
    each_operation_of_a_chain_sees_all_that_the_last_one_wrote,
    readers_on_other_streams_see_the_old_values,
    a_tensor_can_have_many_readers_and_a_stream_many_events,
    a_selection_is_used_on_other_streams,
    eight_threads_share_one_stream,
    a_tensor_is_made_used_and_dropped_on_three_threads,
    everything_can_be_dropped_in_any_order
);

const LEN: usize = 10_000;

/// A device may start a kernel while the one before it ends, so each step reads first what the last
/// wrote last, from memory that it has read before.
fn each_operation_of_a_chain_sees_all_that_the_last_one_wrote<D: Backend>(
    context: &Context<D>,
) -> Outcome {
    let (stream, steps) = (context.stream(), context.repetitions(12));
    for len in [100, LEN, 30 * LEN] {
        let mut expected = counting(0, len);
        let (mut values, mut turned) = (stream.upload(&expected, [len])?, stream.zeros([len])?);
        let mut places = Vec::new();
        context.linger(stream)?;
        for _ in 0..steps {
            values.view().flip(0)?.tile_into(stream, [], &mut turned)?;
            let mut all_but_first = values.view_mut().narrow(0, 1, len - 1)?;
            turned.view().narrow(0, 1, len - 1)?.flip(0)?.tile_into(
                stream,
                [],
                &mut all_but_first,
            )?;
            let selection = values.select(stream, Predicate::eq(1))?;
            places.push(selection.limit(1).flatnonzero(stream, 0_u32)?);
        }
        for (step, place) in (2..).zip(&places) {
            check_eq!(stream.download(place)?, [step]);
        }
        expected.rotate_right(steps);
        expected[..steps].fill(0);
        check!(stream.download(&values)? == expected);
    }
    Ok(())
}

fn readers_on_other_streams_see_the_old_values<D: Backend>(context: &Context<D>) -> Outcome {
    let [a, b, c] =
        [context.stream().clone(), context.device.new_stream()?, context.device.new_stream()?];
    for round in 0..context.repetitions(12) {
        let old = counting(round as u32, LEN);
        context.linger(&a)?;
        let mut tensor = a.upload(&old, [LEN])?;
        context.linger([&b, &c][round / 2 % 2])?;
        let copies = [tensor.tile(&b, [1])?, tensor.tile(&c, [1])?];
        if round % 2 == 0 {
            a.upload_into(&[0; LEN], &mut tensor)?;
        } else {
            drop(tensor);
            [&a, &b, &c].into_iter().try_for_each(|stream| stream.zeros::<u32>([LEN]).map(drop))?;
        }
        check!(a.download(&copies[0])? == old && a.download(&copies[1])? == old);
    }
    Ok(())
}

fn a_tensor_can_have_many_readers_and_a_stream_many_events<D: Backend>(
    context: &Context<D>,
) -> Outcome {
    let stream = context.stream();
    let mut tensor = stream.upload(&counting(0, LEN), [LEN])?;
    let slow = context.device.new_stream()?;
    (0..context.repetitions(20)).try_for_each(|_| context.linger(&slow))?;
    let mut copies = Vec::new();
    for reader in 0..80 {
        let own = context.device.new_stream()?;
        if reader % 3 == 0 {
            slow.zeros::<u8>([1])?;
            own.wait(&slow.record()?)?;
        }
        copies.push((tensor.tile(&own, [1])?, tensor.tile(&slow, [1])?));
        slow.record()?;
    }
    stream.upload_into(&[0; LEN], &mut tensor)?;
    for (first, second) in &copies {
        check!(
            stream.download(first)? == counting(0, LEN)
                && stream.download(second)? == counting(0, LEN)
        );
    }
    Ok(())
}

fn a_selection_is_used_on_other_streams<D: Backend>(context: &Context<D>) -> Outcome {
    let (a, b) = (context.stream(), context.device.new_stream()?);
    let input = a.upload(&counting(0, LEN), [LEN])?;
    let mut scratch = Scratch::new(a, input.select_scratch_bytes(&Predicate::Nonzero)?)?;
    let mut results = Vec::new();
    for least in 1..=context.repetitions(8) as u32 {
        context.linger([a, &b][least as usize % 2])?;
        let selection = input.select_in(a, Predicate::ge(least), &mut scratch)?;
        results.push((least, selection.limit(2).flatnonzero(&b, 0_u32)?));
    }
    for (least, hits) in results {
        check_eq!(a.download(&hits)?, [least, least + 1]);
    }
    Ok(())
}

fn eight_threads_share_one_stream<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    on_threads(8, |thread| {
        let (len, every) = (LEN * (1 + thread % 2 * 4), thread + 2);
        let input = stream.upload(&(0..len).map(|i| i % every == 0).collect::<Vec<_>>(), [len])?;
        let expected: Vec<_> =
            (0..2 * len as i64).filter(|i| i % len as i64 % every as i64 == 0).collect();
        for _ in 0..context.repetitions(30) {
            check!(
                stream.download(&input.tile(stream, [2])?.argwhere::<i64>(stream)?)? == expected
            );
        }
        Ok(())
    })
}

fn a_tensor_is_made_used_and_dropped_on_three_threads<D: Backend>(context: &Context<D>) -> Outcome {
    fn elsewhere<R: Send>(work: impl FnOnce() -> R + Send) -> R {
        std::thread::scope(|scope| scope.spawn(work).join().expect("a test's thread panicked"))
    }
    let (stream, side) = (context.stream(), context.device.new_stream()?);
    let tensor = elsewhere(|| {
        context.linger(stream).and_then(|()| stream.upload(&counting(0, LEN), [LEN]))
    })?;
    let copy = elsewhere(|| tensor.tile(&side, [1]))?;
    elsewhere(|| drop(tensor));
    check!(stream.download(&copy)? == counting(0, LEN));
    elsewhere(|| drop(copy));
    check_eq!(in_use(&context.device)?, 0);
    Ok(())
}

fn everything_can_be_dropped_in_any_order<D: Backend>(context: &Context<D>) -> Outcome {
    for mut order in 0..context.repetitions(24) {
        let device = context.open(|_| {})?;
        let stream = device.new_stream()?;
        context.linger(&stream)?;
        let tensor = device.default_stream().upload(&counting(0, LEN), [LEN])?;
        let (download, event) = (stream.download_async(&tensor)?, stream.record()?);
        let mut things: Vec<Box<dyn Any>> =
            vec![Box::new(device), Box::new(stream), Box::new(tensor), Box::new(event)];
        for left in (1..=things.len()).rev() {
            drop(things.remove(order % left));
            order /= left;
        }
        check!(*download.wait()? == counting(0, LEN));
    }
    Ok(())
}
