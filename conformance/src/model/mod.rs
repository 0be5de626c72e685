//! The host's model of the device: plain arrays, naive oracles, and the cases that feed them.

mod arrangement;
mod number;
pub(crate) mod oracle;
pub(crate) mod strategy;
mod values;

pub(crate) use arrangement::{Arrangement, AxisArrangement, Placed};
use backend_api::{DType, Element};
pub(crate) use number::Number;
pub(crate) use values::Values;

use crate::{Outcome, Stop};

/// A dense row-major array of any type.
#[derive(Clone, Debug)]
pub(crate) struct Array {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Array {
    pub(crate) fn of<T: Element>(values: &[T], shape: &[usize]) -> Self {
        Self { dtype: T::DTYPE, shape: shape.into(), bytes: bytemuck::cast_slice(values).into() }
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len() / self.dtype.bytes()
    }

    pub(crate) fn element(&self, index: usize) -> &[u8] {
        &self.bytes[index * self.dtype.bytes()..][..self.dtype.bytes()]
    }

    pub(crate) fn set(&mut self, index: usize, element: &[u8]) {
        self.bytes[index * element.len()..][..element.len()].copy_from_slice(element);
    }

    /// The array of `shape` that holds this one's elements at `indices`.
    pub(crate) fn take(&self, shape: &[usize], indices: impl IntoIterator<Item = usize>) -> Self {
        let mut bytes = Vec::new();
        indices.into_iter().for_each(|index| bytes.extend_from_slice(self.element(index)));
        Self { dtype: self.dtype, shape: shape.into(), bytes }
    }

    pub(crate) fn to_vec<T: Element>(&self) -> Vec<T> {
        assert_eq!(self.dtype, T::DTYPE);
        assert!(self.dtype != DType::Bool || self.bytes.iter().all(|&byte| byte <= 1));
        let mut values = vec![T::default(); self.len()];
        // SAFETY: the sizes agree, and the asserts show that the bytes are valid for `T`.
        unsafe {
            values.as_mut_ptr().cast::<u8>().copy_from(self.bytes.as_ptr(), self.bytes.len())
        };
        values
    }

    /// Fails unless this has the shape and every bit of `expected`.
    pub(crate) fn check_is(&self, expected: &Self) -> Outcome {
        crate::check_eq!(self.shape, expected.shape);
        if self.bytes == expected.bytes {
            return Ok(());
        }
        let index = (0..self.len())
            .position(|i| self.element(i) != expected.element(i))
            .unwrap_or_default();
        let [found, expected] =
            [self, expected].map(|array| Number::decode(array.dtype, array.element(index)));
        Err(Stop::Failed(format!(
            "element {index} of {:?} is {found:?}, not {expected:?}",
            self.shape
        )))
    }
}

/// Calls `visit` with the coordinates of each element of `shape`, in row-major order.
pub(crate) fn for_each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut index = vec![0; shape.len()];
    while !shape.contains(&0) {
        visit(&index);
        let Some(axis) = (0..shape.len()).rfind(|&axis| index[axis] + 1 < shape[axis]) else {
            return;
        };
        index[axis] += 1;
        index[axis + 1..].fill(0);
    }
}
