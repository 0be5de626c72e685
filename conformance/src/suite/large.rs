//! Sizes of many megabytes, and past 2^31 and 2^32 elements, which run with `--large`.

use backend_api::prelude::*;

use crate::{Context, Outcome, Stop, check, check_eq, check_err};

tests!(large:
    coordinates_either_side_of_each_power_of_two,
    clusters_of_every_size_in_a_sparse_input,
    coordinates_past_2_to_the_31,
    the_last_element_below_2_to_the_31,
    indices_and_counts_past_2_to_the_32,
    more_than_2_to_the_29_hits_at_rank_4,
    tiles_views_and_sums_past_2_to_the_32
);

/// Skips the test unless it was asked for and `gibibytes` are at hand.
fn needs<D: Backend>(context: &Context<D>, gibibytes: usize) -> Outcome<&StreamHandle<D>> {
    let at_hand = (context.device.info().memory_bytes / 4 * 3) >> 30;
    match context.config.large {
        false => Err(Stop::Skipped("it runs with --large".into())),
        true if at_hand < gibibytes => {
            Err(Stop::Skipped(format!("it needs {gibibytes} GiB of memory, and may use {at_hand}")))
        }
        true => Ok(context.stream()),
    }
}

fn ones_at<D: Backend>(
    stream: &StreamHandle<D>,
    shape: &[usize],
    places: &[usize],
) -> Result<Tensor<u8, D>> {
    let mut tensor = stream.zeros([shape.iter().product()])?;
    places.iter().try_for_each(|&place| {
        stream.upload_into(&[1], &mut tensor.view_mut().narrow(0, place, 1)?)
    })?;
    tensor.reshape(shape)
}

fn coordinates_either_side_of_each_power_of_two<D: Backend>(context: &Context<D>) -> Outcome {
    fn each_len<T: Element, D: Supports<T>>(stream: &StreamHandle<D>, one: T) -> Outcome {
        const EVERY: usize = 1021;
        let mut period = [T::default(); EVERY];
        period[0] = one;
        let most = (64 << 20) / size_of::<T>();
        let tensor = stream.upload(&period, [EVERY])?.tile(stream, [most / EVERY + 2])?;
        for power in (0..6).map(|halvings| most >> halvings) {
            for (start, len) in [(0_usize, power), (1, power), (0, power + 1), (3, power - 1)] {
                let hits = (start.next_multiple_of(EVERY) - start..len).step_by(EVERY);
                let expected: Vec<_> = hits.map(|hit| hit as u64).collect();
                // A backend that guesses the count takes another path once that is steady.
                for _ in 0..3 {
                    let found = tensor.view().narrow(0, start, len)?.flatnonzero::<u64>(stream)?;
                    check!(stream.download(&found)? == expected, "{len} from {start}");
                }
            }
        }
        Ok(())
    }
    let stream = needs(context, 1)?;
    each_len(stream, 1_u8).and(each_len(stream, 1.0_f32)).and(each_len(stream, Complex64::I))
}

fn clusters_of_every_size_in_a_sparse_input<D: Backend>(context: &Context<D>) -> Outcome {
    const ROW: usize = 1 << 20;
    let stream = needs(context, 1)?;
    for rows in [20, 70, 250] {
        let (mut tensor, mut expected) = (stream.zeros::<u8>([rows * ROW])?, Vec::new());
        for (row, len) in (0..rows).step_by(2).zip([1, 900, 3000, 9000, 70_000].into_iter().cycle())
        {
            let (start, values) = (row * (ROW + 1001), vec![row as u8 + 1; len]);
            stream.upload_into(&values, &mut tensor.view_mut().narrow(0, start, len)?)?;
            expected.extend((start..start + len).map(|hit| (hit as u32, row as u8 + 1)));
        }
        let (places, values): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
        for _ in 0..3 {
            check!(stream.download(&tensor.flatnonzero::<u32>(stream)?)? == places, "{rows} rows");
        }
        let selection = tensor.select(stream, Predicate::Nonzero)?;
        check!(stream.download(&selection.gather(stream, &tensor)?)? == values, "{rows} rows");
        let kept = places.len() / 3;
        check!(
            stream.download(&selection.limit(kept).flatnonzero(stream, 0_u32)?)? == places[..kept]
        );
    }
    Ok(())
}

fn coordinates_past_2_to_the_31<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = needs(context, 3)?;
    let tensor = ones_at(stream, &[65536, 32769], &[0, 1 << 31, 65536 * 32769 - 1])?;
    check_eq!(stream.download(&tensor.argwhere::<i32>(stream)?)?, [0, 0, 65534, 2, 65535, 32768]);
    let offsets = tensor.select(stream, Predicate::Nonzero)?.offsets::<u32>(stream, 1)?;
    check_eq!(stream.download(&offsets)?[65533..], [1, 1, 2, 3]);
    Ok(())
}

fn the_last_element_below_2_to_the_31<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = needs(context, 3)?;
    let tensor = ones_at(stream, &[(1 << 31) - 2], &[(1 << 31) - 3])?;
    check_eq!(stream.download(&tensor.argwhere::<i32>(stream)?)?, [2_147_483_645]);
    Ok(())
}

fn indices_and_counts_past_2_to_the_32<D: Backend>(context: &Context<D>) -> Outcome {
    const LEN: usize = (1 << 32) + 3;
    let stream = needs(context, 6)?;
    let mut tensor = ones_at(stream, &[LEN], &[2, LEN - 1])?;
    check_eq!(stream.download(&tensor.argwhere::<i64>(stream)?)?, [2, 4_294_967_298]);
    check_err!(
        tensor.argwhere::<u32>(stream),
        Error::IndexTooNarrow { largest: 4_294_967_298, .. }
    );
    let flipped = tensor.view().flip(0)?.select(stream, Predicate::Nonzero)?;
    check_eq!(stream.download(&flipped.flatnonzero::<u64>(stream)?)?, [0, 1 << 32]);
    check_eq!(stream.download(&flipped.gather(stream, &tensor.view().flip(0)?)?)?, [1, 1]);
    drop(flipped);
    stream.upload(&[1], [])?.tile_into(stream, [LEN], &mut tensor)?;
    check_eq!(tensor.count_nonzero(stream)?, LEN);
    Ok(())
}

fn more_than_2_to_the_29_hits_at_rank_4<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = needs(context, 18)?;
    let rows =
        stream.upload(&[true], [])?.tile(stream, [129, 64, 256, 257])?.argwhere::<i64>(stream)?;
    check_eq!(rows.shape(), [129 * 64 * 256 * 257, 4]);
    let last = rows.view().flip(0)?.narrow(0, 0, 258)?.step(0, 257)?;
    check_eq!(stream.download(&last)?, [128, 63, 255, 256, 128, 63, 254, 256]);
    Ok(())
}

fn tiles_views_and_sums_past_2_to_the_32<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = needs(context, 6)?;
    let pattern: Vec<u8> = (0..1001 * 7).map(|i| (i % 251) as u8).collect();
    let tiled = stream.upload(&pattern, [1001, 7])?.tile(stream, [1001, 613])?;
    check!(tiled.len() > 1 << 32);
    check!(
        stream.download(&tiled.view().narrow(0, 1000 * 1001, 1001)?.narrow(1, 612 * 7, 7)?)?
            == pattern
    );
    check_eq!(tiled.select(stream, Predicate::eq(250))?.count()?, 27 * 1001 * 613);
    let ones = stream.upload(&[1.0_f64], [])?;
    let sums = ones.view().broadcast([(1 << 22) + 1, 1024])?.tile_grad(stream, [1024])?;
    check!(stream.download(&sums)? == [4_194_305.0; 1024]);
    Ok(())
}
