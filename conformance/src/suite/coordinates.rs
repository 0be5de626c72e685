//! Where's coordinates and offsets.

use backend_api::prelude::*;
use backend_api::{Index, match_dtype};
use proptest::prelude::*;
use proptest::sample::select;

use super::{download, in_use};
use crate::model::oracle::{Form, Hits};
use crate::model::strategy::{self, Class, Input};
use crate::model::{Arrangement, Array, Placed};
use crate::{Context, Outcome, check, check_eq, check_err};

tests!(coordinates:
    subnormals_nans_and_infinities_are_nonzero_and_negative_zero_is_not,
    empty_results_keep_their_rank,
    a_view_starts_at_any_offset_in_any_width,
    a_narrow_index_type_is_an_error_before_any_work,
    a_changing_count_gives_right_results_of_bounded_size,
    scratch_is_about_one_bit_an_element,
    a_selection_outlives_its_input_and_later_selections,
    wrong_outputs_and_axes_are_errors;
    each class: match_the_oracle, of_a_selection_match_the_oracle
);

fn form() -> impl Strategy<Value = Form> {
    select(&[Form::Argwhere, Form::Nonzero, Form::Flat][..])
}

fn match_the_oracle<D: Backend>(context: &Context<D>, class: Class) -> Outcome {
    context.for_all_in(class, (strategy::input(class), strategy::index_type(), form()), |(input, index_type, form)| {
        match_dtype!(input.dtype, T => run::<T, D>(context.stream(), input, *index_type, *form))
    })
}

fn run<T: Element, D: Supports<T>>(
    stream: &StreamHandle<D>,
    input: &Input,
    index_type: DType,
    form: Form,
) -> Outcome {
    let placed = input.place::<T, D>(stream)?;
    let (view, hits) = (placed.view()?, Hits::nonzero(&placed.array));
    let expected = hits.coordinates(form, index_type, hits.flat.len(), 0);
    // The second time, a backend that guesses the count guesses right.
    for _ in 0..2 {
        match_index!(index_type, I => download(stream, &match form {
            Form::Argwhere => view.argwhere::<I>(stream),
            Form::Nonzero => view.nonzero::<I>(stream),
            Form::Flat => view.flatnonzero::<I>(stream),
        }?))?
        .check_is(&expected)?;
    }
    check_eq!(view.count_nonzero(stream)?, hits.flat.len());
    // Those calls may have taken a shortcut past the first pass.
    check_eq!(view.select(stream, Predicate::Nonzero)?.count()?, hits.flat.len());
    Ok(())
}

#[derive(Debug)]
struct SelectionCase {
    form: Form,
    /// The limit as a share of the count, if there is one.
    limit: Option<f64>,
    /// For the `_into` forms.
    output: Arrangement,
    axes: usize,
}

fn of_a_selection_match_the_oracle<D: Backend>(context: &Context<D>, class: Class) -> Outcome {
    let case = (
        form(),
        prop::option::weighted(0.7, 0.0..2.0),
        strategy::arrangement(Class::Small),
        0..20_usize,
    )
        .prop_map(|(form, limit, output, axes)| SelectionCase { form, limit, output, axes });
    context.for_all_in(
        class,
        (strategy::input(class), strategy::index_type(), case),
        |(input, index_type, case)| {
            // The second pass depends on the width of the elements, not on their type.
            match_index!(*index_type, I => match input.dtype.bytes() {
                1 | 2 => run_selection::<u8, I, D>(context.stream(), input, case),
                _ => run_selection::<Complex64, I, D>(context.stream(), input, case),
            })
        },
    )
}

fn run_selection<T: Element, I: Index, D: TransferManager + Where<T, I>>(
    stream: &StreamHandle<D>,
    input: &Input,
    case: &SelectionCase,
) -> Outcome {
    let placed = input.place::<T, D>(stream)?;
    let (view, hits) = (placed.view()?, Hits::nonzero(&placed.array));
    let mut scratch = Scratch::new(stream, view.select_scratch_bytes(&Predicate::Nonzero)?)?;
    let selection = view.select_in(stream, Predicate::Nonzero, &mut scratch)?;
    let (count, axes) = (hits.flat.len(), case.axes % (input.shape.len() + 1));
    check_eq!(stream.download(&selection.count_view())?, [count as u64]);
    let Some(share) = case.limit else {
        let found = match case.form {
            Form::Argwhere => selection.argwhere::<I>(stream),
            Form::Nonzero => selection.nonzero(stream),
            Form::Flat => selection.flatnonzero(stream),
        };
        download(stream, &found?)?.check_is(&hits.coordinates(case.form, I::DTYPE, count, 0))?;
        return download(stream, &selection.offsets::<I>(stream, axes)?)?.check_is(&hits.offsets(
            axes,
            I::DTYPE,
            count,
        ));
    };
    let rows = ((count + 3) as f64 * share) as usize;
    let (limited, expected) =
        (selection.limit(rows), hits.coordinates(case.form, I::DTYPE, rows, usize::MAX - 6));
    let fill = Array {
        dtype: I::DTYPE,
        shape: vec![],
        bytes: (-7_i64).to_le_bytes()[..size_of::<I>()].into(),
    }
    .to_vec()[0];
    let mut output = Placed::output(stream, &expected.shape, &case.output)?;
    let into = &mut output.view_mut()?;
    let (found, written) = match case.form {
        Form::Argwhere => {
            (limited.argwhere(stream, fill), limited.argwhere_into(stream, fill, into))
        }
        Form::Nonzero => (limited.nonzero(stream, fill), limited.nonzero_into(stream, fill, into)),
        Form::Flat => {
            (limited.flatnonzero(stream, fill), limited.flatnonzero_into(stream, fill, into))
        }
    };
    download(stream, &written.and(found)?)?.check_is(&expected)?;
    output.check_holds(stream, &expected)?;

    let expected = hits.offsets(axes, I::DTYPE, rows);
    let mut output = Placed::<I, D>::output(stream, &expected.shape, &case.output)?;
    limited.offsets_into(stream, axes, &mut output.view_mut()?)?;
    output.check_holds(stream, &expected)
}

fn rows_of<T: Element, D: Supports<T>>(
    stream: &StreamHandle<D>,
    values: &[T],
) -> Outcome<Vec<i64>> {
    let tensor = stream.upload(values, [values.len()])?;
    let rows = stream.download(&tensor.argwhere(stream)?)?;
    check_eq!(
        stream.download(&tensor.select(stream, Predicate::Nonzero)?.argwhere::<i64>(stream)?)?,
        rows
    );
    Ok(rows)
}

fn subnormals_nans_and_infinities_are_nonzero_and_negative_zero_is_not<D: Backend>(
    context: &Context<D>,
) -> Outcome {
    let stream = context.stream();
    check_eq!(rows_of(stream, &[0, 1, 0x8001, 0x8000].map(f16::from_bits))?, [1, 2]);
    check_eq!(rows_of(stream, &[0, 1, 0x8001, 0x8000].map(bf16::from_bits))?, [1, 2]);
    check_eq!(rows_of(stream, &[0, 1, 0x8000_0001, 0x8000_0000].map(f32::from_bits))?, [1, 2]);
    check_eq!(rows_of(stream, &[0, 1, 1 << 63 | 1, 1 << 63].map(f64::from_bits))?, [1, 2]);
    check_eq!(rows_of(stream, &[f32::NAN, -0.0, 0.0, f32::NEG_INFINITY])?, [0, 3]);
    check_eq!(
        rows_of(
            stream,
            &[(-0.0, -0.0), (0.0, 1e-45), (1.0, 0.0)].map(|(re, im)| Complex32::new(re, im))
        )?,
        [1, 2]
    );
    check_eq!(rows_of(stream, &[i8::MIN, 0])?, [0]);
    Ok(())
}

fn empty_results_keep_their_rank<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let none = stream.zeros::<bool>([4, 5])?.argwhere::<i64>(stream)?;
    check_eq!((none.shape(), stream.download(&none)?), (&[0, 2][..], vec![]));
    check_eq!(stream.zeros::<f32>([3, 0, 2])?.argwhere::<i64>(stream)?.shape(), [0, 3]);
    check_eq!(stream.zeros::<f32>([1 << 60, 0, 1 << 60])?.nonzero::<i32>(stream)?.shape(), [3, 0]);
    check_eq!(stream.upload(&[3], [])?.argwhere::<i64>(stream)?.shape(), [1, 0]);
    check_eq!(stream.upload(&[0], [])?.argwhere::<i64>(stream)?.shape(), [0, 0]);
    check_eq!(stream.download(&stream.upload(&[3], [])?.flatnonzero::<i64>(stream)?)?, [0]);
    Ok(())
}

fn a_view_starts_at_any_offset_in_any_width<D: Backend>(context: &Context<D>) -> Outcome {
    fn each_offset<T: Element, D: Supports<T>>(stream: &StreamHandle<D>, one: T) -> Outcome {
        let thirds: Vec<_> =
            (0..100).map(|i| if i % 3 == 0 { one } else { T::default() }).collect();
        let tensor = stream.upload(&thirds, [100])?;
        for offset in 0..=16 {
            let rows = tensor.view().narrow(0, offset, 67)?.argwhere::<i64>(stream)?;
            check_eq!(
                stream.download(&rows)?,
                (0..67).filter(|i| (i + offset as i64) % 3 == 0).collect::<Vec<_>>()
            );
        }
        Ok(())
    }
    let stream = context.stream();
    each_offset(stream, 1_u8).and(each_offset(stream, 1_u16)).and(each_offset(stream, 1_u32))?;
    each_offset(stream, 1_u64)
        .and(each_offset(stream, Complex32::I))
        .and(each_offset(stream, Complex64::I))
}

fn a_narrow_index_type_is_an_error_before_any_work<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let one = stream.upload(&[1_u8], [])?;
    let of_shape = |shape: &[usize]| one.view().broadcast(shape);
    check_err!(
        of_shape(&[(1 << 31) + 1])?.argwhere::<i32>(stream),
        Error::IndexTooNarrow { largest: 0x8000_0000, index_type: DType::I32 }
    );
    check_err!(
        of_shape(&[2, (1 << 32) + 1])?.nonzero::<u32>(stream),
        Error::IndexTooNarrow { largest: 0x1_0000_0000, .. }
    );
    check_err!(
        of_shape(&[1 << 16, 1 << 16])?.flatnonzero::<i32>(stream),
        Error::IndexTooNarrow { largest: 0xffff_ffff, .. }
    );
    check_eq!(context.device.memory_stats()?.allocations, 1);
    Ok(())
}

fn a_changing_count_gives_right_results_of_bounded_size<D: Backend>(
    context: &Context<D>,
) -> Outcome {
    const SIDE: usize = 512;
    let stream = context.stream();
    for (turn, count) in
        [100_000, 100_001, 94_000, 200_000, 206_144, 212_289, 0, 12_288, 5].into_iter().enumerate()
    {
        let mask = stream
            .upload(&(0..SIDE * SIDE).map(|i| i < count).collect::<Vec<_>>(), [SIDE, SIDE])?;
        let hits = Hits { shape: vec![SIDE, SIDE], flat: (0..count).collect() };
        let form = [Form::Argwhere, Form::Nonzero][turn % 2];
        let rows: Tensor<i64, D> =
            if turn % 2 == 0 { mask.argwhere(stream)? } else { mask.nonzero(stream)? };
        drop(mask);
        check!(in_use(&context.device)? <= 16 * count + (192 << 10));
        download(stream, &rows)?.check_is(&hits.coordinates(form, DType::I64, count, 0))?;
    }
    Ok(())
}

fn scratch_is_about_one_bit_an_element<D: Backend>(context: &Context<D>) -> Outcome {
    let lens = (2..40).flat_map(|bits| [1 << bits, (1 << bits) + 1, (3 << bits) / 2 + 1]);
    for &dtype in DType::ALL {
        let bytes =
            |len| match_dtype!(dtype, T => <D as Select<T>>::select_scratch_bytes(dtype, len));
        check!(lens.clone().map(bytes).is_sorted(), "a longer input of {dtype} needs less");
        for len in lens.clone() {
            check!(bytes(len) <= len / 8 + len / 400 + (64 << 10), "{len} of {dtype}");
        }
    }
    let (stream, mask) = (context.stream(), context.stream().zeros::<bool>([1000])?);
    let needed = mask.select_scratch_bytes(&Predicate::Nonzero)?;
    let mut short = Scratch::new(stream, needed - 1)?;
    check_err!(mask.select_in(stream, Predicate::Nonzero, &mut short), Error::ScratchTooSmall { needed_bytes, .. } if needed_bytes == needed);
    Ok(())
}

fn a_selection_outlives_its_input_and_later_selections<D: Backend>(
    context: &Context<D>,
) -> Outcome {
    let (stream, mut input) = (context.stream(), context.stream().zeros::<u8>([200])?);
    let select = |count| {
        stream
            .upload_into(&(0..200).map(|i| u8::from(i < count)).collect::<Vec<_>>(), &mut input)?;
        input.select(stream, Predicate::Nonzero)
    };
    let selections = (0..200).map(select).collect::<Result<Vec<_>>>()?;
    drop(input);
    for (count, selection) in (0..).zip(&selections) {
        check_eq!(
            stream.download(&selection.flatnonzero::<u32>(stream)?)?,
            (0..count).collect::<Vec<_>>()
        );
    }
    Ok(())
}

fn wrong_outputs_and_axes_are_errors<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let selection = stream.upload(&[1, 0, 1, 1], [2, 2])?.select(stream, Predicate::Nonzero)?;
    let mut output = stream.zeros::<i64>([2, 3])?;
    check_err!(selection.limit(3).argwhere_into(stream, 0, &mut output), Error::ShapeMismatch { expected, .. } if expected == [3, 2]);
    check_err!(selection.limit(3).offsets_into(stream, 1, &mut output), Error::ShapeMismatch { expected, .. } if expected == [3]);
    check_err!(selection.offsets::<i64>(stream, 3), Error::NoSuchAxis { axis: 2, rank: 2 });
    check_err!(selection.limit(usize::MAX).argwhere(stream, 0_i64), Error::SizeOverflow { .. });
    check_eq!(stream.download(&output)?, [0; 6]);
    Ok(())
}
