//! The gradient of Tile.

use backend_api::Float;
use backend_api::prelude::*;
use proptest::prelude::*;
use proptest::sample::select;

use super::download;
use crate::model::strategy::{self, Class};
use crate::model::{Arrangement, Placed, Values, oracle};
use crate::{Context, Outcome, check, check_eq, check_err};

tests!(grad:
    tiles_are_summed,
    halves_are_summed_in_f32_and_rounded_once,
    it_is_the_adjoint_of_tile_and_the_same_on_every_run,
    a_shape_that_does_not_divide_is_an_error;
    each class: matches_the_oracle
);

#[derive(Debug)]
struct Case {
    shape: Vec<usize>,
    multiples: Vec<usize>,
    gradient: Arrangement,
    /// For `tile_grad_into`.
    output: Option<Arrangement>,
}

fn matches_the_oracle<D: Backend>(context: &Context<D>, class: Class) -> Outcome {
    use DType::{BF16, C64, C128, F16, F32, F64};
    let output = prop::option::of(strategy::arrangement(Class::Small));
    let case = (strategy::tiling(class), strategy::arrangement(class), output).prop_map(
        |((shape, multiples), gradient, output)| Case { shape, multiples, gradient, output },
    );
    context.for_all_in(class, (select(&[F32, F16, BF16, F64, C64, C128][..]), case), |(dtype, case)| {
        match_index!(*dtype, T => run::<T, D>(context.stream(), case); F16 f16, BF16 bf16, F32 f32, F64 f64, C64 Complex32, C128 Complex64)
    })
}

fn run<T: Float, D: TransferManager + TileGrad<T>>(
    stream: &StreamHandle<D>,
    case: &Case,
) -> Outcome {
    let tiled = oracle::tiled_shape(&case.shape, &case.multiples);
    let placed = Placed::<T, D>::input(stream, &tiled, &case.gradient, &|dtype, shape| {
        Values::varied(2).whole_floats(dtype, shape)
    })?;
    let (gradient, expected) = (placed.view()?, oracle::tile_grad(&placed.array, &case.shape));
    let Some(arrangement) = &case.output else {
        return download(stream, &gradient.tile_grad(stream, &case.shape)?)?.check_is(&expected);
    };
    let mut output = Placed::output(stream, &case.shape, arrangement)?;
    let mut scratch = Scratch::new(stream, gradient.tile_grad_scratch_bytes(&case.shape)?)?;
    check!(scratch.bytes() <= 16 << 20);
    gradient.tile_grad_into(stream, &mut output.view_mut()?, Some(&mut scratch))?;
    output.check_holds(stream, &expected)
}

fn tiles_are_summed<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let gradient = stream.upload(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], [6])?;
    check_eq!(stream.download(&gradient.tile_grad(stream, [2])?)?, [9.0, 12.0]);
    check_eq!(stream.download(&gradient.tile_grad(stream, [])?)?, [21.0]);
    check_eq!(
        stream.download(&gradient.view().narrow(0, 0, 0)?.tile_grad(stream, [2])?)?,
        [0.0, 0.0]
    );
    Ok(())
}

fn halves_are_summed_in_f32_and_rounded_once<D: Backend>(context: &Context<D>) -> Outcome {
    // Summed in their own types, these would stop growing at 2048 and at 256.
    let stream = context.stream();
    let sum = stream.upload(&[f16::ONE; 5002], [5002])?.tile_grad(stream, [1])?;
    check_eq!(stream.download(&sum)?, [f16::from_f32(5000.0)]);
    let sum = stream.upload(&[bf16::ONE; 1030], [1030])?.tile_grad(stream, [1])?;
    check_eq!(stream.download(&sum)?, [bf16::from_f32(1032.0)]);
    let sums = stream
        .upload(&[bf16::NAN, bf16::MAX, bf16::ONE, bf16::MAX], [4])?
        .tile_grad(stream, [2])?;
    check!(
        matches!(stream.download(&sums)?[..], [nan, infinity] if nan.is_nan() && infinity == bf16::INFINITY)
    );
    Ok(())
}

fn it_is_the_adjoint_of_tile_and_the_same_on_every_run<D: Backend>(
    context: &Context<D>,
) -> Outcome {
    let (stream, one_thread) = (context.stream(), context.open(|options| options.threads = 1)?);
    let dot = |a: &[f32], b: &[f32]| {
        a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>()
    };
    context.for_all(
        (strategy::tiling(Class::Boundaries), any::<u64>()),
        |((shape, multiples), seed)| {
            let mut random = fastrand::Rng::with_seed(*seed);
            let mut draw = |shape: &[usize]| {
                (0..shape.iter().product()).map(|_: usize| random.f32()).collect::<Vec<_>>()
            };
            let tiled_shape = oracle::tiled_shape(shape, multiples);
            let (input, gradient) = (draw(shape), draw(&tiled_shape));
            let tiled = stream.download(&stream.upload(&input, shape)?.tile(stream, multiples)?)?;
            let sum_on = |stream: &StreamHandle<D>| {
                stream.download(&stream.upload(&gradient, &tiled_shape)?.tile_grad(stream, shape)?)
            };
            let sums = sum_on(stream)?;
            let (forward, backward) = (dot(&tiled, &gradient), dot(&input, &sums));
            check!((forward - backward).abs() <= 1e-4 * forward, "{forward} and {backward}");
            check!(sums == sum_on(one_thread.default_stream())?);
            Ok(())
        },
    )
}

fn a_shape_that_does_not_divide_is_an_error<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let gradient = stream.zeros::<f32>([6])?;
    for shape in [&[4][..], &[0], &[1, 6]] {
        check_err!(gradient.tile_grad(stream, shape), Error::NotTiled { .. });
    }
    let absurd = gradient.view().broadcast([1 << 50, 6])?;
    check_err!(absurd.tile_grad(stream, [6]), Error::TooManyElements { .. });
    Ok(())
}
