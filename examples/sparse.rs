//! A dense matrix to COO and CSR, from one pass over it.

use backend_api::prelude::*;

struct Sparse<T, D: Device> {
    /// `[2, count]`: the rows of COO, and then the columns that COO and CSR share.
    coordinates: Tensor<i32, D>,
    /// CSR's row pointer.
    row_starts: Tensor<i32, D>,
    values: Tensor<T, D>,
}

fn to_sparse<T: Element, D: Supports<T>>(
    stream: &StreamHandle<D>,
    matrix: &impl AsView<T, D>,
) -> Result<Sparse<T, D>> {
    let entries = matrix.select(stream, Predicate::Nonzero)?;
    Ok(Sparse {
        coordinates: entries.nonzero(stream)?,
        row_starts: entries.offsets(stream, 1)?,
        values: entries.gather(stream, matrix)?,
    })
}

#[cfg_attr(test, test)]
fn main() -> anyhow::Result<()> {
    let device = examples::open()?;
    let stream = device.default_stream();
    let matrix = stream.upload(&[0.0, 7.0, 0.0, 0.0, 0.0, 0.0, 8.0, 0.0, 9.0], [3, 3])?;

    let sparse = to_sparse(stream, &matrix)?;

    let rows = stream.download(&sparse.coordinates.view().narrow(0, 0, 1)?)?;
    let columns = stream.download(&sparse.coordinates.view().narrow(0, 1, 1)?)?;
    let (starts, values) = (stream.download(&sparse.row_starts)?, stream.download(&sparse.values)?);
    println!("COO: rows {rows:?}, columns {columns:?}, values {values:?}");
    println!("CSR: row starts {starts:?}, with the same columns and values");
    assert_eq!((rows, columns), (vec![0, 2, 2], vec![1, 0, 2]));
    assert_eq!((starts, values), (vec![0, 1, 1, 3], vec![7.0, 8.0, 9.0]));
    Ok(())
}
