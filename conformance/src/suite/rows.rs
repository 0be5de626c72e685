//! Gathering and scattering the rows of a selection.

use backend_api::match_dtype;
use backend_api::prelude::*;
use proptest::collection::vec;
use proptest::prelude::*;

use super::download;
use crate::model::oracle::{self, Hits};
use crate::model::strategy::{self, Class, Input};
use crate::model::{Arrangement, Placed, Values};
use crate::{Context, Outcome, check, check_eq, check_err};

tests!(rows: a_few_long_rows_move_whole, a_large_sparse_input_can_have_dense_stretches, shapes_that_do_not_fit_are_errors; each class: match_the_oracle);

#[derive(Debug)]
struct Case {
    /// Its type and arrangement are those of the places; its shape and values are the mask's.
    input: Input,
    trailing: Vec<usize>,
    /// The limit as a share of the count, if there is one.
    limit: Option<f64>,
    table: Arrangement,
    /// A bit for each leading axis along which gathered values are broadcast.
    broadcast: u8,
}

fn match_the_oracle<D: Backend>(context: &Context<D>, class: Class) -> Outcome {
    let trailing = match class {
        Class::Small => vec(prop_oneof![6 => 1..=4_usize, 2 => 5..=40_usize, 1 => Just(0)], 0..=2),
        _ => vec(prop_oneof![1..=2_usize, 1..=3_usize, Just(4)], 0..=1),
    };
    let broadcast = prop_oneof![2 => Just(0), 1 => any::<u8>()];
    let case = (
        strategy::input(class),
        trailing,
        prop::option::of(0.0..2.0),
        strategy::arrangement(Class::Small),
        broadcast,
    )
        .prop_map(|(input, trailing, limit, table, broadcast)| Case {
            input,
            trailing,
            limit,
            table,
            broadcast,
        });
    context.for_all_in(class, case, |case| check_case(context.stream(), case))
}

fn a_few_long_rows_move_whole<D: Backend>(context: &Context<D>) -> Outcome {
    for (dtype, row_len, limit) in [(DType::U8, 300_001, None), (DType::F32, 65_536, Some(1.5))] {
        let values = Values { seed: 3, density: 0.8, cluster: 1 };
        let input = Input { dtype, shape: vec![5, 7], values, arrangement: Arrangement::default() };
        check_case(
            context.stream(),
            &Case {
                input,
                trailing: vec![row_len],
                limit,
                table: Arrangement::default(),
                broadcast: 0,
            },
        )?;
    }
    Ok(())
}

fn check_case<D: Backend>(stream: &StreamHandle<D>, case: &Case) -> Outcome {
    let mask = case.input.values.array(DType::Bool, &case.input.shape);
    let selection =
        stream.upload(&mask.to_vec::<bool>(), &mask.shape)?.select(stream, Predicate::Nonzero)?;
    match_dtype!(case.input.dtype, T => run::<T, D>(stream, case, &selection, &Hits::nonzero(&mask)))
}

fn run<T: Element, D: Select<bool> + Supports<T>>(
    stream: &StreamHandle<D>,
    case: &Case,
    selection: &Selection<'_, bool, D>,
    hits: &Hits,
) -> Outcome {
    let varied = |dtype, shape: &[usize]| Values::varied(4).array(dtype, shape);
    let rows =
        case.limit.map_or(hits.flat.len(), |share| ((hits.flat.len() + 3) as f64 * share) as usize);
    let leading =
        hits.shape.iter().enumerate().map(|(axis, &size)| {
            if axis < 8 && case.broadcast >> axis & 1 == 1 { 1 } else { size }
        });
    let shape: Vec<_> = leading.chain(case.trailing.iter().copied()).collect();
    let values = Placed::<T, D>::input(stream, &shape, &case.input.arrangement, &varied)?;
    let fill = varied(T::DTYPE, &[]);
    let expected = hits.gather(&values.array, rows, &fill.bytes);
    if case.limit.is_some() {
        let mut output = Placed::output(stream, &expected.shape, &case.table)?;
        selection.limit(rows).gather_into(
            stream,
            &values.view()?,
            fill.to_vec()[0],
            &mut output.view_mut()?,
        )?;
        output.check_holds(stream, &expected)?;
    } else {
        download(stream, &selection.gather(stream, &values.view()?)?)?.check_is(&expected)?;
    }

    let table_shape = &expected.shape[usize::from(case.broadcast % 2)..];
    let table = Placed::<T, D>::input(stream, table_shape, &case.table, &varied)?;
    let mut target = Placed::output(
        stream,
        &[&hits.shape[..], &case.trailing].concat(),
        &case.input.arrangement,
    )?;
    match case.limit {
        Some(_) => {
            selection.limit(rows).scatter(stream, &table.view()?, &mut target.view_mut()?)?
        }
        None => selection.scatter(stream, &table.view()?, &mut target.view_mut()?)?,
    }
    target.check_holds(
        stream,
        &hits.scatter(&oracle::spread(&table.array, &expected.shape), &target.array),
    )
}

fn shapes_that_do_not_fit_are_errors<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let selection =
        stream.upload(&[1, 0, 1, 1, 0, 0], [2, 3])?.select(stream, Predicate::Nonzero)?;
    let zeros = |shape: &[usize]| stream.zeros::<f32>(shape);
    check_err!(selection.gather(stream, &zeros(&[2, 2])?), Error::NotBroadcastable { .. });
    check_err!(selection.gather(stream, &zeros(&[3])?), Error::NotBroadcastable { .. });
    check_err!(
        selection.limit(2).gather_into(stream, &zeros(&[2, 3])?, 0.0, &mut zeros(&[3])?),
        Error::ShapeMismatch { .. }
    );
    // Several hits would write to one place.
    check_err!(
        selection.scatter(stream, &zeros(&[3])?, &mut zeros(&[2, 1])?),
        Error::ShapeMismatch { .. }
    );
    let mut target = zeros(&[2, 3])?;
    check_err!(
        selection.scatter(stream, &stream.upload(&[1.0, 2.0], [2])?, &mut target),
        Error::NotBroadcastable { .. }
    );
    check_eq!(stream.download(&target)?, [0.0; 6]);
    Ok(())
}

/// Backends share out a sparse selection differently, going by its average density.
fn a_large_sparse_input_can_have_dense_stretches<D: Backend>(context: &Context<D>) -> Outcome {
    const LEN: usize = 1100 * 1031;
    const COPIES: usize = 8;
    let stream = context.stream();
    let is_hit = |&i: &usize| i % 997 == 0 || (i / 5000 % 100 == 7 && i % 3 > 0) || i > LEN - 3000;
    let mut values = vec![Complex64::ZERO; LEN];
    (0..LEN).filter(is_hit).for_each(|hit| values[hit].im = hit as f64 + 1.0);
    let hits: Vec<_> = (0..COPIES * LEN).filter(|i| is_hit(&(i % LEN))).collect();
    let stored = stream.upload(&values, [1100, 1031])?;
    let input = stored.view().broadcast([COPIES, 1100, 1031])?;
    let selection = input.select(stream, Predicate::Nonzero)?;
    let rows = hits
        .iter()
        .flat_map(|hit| [hit / LEN, hit % LEN / 1031, hit % 1031].map(|index| index as u32));
    check!(stream.download(&selection.argwhere::<u32>(stream)?)?.into_iter().eq(rows));
    let gathered = stream.download(&selection.gather(stream, &input)?)?;
    check!(gathered.iter().eq(hits.iter().map(|&hit| &values[hit % LEN])));
    let padded =
        stream.download(&selection.limit(hits.len() + 9000).flatnonzero(stream, -1_i64)?)?;
    check!(padded.into_iter().eq(hits.iter().map(|&hit| hit as i64).chain([-1; 9000])));
    Ok(())
}
