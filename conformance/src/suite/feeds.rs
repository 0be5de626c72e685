//! Infeed, outfeed and reset.

use std::collections::VecDeque;
use std::time::Duration;

use backend_api::prelude::*;
use backend_api::{ArrayShape, ShapedBuffer, Unsent, Wait};
use proptest::collection::vec;
use rayon::prelude::*;

use super::literals::tree;
use super::{counting, on_threads};
use crate::{Context, Outcome, check, check_eq, check_err};

tests!(feeds:
    a_feed_is_a_bounded_queue,
    items_cross_threads_once_and_in_order,
    an_item_that_is_not_delivered_is_handed_back,
    closing_or_resetting_wakes_every_waiter,
    operations_finish_while_the_users_pool_is_blocked_on_a_feed
);

const BRIEFLY: Duration = Duration::from_millis(20);

fn a_feed_is_a_bounded_queue<D: Backend>(context: &Context<D>) -> Outcome {
    let device = context.open(|options| options.feed_capacity = 3)?;
    // A tree is sent, and `None` receives.
    context.for_all(vec(proptest::option::weighted(0.6, tree()), 0..16), |steps| {
        let mut model = VecDeque::new();
        device.reset()?;
        for step in steps.iter().chain(&[None, None, None]) {
            match step.as_ref().map(|tree| tree.literal(0)).transpose()? {
                Some(literal) if model.len() == 3 => check_err!(
                    device.infeed_literal(&literal, Wait::Never),
                    Error::FeedFull { capacity: 3 }
                ),
                Some(literal) => device
                    .infeed_literal(&literal, Wait::Never)
                    .map(|()| model.push_back(literal))?,
                None => match model.pop_front() {
                    Some(oldest) => check_eq!(
                        device.default_stream().download_literal(&device.infeed().try_recv()?)?,
                        oldest
                    ),
                    None => check_err!(device.infeed().try_recv(), Error::FeedEmpty),
                },
            }
        }
        Ok(())
    })
}

fn item(number: i32) -> Result<Literal> {
    Literal::tuple([
        vec![number, -number].into(),
        Literal::tuple([vec![0.5_f32].into(), Literal::tuple([])?])?,
    ])
}

fn items_cross_threads_once_and_in_order<D: Backend>(context: &Context<D>) -> Outcome {
    let device = context.open(|options| options.feed_capacity = 2)?;
    on_threads(3, |role| {
        for number in 0..context.repetitions(200) as i32 {
            match role {
                0 => device.infeed_literal(&item(number)?, Wait::Forever)?,
                1 => device.outfeed().send(device.infeed().recv()?).map_err(Error::from)?,
                _ => check_eq!(
                    device.outfeed_literal(&item(0)?.shape(), Wait::Forever)?,
                    item(number)?
                ),
            }
        }
        Ok(())
    })
}

fn an_item_that_is_not_delivered_is_handed_back<D: Backend>(context: &Context<D>) -> Outcome {
    let device = context.open(|options| options.feed_capacity = 1)?;
    let (stream, feed, shape) = (device.default_stream(), device.outfeed(), item(0)?.shape());
    check_err!(device.outfeed_literal(&shape, Wait::For(BRIEFLY)), Error::FeedEmpty);
    feed.try_send(stream.upload_literal(&item(1)?)?).map_err(Error::from)?;
    let refused = feed.send_timeout(stream.upload_literal(&item(2)?)?, BRIEFLY);
    let Err(Unsent { item: unsent, error: Error::FeedFull { .. } }) = refused else {
        return Err(crate::Stop::Failed(format!("a full feed gave {refused:?}")));
    };
    check_eq!(stream.download_literal(&unsent)?, item(2)?);
    check_err!(
        device.outfeed_literal(&Literal::scalar(1).shape(), Wait::Never),
        Error::TreeMismatch { .. }
    );
    feed.close();
    check_err!(feed.send(*unsent), Unsent { error: Error::FeedClosed, .. });
    check_eq!(device.outfeed_literal(&shape, Wait::Never)?, item(1)?);
    check_err!(feed.recv(), Error::FeedClosed);

    // An item that cannot be downloaded stays too.
    device.reset()?;
    device.outfeed().send(context.stream().upload_literal(&item(3)?)?).map_err(Error::from)?;
    check_err!(device.outfeed_literal(&shape, Wait::Never), Error::WrongDevice { .. });
    check_eq!(
        context.stream().download_literal(&device.outfeed().recv_timeout(BRIEFLY)?)?,
        item(3)?
    );
    Ok(())
}

fn closing_or_resetting_wakes_every_waiter<D: Backend>(context: &Context<D>) -> Outcome {
    for ending in ["close", "reset", "drop"] {
        let device = context.open(|options| options.feed_capacity = 1)?;
        let (stream, infeed, outfeed) =
            (device.default_stream().clone(), device.infeed(), device.outfeed());
        let tensor = stream.upload(&[1, 2], [2])?;
        device.infeed_bytes(&[0, 2], &ArrayShape::new(DType::Bool, [2])?, Wait::Never)?;
        let device = parking_lot::Mutex::new(Some(device));
        on_threads(5, |role| {
            match role {
                0 | 1 => check_err!(
                    infeed.send(ShapedBuffer::from(stream.zeros::<u8>([1])?)),
                    Unsent { error: Error::FeedClosed, .. }
                ),
                2 | 3 => check_err!(outfeed.recv(), Error::FeedClosed),
                _ => {
                    std::thread::sleep(BRIEFLY);
                    let device = device.lock().take().expect("only this thread takes it");
                    let left = match ending {
                        "reset" => device.reset()?.infeed,
                        "close" => vec![(infeed.close(), outfeed.close(), infeed.recv()?).2],
                        _ => return Ok(()),
                    };
                    check_eq!(
                        left.iter()
                            .map(|item| stream.download_literal(item))
                            .collect::<Result<Vec<_>>>()?,
                        [vec![false, true].into()]
                    );
                    check_eq!(
                        device.infeed_literal(&item(0)?, Wait::Never).is_ok(),
                        ending == "reset"
                    );
                }
            }
            Ok(())
        })?;
        check_eq!(stream.download(&tensor)?, [1, 2]);
    }
    Ok(())
}

fn operations_finish_while_the_users_pool_is_blocked_on_a_feed<D: Backend>(
    context: &Context<D>,
) -> Outcome {
    let device = context.open(|options| options.feed_capacity = 1)?;
    let (stream, senders) = (device.default_stream(), 2 * rayon::current_num_threads());
    let copies = context.repetitions(300);
    let work = |first: u32| -> Outcome {
        let tiled = stream.upload(&counting(first, 1000), [1000])?.tile(stream, [copies])?;
        check!(tiled.count_nonzero(stream)? == copies * (1000 - usize::from(first == 0)));
        Ok(())
    };
    on_threads(2, |role| match role {
        0 => (0..senders).into_par_iter().try_for_each(|i| {
            work(i as u32)?;
            Ok(device.infeed_literal(&Literal::scalar(i as u32), Wait::Forever)?)
        }),
        _ => {
            std::thread::sleep(5 * BRIEFLY);
            work(0)?;
            (0..senders).try_for_each(|_| Ok(device.infeed().recv().map(drop)?))
        }
    })
}
