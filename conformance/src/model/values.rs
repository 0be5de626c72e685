//! Random elements from a few numbers, so that large cases are quick to make and to shrink.

use backend_api::{DType, Kind};
use fastrand::Rng;

use super::{Array, Number};

/// A recipe for an array's elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Values {
    pub seed: u16,
    /// The share of the elements that are nonzero.
    pub density: f64,
    /// How many neighbours are zero or nonzero together.
    pub cluster: usize,
}

impl Values {
    /// Elements that are nearly all different, so that a misplaced one shows.
    pub(crate) fn varied(seed: u16) -> Self {
        Self { seed, density: 0.97, cluster: 1 }
    }

    pub(crate) fn array(self, dtype: DType, shape: &[usize]) -> Array {
        let mut random = Rng::with_seed(self.seed.into());
        let (part, parts) = (dtype.part(), dtype.bytes() / dtype.part().bytes());
        let (edges, mut bytes, mut is_nonzero) = (edge_bits(part), Vec::new(), false);
        let negative_zero =
            if part.kind() == Kind::Float { 1 << (8 * part.bytes() - 1) } else { 0 };
        for index in 0..shape.iter().product() {
            if index % self.cluster == 0 {
                is_nonzero = random.f64() < self.density;
            }
            // Of a complex number's two parts, either or both are nonzero.
            let nonzero_parts = if is_nonzero { random.usize(1..1 << parts) } else { 0 };
            for index in 0..parts {
                let bits = match (nonzero_parts >> index & 1, random.u64(..)) {
                    (0, coin) => negative_zero * (coin % 2),
                    _ if dtype == DType::Bool => 1,
                    (_, coin) if coin % 3 == 0 => edges[(coin >> 8) as usize % edges.len()],
                    (_, bits) => bits | 2,
                };
                bytes.extend_from_slice(&bits.to_le_bytes()[..part.bytes()]);
            }
        }
        Array { dtype, shape: shape.into(), bytes }
    }

    /// Small whole numbers, whose sums are exact in `f32` in any order.
    pub(crate) fn whole_floats(self, dtype: DType, shape: &[usize]) -> Array {
        let mut random = Rng::with_seed(self.seed.into());
        let mut bytes = vec![0; shape.iter().product::<usize>() * dtype.bytes()];
        for part in bytes.chunks_mut(dtype.part().bytes()) {
            Number::encode_real(dtype.part(), random.i8(-3..=4).into(), part);
        }
        Array { dtype, shape: shape.into(), bytes }
    }
}

/// The nonzero values of a real type at which comparisons tend to go wrong.
fn edge_bits(dtype: DType) -> Vec<u64> {
    let sign = 1_u64 << (8 * dtype.bytes() - 1);
    let Some(infinity) = dtype.infinity_bits() else {
        return vec![1, 2, sign - 1, sign, sign + 1, u64::MAX - 1, u64::MAX, sign >> 4];
    };
    let least_normal = infinity & infinity.wrapping_neg();
    let sizes = [
        1,
        least_normal - 1,
        least_normal,
        infinity >> 1,
        infinity - 1,
        infinity,
        infinity + 1,
        sign - 1,
    ];
    sizes.into_iter().flat_map(|size| [size, size | sign]).collect()
}
