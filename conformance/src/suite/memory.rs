//! The limit, the statistics, and what memory holds.

use backend_api::prelude::*;
use backend_api::{ArrayShape, MemoryLimit, ShapeTree};

use super::{counting, in_use};
use crate::{Context, Outcome, check, check_eq, check_err};

tests!(memory:
    statistics_follow_allocations,
    freed_memory_counts_at_once_even_while_it_is_read,
    a_cached_block_does_not_stand_in_the_way,
    out_of_memory_has_the_numbers_and_leaves_the_device_working,
    each_opening_has_its_own_limit,
    fresh_memory_never_shows_old_bytes
);

const MIB: usize = 1 << 20;

fn limited<D: Backend>(context: &Context<D>, bytes: usize) -> Result<D> {
    context.open(|options| options.memory_limit = MemoryLimit::Bytes(bytes))
}

fn statistics_follow_allocations<D: Backend>(context: &Context<D>) -> Outcome {
    let (device, stream) = (&context.device, context.stream());
    check_eq!(
        (device.memory_stats()?.reserved_bytes, device.memory_stats()?.limit_bytes),
        (0, device.info().memory_bytes)
    );
    let (large, small) = (stream.zeros::<u8>([3 * MIB])?, stream.zeros::<f32>([100])?);
    check!(device.memory_stats()?.reserved_bytes >= 3 * MIB + 400);
    drop(large);
    let empty = stream.zeros::<u8>([0])?;
    let stats = device.memory_stats()?;
    check_eq!(
        (stats.in_use_bytes, stats.peak_bytes, stats.allocations, stats.largest_bytes),
        (400, 3 * MIB + 400, 2, 3 * MIB)
    );
    drop((small, empty));
    device.trim()?;
    check_eq!((in_use(device)?, device.memory_stats()?.reserved_bytes), (0, 0));
    Ok(())
}

fn freed_memory_counts_at_once_even_while_it_is_read<D: Backend>(context: &Context<D>) -> Outcome {
    let device = limited(context, 64 * MIB)?;
    let streams = [device.default_stream().clone(), device.new_stream()?];
    (0..4).try_for_each(|_| context.linger(&streams[1]))?;
    let blocks = (0..64).map(|i| streams[i % 2].zeros::<u8>([MIB])).collect::<Result<Vec<_>>>()?;
    check_err!(streams[0].zeros::<u8>([1]), Error::OutOfMemory { .. });
    let reading = streams[1].download_async(&blocks[0])?;
    drop(blocks);
    let mut whole = streams[0].zeros::<u8>([64 * MIB])?;
    streams[0].upload_into(&vec![1; MIB], &mut whole.view_mut().narrow(0, 0, MIB)?)?;
    check!(reading.wait()?.iter().all(|&byte| byte == 0));
    Ok(())
}

fn a_cached_block_does_not_stand_in_the_way<D: Backend>(context: &Context<D>) -> Outcome {
    let device = limited(context, 100 * MIB)?;
    let stream = device.default_stream();
    drop((stream.zeros::<u8>([60 * MIB])?, stream.zeros::<u8>([10 * MIB])?));
    let _kept = (stream.zeros::<u8>([2 * MIB])?, stream.zeros::<u8>([90 * MIB])?);
    check_eq!(in_use(&device)?, 92 * MIB);
    Ok(())
}

fn out_of_memory_has_the_numbers_and_leaves_the_device_working<D: Backend>(
    context: &Context<D>,
) -> Outcome {
    let (device, stream) = (&context.device, context.stream());
    let small = stream.upload(&[1, 2], [2])?;
    let (before, twice) = (device.memory_stats()?, 2 * device.info().memory_bytes);
    let expected =
        Error::OutOfMemory { requested_bytes: twice, in_use_bytes: 8, limit_bytes: twice / 2 };
    check_eq!(stream.zeros::<u8>([twice]).err(), Some(expected));
    check_eq!(device.memory_stats()?, before);
    check_eq!(stream.download(&small.tile(stream, [2])?)?, [1, 2, 1, 2]);
    Ok(())
}

fn each_opening_has_its_own_limit<D: Backend>(context: &Context<D>) -> Outcome {
    let (first, second) = (limited(context, MIB)?, limited(context, 2 * MIB)?);
    let original = second.default_stream().upload(&counting(0, MIB / 4), [MIB / 4])?;
    let copy = first.default_stream().copy_from(&original)?;
    check_err!(
        first.default_stream().copy_from(&original),
        Error::OutOfMemory { limit_bytes: MIB, .. }
    );
    drop(original);
    let _overwriting = second.default_stream().zeros::<u8>([2 * MIB])?;
    check!(first.default_stream().download(&copy)? == counting(0, MIB / 4));
    let quarter = context.open(|options| options.memory_limit = MemoryLimit::Fraction(0.25))?;
    check_eq!(quarter.memory_stats()?.limit_bytes, quarter.info().memory_bytes / 4);
    Ok(())
}

fn fresh_memory_never_shows_old_bytes<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    for len in [100, 70_000, 3 * MIB] {
        let dirty = || {
            stream.pinned::<u8>(len)?.fill(0xee);
            stream.upload(&vec![0xee_u8; len], [len]).map(drop)
        };
        let is_zero = |bytes: &[u8]| bytes.len() == len && bytes.iter().all(|&byte| byte == 0);
        dirty()?;
        check!(is_zero(&stream.download(&stream.zeros([len])?)?) && is_zero(&stream.pinned(len)?));
        dirty()?;
        let buffer =
            stream.zeros_shaped(&ShapeTree::tuple([ArrayShape::new(DType::U8, [len])?.into()])?)?;
        check!(is_zero(&stream.download(&buffer.leaf(&[0])?)?));
        let nothing = stream.zeros::<u8>([1])?;
        let selection = nothing.select(stream, Predicate::Nonzero)?;
        dirty()?;
        check!(is_zero(&stream.download(&selection.limit(len).gather(stream, &nothing, 0)?)?));
    }
    Ok(())
}
