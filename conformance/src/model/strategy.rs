//! The random parts of a case. Between them they reach every kernel's every path.

use backend_api::{DType, Element, Result, StreamHandle, TransferManager};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::arrangement::AxisArrangement;
use super::{Arrangement, Placed, Values};

/// A kind of shape and view that takes kernels down paths of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    /// Ranks 0 to 5 and a few elements, empty ones included.
    Small,
    /// Lengths on either side of each vector, word, segment and block.
    Boundaries,
    /// Enough for several threads and many blocks.
    Large,
    /// Large, and contiguous along an outer axis.
    Transposed,
    /// More axes than the 32-bit kernels take.
    ManyAxes,
}

/// Each width is as likely as another, since kernels are chosen by it.
pub(crate) fn dtype() -> impl Strategy<Value = DType> {
    use DType::*;
    let by_width: &[&[DType]] = &[
        &[U8, I8, Bool],
        &[F16, BF16, I16, U16],
        &[F32, I32, U32],
        &[F64, I64, U64],
        &[C64],
        &[C128],
    ];
    (select(by_width), 0..12_usize).prop_map(|(types, pick)| types[pick % types.len()])
}

pub(crate) fn index_type() -> impl Strategy<Value = DType> {
    select(&[DType::I64, DType::I32, DType::U64, DType::U32][..])
}

pub(crate) fn values() -> impl Strategy<Value = Values> {
    let density = select(&[0.5, 1.0, 0.0, 0.001, 0.03, 0.033, 0.062, 0.1, 0.9][..]);
    let cluster = prop_oneof![3 => Just(1), 1 => 2..100_usize, 1 => 1000..100_000_usize];
    (any::<u16>(), density, cluster).prop_map(|(seed, density, cluster)| Values {
        seed,
        density,
        cluster,
    })
}

/// A size that is often 1, odd, or a power of two.
fn size(most: usize) -> impl Strategy<Value = usize> {
    prop_oneof![3 => 1..=most.min(5), 3 => 1..=most, 2 => (0..=most.ilog2()).prop_map(|bits| 1 << bits)]
}

/// `sizes` and one more axis, at about `place`, that brings them to about `len` elements.
fn fill((len, mut sizes, place): (usize, Vec<usize>, usize)) -> Vec<usize> {
    while sizes.iter().product::<usize>() > len {
        sizes.remove(0);
    }
    sizes.insert(place % (sizes.len() + 1), len.div_ceil(sizes.iter().product()));
    sizes
}

pub(crate) fn shape(class: Class) -> BoxedStrategy<Vec<usize>> {
    match class {
        Class::Small => vec(prop_oneof![15 => 1..=6_usize, 1 => Just(0)], 0..=5).boxed(),
        Class::Boundaries => {
            let len = (4..=17_u32, 1..=3_usize, 0..=4_usize)
                .prop_map(|(bits, times, by)| (times << bits) + by - 2);
            (len, prop_oneof![Just(vec![]), vec(size(12), 1..=3)], 0..4_usize)
                .prop_map(fill)
                .boxed()
        }
        Class::Large => {
            (200_000..1_200_000_usize, vec(size(60), 0..=3), 0..4_usize).prop_map(fill).boxed()
        }
        Class::Transposed => {
            let fill =
                |(len, batch, side): (usize, usize, usize)| vec![batch, side, len / batch / side];
            (270_000..600_000_usize, 1..=3_usize, prop_oneof![16..2000_usize, Just(256)])
                .prop_map(fill)
                .boxed()
        }
        Class::ManyAxes => {
            let with_ones = |(mut sizes, ones): (Vec<usize>, Vec<usize>)| {
                ones.into_iter().for_each(|place| sizes.insert(place, 1));
                sizes
            };
            (vec(prop_oneof![9 => Just(2), 1 => Just(3)], 13..=14), vec(0..13_usize, 0..30))
                .prop_map(with_ones)
                .boxed()
        }
    }
}

pub(crate) fn arrangement(class: Class) -> BoxedStrategy<Arrangement> {
    let rarely = |most: usize| prop_oneof![3 => Just(0), 1 => 1..=most];
    let axis = (rarely(3), rarely(3), rarely(2), rarely(1), prop::bool::weighted(0.1));
    let axis = axis.prop_map(|(rank, margin, gap, flip, broadcast)| AxisArrangement {
        rank: rank as u8,
        margin,
        gap,
        flip: flip > 0,
        broadcast,
    });
    let axes = match class {
        Class::Transposed => {
            let swapped = |(margin, flip): (usize, usize)| {
                [0, 2, 1]
                    .map(|rank| AxisArrangement {
                        rank,
                        margin,
                        flip: flip == usize::from(rank) + 1,
                        ..Default::default()
                    })
                    .to_vec()
            };
            (rarely(2), rarely(3)).prop_map(swapped).boxed()
        }
        Class::ManyAxes => {
            // In reverse order, no two axes merge.
            let reversed = |flips: Vec<bool>| {
                (0..44)
                    .rev()
                    .zip(flips)
                    .map(|(rank, flip)| AxisArrangement { rank, flip, ..Default::default() })
                    .collect()
            };
            vec(any::<bool>(), 44).prop_map(reversed).boxed()
        }
        _ => prop_oneof![Just(vec![]), vec(axis, 1..=5)].boxed(),
    };
    (prop_oneof![Just(0), 1..=17_usize], axes)
        .prop_map(|(lead, axes)| Arrangement { lead, axes })
        .boxed()
}

/// A view of random elements.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub values: Values,
    pub arrangement: Arrangement,
}

impl Input {
    /// Puts the input on a device, as a view to read.
    pub(crate) fn place<T: Element, D: TransferManager>(
        &self,
        stream: &StreamHandle<D>,
    ) -> Result<Placed<T, D>> {
        Placed::input(stream, &self.shape, &self.arrangement, &|dtype, shape| {
            self.values.array(dtype, shape)
        })
    }
}

pub(crate) fn input(class: Class) -> impl Strategy<Value = Input> {
    let parts = (dtype(), shape(class), values(), arrangement(class));
    parts.prop_map(|(dtype, shape, values, arrangement)| Input {
        dtype,
        shape,
        values,
        arrangement,
    })
}

/// An input's shape and multiples whose result is of `class`.
pub(crate) fn tiling(class: Class) -> BoxedStrategy<(Vec<usize>, Vec<usize>)> {
    match class {
        Class::Small => {
            (shape(class), vec(prop_oneof![9 => 1..=3_usize, 1 => Just(0)], 0..=5)).boxed()
        }
        Class::Transposed | Class::ManyAxes => (shape(class), vec(1..=2_usize, 0..=2)).boxed(),
        // A random shape of twice the rank is read as pairs of multiple and size.
        Class::Boundaries | Class::Large => {
            let (least, most) =
                if class == Class::Large { (600_000_usize, 3_000_000) } else { (100, 100_000) };
            let paired = |sizes: Vec<usize>| {
                let every_other =
                    |skip| sizes.iter().rev().skip(skip).step_by(2).rev().copied().collect();
                (every_other(0), every_other(1))
            };
            (least..most, vec(size(70), 0..=6), 0..7_usize).prop_map(fill).prop_map(paired).boxed()
        }
    }
}
