//! Users' own work on our memory. The backend's copy primitives stand in for their kernels.

use backend_api::backend::{Piece, Pieces};
use backend_api::prelude::*;
use backend_api::{ArgArray, ArgArrayParam, Input, Output};

use super::{counting, in_use};
use crate::{Context, Outcome, check, check_eq, check_err};

tests!(hook:
    a_launch_joins_the_ordering,
    any_byte_but_zero_is_true,
    using_a_table_counts_as_using_its_leaves,
    an_argument_array_spills_only_past_its_size
);

/// Copies `bytes` from `from` bytes into `input`, to the start of `output`.
///
/// # Safety
///
/// The input may be read there, and the output holds as many bytes.
unsafe fn copy<D: Backend>(
    stream: &StreamHandle<D>,
    input: Input<'_, D>,
    from: u64,
    output: Output<'_, D>,
    bytes: usize,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        stream.launch([input], [output], |l| {
            D::copy_across(l.stream, l.stream, l.inputs[0] + from, l.outputs[0], bytes)
        })
    }
}

fn a_launch_joins_the_ordering<D: Backend>(context: &Context<D>) -> Outcome {
    let [a, b] = [context.stream().clone(), context.device.new_stream()?];
    for round in 0..context.repetitions(8) {
        context.linger([&a, &b][round % 2])?;
        let (mut input, mut output) =
            (a.upload(&counting(0, 1000), [1000])?, a.zeros::<u32>([990])?);
        // SAFETY: the view and the output are both 990 dense elements.
        unsafe {
            copy(&b, input.view().narrow(0, 10, 990)?.as_input(), 0, output.as_output(), 3960)?
        };
        a.upload_into(&[0; 1000], &mut input)?;
        check!(a.download(&output)? == counting(10, 990));
    }
    let foreign = context.open(|_| {})?.default_stream().zeros::<u8>([1])?;
    // SAFETY: nothing is queued.
    let refused = unsafe { a.launch([foreign.as_input()], [], |_| Ok(())) };
    check_err!(refused, Error::WrongDevice { .. });
    Ok(())
}

fn any_byte_but_zero_is_true<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let (bytes, mut bools) =
        (stream.upload(&[0_u8, 2, 0, 255, 1], [5])?, stream.zeros::<bool>([5])?);
    let mut shaped = stream.upload_literal(&vec![false; 5].into())?;
    // SAFETY: each is five bytes.
    unsafe {
        copy(stream, bytes.as_input(), 0, bools.as_output(), 5)?;
        copy(stream, bytes.as_input(), 0, shaped.as_output(), 5)?;
    }
    let is_valid = |values: &[bool]| bytemuck::cast_slice::<_, u8>(values) == [0, 1, 0, 1, 1];
    check!(
        is_valid(&stream.download(&bools)?) && is_valid(&stream.download_async(&bools)?.wait()?)
    );
    check!(is_valid(stream.download_literal(&shaped)?.as_slice()?));
    let truths = stream.upload(&[true; 5], [5])?;
    for predicate in
        [Predicate::Nonzero, Predicate::eq(true), Predicate::gt(false), Predicate::eq(&truths)]
    {
        check_eq!(bools.select(stream, predicate)?.count()?, 3);
    }
    Ok(())
}

fn using_a_table_counts_as_using_its_leaves<D: Backend>(context: &Context<D>) -> Outcome {
    let [a, b] = [context.stream().clone(), context.device.new_stream()?];
    let mut buffer =
        a.upload_literal(&Literal::tuple([Literal::tuple([vec![0_u32; 4].into()])?])?)?;
    let leaf = buffer.leaf::<u32>(&[0, 0])?.address() - buffer.table(&[])?.address();
    for round in 1..=context.repetitions(8) as u32 {
        let mut output = b.zeros::<u32>([4])?;
        context.linger([&a, &b][round as usize % 2])?;
        a.upload_into(&[round; 4], &mut buffer.leaf_mut(&[0, 0])?)?;
        // SAFETY: the leaf is under the table, and is as large as the output.
        unsafe { copy(&b, buffer.table(&[])?.as_input(), leaf, output.as_output(), 16)? };
        a.upload_into(&[0_u32; 4], &mut buffer.leaf_mut(&[0, 0])?)?;
        check_eq!(a.download(&output)?, [round; 4]);
    }
    Ok(())
}

fn an_argument_array_spills_only_past_its_size<D: Backend>(context: &Context<D>) -> Outcome {
    let (stream, side) = (context.stream(), context.device.new_stream()?);
    for len in [0, 8, 9, 300] {
        let values: Vec<u64> = (1..=len).collect();
        context.linger(stream)?;
        let array = ArgArray::<u64, D>::new(stream, &values)?;
        // SAFETY: this is the layout that `arg_array.cuh` promises to kernels.
        let [count, spilled, inline @ ..] =
            unsafe { std::mem::transmute::<ArgArrayParam<u64>, [u64; 10]>(*array.param()) };
        check_eq!(
            (count, in_use(&context.device)? as u64),
            (len, if len > 8 { 8 * len } else { 0 })
        );
        let mut seen = inline[..values.len().min(8)].to_vec();
        if len > 8 {
            seen.resize(values.len(), 0);
            let piece =
                Piece { host: seen.as_mut_ptr().cast(), offset: 0, bytes: 8 * values.len() };
            // SAFETY: the array is an input, and its spilled values are as large as the piece.
            unsafe {
                side.launch([array.as_input()], [], |l| {
                    D::copy_out(l.stream, spilled, Pieces(&[piece]))
                })?
            };
        }
        check_eq!(seen, values);
    }
    Ok(())
}
