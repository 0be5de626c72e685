//! The tests of Where's first pass.

use backend_api::prelude::*;
use backend_api::{Kind, Operand, match_dtype};
use proptest::prelude::*;
use proptest::sample::select;

use super::download;
use crate::model::oracle::{self, Form, Hits};
use crate::model::strategy::{self, Class, Input};
use crate::model::{Arrangement, Array, AxisArrangement, Number, Placed, Values};
use crate::{Context, Outcome, check_eq, check_err};

tests!(predicates:
    every_pair_of_edge_values_compares_as_numbers_do,
    complex_numbers_have_no_order,
    aligned_rows_compare_with_a_row_and_with_a_column,
    operands_broadcast_to_a_common_shape;
    each class: match_the_oracle
);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Relation {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Relation {
    const ALL: [Self; 6] = [Self::Eq, Self::Ne, Self::Lt, Self::Le, Self::Gt, Self::Ge];

    fn for_type(dtype: DType) -> &'static [Self] {
        if dtype.kind() == Kind::Complex { &Self::ALL[..2] } else { &Self::ALL }
    }

    fn holds(self, x: Number, y: Number) -> bool {
        [x == y, x != y, x < y, x <= y, x > y, x >= y][self as usize]
    }

    fn to<T: Element, D: Device>(self, operand: Operand<'_, T, D>) -> Predicate<'_, T, D> {
        [Predicate::Eq, Predicate::Ne, Predicate::Lt, Predicate::Le, Predicate::Gt, Predicate::Ge]
            [self as usize](operand)
    }

    fn hits(self, input: &Array, other: &Array) -> Hits {
        let other = oracle::spread(other, &input.shape);
        Hits::new(
            &input.shape,
            oracle::numbers(input).zip(oracle::numbers(&other)).map(|(x, y)| self.holds(x, y)),
        )
    }
}

fn hits_between(input: &Array, ends: &Array) -> Hits {
    let [low, high] = [0, 1].map(|end| Number::decode(ends.dtype, ends.element(end)));
    Hits::new(&input.shape, oracle::numbers(input).map(|x| low <= x && x <= high))
}

fn check_hits<T: Element, D: Supports<T>>(
    stream: &StreamHandle<D>,
    input: &View<'_, T, D>,
    predicate: Predicate<'_, T, D>,
    hits: &Hits,
) -> Outcome {
    let found = input.select(stream, predicate)?.flatnonzero::<i64>(stream)?;
    download(stream, &found)?.check_is(&hits.coordinates(
        Form::Flat,
        DType::I64,
        hits.flat.len(),
        0,
    ))
}

#[derive(Clone, Debug)]
enum Against {
    Scalar,
    /// A view that lacks this many leading axes.
    View(usize, Arrangement),
    Between,
}

fn match_the_oracle<D: Backend>(context: &Context<D>, class: Class) -> Outcome {
    let view = (0..3_usize, strategy::arrangement(Class::Small))
        .prop_map(|(lacks, arrangement)| Against::View(lacks, arrangement));
    let against = prop_oneof![2 => Just(Against::Scalar), 3 => view, 1 => Just(Against::Between)];
    let cases = (strategy::input(class), select(&Relation::ALL[..]), against, any::<u16>());
    context.for_all_in(class, cases, |(input, relation, against, seed)| {
        let allowed = Relation::for_type(input.dtype);
        let others = Values { seed: *seed, density: 0.7, cluster: 1 };
        match_dtype!(input.dtype, T => run::<T, D>(context.stream(), input, allowed[*relation as usize % allowed.len()], against, others))
    })
}

/// Rows of whole vectors have a path of their own, which random shapes seldom take.
fn aligned_rows_compare_with_a_row_and_with_a_column<D: Backend>(context: &Context<D>) -> Outcome {
    let column =
        [AxisArrangement::default(), AxisArrangement { broadcast: true, ..Default::default() }];
    let column = Arrangement { lead: 0, axes: column.into() };
    let values = Values { seed: 3, density: 0.7, cluster: 1 };
    for (&dtype, relation) in DType::ALL.iter().zip(Relation::ALL.into_iter().cycle()) {
        let relation = if dtype.kind() == Kind::Complex { Relation::Ne } else { relation };
        for (arrangement, against) in [
            (Arrangement::default(), Against::View(1, Arrangement::default())),
            (Arrangement::default(), Against::View(0, column.clone())),
            (column.clone(), Against::Scalar),
        ] {
            let input =
                Input { dtype, shape: vec![701, 48], values: Values::varied(2), arrangement };
            match_dtype!(dtype, T => run::<T, D>(context.stream(), &input, relation, &against, values))?;
        }
    }
    Ok(())
}

fn run<T: Element, D: Supports<T>>(
    stream: &StreamHandle<D>,
    input: &Input,
    relation: Relation,
    against: &Against,
    others: Values,
) -> Outcome {
    let placed = input.place::<T, D>(stream)?;
    let (view, ends) = (placed.view()?, others.array(T::DTYPE, &[2]));
    let scalars = ends.to_vec::<T>();
    match against {
        Against::Between if T::DTYPE.kind() != Kind::Complex => check_hits(
            stream,
            &view,
            Predicate::Between(scalars[0], scalars[1]),
            &hits_between(&placed.array, &ends),
        ),
        Against::View(lacks, arrangement) => {
            let shape = &input.shape[(*lacks).min(input.shape.len())..];
            let other = Placed::<T, D>::input(stream, shape, arrangement, &|dtype, shape| {
                others.array(dtype, shape)
            })?;
            check_hits(
                stream,
                &view,
                relation.to(other.view()?.into()),
                &relation.hits(&placed.array, &other.array),
            )
        }
        _ => check_hits(
            stream,
            &view,
            relation.to(scalars[0].into()),
            &relation.hits(&placed.array, &ends.take(&[], [0])),
        ),
    }
}

fn every_pair_of_edge_values_compares_as_numbers_do<D: Backend>(context: &Context<D>) -> Outcome {
    fn each_pair<T: Element, D: Supports<T>>(stream: &StreamHandle<D>, scalars: usize) -> Outcome {
        // A third of these are edge values, so each of those comes up.
        let array = Values { seed: 5, density: 0.9, cluster: 1 }.array(T::DTYPE, &[300]);
        let (values, tensor) = (array.to_vec::<T>(), stream.upload(&array.to_vec::<T>(), [300])?);
        let column = oracle::spread(&array.take(&[300, 1], 0..300), &[300, 300]);
        for &relation in Relation::for_type(T::DTYPE) {
            check_hits(
                stream,
                &tensor.view().reshape([300, 1])?,
                relation.to((&tensor).into()),
                &relation.hits(&column, &array),
            )?;
            for (i, &scalar) in values.iter().enumerate().take(scalars) {
                check_hits(
                    stream,
                    &tensor.view(),
                    relation.to(scalar.into()),
                    &relation.hits(&array, &array.take(&[], [i])),
                )?;
            }
        }
        for i in (1..scalars).filter(|_| T::DTYPE.kind() != Kind::Complex) {
            let hits = hits_between(&array, &array.take(&[2], [i - 1, i]));
            check_hits(
                stream,
                &tensor.view(),
                Predicate::Between(values[i - 1], values[i]),
                &hits,
            )?;
        }
        Ok(())
    }
    DType::ALL.iter().try_for_each(|&dtype| match_dtype!(dtype, T => each_pair::<T, D>(context.stream(), context.repetitions(300))))
}

fn complex_numbers_have_no_order<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let (tensor, one) = (stream.zeros::<Complex32>([3])?, Complex32::ONE);
    for predicate in [Predicate::lt(one), Predicate::ge(&tensor), Predicate::Between(one, one)] {
        check_err!(tensor.select(stream, predicate), Error::Unordered { dtype: DType::C64 });
    }
    Ok(())
}

fn operands_broadcast_to_a_common_shape<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let (ids, experts) = (stream.upload(&[1, 0, 1], [3])?, stream.upload(&[0, 1], [2, 1])?);
    let routed = ids.select(stream, Predicate::eq(&experts))?;
    check_eq!(routed.shape(), [2, 3]);
    let (empty, row) = (stream.zeros::<i32>([0, 4])?, stream.zeros::<i32>([4])?);
    check_eq!(empty.select(stream, Predicate::le(&empty))?.count()?, 0);
    check_eq!(row.select(stream, Predicate::le(&empty))?.argwhere::<i32>(stream)?.shape(), [0, 2]);
    check_eq!(stream.download(&routed.argwhere::<i32>(stream)?)?, [0, 1, 1, 0, 1, 2]);
    check_err!(
        ids.select(stream, Predicate::eq(experts.view().reshape([2])?)),
        Error::NotBroadcastable { .. }
    );
    let other = context.open(|_| {})?;
    check_err!(
        ids.select(stream, Predicate::eq(&other.default_stream().zeros([3])?)),
        Error::WrongDevice { .. }
    );
    Ok(())
}
