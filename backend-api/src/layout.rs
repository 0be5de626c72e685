//! Shapes with strides, and the rearrangements that copy nothing.

use smallvec::{SmallVec, smallvec};

use crate::{Error, Result};

/// One value for each axis, on the stack at the usual ranks.
pub(crate) type PerAxis<T> = SmallVec<[T; 6]>;

/// Where each element of an array lies: a shape, signed strides and an offset, all in elements.
///
/// The element count and every element's position fit in `isize`.
///
/// ```
/// use backend_api::Layout;
///
/// let rows_reversed = Layout::new([2, 3], [-3, 1], 3)?;
/// assert_eq!(rows_reversed.positions().collect::<Vec<_>>(), [3, 4, 5, 0, 1, 2]);
/// # Ok::<(), backend_api::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    shape: PerAxis<usize>,
    strides: PerAxis<isize>,
    offset: isize,
    len: usize,
}

/// A [`Layout`], or a shape that stands for its dense row-major layout.
pub trait IntoLayout {
    /// Makes the layout.
    fn into_layout(self) -> Result<Layout>;
}

impl IntoLayout for Layout {
    fn into_layout(self) -> Result<Layout> {
        Ok(self)
    }
}

impl<S: AsRef<[usize]>> IntoLayout for S {
    fn into_layout(self) -> Result<Layout> {
        Layout::dense(self)
    }
}

#[inline]
fn element_count(shape: &[usize]) -> Result<usize> {
    // Saturation keeps a later 0 in force, whatever came before it.
    let len = shape.iter().fold(1, |len: usize, &size| len.saturating_mul(size));
    if len > isize::MAX as usize {
        return Err(Error::SizeOverflow { shape: shape.into() });
    }
    Ok(len)
}

impl Layout {
    /// The dense row-major layout of `shape`.
    #[inline]
    pub fn dense(shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref();
        Self::packed(shape, (0..shape.len()).rev())
    }

    /// The layout without gaps in which the axes vary from fastest to slowest as listed.
    #[inline]
    pub(crate) fn packed(
        shape: &[usize],
        minor_to_major: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        let len = element_count(shape)?;
        let mut strides = smallvec![0; shape.len()];
        let mut stride = len.min(1);
        for axis in minor_to_major {
            strides[axis] = stride as isize;
            stride *= shape[axis];
        }
        Ok(Self { shape: PerAxis::from_slice(shape), strides, offset: 0, len })
    }

    /// A layout whose element at index 0 lies at `offset`.
    pub fn new(
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
        offset: usize,
    ) -> Result<Self> {
        let (shape, strides) = (shape.as_ref(), strides.as_ref());
        let len = element_count(shape)?;
        let reach = shape.iter().zip(strides).fold(offset, |reach, (size, stride)| {
            reach.saturating_add(size.saturating_sub(1).saturating_mul(stride.unsigned_abs()))
        });
        if shape.len() != strides.len() || reach > isize::MAX as usize {
            return Err(Error::BadStrides { shape: shape.into(), strides: strides.into() });
        }
        Ok(Self { shape: shape.into(), strides: strides.into(), offset: offset as isize, len })
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The distance between neighbours along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The position of the element at index 0.
    pub fn offset(&self) -> isize {
        self.offset
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether the elements lie side by side in row-major order.
    #[inline]
    pub fn is_dense(&self) -> bool {
        Self::is_run(self.moving_axes().rev(), 1)
    }

    /// The position of each element, in row-major order.
    pub fn positions(&self) -> impl Iterator<Item = isize> + '_ {
        (0..self.len).map(|mut index| {
            self.moving_axes().rev().fold(self.offset, |position, (size, stride)| {
                let coordinate = index % size;
                index /= size;
                position + coordinate as isize * stride
            })
        })
    }

    /// The lowest and the highest position, unless there are no elements.
    pub fn extent(&self) -> Option<(isize, isize)> {
        let widen = |(first, last): (isize, isize), (size, stride): (usize, isize)| {
            let reach = (size - 1) as isize * stride;
            (first + reach.min(0), last + reach.max(0))
        };
        (!self.is_empty()).then(|| self.moving_axes().fold((self.offset, self.offset), widen))
    }

    /// The size and stride of the axes along which there is more than one element.
    fn moving_axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + '_ {
        let axes = self.shape.iter().copied().zip(self.strides.iter().copied());
        axes.filter(|&(size, _)| size > 1 && !self.is_empty())
    }

    /// Whether `axes`, innermost first, step evenly by `stride` throughout.
    fn is_run(mut axes: impl Iterator<Item = (usize, isize)>, stride: isize) -> bool {
        let follow = |expected: isize, (size, stride)| {
            (stride == expected).then(|| expected.wrapping_mul(size as isize))
        };
        axes.try_fold(stride, follow).is_some()
    }

    /// The bytes that the elements would take side by side.
    #[inline]
    pub(crate) fn bytes(&self, element_bytes: usize) -> Result<usize> {
        let bytes = self.len.checked_mul(element_bytes).filter(|&b| b <= isize::MAX as usize);
        bytes.ok_or_else(|| Error::SizeOverflow { shape: self.shape.to_vec() })
    }

    pub(crate) fn check_len(&self, found: usize) -> Result<()> {
        if found == self.len {
            return Ok(());
        }
        Err(Error::LengthMismatch { shape: self.shape.to_vec(), expected: self.len, found })
    }

    pub(crate) fn check_within(&self, len: usize) -> Result<()> {
        match self.extent() {
            Some((first, last)) if first < 0 || last as usize >= len => {
                Err(Error::OutOfBounds { first, last, len })
            }
            _ => Ok(()),
        }
    }

    /// Fails unless each stride steps over all that the smaller ones reach.
    pub(crate) fn check_disjoint(&self) -> Result<()> {
        let mut axes: PerAxis<_> = self.moving_axes().map(|(n, s)| (s.unsigned_abs(), n)).collect();
        axes.sort_unstable();
        let step_over = |reach: usize, &(stride, size): &(usize, usize)| {
            (stride > reach).then(|| reach + stride * (size - 1))
        };
        axes.iter().try_fold(0, step_over).map(drop).ok_or_else(|| Error::Overlapping {
            shape: self.shape.to_vec(),
            strides: self.strides.to_vec(),
        })
    }

    fn size_of(&self, axis: usize) -> Result<usize> {
        self.shape.get(axis).copied().ok_or(Error::NoSuchAxis { axis, rank: self.rank() })
    }

    /// Keeps `size` elements of `axis`: the one at `first`, and each `step` further.
    fn sliced(mut self, axis: usize, first: usize, size: usize, step: isize) -> Result<Self> {
        self.shape[axis] = size;
        self.len = element_count(&self.shape)?;
        if !self.is_empty() {
            self.offset += first as isize * self.strides[axis];
            if size > 1 {
                self.strides[axis] *= step;
            }
        }
        Ok(self)
    }

    pub(crate) fn narrow(self, axis: usize, start: usize, len: usize) -> Result<Self> {
        let size = self.size_of(axis)?;
        if start > size || len > size - start {
            return Err(Error::OutOfRange { axis, start, len, size });
        }
        self.sliced(axis, start, len, 1)
    }

    pub(crate) fn step(self, axis: usize, step: usize) -> Result<Self> {
        let size = self.size_of(axis)?;
        if step == 0 {
            return Err(Error::ZeroStep { axis });
        }
        self.sliced(axis, 0, size.div_ceil(step), step as isize)
    }

    pub(crate) fn flip(self, axis: usize) -> Result<Self> {
        let size = self.size_of(axis)?;
        self.sliced(axis, size.saturating_sub(1), size, -1)
    }

    pub(crate) fn permute(self, axes: &[usize]) -> Result<Self> {
        check_permutation(axes, self.rank())?;
        let shape = axes.iter().map(|&axis| self.shape[axis]).collect();
        let strides = axes.iter().map(|&axis| self.strides[axis]).collect();
        Ok(Self { shape, strides, ..self })
    }

    pub(crate) fn broadcast(&self, to: &[usize]) -> Result<Self> {
        let refusal = || Error::NotBroadcastable { from: self.shape.to_vec(), to: to.into() };
        let added = to.len().checked_sub(self.rank()).ok_or_else(refusal)?;
        let mut strides = smallvec![0; to.len()];
        for (axis, &size) in self.shape.iter().enumerate() {
            if size == to[added + axis] {
                strides[added + axis] = self.strides[axis];
            } else if size != 1 {
                return Err(refusal());
            }
        }
        Ok(Self { shape: to.into(), strides, offset: self.offset, len: element_count(to)? })
    }

    pub(crate) fn reshape(self, to: &[usize]) -> Result<Self> {
        let mut reshaped = Self { offset: self.offset, ..Self::dense(to)? };
        reshaped.check_len(self.len)?;
        if self.is_empty() {
            return Ok(reshaped);
        }
        // Each new axis is cut from the inner end of a run, which old axes join as it needs them.
        let mut old = self.moving_axes().rev();
        let (mut run_len, mut run_stride) = (1_usize, 1);
        for (&size, stride) in to.iter().zip(&mut reshaped.strides).rev() {
            while !run_len.is_multiple_of(size) {
                let next = old.next().expect("both shapes hold the same number of elements");
                if run_len == 1 {
                    run_stride = next.1;
                } else if !Self::is_run([(run_len, run_stride), next].into_iter(), run_stride) {
                    let (shape, strides) = (self.shape.to_vec(), self.strides.to_vec());
                    return Err(Error::ReshapeNeedsCopy { shape, strides, to: to.into() });
                }
                run_len *= next.0;
            }
            *stride = run_stride;
            run_len /= size;
            run_stride = run_stride.wrapping_mul(size as isize);
        }
        Ok(reshaped)
    }
}

pub(crate) fn check_permutation(axes: &[usize], rank: usize) -> Result<()> {
    let mut sorted = PerAxis::from_slice(axes);
    sorted.sort_unstable();
    if sorted.into_iter().eq(0..rank) {
        return Ok(());
    }
    Err(Error::NotAPermutation { axes: axes.into(), rank })
}

/// `values` after enough copies of `pad` to make `rank` in all.
pub(crate) fn left_padded<T: Copy>(values: &[T], rank: usize, pad: T) -> impl Iterator<Item = T> {
    std::iter::repeat_n(pad, rank - values.len()).chain(values.iter().copied())
}
