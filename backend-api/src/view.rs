//! Borrowed arrays with any strides.

use std::fmt;
use std::marker::PhantomData;

use crate::backend::{Address, Foreign};
use crate::plan::Array;
use crate::runtime::{Owner, Tracker};
use crate::{DType, Device, Element, Input, IntoLayout, Layout, Output, Result, StreamHandle};

/// A shared borrow of device memory with any shape, offset and signed strides. Every operation
/// reads views in place, and none of the methods here copies.
///
/// ```
/// use backend_api::prelude::*;
///
/// let device = backend_cpu::Cpu::new();
/// let stream = device.default_stream();
/// let matrix = stream.upload(&[1, 2, 3, 4, 5, 6], [2, 3])?;
/// let turned = matrix.view().permute([1, 0])?.flip(1)?;
/// assert_eq!(stream.download(&turned)?, [4, 1, 5, 2, 6, 3]);
/// # Ok::<(), Error>(())
/// ```
pub struct View<'a, T, D: Device> {
    owner: Owner<'a, D>,
    base: Address,
    layout: Layout,
    element: PhantomData<&'a [T]>,
}

/// An exclusive view whose elements do not overlap. The `_into` forms write to one.
///
/// ```
/// use backend_api::prelude::*;
///
/// let device = backend_cpu::Cpu::new();
/// let stream = device.default_stream();
/// let mut row = stream.zeros::<u8>([5])?;
/// stream.upload(&[7], [1])?.tile_into(stream, [3], &mut row.view_mut().step(0, 2)?)?;
/// assert_eq!(stream.download(&row)?, [7, 0, 7, 0, 7]);
/// # Ok::<(), Error>(())
/// ```
pub struct ViewMut<'a, T, D: Device>(View<'a, T, D>);

/// A tensor or a view: anything that operations can read.
pub trait AsView<T: Element, D: Device>: sealed::Operand<D> {
    /// Borrows all of it.
    fn view(&self) -> View<'_, T, D> {
        let Raw { owner, array } = self.raw();
        View::new(owner, array.base, array.layout.clone())
    }

    /// Where its elements lie.
    fn layout(&self) -> &Layout {
        self.raw().array.layout
    }

    /// The size of each axis.
    fn shape(&self) -> &[usize] {
        self.layout().shape()
    }

    /// The number of elements.
    fn len(&self) -> usize {
        self.layout().len()
    }

    /// Whether there are no elements.
    fn is_empty(&self) -> bool {
        self.layout().is_empty()
    }

    /// The address of the element at index 0, for tables that a [launch](StreamHandle::launch) reads.
    fn address(&self) -> Address {
        self.raw().array.start()
    }

    /// What to list among the inputs of a [launch](StreamHandle::launch).
    fn as_input(&self) -> Input<'_, D> {
        Input { owner: self.raw().owner, address: self.address() }
    }
}

/// A tensor or an exclusive view: anything that operations can write.
pub trait AsViewMut<T: Element, D: Device>: AsView<T, D> {
    /// Borrows all of it exclusively.
    fn view_mut(&mut self) -> ViewMut<'_, T, D> {
        ViewMut(self.view())
    }

    /// What to list among the outputs of a [launch](StreamHandle::launch).
    fn as_output(&mut self) -> Output<'_, D> {
        Output::new(self.as_input(), [self.raw().array])
    }
}

/// The rearrangements that keep elements apart, for both kinds of view.
macro_rules! rearrangements {
    () => {
        /// Keeps `len` elements of `axis`, from `start` on.
        pub fn narrow(self, axis: usize, start: usize, len: usize) -> Result<Self> {
            self.rearranged(|layout| layout.narrow(axis, start, len))
        }

        /// Keeps the first of every `step` elements of `axis`.
        pub fn step(self, axis: usize, step: usize) -> Result<Self> {
            self.rearranged(|layout| layout.step(axis, step))
        }

        /// Reverses `axis`.
        pub fn flip(self, axis: usize) -> Result<Self> {
            self.rearranged(|layout| layout.flip(axis))
        }

        /// Reorders the axes: the new axis `i` is the old `axes[i]`.
        pub fn permute(self, axes: impl AsRef<[usize]>) -> Result<Self> {
            self.rearranged(|layout| layout.permute(axes.as_ref()))
        }

        /// The same elements in the same order under `shape`, or an error if that needs a copy.
        pub fn reshape(self, shape: impl AsRef<[usize]>) -> Result<Self> {
            self.rearranged(|layout| layout.reshape(shape.as_ref()))
        }
    };
}

impl<'a, T: Element, D: Device> View<'a, T, D> {
    pub(crate) fn new(owner: Owner<'a, D>, base: Address, layout: Layout) -> Self {
        Self { owner, base, layout, element: PhantomData }
    }

    /// Views memory that another library owns, if `layout` stays inside its `len` elements.
    /// Backends build their safe borrowing calls on this.
    ///
    /// # Safety
    ///
    /// `base` is aligned as the backend needs for `T`, and starts `len` elements in the memory of `home`'s device. Those
    /// that the layout reaches are initialised, and for `'a` they stay alive and are written only
    /// by work that `owner` orders. A queued backend must give an `owner`.
    pub unsafe fn from_raw(
        home: &'a StreamHandle<D>,
        owner: Option<&'a dyn Foreign<D::Stream>>,
        base: Address,
        len: usize,
        layout: impl IntoLayout,
    ) -> Result<Self> {
        let layout = layout.into_layout()?;
        layout.check_within(len)?;
        let tracker = owner.map_or(Tracker::Own(&[]), Tracker::Foreign);
        Ok(Self::new(Owner { home, tracker }, base, layout))
    }

    rearrangements!();

    /// Repeats axes of size 1, and adds axes on the left, to reach `shape`.
    pub fn broadcast(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.rearranged(|layout| layout.broadcast(shape.as_ref()))
    }

    fn rearranged(self, change: impl FnOnce(Layout) -> Result<Layout>) -> Result<Self> {
        Ok(Self::new(self.owner, self.base, change(self.layout)?))
    }
}

impl<'a, T: Element, D: Device> ViewMut<'a, T, D> {
    /// Makes `view` writable, if its elements cannot overlap.
    ///
    /// # Safety
    ///
    /// For `'a`, its elements may be written, and nothing else uses them.
    pub unsafe fn from_view(view: View<'a, T, D>) -> Result<Self> {
        view.layout.check_disjoint()?;
        Ok(Self(view))
    }

    rearrangements!();

    fn rearranged(self, change: impl FnOnce(Layout) -> Result<Layout>) -> Result<Self> {
        self.0.rearranged(change).map(Self)
    }
}

impl<T: Element, D: Device> Clone for View<'_, T, D> {
    fn clone(&self) -> Self {
        Self::new(self.owner, self.base, self.layout.clone())
    }
}

impl<T: Element, D: Device> sealed::Operand<D> for View<'_, T, D> {
    fn raw(&self) -> Raw<'_, D> {
        Raw::new(self.owner, self.base, T::DTYPE, &self.layout)
    }
}

impl<T: Element, D: Device> sealed::Operand<D> for ViewMut<'_, T, D> {
    fn raw(&self) -> Raw<'_, D> {
        self.0.raw()
    }
}

impl<T: Element, D: Device> AsView<T, D> for View<'_, T, D> {}
impl<T: Element, D: Device> AsView<T, D> for ViewMut<'_, T, D> {}
impl<T: Element, D: Device> AsViewMut<T, D> for ViewMut<'_, T, D> {}

impl<T: Element, D: Device> fmt::Debug for View<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "View {:?}", sealed::Operand::raw(self))
    }
}

impl<T: Element, D: Device> fmt::Debug for ViewMut<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ViewMut {:?}", sealed::Operand::raw(self))
    }
}

pub(crate) use sealed::Raw;

pub(crate) mod sealed {
    use super::{Address, Array, DType, Device, Layout, Owner, fmt};

    pub trait Operand<D: Device> {
        fn raw(&self) -> Raw<'_, D>;
    }

    /// A view without its element type, so that one body serves all types.
    pub struct Raw<'a, D: Device> {
        pub(crate) owner: Owner<'a, D>,
        pub(crate) array: Array<'a>,
    }

    impl<'a, D: Device> Raw<'a, D> {
        pub(crate) fn new(
            owner: Owner<'a, D>,
            base: Address,
            dtype: DType,
            layout: &'a Layout,
        ) -> Self {
            Self { owner, array: Array { base, dtype, layout } }
        }
    }

    impl<D: Device> Copy for Raw<'_, D> {}
    impl<D: Device> Clone for Raw<'_, D> {
        fn clone(&self) -> Self {
            *self
        }
    }

    impl<D: Device> fmt::Debug for Raw<'_, D> {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            let (dtype, shape) = (self.array.dtype, self.array.shape());
            write!(f, "{dtype}{shape:?} on {}", self.owner.home.device_info())
        }
    }
}
