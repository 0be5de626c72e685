//! Copies between literals and shaped buffers. A whole tree crosses the bus as one copy of many
//! pieces, and a change of memory order is made on the device.

use crate::backend::{Address, Piece};
use crate::{
    ArrayShape, DType, Error, Literal, Result, ShapeTree, ShapedBuffer, StreamHandle,
    TransferManager,
};

impl<D: TransferManager> StreamHandle<D> {
    /// Copies `literal` to a new buffer of the same shape.
    pub fn upload_literal(&self, literal: &Literal) -> Result<ShapedBuffer<D>> {
        let buffer = ShapedBuffer::unwritten(self, literal.shape())?;
        self.write_tree(&buffer, literal.leaves().map(|(_, bytes)| bytes))?;
        Ok(buffer)
    }

    /// Copies `literal` into `buffer`, in the buffer's memory orders. Any other difference is an
    /// error that names its place in the tree, before anything is written.
    pub fn upload_literal_into(
        &self,
        literal: &Literal,
        buffer: &mut ShapedBuffer<D>,
    ) -> Result<()> {
        self.check_device(&buffer.buffer.owner())?;
        let shape = literal.shape();
        buffer.shape().check_alike(&shape)?;
        if *buffer.shape() == shape {
            return self.write_tree(buffer, literal.leaves().map(|(_, bytes)| bytes));
        }
        self.rearrange_tree(&self.upload_literal(literal)?, buffer)
    }

    /// Copies one array, given as `bytes` in the memory order of `shape`, to a new buffer.
    pub fn upload_bytes(&self, bytes: &[u8], shape: &ArrayShape) -> Result<ShapedBuffer<D>> {
        if bytes.len() != shape.bytes() {
            return Err(Error::ByteCountMismatch { expected: shape.bytes(), found: bytes.len() });
        }
        if shape.dtype() == DType::Bool {
            let bools = bytes.iter().map(|&byte| byte != 0).collect();
            return self.upload_literal(&Literal::with_shape::<bool>(bools, shape.clone())?);
        }
        let buffer = ShapedBuffer::unwritten(self, shape.clone().into())?;
        self.write_tree(&buffer, [bytes].into_iter())?;
        Ok(buffer)
    }

    /// A new buffer of `shape` whose arrays are zero.
    pub fn zeros_shaped(&self, shape: &ShapeTree) -> Result<ShapedBuffer<D>> {
        let buffer = ShapedBuffer::unwritten(self, shape.clone())?;
        self.zero(&buffer.buffer)?;
        for (number, table) in tables(&buffer) {
            let (table, owner) =
                (bytemuck::cast_slice(&table), buffer.buffer.owner_of(number..number + 1));
            // SAFETY: the buffer is new, and this node of it has room for its table.
            unsafe { self.copy_in(&[Piece::reading(table, 0)], owner, buffer.address(number))? };
        }
        Ok(buffer)
    }

    /// Waits for `buffer`, and returns it as a literal of the same shape.
    pub fn download_literal(&self, buffer: &ShapedBuffer<D>) -> Result<Literal> {
        let mut room = Vec::new();
        let mut literal = Literal::unfilled(buffer.shape(), &mut room)?;
        let piece = |((number, array), host): ((usize, &ArrayShape), _)| Piece {
            host,
            offset: buffer.offsets[number],
            bytes: array.bytes(),
        };
        let pieces: Vec<_> = buffer.leaves().zip(room).map(piece).filter(|p| p.bytes > 0).collect();
        // SAFETY: each piece is the room for one leaf, so the copy fills all of the room.
        unsafe {
            self.copy_out(buffer.buffer.owner(), buffer.buffer.address(), &pieces)?;
            literal.assume_filled();
        }
        Ok(literal)
    }

    /// As [`download_literal`](Self::download_literal), in the memory orders of `shape`.
    pub fn download_literal_as(
        &self,
        buffer: &ShapedBuffer<D>,
        shape: &ShapeTree,
    ) -> Result<Literal> {
        if buffer.shape() == shape {
            return self.download_literal(buffer);
        }
        buffer.shape().check_alike(shape)?;
        // The gaps between the leaves cross the bus too, so they are written.
        let rearranged = ShapedBuffer::unwritten(self, shape.clone())?;
        self.zero(&rearranged.buffer)?;
        self.rearrange_tree(buffer, &rearranged)?;
        self.download_literal(&rearranged)
    }

    /// Writes the tables and the `leaves`, in pre-order, of a buffer that the caller holds
    /// exclusively.
    fn write_tree<'a>(
        &self,
        buffer: &ShapedBuffer<D>,
        leaves: impl Iterator<Item = &'a [u8]>,
    ) -> Result<()> {
        let tables: Vec<_> = tables(buffer).collect();
        let piece = |number: usize, bytes: &[u8]| Piece::reading(bytes, buffer.offsets[number]);
        let mut pieces: Vec<_> =
            buffer.leaves().zip(leaves).map(|((n, _), bytes)| piece(n, bytes)).collect();
        pieces.extend(
            tables.iter().map(|(number, table)| piece(*number, bytemuck::cast_slice(table))),
        );
        pieces.retain(|piece| piece.bytes > 0);
        pieces.sort_by_key(|piece| piece.offset);
        // SAFETY: each piece is borrowed, and has the size and the offset of its node.
        unsafe { self.copy_in(&pieces, buffer.buffer.owner(), buffer.buffer.address()) }
    }

    /// Copies between the leaves of two alike buffers. The caller holds `to` exclusively.
    fn rearrange_tree(&self, from: &ShapedBuffer<D>, to: &ShapedBuffer<D>) -> Result<()> {
        from.leaves().zip(to.leaves()).try_for_each(|((number, source), (_, destination))| {
            self.rearrange(from.raw(number, source), to.raw(number, destination))
        })
    }
}

/// The node number and index table of each tuple.
fn tables<D: TransferManager>(
    buffer: &ShapedBuffer<D>,
) -> impl Iterator<Item = (usize, Vec<Address>)> {
    let tuples =
        buffer.shape().pre_order().enumerate().filter(|(_, node)| node.children().is_some());
    tuples.map(|(number, tuple)| {
        (number, tuple.child_numbers().iter().map(|child| buffer.address(number + child)).collect())
    })
}
