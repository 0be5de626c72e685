//! The rows that are timed, and the tables that hold them.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use backend_api::{DType, Layout};
use serde::{Deserialize, Serialize};

/// What is timed. `x` is the input, and hits are its nonzero elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Op {
    /// `argwhere`.
    Where,
    Nonzero,
    Flatnonzero,
    Count,
    /// `argwhere` of `x > 0`.
    Threshold,
    /// `argwhere` of `x > y`, for one row `y`.
    Compare,
    /// `argwhere` of a view that starts one element into its memory.
    Misaligned,
    /// `argwhere` of a view whose axes are reversed in memory.
    Transposed,
    /// `argwhere` of every second column.
    Stepped,
    /// `argwhere` limited to the count, so that it never waits.
    Limit,
    /// `x[mask]`.
    Gather,
    /// `x[mask]`, for a mask of the first axis.
    GatherRows,
    /// `x[mask] = values`.
    Scatter,
    /// Row starts, columns and values.
    Csr,
    Tile,
    TileTransposed,
    TileGrad,
    /// The shape is `leaves x bytes`, here and below.
    ToDevice,
    /// `download_into`, or `download_literal` for several leaves.
    ToHost,
    /// `download`.
    ToVec,
    PinnedToDevice,
    PinnedToHost,
}
serde_plain::derive_display_from_serialize!(Op);

/// One row of a table.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Workload {
    pub op: Op,
    pub name: String,
    pub dtype: Text<DType>,
    pub shape: Text<Sizes>,
    /// The share of elements that are hits, or a tile's multiples.
    pub argument: String,
    /// Hits come in runs of this many. The default is 1.
    pub run: Option<usize>,
    /// The index type. The default is `i64`.
    pub index: Option<Text<DType>>,
}

impl Workload {
    /// Reads a tab-separated table with a header.
    pub(crate) fn read_table(text: &str) -> Result<Vec<Self>> {
        let mut table = csv::ReaderBuilder::new();
        let table = table.delimiter(b'\t').trim(csv::Trim::All).from_reader(text.as_bytes());
        Ok(table.into_deserialize().collect::<Result<_, _>>()?)
    }

    pub(crate) fn write_table(rows: &[Self]) -> Result<Vec<u8>> {
        let mut table = csv::WriterBuilder::new().delimiter(b'\t').from_writer(Vec::new());
        rows.iter().try_for_each(|row| table.serialize(row))?;
        Ok(table.into_inner()?)
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape.0.0
    }

    pub(crate) fn len(&self) -> usize {
        self.shape().iter().product()
    }

    pub(crate) fn index(&self) -> DType {
        self.index.as_ref().map_or(DType::I64, |index| index.0)
    }

    pub(crate) fn density(&self) -> Result<f64> {
        let density = self.argument.parse().ok().filter(|share| (0.0..=1.0).contains(share));
        density.with_context(|| format!("{:?} is not a density from 0 to 1", self.argument))
    }

    pub(crate) fn multiples(&self) -> Result<Vec<usize>> {
        Ok(self.argument.parse::<Sizes>()?.0)
    }
}

/// Sizes written as `2x3x4`. None is 0.
#[derive(Clone, Debug)]
pub(crate) struct Sizes(pub Vec<usize>);

impl FromStr for Sizes {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let sizes: Result<Vec<_>, _> = text.split('x').map(str::parse).collect();
        let sizes = sizes.with_context(|| format!("{text:?} is not sizes such as 2x3"))?;
        ensure!(!Layout::dense(&sizes)?.is_empty(), "{text:?} leaves nothing to time");
        Ok(Self(sizes))
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(usize::to_string).collect::<Vec<_>>().join("x"))
    }
}

/// A value that a table holds as it prints.
#[derive(Clone, Debug)]
pub(crate) struct Text<T>(pub T);

impl<'de, T: FromStr<Err: fmt::Display>> Deserialize<'de> for Text<T> {
    fn deserialize<S: serde::Deserializer<'de>>(source: S) -> Result<Self, S::Error> {
        String::deserialize(source)?.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

impl<T: fmt::Display> Serialize for Text<T> {
    fn serialize<S: serde::Serializer>(&self, target: S) -> Result<S::Ok, S::Error> {
        target.collect_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "op\tname\tdtype\tshape\targument";

    #[test]
    fn a_table_from_a_spreadsheet_reads_like_a_clean_one() -> Result<()> {
        let rows =
            Workload::read_table(&format!("\u{feff}{HEADER}\r\ntile\ta b\tf32 \t2x3\t4\r\n\r\n"))?;
        let written = String::from_utf8(Workload::write_table(&rows)?)?;
        assert_eq!(written, format!("{HEADER}\trun\tindex\ntile\ta b\tf32\t2x3\t4\t\t\n"));
        Ok(())
    }

    #[test]
    fn a_bad_cell_is_named_with_its_line() {
        for (row, cause) in [("where\ta\tf33\t2\t1", "f33"), ("where\ta\tf32\t2y3\t1", "2y3")] {
            let error = Workload::read_table(&format!("{HEADER}\n{row}")).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains("line: 2"), "{error}");
        }
    }
}
