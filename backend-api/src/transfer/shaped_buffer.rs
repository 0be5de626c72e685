//! A literal's twin on the device.

use std::fmt;

use super::shape_tree::mismatch;
use crate::backend::Address;
use crate::runtime::Buffer;
use crate::view::Raw;
use crate::{
    ArrayShape, Device, Element, Error, Input, Output, Result, ShapeTree, StreamHandle, Tensor,
    View, ViewMut,
};

/// Each node starts at a multiple of this, which suits the widest loads and a cache line.
const NODE_ALIGNMENT: usize = 64;

/// Arrays and tuples in device memory. Leaves are usable as typed views. Each tuple has an index
/// table, the 64-bit addresses of its children in order, for kernels to walk.
///
/// The whole tree is one allocation, so it crosses the bus in one copy, but each leaf is ordered
/// between streams on its own.
///
/// ```
/// use backend_api::prelude::*;
///
/// let device = backend_cpu::Cpu::new();
/// let stream = device.default_stream();
/// let pair = Literal::tuple([vec![0_u8, 3].into(), vec![1.5_f32].into()])?;
/// let buffer = stream.upload_literal(&pair)?;
/// assert_eq!(buffer.leaf::<u8>(&[0])?.count_nonzero(stream)?, 1);
/// assert_eq!(stream.download(&buffer.table(&[])?)?[1], buffer.leaf::<f32>(&[1])?.address());
/// # Ok::<(), Error>(())
/// ```
pub struct ShapedBuffer<D: Device> {
    shape: ShapeTree,
    pub(super) buffer: Buffer<D>,
    /// Where each node starts in the buffer, in pre-order. Each is one part of the buffer.
    pub(super) offsets: Vec<usize>,
}

/// An exclusive borrow of one leaf, from [`ShapedBuffer::leaves_mut`].
pub struct LeafMut<'a, D: Device>(&'a ArrayShape, Raw<'a, D>);

impl<D: Device> ShapedBuffer<D> {
    /// A buffer whose leaves and tables the caller writes before a user sees it.
    pub(super) fn unwritten(stream: &StreamHandle<D>, shape: ShapeTree) -> Result<Self> {
        let (mut offsets, mut end) = (Vec::with_capacity(shape.node_count()), 0_usize);
        for node in shape.pre_order() {
            let start = end.checked_next_multiple_of(NODE_ALIGNMENT).unwrap_or(usize::MAX);
            offsets.push(start);
            end = start.saturating_add(node.bytes());
        }
        Ok(Self { buffer: Buffer::in_parts(stream, end, offsets.len())?, shape, offsets })
    }

    /// The shapes of its arrays and tuples.
    pub fn shape(&self) -> &ShapeTree {
        &self.shape
    }

    /// Borrows the array at `path`.
    pub fn leaf<T: Element>(&self, path: &[usize]) -> Result<View<'_, T, D>> {
        let (number, node) = self.shape.locate(path)?;
        let array = node.as_array().ok_or_else(|| mismatch(path, T::DTYPE, node.brief()))?;
        typed_view(path, array, self.raw(number, array))
    }

    /// Borrows the array at `path` exclusively.
    pub fn leaf_mut<T: Element>(&mut self, path: &[usize]) -> Result<ViewMut<'_, T, D>> {
        // SAFETY: the whole buffer is borrowed exclusively.
        unsafe { ViewMut::from_view(self.leaf(path)?) }
    }

    /// Borrows every array exclusively at once, in pre-order.
    pub fn leaves_mut(&mut self) -> impl Iterator<Item = LeafMut<'_, D>> {
        self.leaves().map(|(number, array)| LeafMut(array, self.raw(number, array)))
    }

    /// Borrows the index table of the tuple at `path`. Using it counts as reading everything under
    /// it, so it is all that a [launch](StreamHandle::launch) has to list.
    pub fn table(&self, path: &[usize]) -> Result<View<'_, u64, D>> {
        let (number, node) = self.shape.locate(path)?;
        let children = node.children().ok_or_else(|| mismatch(path, "a tuple", node.brief()))?;
        let owner = self.buffer.owner_of(number..number + node.node_count());
        Ok(View::new(owner, self.address(number), crate::Layout::dense([children.len()])?))
    }

    /// The root, for a [launch](StreamHandle::launch) that reads any of the tree.
    pub fn as_input(&self) -> Input<'_, D> {
        Input { owner: self.buffer.owner(), address: self.buffer.address() }
    }

    /// The root, for a [launch](StreamHandle::launch) that writes leaves. It must not write tables.
    pub fn as_output(&mut self) -> Output<'_, D> {
        let arrays = self.leaves().map(|(number, array)| self.raw(number, array).array);
        Output::new(self.as_input(), arrays)
    }

    /// The node number and shape of each array, in pre-order.
    pub(super) fn leaves(&self) -> impl Iterator<Item = (usize, &ArrayShape)> {
        self.shape
            .pre_order()
            .enumerate()
            .filter_map(|(number, node)| Some((number, node.as_array()?)))
    }

    pub(super) fn raw<'a>(&'a self, number: usize, array: &'a ArrayShape) -> Raw<'a, D> {
        let owner = self.buffer.owner_of(number..number + 1);
        Raw::new(owner, self.address(number), array.dtype(), array.layout())
    }

    pub(super) fn address(&self, number: usize) -> Address {
        self.buffer.address() + self.offsets[number] as Address
    }
}

impl<'a, D: Device> LeafMut<'a, D> {
    /// The leaf's type and shape.
    pub fn shape(&self) -> &'a ArrayShape {
        self.0
    }

    /// The leaf as a view of its element type.
    pub fn into_view<T: Element>(self) -> Result<ViewMut<'a, T, D>> {
        // SAFETY: `leaves_mut` made one of these for each leaf, from an exclusive borrow.
        unsafe { ViewMut::from_view(typed_view(&[], self.0, self.1)?) }
    }
}

fn typed_view<'a, T: Element, D: Device>(
    path: &[usize],
    array: &ArrayShape,
    raw: Raw<'a, D>,
) -> Result<View<'a, T, D>, Error> {
    array.check_dtype(path, T::DTYPE)?;
    Ok(View::new(raw.owner, raw.array.base, array.layout().clone()))
}

impl<T: Element, D: Device> From<Tensor<T, D>> for ShapedBuffer<D> {
    /// A buffer of one array, in the tensor's own memory.
    fn from(tensor: Tensor<T, D>) -> Self {
        let array = ArrayShape::new(T::DTYPE, tensor.layout.shape()).expect("a tensor's size fits");
        Self { shape: array.into(), buffer: tensor.buffer, offsets: vec![0] }
    }
}

impl<D: Device> fmt::Debug for ShapedBuffer<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ShapedBuffer {} on {}", self.shape, self.buffer.owner().home.device_info())
    }
}
