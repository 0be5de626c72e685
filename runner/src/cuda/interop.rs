//! Working beside cudarc: its contexts, streams, slices and graphs.

use std::sync::Arc;

use backend_api::prelude::*;
use backend_cuda::Cuda;
use backend_cuda::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use backend_cuda::cudarc::driver::{CudaContext, result};
use conformance::{Context, Outcome, Stop, check, check_eq, check_err};

use super::probes::linger;

pub(super) fn a_captured_graph_replays_on_changed_input(context: &Context<Cuda>) -> Outcome {
    const ROWS: usize = 3000;
    const LIMIT: usize = 50;
    let theirs = CudaContext::new(0)?.new_stream()?;
    let gpu = Cuda::adopt(theirs.context(), &context.options)?;
    // SAFETY: the operands outlive the graph, and are used on this stream after each run.
    let stream = &unsafe { gpu.adopt_stream_for_capture(&theirs)? };
    let mut scores = stream.zeros::<f32>([ROWS, 7])?;
    let (mut rows, mut offsets) =
        (stream.zeros::<i32>([LIMIT, 2])?, stream.zeros::<u32>([ROWS + 1])?);
    let (mut values, mut tiled, mut sums) = (
        stream.zeros::<f32>([LIMIT])?,
        stream.zeros::<f32>([2, LIMIT])?,
        stream.zeros::<f32>([7])?,
    );
    let mut scratch = Scratch::new(stream, scores.select_scratch_bytes(&Predicate::gt(0.5))?)?;
    let mut partials = Scratch::new(stream, scores.tile_grad_scratch_bytes([7])?)?;
    let mut count = stream.zeros::<u64>([])?;
    // An operand's last reader is on another stream, and may still be running.
    linger(gpu.default_stream())?;
    let _copy = rows.tile(gpu.default_stream(), [])?;
    let elsewhere = theirs.context().new_stream()?.clone_htod(&[1_u8])?;

    theirs.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    let selection = scores.select_in(stream, Predicate::gt(0.5), &mut scratch)?;
    let limited = selection.limit(LIMIT);
    limited.argwhere_into(stream, -1, &mut rows)?;
    limited.offsets_into(stream, 1, &mut offsets)?;
    limited.gather_into(stream, &scores, -1.0, &mut values)?;
    selection.count_view().tile_into(stream, [], &mut count)?;
    values.tile_into(stream, [2, 1], &mut tiled)?;
    scores.tile_grad_into(stream, &mut sums, Some(&mut partials))?;
    let refusals = [
        stream.zeros::<u8>([1]).map(drop),
        stream.upload_into(&[0], &mut count),
        stream.record().map(drop),
        scores.count_nonzero(stream).map(drop),
        scores.argwhere::<i64>(stream).map(drop),
        gpu.view(&elsewhere, [1])?.count_nonzero(stream).map(drop),
    ];
    let graph = theirs
        .end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)?;
    let graph = graph.ok_or(Stop::Failed("nothing was captured".into()))?;
    for refused in refusals {
        check_err!(refused, Error::Backend { message, .. } if message.contains("capture"));
    }

    for every in [1000, 7, 30_000] {
        let hits: Vec<_> = (5..ROWS * 7).step_by(every).collect();
        let input: Vec<_> = (0..ROWS * 7).map(|i| if i % every == 5 { 2.0 } else { 0.0 }).collect();
        stream.upload_into(&input, &mut scores)?;
        graph.launch()?;
        let kept = || (0..LIMIT).map(|row| hits.get(row));
        let expected: Vec<_> =
            kept().flat_map(|hit| hit.map_or([-1; 2], |&i| [i as i32 / 7, i as i32 % 7])).collect();
        check_eq!(stream.download(&rows)?, expected);
        check_eq!(
            stream.download(&tiled)?[LIMIT..],
            kept().map(|hit| hit.map_or(-1.0, |_| 2.0)).collect::<Vec<_>>()
        );
        check_eq!(stream.download(&offsets)?[ROWS] as usize, hits.len().min(LIMIT));
        check_eq!(
            (stream.download(&count)?, selection.count()?),
            (vec![hits.len() as u64], hits.len())
        );
        check_eq!(stream.download(&sums)?.iter().sum::<f32>(), 2.0 * hits.len() as f32);
    }
    Ok(())
}

pub(super) fn a_capture_is_not_disturbed_and_takes_no_work_unasked(
    context: &Context<Cuda>,
) -> Outcome {
    let (gpu, ours, theirs) =
        (&context.device, context.stream(), CudaContext::new(0)?.new_stream()?);
    let (adopted, mut output) = (gpu.adopt_stream(&theirs)?, ours.zeros::<u8>([2])?);
    // The stream's cache does not keep a block that it never asked for.
    let (input, mut large) = (ours.upload(&[7], [])?, ours.zeros::<u8>([32 << 20])?);
    input.tile_into(&adopted, [32 << 20], &mut large)?;
    linger(ours)?;
    let download = ours.download_async(&input)?;

    theirs.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    let (refused, downloaded) =
        (input.tile_into(&adopted, [2], &mut output), pollster::block_on(download));
    drop(large);
    theirs
        .end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)?;

    check_err!(refused, Error::Backend { message, .. } if message.contains("adopt_stream_for_capture"));
    check_eq!(*downloaded?, [7]);
    drop((input, output));
    gpu.trim()?;
    check_eq!(gpu.memory_stats()?.reserved_bytes, 0);
    Ok(())
}

pub(super) fn borrowed_slices_are_ordered_with_their_own_stream(
    context: &Context<Cuda>,
) -> Outcome {
    let (gpu, ours, cudarc) = (&context.device, context.stream(), CudaContext::new(0)?);
    for theirs in [cudarc.new_stream()?, cudarc.per_thread_stream(), cudarc.default_stream()] {
        let as_ours = gpu.adopt_stream(&theirs)?;
        let source = theirs.clone_htod(&[1_u32, 2, 3, 4, 5, 6, 7])?;
        let (mut input, mut output) =
            (theirs.alloc_zeros::<u32>(7)?, theirs.alloc_zeros::<u32>(13)?);
        // Their write is late, and then ours is.
        linger(&as_ours)?;
        theirs.memcpy_dtod(&source, &mut input)?;
        let columns = gpu.view(&input, Layout::new([3, 2], [1, 3], 1)?)?.tile(ours, [])?;
        linger(ours)?;
        columns.tile_into(
            ours,
            [],
            &mut gpu.view_mut(&mut output.slice_mut(1..), Layout::new([3, 2], [4, 2], 0)?)?,
        )?;
        check_eq!(theirs.clone_dtoh(&output)?, [0, 2, 0, 5, 0, 3, 0, 6, 0, 4, 0, 7, 0]);

        // They free and reuse the memory while our read is still queued.
        linger(ours)?;
        let copy = gpu.view(&input.slice(2..), [5])?.tile(ours, [])?;
        drop(input);
        let _reused = theirs.alloc_zeros::<u32>(7)?;
        check_eq!(ours.download(&copy)?, [3, 4, 5, 6, 7]);
        check_err!(gpu.view(&source, [8]), Error::OutOfBounds { .. });
        check_err!(
            gpu.view_mut(&mut output, Layout::new([2, 2], [1, 1], 0)?),
            Error::Overlapping { .. }
        );
    }
    Ok(())
}

pub(super) fn another_context_is_left_current_and_refused(context: &Context<Cuda>) -> Outcome {
    if context.config.checked_memory {
        return Err(Stop::Skipped("initcheck does not see a copy between contexts write".into()));
    }
    let other: Arc<CudaContext> = CudaContext::new_non_primary(0, 0)?;
    let slice = other.default_stream().clone_htod(&[0, 5, 6])?;
    let (stream, adopted) = (context.stream(), Cuda::adopt(&other, &context.options)?);
    let too_many = Options { threads: usize::MAX, ..Options::default() };
    check_err!(
        Cuda::adopt(&other, &too_many).map(drop),
        Error::BadOption { option: "threads", .. }
    );
    check_err!(context.device.view(&slice, [3]), Error::WrongDevice { .. });
    check_err!(context.device.adopt_stream(&other.default_stream()), Error::WrongDevice { .. });
    let hits = adopted.view(&slice, [3])?.flatnonzero::<i32>(adopted.default_stream())?;
    check_eq!(stream.download(&stream.copy_from(&hits)?.tile(stream, [2])?)?, [1, 2, 1, 2]);
    check!(result::ctx::get_current()? == Some(other.cu_ctx()));
    Ok(())
}
