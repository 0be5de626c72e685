//! Literals, shaped buffers and their index tables.

use backend_api::prelude::*;
use backend_api::{ArrayShape, MAX_DEPTH, ShapeTree, ShapedBuffer, match_dtype};
use proptest::collection::vec;
use proptest::prelude::*;

use super::{counting, download};
use crate::model::strategy::{self, Class};
use crate::model::{Array, Values, for_each_index};
use crate::{Context, Outcome, check, check_eq, check_err};

tests!(literals:
    any_tree_goes_and_comes_back_in_any_layouts,
    a_column_major_buffer_holds_columns,
    many_leaves_of_mixed_sizes_keep_every_byte,
    a_mismatch_names_its_place_and_writes_nothing,
    nesting_stops_at_the_limit,
    leaves_can_be_written_side_by_side
);

#[derive(Clone, Debug)]
pub(super) enum Tree {
    Leaf(DType, Vec<usize>, u16),
    Tuple(Vec<Tree>),
}

pub(super) fn tree() -> impl Strategy<Value = Tree> {
    let leaf = (strategy::dtype(), strategy::shape(Class::Small), any::<u16>())
        .prop_map(|(dtype, shape, seed)| Tree::Leaf(dtype, shape, seed));
    leaf.prop_recursive(4, 24, 5, |child| vec(child, 0..5).prop_map(Tree::Tuple))
}

impl Tree {
    /// The literal whose arrays are in memory orders drawn from `layouts`.
    pub(super) fn literal(&self, layouts: u64) -> Result<Literal> {
        match self {
            Self::Tuple(children) => Literal::tuple(
                children.iter().map(|child| child.literal(layouts)).collect::<Result<Vec<_>>>()?,
            ),
            Self::Leaf(dtype, shape, seed) => {
                let mut order: Vec<_> = (0..shape.len()).collect();
                fastrand::Rng::with_seed(layouts ^ u64::from(*seed)).shuffle(&mut order);
                let slowest_first: Vec<_> = order.iter().rev().map(|&axis| shape[axis]).collect();
                let mut flat = Vec::new();
                for_each_index(&slowest_first, |index| {
                    let step = |axis: usize| shape[axis + 1..].iter().product::<usize>();
                    flat.push(order.iter().rev().zip(index).map(|(&axis, i)| i * step(axis)).sum());
                });
                let stored = Values::varied(*seed).array(*dtype, shape).take(shape, flat);
                let shape = ArrayShape::with_order(*dtype, shape, order)?;
                match_dtype!(*dtype, T => Literal::with_shape(stored.to_vec::<T>(), shape))
            }
        }
    }

    /// Checks the leaves and tables under `path`, and returns that node's address.
    fn check_at<D: Backend>(
        &self,
        stream: &StreamHandle<D>,
        buffer: &ShapedBuffer<D>,
        literal: &Literal,
        path: &[usize],
    ) -> Outcome<u64> {
        match self {
            Self::Leaf(dtype, shape, seed) => {
                let (on_device, on_host, address) = match_dtype!(*dtype, T => {
                    let leaf = buffer.leaf::<T>(path)?;
                    (download(stream, &leaf)?, Array::of(&literal.get(path)?.clone().into_vec::<T>()?, shape), leaf.address())
                });
                let expected = Values::varied(*seed).array(*dtype, shape);
                check_eq!(buffer.shape().get(path)?.bytes(), expected.bytes.len());
                on_device.check_is(&expected).and(on_host.check_is(&expected)).map(|()| address)
            }
            Self::Tuple(children) => {
                let child = |(i, child): (usize, &Self)| {
                    child.check_at(stream, buffer, literal, &[path, &[i]].concat())
                };
                let addresses =
                    children.iter().enumerate().map(child).collect::<Outcome<Vec<_>>>()?;
                check_eq!(stream.download(&buffer.table(path)?)?, addresses);
                check_eq!(buffer.shape().get(path)?.bytes(), 8 * children.len());
                Ok(buffer.table(path)?.address())
            }
        }
    }
}

fn any_tree_goes_and_comes_back_in_any_layouts<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    context.for_all((tree(), 0..4_u64), |(tree, layouts)| {
        let (literal, rearranged) = (tree.literal(0)?, tree.literal(*layouts)?);
        let buffer = stream.upload_literal(&literal)?;
        tree.check_at(stream, &buffer, &literal, &[])?;
        check_eq!(stream.download_literal(&buffer)?, literal);
        check_eq!(stream.download_literal_as(&buffer, &rearranged.shape())?, rearranged);

        let mut existing = stream.zeros_shaped(&rearranged.shape())?;
        stream.upload_literal_into(&literal, &mut existing)?;
        tree.check_at(stream, &existing, &rearranged, &[])?;
        check_eq!(stream.download_literal(&existing)?, rearranged);
        Ok(())
    })
}

fn a_column_major_buffer_holds_columns<D: Backend>(context: &Context<D>) -> Outcome {
    let stream = context.stream();
    let mut buffer =
        stream.zeros_shaped(&ArrayShape::with_order(DType::I32, [2, 3], [0, 1])?.into())?;
    stream.upload_literal_into(&Literal::array(vec![1, 2, 3, 4, 5, 6], [2, 3])?, &mut buffer)?;
    let back = stream.download_literal(&buffer)?;
    check_eq!(back.as_slice::<i32>()?, [1, 4, 2, 5, 3, 6]);
    check_eq!(back.to_string(), "i32[2, 3]{0, 1} [[1, 2, 3], [4, 5, 6]]");
    check_eq!(Literal::from(counting(0, 9)).to_string(), "u32[9] [0, 1, 2, 3, ..., 5, 6, 7, 8]");
    Ok(())
}

fn many_leaves_of_mixed_sizes_keep_every_byte<D: Backend>(context: &Context<D>) -> Outcome {
    let leaf = |i: usize| {
        Literal::from(counting(i as u32, if i % 250 == 100 { 700_001 } else { i * 7 % 1500 }))
    };
    let (stream, literal) = (context.stream(), Literal::tuple((0..1000).map(leaf))?);
    check!(stream.download_literal(&stream.upload_literal(&literal)?)? == literal);
    Ok(())
}

fn a_mismatch_names_its_place_and_writes_nothing<D: Backend>(context: &Context<D>) -> Outcome {
    let (stream, other) = (context.stream(), context.open(|_| {})?);
    let around = |first: i32, inner: Literal| {
        Literal::tuple([Literal::scalar(first), Literal::tuple([inner])?])
    };
    let literal = around(1, vec![1.0_f32].into())?;
    let mut buffer = stream.upload_literal(&literal)?;
    for inner in [
        vec![1.0_f64].into(),
        vec![1.0_f32, 2.0].into(),
        Literal::scalar(1.0_f32),
        Literal::tuple([])?,
    ] {
        check_err!(stream.upload_literal_into(&around(2, inner.clone())?, &mut buffer), Error::TreeMismatch { path, .. } if path == [1, 0]);
    }
    check_err!(stream.upload_literal_into(&Literal::tuple([])?, &mut buffer), Error::TreeMismatch { path, .. } if path.is_empty());
    check_err!(
        other.default_stream().upload_literal_into(&literal, &mut buffer),
        Error::WrongDevice { .. }
    );
    check_err!(buffer.leaf::<u8>(&[1, 0]), Error::TreeMismatch { path, .. } if path == [1, 0]);
    check_err!(buffer.leaf::<f32>(&[1, 1]), Error::TreeMismatch { path, .. } if path == [1]);
    check_err!(buffer.table(&[0]), Error::TreeMismatch { path, .. } if path == [0]);
    check_err!(literal.get(&[2]), Error::TreeMismatch { .. });
    check_err!(literal.get(&[0])?.to_vec::<u32>(), Error::TreeMismatch { .. });
    check_err!(
        stream.upload_bytes(&[0; 7], &ArrayShape::new(DType::F32, [2])?),
        Error::ByteCountMismatch { expected: 8, found: 7 }
    );
    check_eq!(stream.download_literal(&buffer)?, literal);
    Ok(())
}

fn nesting_stops_at_the_limit<D: Backend>(context: &Context<D>) -> Outcome {
    let deepest =
        (0..MAX_DEPTH).try_fold(Literal::scalar(5_u8), |inner, _| Literal::tuple([inner]))?;
    let stream = context.stream();
    check!(stream.download_literal(&stream.upload_literal(&deepest)?)? == deepest);
    check_err!(ShapeTree::tuple([deepest.shape()]), Error::TooDeep);
    check_err!(Literal::tuple([deepest]), Error::TooDeep);
    Ok(())
}

fn leaves_can_be_written_side_by_side<D: Backend>(context: &Context<D>) -> Outcome {
    let (stream, side) = (context.stream(), context.device.new_stream()?);
    let mut buffer =
        stream.upload_literal(&Literal::tuple([vec![1, 2].into(), vec![0; 4].into()])?)?;
    let leaves =
        buffer.leaves_mut().map(|leaf| leaf.into_view::<i32>()).collect::<Result<Vec<_>>>()?;
    let [first, mut second] = leaves.try_into().expect("there are two leaves");
    context.linger(&side)?;
    first.tile_into(&side, [2], &mut second)?;
    stream.upload_into(&[7, 8], &mut buffer.leaf_mut(&[0])?)?;
    check_eq!(
        stream.download_literal(&buffer)?.to_string(),
        "(i32[2] [7, 8], i32[4] [1, 2, 1, 2])"
    );
    Ok(())
}
