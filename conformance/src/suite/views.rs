//! Rearranging views.

use backend_api::prelude::*;
use proptest::collection::vec;
use proptest::prelude::*;

use super::{counting, download};
use crate::model::strategy::{self, Class};
use crate::model::{Array, for_each_index, oracle};
use crate::{Context, Outcome, check, check_eq, check_err};

tests!(views:
    any_chain_of_rearrangements_matches_the_oracle,
    tensors_and_views_describe_themselves,
    bad_rearrangements_are_errors,
    absurd_views_are_refused_promptly
);

/// Each number picks among what the view at hand allows.
#[derive(Clone, Debug)]
enum Change {
    Narrow(usize, usize, usize),
    Step(usize, usize),
    Flip(usize),
    Permute(u64),
    Broadcast(usize),
    Reshape(Vec<usize>),
}

fn any_chain_of_rearrangements_matches_the_oracle<D: Backend>(context: &Context<D>) -> Outcome {
    let pick = || 0..12_usize;
    let change = prop_oneof![
        (pick(), pick(), pick()).prop_map(|(axis, start, cut)| Change::Narrow(
            axis,
            start % 3,
            cut % 2
        )),
        (pick(), 1..4_usize).prop_map(|(axis, step)| Change::Step(axis, step)),
        pick().prop_map(Change::Flip),
        any::<u64>().prop_map(Change::Permute),
        (0..3_usize).prop_map(Change::Broadcast),
        vec(1..7_usize, 0..4).prop_map(Change::Reshape),
        vec(1..7_usize, 0..4).prop_map(Change::Reshape),
    ];
    let stream = context.stream();
    context.for_all(vec((strategy::shape(Class::Small), vec(change, 0..7)), 1..16), |chains| {
        chains.iter().try_for_each(|(shape, changes)| {
            // Each element is its own position, so the model also knows the strides.
            let mut model = Array::of(&counting(0, shape.iter().product()), shape);
            let tensor = stream.upload(&model.to_vec::<u32>(), shape)?;
            let mut view = tensor.view();
            for change in changes {
                (view, model) = apply(change, view, model)?;
                let positions: Vec<_> =
                    model.to_vec::<u32>().into_iter().map(|position| position as isize).collect();
                check_eq!(view.layout().positions().collect::<Vec<_>>(), positions);
                check_eq!(
                    view.layout().is_dense(),
                    positions.windows(2).all(|pair| pair[1] == pair[0] + 1)
                );
                check_eq!(
                    view.layout().extent(),
                    positions.iter().copied().min().zip(positions.iter().copied().max())
                );
            }
            download(stream, &view)?.check_is(&model)
        })
    })
}

fn apply<'a, D: Device>(
    change: &Change,
    view: View<'a, u32, D>,
    model: Array,
) -> Outcome<(View<'a, u32, D>, Array)> {
    let (rank, mut shape) = (model.shape.len(), model.shape.clone());
    let along = |axis: usize, picked: Vec<usize>| {
        let mut shape = model.shape.clone();
        shape[axis] = picked.len();
        reindexed(
            &model,
            &shape,
            |index, old| if old == axis { picked[index[old]] } else { index[old] },
        )
    };
    Ok(match *change {
        Change::Narrow(axis, start, cut) if rank > 0 => {
            let (axis, size) = (axis % rank, shape[axis % rank]);
            let kept = start.min(size)..size.saturating_sub(cut).max(start.min(size));
            (view.narrow(axis, kept.start, kept.len())?, along(axis, kept.collect()))
        }
        Change::Step(axis, step) if rank > 0 => (
            view.step(axis % rank, step)?,
            along(axis % rank, (0..shape[axis % rank]).step_by(step).collect()),
        ),
        Change::Flip(axis) if rank > 0 => {
            (view.flip(axis % rank)?, along(axis % rank, (0..shape[axis % rank]).rev().collect()))
        }
        Change::Permute(seed) => {
            let mut axes: Vec<_> = (0..rank).collect();
            fastrand::Rng::with_seed(seed).shuffle(&mut axes);
            let shape: Vec<_> = axes.iter().map(|&axis| shape[axis]).collect();
            (
                view.permute(&axes)?,
                reindexed(&model, &shape, |index, old| {
                    index[axes.iter().position(|&a| a == old).unwrap_or(0)]
                }),
            )
        }
        Change::Broadcast(size) if model.len() < 1000 => {
            shape.iter_mut().filter(|old| **old == 1).take(1).for_each(|old| *old = size);
            shape.insert(0, size.max(1));
            (view.broadcast(&shape)?, oracle::spread(&model, &shape))
        }
        Change::Reshape(ref sizes) => {
            let mut rest = model.len();
            shape = sizes
                .iter()
                .copied()
                .filter(|&size| {
                    rest.is_multiple_of(size) && {
                        rest /= size;
                        true
                    }
                })
                .collect();
            shape.insert(sizes.len() % (shape.len() + 1), rest);
            let reshaped = Array { shape, ..model.clone() };
            match view.clone().reshape(&reshaped.shape) {
                Err(Error::ReshapeNeedsCopy { .. }) if !has_strides(&reshaped) => (view, model),
                result => (result?, reshaped),
            }
        }
        _ => (view, model),
    })
}

/// The array of `shape` whose element at each index is `model`'s at the `coordinate`s given for it.
fn reindexed(
    model: &Array,
    shape: &[usize],
    coordinate: impl Fn(&[usize], usize) -> usize,
) -> Array {
    let mut flat = Vec::new();
    for_each_index(shape, |index| {
        flat.push(
            model
                .shape
                .iter()
                .enumerate()
                .fold(0, |flat, (axis, size)| flat * size + coordinate(index, axis)),
        )
    });
    model.take(shape, flat)
}

/// Whether positions step evenly along each axis.
fn has_strides(model: &Array) -> bool {
    let positions: Vec<_> = model.to_vec::<u32>().into_iter().map(i64::from).collect();
    (0..model.shape.len()).all(|axis| {
        let (size, step) = (model.shape[axis], model.shape[axis + 1..].iter().product::<usize>());
        let mut pairs = (0..positions.len()).filter(|i| i / step % size + 1 < size);
        pairs.all(|i| positions[i + step] - positions[i] == positions[step] - positions[0])
    })
}

fn bad_rearrangements_are_errors<D: Backend>(context: &Context<D>) -> Outcome {
    let tensor = context.stream().zeros::<u8>([2, 3])?;
    let view = || tensor.view();
    check_err!(view().narrow(1, 2, 2), Error::OutOfRange { axis: 1, start: 2, len: 2, size: 3 });
    check_err!(view().narrow(1, 4, 0), Error::OutOfRange { .. });
    check_err!(view().narrow(0, 1, usize::MAX), Error::OutOfRange { .. });
    check_err!(view().flip(2), Error::NoSuchAxis { axis: 2, rank: 2 });
    check_err!(view().step(0, 0), Error::ZeroStep { axis: 0 });
    check_eq!(view().step(1, usize::MAX)?.shape(), [2, 1]);
    for axes in [&[0, 0][..], &[0], &[1, 2], &[0, 1, 2]] {
        check_err!(view().permute(axes), Error::NotAPermutation { .. });
    }
    check_err!(view().broadcast([3]), Error::NotBroadcastable { .. });
    check_err!(view().broadcast([4, 3]), Error::NotBroadcastable { .. });
    check_err!(view().reshape([5]), Error::LengthMismatch { expected: 5, found: 6, .. });
    check_err!(view().permute([1, 0])?.reshape([6]), Error::ReshapeNeedsCopy { .. });
    check_err!(tensor.reshape([7]), Error::LengthMismatch { .. });
    Ok(())
}

fn absurd_views_are_refused_promptly<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let (byte, word) = (stream.upload(&[1_u8], [])?, stream.upload(&[1_u64], [])?);
    let (bytes, words) =
        (byte.view().broadcast([1 << 31, 1 << 31])?, word.view().broadcast([1 << 31, 1 << 31])?);
    check_err!(bytes.select(stream, Predicate::Nonzero), Error::TooManyElements { .. });
    check_err!(bytes.argwhere::<i64>(stream), Error::TooManyElements { .. });
    check_err!(bytes.tile(stream, [1]), Error::OutOfMemory { .. });
    check_err!(stream.download(&bytes), Error::OutOfHostMemory { .. });
    check_err!(words.tile(stream, [1]), Error::TileOverflow { .. });
    check_err!(stream.download(&words), Error::SizeOverflow { .. });
    check_err!(byte.view().broadcast([1 << 32, 1 << 32]), Error::SizeOverflow { .. });
    check_err!(Layout::new([2], [isize::MIN], 0), Error::BadStrides { .. });
    check!(stream.download(&byte)? == [1]);
    Ok(())
}

fn tensors_and_views_describe_themselves<D: Backend>(context: &Context<D>) -> Outcome {
    let (mut tensor, device) = (context.stream().zeros::<f32>([2, 3])?, context.device.info());
    check_eq!((tensor.is_empty(), tensor.view().narrow(1, 3, 0)?.is_empty()), (false, true));
    check_eq!(format!("{tensor:?}"), format!("Tensor f32[2, 3] on {device}"));
    check_eq!(format!("{:?}", tensor.view()), format!("View f32[2, 3] on {device}"));
    check_eq!(format!("{:?}", tensor.view_mut()), format!("ViewMut f32[2, 3] on {device}"));
    let again = context.open(|_| {})?;
    check_err!(again.default_stream().download(&tensor), Error::WrongDevice { user, .. } if user.starts_with("another opening"));
    Ok(())
}
