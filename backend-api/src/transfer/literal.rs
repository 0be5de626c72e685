//! Host arrays and tuples of them.

use std::any::Any;
use std::fmt;

use super::copy::empty_vec;
use super::shape_tree::{mismatch, pre_order, tuple_depth, write_list};
use crate::{ArrayShape, Element, Result, ShapeTree, match_dtype};

/// An axis longer than twice this prints only this many elements at each end.
const PRINTED_EDGE: usize = 4;

/// A host array of any element type and memory order, or a tuple of literals.
///
/// Literals are equal if their shapes, memory orders and bits are.
///
/// ```
/// use backend_api::prelude::*;
///
/// let matrix = Literal::array(vec![1, 2, 3, 4, 5, 6], [2, 3])?;
/// let pair = Literal::tuple([matrix, Literal::scalar(true)])?;
/// assert_eq!(pair.to_string(), "(i32[2, 3] [[1, 2, 3], [4, 5, 6]], bool[] true)");
///
/// let device = backend_cpu::Cpu::new();
/// let stream = device.default_stream();
/// let back = stream.download_literal(&stream.upload_literal(&pair)?)?;
/// assert_eq!(back.get(&[1])?.as_slice::<bool>()?, [true]);
/// let matrix = back.into_children().expect("it is a tuple").remove(0);
/// assert_eq!(matrix.into_vec::<i32>()?, [1, 2, 3, 4, 5, 6]);
/// # Ok::<(), Error>(())
/// ```
pub struct Literal(Node);

enum Node {
    Array(ArrayShape, Box<dyn Elements>),
    Tuple { children: Vec<Literal>, depth: usize },
}

/// A `Vec` of any element type.
trait Elements: Any + Send + Sync {
    fn bytes(&self) -> &[u8];
    fn duplicate(&self) -> Box<dyn Elements>;
    fn element(&self, position: usize) -> &dyn fmt::Display;
}

impl<T: Element> Elements for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn duplicate(&self) -> Box<dyn Elements> {
        Box::new(self.clone())
    }

    fn element(&self, position: usize) -> &dyn fmt::Display {
        &self[position]
    }
}

impl Literal {
    /// A row-major array.
    pub fn array<T: Element>(values: Vec<T>, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::with_shape(values, ArrayShape::new(T::DTYPE, shape)?)
    }

    /// An array whose `values` are in the memory order of `shape`.
    pub fn with_shape<T: Element>(values: Vec<T>, shape: ArrayShape) -> Result<Self> {
        shape.check_dtype(&[], T::DTYPE)?;
        shape.layout().check_len(values.len())?;
        Ok(Self(Node::Array(shape, Box::new(values))))
    }

    /// An array of rank 0.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self::array(vec![value], []).expect("one element fills rank 0")
    }

    /// A tuple of `children`, if it nests no deeper than [`MAX_DEPTH`](crate::MAX_DEPTH).
    pub fn tuple(children: impl IntoIterator<Item = Self>) -> Result<Self> {
        let children: Vec<_> = children.into_iter().collect();
        let depth = tuple_depth(children.iter().map(|child| match child.0 {
            Node::Array(..) => 0,
            Node::Tuple { depth, .. } => depth,
        }))?;
        Ok(Self(Node::Tuple { children, depth }))
    }

    /// The shapes of its arrays and tuples.
    pub fn shape(&self) -> ShapeTree {
        match &self.0 {
            Node::Array(shape, _) => shape.clone().into(),
            Node::Tuple { children, .. } => {
                ShapeTree::tuple(children.iter().map(Self::shape)).expect("its depth was checked")
            }
        }
    }

    /// The tuple's children, unless this is an array.
    pub fn children(&self) -> Option<&[Self]> {
        if let Node::Tuple { children, .. } = &self.0 { Some(children) } else { None }
    }

    /// Takes the tuple apart. An array comes back as the error.
    #[allow(clippy::result_large_err, reason = "the caller keeps its literal")]
    pub fn into_children(self) -> Result<Vec<Self>, Self> {
        if let Node::Tuple { children, .. } = self.0 { Ok(children) } else { Err(self) }
    }

    /// The literal at `path`.
    pub fn get(&self, path: &[usize]) -> Result<&Self> {
        let found = path.iter().try_fold(self, |node, &child| node.children()?.get(child));
        found.ok_or_else(|| self.shape().get(path).expect_err("the shape has the same paths"))
    }

    /// The array's elements in its memory order.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.typed().map(|(_, values)| values.as_slice())
    }

    /// A copy of the array's elements in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let (shape, values) = self.typed()?;
        if shape.layout().is_dense() {
            return Ok(values.clone());
        }
        Ok(shape.layout().positions().map(|position| values[position as usize]).collect())
    }

    /// The array's elements in row-major order, without a copy if that is its memory order.
    pub fn into_vec<T: Element>(self) -> Result<Vec<T>> {
        let is_dense = self.typed::<T>()?.0.layout().is_dense();
        match self.0 {
            Node::Array(_, values) if is_dense => {
                Ok(*(values as Box<dyn Any>).downcast().expect("the type was checked above"))
            }
            _ => self.to_vec(),
        }
    }

    fn typed<T: Element>(&self) -> Result<(&ArrayShape, &Vec<T>)> {
        if let Node::Array(shape, values) = &self.0
            && let Some(values) = (&**values as &dyn Any).downcast_ref()
        {
            return Ok((shape, values));
        }
        Err(mismatch(&[], T::DTYPE, self.shape().brief()))
    }

    /// The shape and bytes of each array, in pre-order.
    pub(super) fn leaves(&self) -> impl Iterator<Item = (&ArrayShape, &[u8])> {
        let nodes = pre_order(self, |node| node.children().unwrap_or_default());
        nodes.filter_map(|node| match &node.0 {
            Node::Array(shape, values) => Some((shape, values.bytes())),
            Node::Tuple { .. } => None,
        })
    }

    /// A literal of `shape` whose arrays are empty vectors with room for their elements. Their
    /// starts are added to `room` in pre-order. It is of no use until [`Self::assume_filled`].
    pub(super) fn unfilled(shape: &ShapeTree, room: &mut Vec<*mut u8>) -> Result<Self> {
        let Some(array) = shape.as_array() else {
            let children = shape.children().unwrap_or_default().iter();
            return Self::tuple(
                children.map(|c| Self::unfilled(c, room)).collect::<Result<Vec<_>>>()?,
            );
        };
        let values: Box<dyn Elements> = match_dtype!(array.dtype(), T => {
            let mut values = empty_vec::<T>(array.layout().len(), array.bytes())?;
            room.push(values.as_mut_ptr().cast());
            Box::new(values)
        });
        Ok(Self(Node::Array(array.clone(), values)))
    }

    /// # Safety
    ///
    /// All of the room that [`Self::unfilled`] made has been written.
    pub(super) unsafe fn assume_filled(&mut self) {
        match &mut self.0 {
            Node::Tuple { children, .. } => {
                // SAFETY: the caller's promise covers the whole tree.
                children.iter_mut().for_each(|child| unsafe { child.assume_filled() });
            }
            Node::Array(shape, values) => match_dtype!(shape.dtype(), T => {
                let values = (&mut **values as &mut dyn Any).downcast_mut::<Vec<T>>();
                let values = values.expect("an array holds the type of its shape");
                // SAFETY: the caller wrote these bytes, and they are made valid before they count.
                unsafe {
                    let bytes = std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), shape.bytes());
                    shape.dtype().make_valid(bytes);
                    values.set_len(shape.layout().len());
                }
            }),
        }
    }
}

impl<T: Element> From<Vec<T>> for Literal {
    /// An array of rank 1.
    fn from(values: Vec<T>) -> Self {
        let len = values.len();
        Self::array(values, [len]).expect("a vector's size fits")
    }
}

impl Clone for Literal {
    fn clone(&self) -> Self {
        Self(match &self.0 {
            Node::Array(shape, values) => Node::Array(shape.clone(), values.duplicate()),
            Node::Tuple { children, depth } => {
                Node::Tuple { children: children.clone(), depth: *depth }
            }
        })
    }
}

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Node::Array(a, x), Node::Array(b, y)) => a == b && x.bytes() == y.bytes(),
            _ => self.children().is_some() && self.children() == other.children(),
        }
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Node::Tuple { children, .. } => write_list(f, ["(", ")"], children, |f, c| c.fmt(f)),
            Node::Array(shape, _) if shape.layout().is_empty() => write!(f, "{shape} []"),
            Node::Array(shape, values) => {
                write!(f, "{shape} ")?;
                write_axes(f, &**values, shape.shape(), shape.layout().strides(), 0)
            }
        }
    }
}

impl fmt::Debug for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Prints the part of an array that starts at `position` as nested lists.
fn write_axes(
    f: &mut fmt::Formatter<'_>,
    values: &dyn Elements,
    shape: &[usize],
    strides: &[isize],
    position: usize,
) -> fmt::Result {
    // Axes of size 1 take no recursion, so its depth is bounded whatever the rank.
    let ones = shape.iter().take_while(|&&size| size == 1).count();
    f.write_str(&"[".repeat(ones))?;
    if let Some(&size) = shape.get(ones) {
        let head = size.min(PRINTED_EDGE);
        let tail = size.saturating_sub(PRINTED_EDGE).max(head);
        let gap = (tail > head).then_some(None);
        let shown = (0..head).map(Some).chain(gap).chain((tail..size).map(Some));
        write_list(f, ["[", "]"], shown, |f, index| {
            let Some(index) = index else { return f.write_str("...") };
            let position = position + index * strides[ones] as usize;
            write_axes(f, values, &shape[ones + 1..], &strides[ones + 1..], position)
        })?;
    } else {
        values.element(position).fmt(f)?;
    }
    f.write_str(&"]".repeat(ones))
}
