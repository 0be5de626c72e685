//! Tile.

use backend_api::prelude::*;
use backend_api::{checked_multiples, match_dtype};
use proptest::prelude::*;

use super::{download, in_use};
use crate::model::strategy::{self, Class};
use crate::model::{Arrangement, AxisArrangement, Placed, Values, oracle};
use crate::{Context, Outcome, check, check_eq, check_err};

tests!(tile:
    shape_and_multiples_are_padded_on_the_left,
    a_zero_multiple_gives_an_empty_result,
    the_result_shares_no_memory_with_the_input,
    bad_multiples_are_errors_that_allocate_nothing,
    a_wrong_output_is_an_error_before_any_work,
    short_runs_repeat_in_every_width,
    runs_of_every_short_length_repeat,
    a_few_odd_rows_fill_a_large_result,
    a_few_elements_fill_a_dense_or_strided_output_in_every_width,
    a_transposed_input_is_copied_in_every_width;
    each class: matches_the_oracle
);

const EVERY_WIDTH: [DType; 5] = [DType::U8, DType::F16, DType::F32, DType::I64, DType::C128];

#[derive(Debug)]
struct Case {
    shape: Vec<usize>,
    multiples: Vec<usize>,
    input: Arrangement,
    /// For `tile_into`.
    output: Option<Arrangement>,
}

fn matches_the_oracle<D: Backend>(context: &Context<D>, class: Class) -> Outcome {
    let output = prop::option::of(strategy::arrangement(Class::Small));
    let case = (strategy::tiling(class), strategy::arrangement(class), output)
        .prop_map(|((shape, multiples), input, output)| Case { shape, multiples, input, output });
    context.for_all_in(
        class,
        (strategy::dtype(), case),
        |(dtype, case)| match_dtype!(*dtype, T => run::<T, D>(context.stream(), case)),
    )
}

fn run<T: Element, D: Supports<T>>(stream: &StreamHandle<D>, case: &Case) -> Outcome {
    let input = Placed::<T, D>::input(stream, &case.shape, &case.input, &|dtype, shape| {
        Values::varied(1).array(dtype, shape)
    })?;
    let expected = oracle::spread(&input.array, &oracle::tiled_shape(&case.shape, &case.multiples));
    let Some(arrangement) = &case.output else {
        return download(stream, &input.view()?.tile(stream, &case.multiples)?)?
            .check_is(&expected);
    };
    let mut output = Placed::output(stream, &expected.shape, arrangement)?;
    input.view()?.tile_into(stream, &case.multiples, &mut output.view_mut()?)?;
    output.check_holds(stream, &expected)
}

/// Grey to RGB and its kin, in results large enough for each backend's tuned paths: whole, and in two
/// parts that lie a round or an odd distance apart.
fn short_runs_repeat_in_every_width<D: Backend>(context: &Context<D>) -> Outcome {
    let patterns = [(1, 3, 32), (1, 3, 0), (3, 5, 1), (2, 40, 0), (2, 40, 32), (3, 5, 0)];
    for (run_len, repeats, margin) in patterns.into_iter().take(context.repetitions(6).max(3)) {
        let axes = [0, margin, 0].map(|margin| AxisArrangement { margin, ..Default::default() });
        let case = Case {
            shape: vec![2, 1_100_000 / (run_len * repeats) / 32 * 32 + margin % 2, run_len],
            multiples: vec![1, repeats],
            input: Arrangement::default(),
            output: (margin > 0).then(|| Arrangement { lead: 0, axes: axes.into() }),
        };
        for dtype in EVERY_WIDTH {
            match_dtype!(dtype, T => run::<T, D>(context.stream(), &case))?;
        }
    }
    Ok(())
}

fn runs_of_every_short_length_repeat<D: Backend>(context: &Context<D>) -> Outcome {
    for (run_len, repeats) in (1..=130).flat_map(|len| [2, 5, 70].map(|repeats| (len, repeats))) {
        let rows = AxisArrangement { flip: run_len % 4 == repeats % 4, ..Default::default() };
        let input = Arrangement { lead: 0, axes: vec![rows, AxisArrangement::default()] };
        let case =
            Case { shape: vec![67, run_len], multiples: vec![1, repeats], input, output: None };
        run::<u8, D>(context.stream(), &case)?;
    }
    Ok(())
}

fn a_few_odd_rows_fill_a_large_result<D: Backend>(context: &Context<D>) -> Outcome {
    [([3, 1], [1500, 1501]), ([1, 17_373], [2, 200])].into_iter().try_for_each(
        |(shape, multiples)| {
            let case = Case {
                shape: shape.into(),
                multiples: multiples.into(),
                input: Arrangement::default(),
                output: None,
            };
            run::<u8, D>(context.stream(), &case)
        },
    )
}

fn a_few_elements_fill_a_dense_or_strided_output_in_every_width<D: Backend>(
    context: &Context<D>,
) -> Outcome {
    for (len, gap) in (1..=4).flat_map(|len| [(len, 0), (len, 1)]) {
        let output =
            Arrangement { lead: 0, axes: vec![AxisArrangement { gap, ..Default::default() }] };
        let case = Case {
            shape: vec![len],
            multiples: vec![3, 5],
            input: Arrangement::default(),
            output: Some(output),
        };
        for dtype in EVERY_WIDTH {
            match_dtype!(dtype, T => run::<T, D>(context.stream(), &case))?;
        }
    }
    Ok(())
}

fn a_transposed_input_is_copied_in_every_width<D: Backend>(context: &Context<D>) -> Outcome {
    let axes = [1, 0].map(|rank| AxisArrangement { rank, ..Default::default() }).into();
    let input = Arrangement { lead: 0, axes };
    let case = Case { shape: vec![515, 701], multiples: vec![], input, output: None };
    EVERY_WIDTH
        .into_iter()
        .try_for_each(|dtype| match_dtype!(dtype, T => run::<T, D>(context.stream(), &case)))
}

fn shape_and_multiples_are_padded_on_the_left<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let tiled = |values: &[i32], shape: &[usize], multiples: &[usize]| {
        let tiled = stream.upload(values, shape)?.tile(stream, multiples)?;
        Ok::<_, Error>((tiled.shape().to_vec(), stream.download(&tiled)?))
    };
    check_eq!(tiled(&[4, 5], &[2], &[2, 1])?, (vec![2, 2], vec![4, 5, 4, 5]));
    check_eq!(tiled(&[1, 2], &[2, 1], &[2])?, (vec![2, 2], vec![1, 1, 2, 2]));
    check_eq!(tiled(&[3], &[], &[])?, (vec![], vec![3]));
    check!(tiled(&[3], &[1, 1], &[1, 100_000])? == (vec![1, 100_000], vec![3; 100_000]));
    Ok(())
}

fn a_zero_multiple_gives_an_empty_result<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let tiled = stream.upload(&[1_i32; 6], [3, 2])?.tile(stream, [0, 3])?;
    check_eq!(tiled.shape(), [0, 6]);
    check_eq!(stream.download(&tiled)?, []);
    check_eq!(tiled.tile(stream, [1 << 60, 1 << 60])?.shape(), [0, 6 << 60]);
    Ok(())
}

fn the_result_shares_no_memory_with_the_input<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let input = stream.upload(&[1, 2, 3, 4], [2, 2])?;
    stream.upload_into(&[9; 4], &mut input.tile(stream, [1, 1])?)?;
    check_eq!(stream.download(&input)?, [1, 2, 3, 4]);
    Ok(())
}

fn bad_multiples_are_errors_that_allocate_nothing<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let input = stream.upload(&[1.0_f32], [1, 1, 1, 1])?;
    check_err!(input.tile(stream, [65536; 4]), Error::TileOverflow { multiples, .. } if multiples == [65536; 4]);
    check_err!(input.tile(stream, [1 << 61]), Error::TileOverflow { .. });
    check_err!(
        input.view().broadcast([1, 1, 0, 2])?.tile(stream, [usize::MAX]),
        Error::TileOverflow { .. }
    );
    check_err!(checked_multiples(&[2, -1]), Error::NegativeMultiple { axis: 1, multiple: -1 });
    check_eq!((context.device.memory_stats()?.allocations, in_use(&context.device)?), (1, 4));
    Ok(())
}

fn a_wrong_output_is_an_error_before_any_work<D: Backend>(context: &Context<D>) -> Outcome {
    let (stream, other) = (context.stream(), context.open(|_| {})?);
    let input = stream.upload(&[1, 2], [2])?;
    let mut output = stream.zeros::<i32>([2, 2])?;
    check_err!(input.tile_into(stream, [2], &mut output), Error::ShapeMismatch { expected, .. } if expected == [4]);
    check_err!(
        input.tile_into(other.default_stream(), [2, 1], &mut output),
        Error::WrongDevice { .. }
    );
    let mut foreign = other.default_stream().zeros::<i32>([2])?;
    check_err!(input.tile_into(stream, [1], &mut foreign), Error::WrongDevice { .. });
    check_eq!(
        (stream.download(&output)?, other.default_stream().download(&foreign)?),
        (vec![0; 4], vec![0; 2])
    );
    Ok(())
}
