//! Finding and opening devices.

use backend_api::MemoryLimit;
use backend_api::prelude::*;

use crate::{Context, Outcome, check, check_eq, check_err};

tests!(devices:
    each_visible_list_has_its_own_numbering,
    a_bad_visible_list_names_its_entry,
    bad_options_name_themselves,
    stream_groups_are_distinct_streams,
    sync_every_op_leaves_no_work_behind
);

fn each_visible_list_has_its_own_numbering<D: Backend>(context: &Context<D>) -> Outcome {
    let all = D::list("")?;
    check!(all.iter().map(|info| info.ordinal).eq(0..all.len()));
    check!(all[0] == *context.device.info() && all[0].memory_bytes > 0 && !all[0].name.is_empty());
    let reversed =
        (0..all.len()).rev().map(|ordinal| ordinal.to_string()).collect::<Vec<_>>().join(", ");
    check!(D::list(&reversed)?.iter().eq(all.iter().rev()));
    for (list, id) in [("0", 0), (&*reversed, all.len() - 1)] {
        let options = Options { visible_devices: list.into(), ..Options::default() };
        check_eq!(D::open_with(id, &options)?.info().ordinal, 0);
        check_err!(D::open_with(id + 1, &options), Error::NoSuchDevice { count, .. } if count == id + 1);
    }
    Ok(())
}

fn a_bad_visible_list_names_its_entry<D: Backend>(_: &Context<D>) -> Outcome {
    for (list, bad, why) in [
        ("0,0", "0", "repeated"),
        ("999", "999", "range"),
        ("x", "x", "number"),
        ("0,", "", "number"),
        ("-1", "-1", "number"),
    ] {
        check_err!(D::list(list), Error::BadVisibleDevice { entry, reason, .. } if entry == bad && reason.contains(why));
    }
    Ok(())
}

fn bad_options_name_themselves<D: Backend>(context: &Context<D>) -> Outcome {
    for share in [0.0, -0.5, 1.5, f64::NAN] {
        check_err!(
            context.open(|o| o.memory_limit = MemoryLimit::Fraction(share)),
            Error::BadOption { option: "memory_limit", .. }
        );
    }
    for count in [0, usize::MAX] {
        check_err!(
            context.open(|o| o.stream_groups = count),
            Error::BadOption { option: "stream_groups", .. }
        );
        check_err!(context.open(|o| o.threads = count), Error::BadOption { option: "threads", .. });
    }
    check_err!(
        context.open(|o| o.feed_capacity = 0),
        Error::BadOption { option: "feed_capacity", .. }
    );
    Ok(())
}

fn stream_groups_are_distinct_streams<D: Backend>(context: &Context<D>) -> Outcome {
    let device = context.open(|options| options.stream_groups = 3)?;
    let groups = device.stream_groups().iter();
    let streams: Vec<_> = groups
        .flat_map(|g| [&g.compute, &g.host_to_device, &g.device_to_host, &g.device_to_device])
        .collect();
    check!(streams.len() == 12 && streams[0] == device.default_stream());
    check!((0..12).all(|i| !streams[..i].contains(&streams[i])));
    let events = streams
        .iter()
        .map(|stream| context.linger(stream).and_then(|()| stream.record()))
        .collect::<Result<Vec<_>>>()?;
    device.synchronize()?;
    check!(events.iter().all(|event| event.is_complete() == Ok(true)));
    Ok(())
}

fn sync_every_op_leaves_no_work_behind<D: Backend>(context: &Context<D>) -> Outcome {
    let device = context.open(|options| options.sync_every_op = true)?;
    let stream = device.default_stream();
    let tensor = stream.zeros::<u8>([1000])?;
    // Waiting for another device's work is not an operation, so it leaves the stream behind.
    context.linger(context.stream())?;
    stream.wait(&context.stream().record()?)?;
    let earlier = stream.record()?;
    tensor.tile(stream, [2])?;
    check!(earlier.is_complete()?);
    Ok(())
}
