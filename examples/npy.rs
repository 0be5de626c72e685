//! `argwhere` and `tile` on NumPy's files.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use backend_api::prelude::*;
use clap::Parser;
use npyz::{AutoSerialize, NpyFile, Order, WriteOptions, WriterBuilder};

/// Runs one operation on a file that `numpy.save` wrote.
#[derive(Parser)]
enum Job {
    /// Writes the coordinates of the nonzero elements, as rows of i64.
    Argwhere { input: PathBuf, output: PathBuf },
    /// Repeats the array along each axis.
    Tile {
        /// The multiples, such as 2,3.
        #[arg(allow_hyphen_values = true)]
        multiples: String,
        input: PathBuf,
        output: PathBuf,
    },
}

fn main() -> ExitCode {
    let job = Job::parse();
    match examples::open().map_err(Into::into).and_then(|device| run(&device, &job)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // A parser's message can go on to draw the place of the fault.
            eprintln!("error: {}", format!("{error:#}").replace('\n', " "));
            ExitCode::FAILURE
        }
    }
}

fn run<D: Backend>(device: &D, job: &Job) -> Result<()> {
    let (Job::Argwhere { input, .. } | Job::Tile { input, .. }) = job;
    let open = || NpyFile::new(BufReader::new(File::open(input)?));
    let mut file = open().with_context(|| format!("cannot read {}", input.display()))?;
    let (shape, order) = (file.shape().iter().map(|&size| size as usize).collect(), file.order());
    // NumPy has no bf16.
    macro_rules! try_each {
        ($($T:ty),*) => {$(
            file = match file.try_data::<$T>() {
                Ok(elements) => {
                    let values = elements.collect::<Result<Vec<_>, _>>();
                    let values = values.with_context(|| format!("cannot read all of {}", input.display()))?;
                    return run_on(device.default_stream(), job, &values, shape, order);
                }
                Err(of_another_type) => of_another_type,
            };
        )*};
    }
    try_each!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, f32, f64, Complex32, Complex64);
    bail!("{} has the unsupported element type {}", input.display(), file.dtype().descr())
}

fn run_on<T: Element + AutoSerialize, D: Supports<T>>(
    stream: &StreamHandle<D>,
    job: &Job,
    values: &[T],
    mut shape: Vec<usize>,
    order: Order,
) -> Result<()> {
    // A Fortran file holds the array with its axes reversed, and a view turns them back.
    let mut axes: Vec<_> = (0..shape.len()).collect();
    if order == Order::Fortran {
        shape.reverse();
        axes.reverse();
    }
    let stored = stream.upload(values, shape)?;
    let array = stored.view().permute(axes)?;
    match job {
        Job::Argwhere { output, .. } => save(stream, &array.argwhere::<i64>(stream)?, output),
        Job::Tile { multiples, output, .. } => {
            let parsed = multiples.split_terminator(',').map(|number| number.trim().parse());
            let parsed: Result<Vec<i64>, _> = parsed.collect();
            let parsed = parsed.with_context(|| format!("bad multiples {multiples:?}"))?;
            save(stream, &array.tile(stream, backend_api::checked_multiples(&parsed)?)?, output)
        }
    }
}

fn save<T: Element + AutoSerialize, D: TransferManager>(
    stream: &StreamHandle<D>,
    tensor: &Tensor<T, D>,
    path: &Path,
) -> Result<()> {
    let values = stream.download(tensor)?;
    let shape: Vec<_> = tensor.shape().iter().map(|&size| size as u64).collect();
    let write = || {
        let file = BufWriter::new(File::create(path)?);
        let mut writer =
            WriteOptions::new().default_dtype().shape(&shape).writer(file).begin_nd()?;
        writer.extend(values)?;
        writer.finish()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
