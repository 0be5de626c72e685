//! Copies of slices and pinned buffers, and between devices.

use backend_api::match_dtype;
use backend_api::prelude::*;

use super::{counting, download, on_threads};
use crate::model::strategy::{self, Class, Input};
use crate::model::{Array, Placed};
use crate::{Context, Outcome, check, check_eq, check_err};

tests!(transfers:
    large_copies_of_odd_sizes_keep_every_byte,
    a_source_can_change_as_soon_as_the_upload_returns,
    a_pinned_copy_survives_its_future,
    a_stalled_stream_does_not_hold_up_other_copies,
    wrong_lengths_and_devices_are_errors;
    each class: every_path_keeps_every_bit
);

fn every_path_keeps_every_bit<D: Backend>(context: &Context<D>, class: Class) -> Outcome {
    let other = context.open(|_| {})?;
    context.for_all_in(class, (strategy::input(class), 0..5_usize), |(input, path)| {
        match_dtype!(input.dtype, T => run::<T, D>(context.stream(), other.default_stream(), input, *path))
    })
}

fn run<T: Element, D: TransferManager>(
    stream: &StreamHandle<D>,
    other: &StreamHandle<D>,
    input: &Input,
    path: usize,
) -> Outcome {
    let placed = input.place::<T, D>(stream)?;
    let (view, shape) = (placed.view()?, &input.shape);
    let found = match path {
        0 => {
            let mut values = vec![T::default(); view.len()];
            stream.download_into(&view, &mut values)?;
            Array::of(&values, shape)
        }
        1 => {
            let pinned = pollster::block_on(stream.download_async(&view)?)?;
            let (tensor, upload) = other.upload_async(pinned, shape)?;
            Array::of(&upload.wait()?, shape).check_is(&placed.array)?;
            download(other, &tensor)?
        }
        2 => download(other, &other.copy_from(&view)?)?,
        3 => download(stream, &stream.copy_from(&view)?)?,
        _ => {
            let mut output = Placed::<T, D>::output(stream, shape, &input.arrangement)?;
            stream.upload_into(&placed.array.to_vec(), &mut output.view_mut()?)?;
            return output.check_holds(stream, &placed.array);
        }
    };
    found.check_is(&placed.array)
}

fn large_copies_of_odd_sizes_keep_every_byte<D: Backend>(context: &Context<D>) -> Outcome {
    let (stream, mut bytes) = (context.stream(), vec![0; (40 << 20) + 7]);
    fastrand::Rng::with_seed(context.config.seed).fill(&mut bytes);
    for len in [(256 << 10) + 1, (2 << 20) - 1, (7 << 20) + 3, 40 << 20] {
        let values = &bytes[7..][..len];
        check!(stream.download(&stream.upload(values, [len])?)? == values, "{len} bytes");
    }
    Ok(())
}

fn a_source_can_change_as_soon_as_the_upload_returns<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    for len in [100, 1 << 20] {
        let (mut ordinary, mut pinned) = (vec![0; len], stream.pinned::<u32>(len)?);
        for source in [&mut ordinary[..], &mut pinned] {
            source.copy_from_slice(&counting(1, len));
            context.linger(stream)?;
            let tensor = stream.upload(source, [len])?;
            source.fill(0);
            check!(stream.download(&tensor)? == counting(1, len));
        }
    }
    Ok(())
}

fn a_pinned_copy_survives_its_future<D: Backend>(context: &Context<D>) -> Outcome {
    const LEN: usize = 1 << 16;
    let stream = context.stream();
    // Forgetting the transfer leaks it, and the device with it, as a memory checker would report.
    for forget in [false, !context.config.checked_memory] {
        let mut pinned = stream.pinned(LEN)?;
        pinned.copy_from_slice(&counting(1, LEN));
        context.linger(stream)?;
        let (tensor, upload) = stream.upload_async(pinned, [LEN])?;
        let download = stream.download_async(&tensor)?;
        if forget {
            std::mem::forget((upload, download))
        } else {
            drop((upload, download))
        }
        // Had either buffer been freed, these would take its place.
        let mut others = [stream.pinned::<u32>(LEN)?, stream.pinned(LEN)?];
        others.iter_mut().for_each(|other| other.fill(7));
        check!(stream.download(&tensor)? == counting(1, LEN));
        check!(others.iter().all(|other| other.iter().all(|&value| value == 7)));
    }
    Ok(())
}

fn a_stalled_stream_does_not_hold_up_other_copies<D: Backend>(context: &Context<D>) -> Outcome {
    let stalled = context.device.new_stream()?;
    (0..context.repetitions(20)).try_for_each(|_| context.linger(&stalled))?;
    on_threads(if context.config.checked_memory { 3 } else { 96 }, |thread| {
        let stream = if thread % 3 == 0 { context.device.new_stream()? } else { stalled.clone() };
        let values = counting(thread as u32, 150_000);
        check!(stream.download(&stream.upload(&values, [values.len()])?)? == values);
        Ok(())
    })
}

fn wrong_lengths_and_devices_are_errors<D: Backend>(context: &Context<D>) -> Outcome {
    let (stream, other) = (context.stream(), context.open(|_| {})?);
    check_err!(
        stream.upload(&[1, 2, 3], [2, 2]),
        Error::LengthMismatch { expected: 4, found: 3, .. }
    );
    check_err!(stream.upload_async(stream.pinned::<u8>(3)?, [4]), Error::LengthMismatch { .. });
    check_err!(stream.pinned::<u8>(1 << 60), Error::OutOfHostMemory { .. });
    let (mut tensor, mut values) = (stream.upload(&[1, 2], [2])?, [9; 3]);
    check_err!(stream.upload_into(&values, &mut tensor), Error::LengthMismatch { .. });
    check_err!(stream.download_into(&tensor, &mut values), Error::LengthMismatch { .. });
    check_err!(
        other.default_stream().download_into(&tensor, &mut values[..2]),
        Error::WrongDevice { .. }
    );
    check_err!(other.default_stream().download_async(&tensor), Error::WrongDevice { .. });
    check_eq!((stream.download(&tensor)?, values), (vec![1, 2], [9; 3]));
    Ok(())
}
