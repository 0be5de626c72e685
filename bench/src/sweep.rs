//! Seeded random workloads.

use backend_api::DType;
use fastrand::Rng;

use crate::workload::{Op, Sizes, Text, Workload};

/// `count` rows, half Where and half Tile, whose larger side is evenly spread in its logarithm from
/// one element to `max_bytes`.
pub(crate) fn workloads(seed: u64, count: usize, max_bytes: usize) -> Vec<Workload> {
    let mut rng = Rng::with_seed(seed);
    let row = |index: usize| {
        let dtype = DType::ALL[rng.usize(..DType::ALL.len())];
        let bytes = (max_bytes as f64).powf((index as f64 + rng.f64()) / count as f64);
        let rank = [1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6][rng.usize(..11)];
        let row = if index.is_multiple_of(2) { where_row } else { tile_row };
        named(row(&mut rng, dtype, bytes, rank))
    };
    (0..count).map(row).collect()
}

fn where_row(rng: &mut Rng, dtype: DType, bytes: f64, rank: usize) -> Workload {
    let density = if rng.bool() { rng.f64() } else { 1e-4_f64.powf(rng.f64()) };
    let index = [DType::I32, DType::U32, DType::U64, DType::I64, DType::I64, DType::I64];
    let index = index[rng.usize(..index.len())];
    let per_element = (dtype.bytes() as f64).max(density * (rank * index.bytes()) as f64);
    let shape = factors(rng, bytes / per_element, rank);
    let fits = shape.iter().all(|&size| size <= i32::MAX as usize);
    Workload {
        run: (rng.u8(..3) == 0).then(|| 1e5_f64.powf(rng.f64()) as usize),
        index: Some(Text(if fits { index } else { DType::I64 })),
        ..plain(Op::Where, dtype, shape, format!("{density:.4}"))
    }
}

fn tile_row(rng: &mut Rng, dtype: DType, bytes: f64, rank: usize) -> Workload {
    let len = bytes / dtype.bytes() as f64;
    let shape = factors(rng, len.powf(rng.clone().f64()), rank);
    let copies = len / shape.iter().product::<usize>() as f64;
    plain(Op::Tile, dtype, shape, Sizes(factors(rng, copies, rank)).to_string())
}

/// `rank` sizes whose product is about `product`, and no more. About one in four is 1.
fn factors(rng: &mut Rng, mut product: f64, rank: usize) -> Vec<usize> {
    let mut sizes: Vec<_> = (1..=rank)
        .rev()
        .map(|left| {
            let share = match left {
                1 => 1.0,
                _ if rng.u8(..4) == 0 => 0.0,
                _ => 2.0 * rng.f64() / left as f64,
            };
            let size = product.powf(share).floor().max(1.0);
            product /= size;
            size as usize
        })
        .collect();
    rng.shuffle(&mut sizes);
    sizes
}

fn plain(op: Op, dtype: DType, shape: Vec<usize>, argument: String) -> Workload {
    let (dtype, shape) = (Text(dtype), Text(Sizes(shape)));
    Workload { op, name: String::new(), dtype, shape, argument, run: None, index: None }
}

fn named(row: Workload) -> Workload {
    let run = row.run.map_or(String::new(), |run| format!(",run={run}"));
    let index = row.index.as_ref().map_or(String::new(), |index| format!(",{}", index.0));
    Workload {
        name: format!("{}[{}],{}{run}{index}", row.dtype.0, row.shape.0, row.argument),
        ..row
    }
}
