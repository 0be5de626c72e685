//! The shapes of literals and shaped buffers.

use std::fmt;

use crate::backend::Address;
use crate::layout::{PerAxis, check_permutation};
use crate::{DType, Error, Layout, Result};

/// How deep tuples may nest.
pub const MAX_DEPTH: usize = 256;

/// The element type, shape and memory order of one array. It prints as `f32[2, 3]`, followed by
/// the minor-to-major order, as in `{0, 1}`, unless that is row-major.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayShape {
    dtype: DType,
    layout: Layout,
    minor_to_major: PerAxis<usize>,
}

impl ArrayShape {
    /// A row-major array.
    pub fn new(dtype: DType, shape: impl AsRef<[usize]>) -> Result<Self> {
        let row_major: PerAxis<_> = (0..shape.as_ref().len()).rev().collect();
        Self::with_order(dtype, shape, row_major)
    }

    /// An array whose axes vary from fastest to slowest as listed: `[0, 1]` is column-major.
    pub fn with_order(
        dtype: DType,
        shape: impl AsRef<[usize]>,
        minor_to_major: impl AsRef<[usize]>,
    ) -> Result<Self> {
        let (shape, order) = (shape.as_ref(), minor_to_major.as_ref());
        check_permutation(order, shape.len())?;
        let layout = Layout::packed(shape, order.iter().copied())?;
        layout.bytes(dtype.bytes())?;
        Ok(Self { dtype, layout, minor_to_major: order.into() })
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The axes, from the fastest in memory to the slowest.
    pub fn minor_to_major(&self) -> &[usize] {
        &self.minor_to_major
    }

    /// Where each element lies.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The bytes of the elements.
    pub fn bytes(&self) -> usize {
        self.layout.len() * self.dtype.bytes()
    }

    pub(super) fn check_dtype(&self, path: &[usize], expected: DType) -> Result<()> {
        if self.dtype == expected { Ok(()) } else { Err(mismatch(path, expected, self)) }
    }
}

impl fmt::Display for ArrayShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape())?;
        if !self.minor_to_major.iter().rev().is_sorted() {
            write_list(f, ["{", "}"], &self.minor_to_major, |f, axis| write!(f, "{axis}"))?;
        }
        Ok(())
    }
}

/// An array's shape, or a tuple of trees. A place in it is a path of child numbers.
///
/// ```
/// use backend_api::{ArrayShape, DType, ShapeTree};
///
/// let pair = ShapeTree::tuple([ArrayShape::new(DType::I32, [5])?.into(), ShapeTree::tuple([])?])?;
/// assert_eq!(pair.to_string(), "(i32[5], ())");
/// assert_eq!((pair.bytes(), pair.get(&[0])?.bytes()), (16, 20));
/// # Ok::<(), backend_api::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShapeTree {
    node: Node,
    depth: usize,
    /// Arrays and tuples, this one included.
    nodes: usize,
    /// How many nodes come before each child in pre-order.
    child_numbers: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Node {
    Array(ArrayShape),
    Tuple(Vec<ShapeTree>),
}

impl From<ArrayShape> for ShapeTree {
    fn from(array: ArrayShape) -> Self {
        Self { node: Node::Array(array), depth: 0, nodes: 1, child_numbers: Vec::new() }
    }
}

impl ShapeTree {
    /// A tuple of `children`, if it nests no deeper than [`MAX_DEPTH`].
    pub fn tuple(children: impl IntoIterator<Item = Self>) -> Result<Self> {
        let children: Vec<_> = children.into_iter().collect();
        let depth = tuple_depth(children.iter().map(|child| child.depth))?;
        let (mut nodes, mut child_numbers) = (1, Vec::with_capacity(children.len()));
        for child in &children {
            child_numbers.push(nodes);
            nodes += child.nodes;
        }
        Ok(Self { node: Node::Tuple(children), depth, nodes, child_numbers })
    }

    /// The array's shape, unless this is a tuple.
    pub fn as_array(&self) -> Option<&ArrayShape> {
        if let Node::Array(array) = &self.node { Some(array) } else { None }
    }

    /// The tuple's children, unless this is an array.
    pub fn children(&self) -> Option<&[Self]> {
        if let Node::Tuple(children) = &self.node { Some(children) } else { None }
    }

    /// The tree at `path`.
    pub fn get(&self, path: &[usize]) -> Result<&Self> {
        self.locate(path).map(|(_, tree)| tree)
    }

    /// The device memory that this node itself needs: an array's elements, or a tuple's table of
    /// one address a child.
    pub fn bytes(&self) -> usize {
        match &self.node {
            Node::Array(array) => array.bytes(),
            Node::Tuple(children) => children.len() * size_of::<Address>(),
        }
    }

    /// The number in pre-order of the node at `path`, and its tree.
    pub(super) fn locate(&self, path: &[usize]) -> Result<(usize, &Self)> {
        let (mut number, mut tree) = (0, self);
        for (depth, &child) in path.iter().enumerate() {
            let siblings = tree.children().filter(|children| child < children.len());
            let missing =
                || mismatch(&path[..depth], format!("a tuple with child {child}"), tree.brief());
            let siblings = siblings.ok_or_else(missing)?;
            number += tree.child_numbers[child];
            tree = &siblings[child];
        }
        Ok((number, tree))
    }

    pub(super) fn node_count(&self) -> usize {
        self.nodes
    }

    pub(super) fn child_numbers(&self) -> &[usize] {
        &self.child_numbers
    }

    /// Every node, parents before their children.
    pub(super) fn pre_order(&self) -> impl Iterator<Item = &Self> {
        pre_order(self, |tree| tree.children().unwrap_or_default())
    }

    /// Fails unless the trees agree in all but their arrays' memory order.
    pub(crate) fn check_alike(&self, found: &Self) -> Result<()> {
        self.check_alike_at(found, &mut Vec::new())
    }

    fn check_alike_at(&self, found: &Self, path: &mut Vec<usize>) -> Result<()> {
        match (&self.node, &found.node) {
            (Node::Array(a), Node::Array(b)) if (a.dtype, a.shape()) == (b.dtype, b.shape()) => {
                Ok(())
            }
            (Node::Tuple(a), Node::Tuple(b)) if a.len() == b.len() => {
                a.iter().zip(b).enumerate().try_for_each(|(child, (a, b))| {
                    path.push(child);
                    a.check_alike_at(b, path).inspect(|()| _ = path.pop())
                })
            }
            _ => Err(mismatch(path, self.brief(), found.brief())),
        }
    }

    /// This node without its children, for an error.
    pub(super) fn brief(&self) -> String {
        match &self.node {
            Node::Array(array) => array.to_string(),
            Node::Tuple(children) => format!("a tuple of {}", children.len()),
        }
    }
}

impl fmt::Display for ShapeTree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.node {
            Node::Array(array) => array.fmt(f),
            Node::Tuple(children) => write_list(f, ["(", ")"], children, |f, child| child.fmt(f)),
        }
    }
}

/// The depth of a tuple whose children have these depths.
pub(super) fn tuple_depth(children: impl Iterator<Item = usize>) -> Result<usize> {
    Some(1 + children.max().unwrap_or(0)).filter(|&depth| depth <= MAX_DEPTH).ok_or(Error::TooDeep)
}

pub(super) fn pre_order<T>(root: &T, children: fn(&T) -> &[T]) -> impl Iterator<Item = &T> {
    let mut stack = smallvec::SmallVec::<[&T; 4]>::from_slice(&[root]);
    std::iter::from_fn(move || {
        stack.pop().inspect(|node| stack.extend(children(node).iter().rev()))
    })
}

pub(super) fn mismatch(path: &[usize], expected: impl ToString, found: impl ToString) -> Error {
    Error::TreeMismatch {
        path: path.into(),
        expected: expected.to_string(),
        found: found.to_string(),
    }
}

pub(super) fn write_list<T>(
    f: &mut fmt::Formatter<'_>,
    [open, close]: [&str; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut fmt::Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    f.write_str(open)?;
    for (i, item) in items.into_iter().enumerate() {
        f.write_str(if i == 0 { "" } else { ", " })?;
        write(f, item)?;
    }
    f.write_str(close)
}
