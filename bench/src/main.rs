//! Times every operation beside its peers and the hardware's floor. `docs/performance.md` has the
//! method.

mod cases;
mod floor;
mod input;
mod overheads;
mod peers;
mod report;
mod sweep;
mod timer;
mod workload;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use backend_api::prelude::*;
use backend_cpu::{Cpu, SimdLevel};
use backend_cuda::Cuda;
use clap::{Parser, ValueEnum};

use crate::cases::Bench;
use crate::floor::Floor;
use crate::peers::{Peer, Peers};
use crate::report::Report;
use crate::timer::Timer;
use crate::workload::Workload;

/// Checks and times each workload, then runs the peers, and ends with a table of the ratios.
#[derive(Parser)]
#[command(name = "bench")]
struct Arguments {
    /// The backend to time.
    #[arg(long, value_enum)]
    backend: Choice,
    /// What to time.
    #[arg(long, value_enum, value_delimiter = ',', default_value = "main,transfers")]
    suite: Vec<Suite>,
    /// A table to take the place of the main one.
    #[arg(long)]
    workloads: Option<PathBuf>,
    /// The peers to run, of those that are installed.
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        default_value = "torch,jax,cupy,numpy,cub,rust"
    )]
    peers: Vec<Peer>,
    /// The seed of the sweep.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The rows in the sweep.
    #[arg(long, default_value_t = 96)]
    rows: usize,
    /// The sweep's largest input or output, in MiB.
    #[arg(long, default_value_t = 4096, value_parser = clap::value_parser!(u32).range(1..))]
    max_mib: u32,
    /// How long each call is repeated for, in milliseconds.
    #[arg(long, default_value_t = 200)]
    milliseconds: u64,
    /// Also time each call on fresh pages (cpu), or after a misleading count (cuda).
    #[arg(long)]
    cold: bool,
    /// Only the rows whose operation or name holds this.
    filter: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Choice {
    Cpu,
    /// The CPU with no more than AVX2.
    Avx2,
    Cuda,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Suite {
    /// Where and Tile on shapes from real programs.
    Main,
    /// Views, predicates, selections and the gradient.
    Selections,
    /// Copies between the host and the device.
    Transfers,
    /// The first call, allocation and queueing, beside the raw driver (cuda).
    Runtime,
    /// Where and Tile from 64 elements to 1 GiB.
    Sizes,
    /// 2^30 elements, and more than 2^32.
    Huge,
    /// Random shapes, types and densities.
    Sweep,
}

impl Arguments {
    fn workloads(&self, suite: Suite) -> Result<Vec<Workload>> {
        match (suite, &self.workloads) {
            (Suite::Main, Some(path)) => {
                let read = || Workload::read_table(&std::fs::read_to_string(path)?);
                read().with_context(|| format!("cannot read {}", path.display()))
            }
            (Suite::Main, None) => Workload::read_table(include_str!("../workloads/main.tsv")),
            (Suite::Selections, _) => {
                Workload::read_table(include_str!("../workloads/selections.tsv"))
            }
            (Suite::Transfers, _) => {
                Workload::read_table(include_str!("../workloads/transfers.tsv"))
            }
            (Suite::Sizes, _) => Workload::read_table(include_str!("../workloads/sizes.tsv")),
            (Suite::Huge, _) => Workload::read_table(include_str!("../workloads/huge.tsv")),
            (Suite::Sweep, _) => {
                Ok(sweep::workloads(self.seed, self.rows, (self.max_mib as usize) << 20))
            }
            (Suite::Runtime, _) => Ok(Vec::new()),
        }
    }

    fn timer(&self) -> Timer {
        Timer(Duration::from_millis(self.milliseconds))
    }

    fn time_ours<D: Backend + Floor>(
        &self,
        device: D,
        rows: &[Workload],
        report: &mut Report,
    ) -> Result<()> {
        eprintln!("timing {} rows on {}", rows.len(), device.info());
        let bench = Bench { device, timer: self.timer(), cold: self.cold };
        for (row, op) in rows.iter().map(|row| (row, row.op.to_string())) {
            let measured = bench.measure(row).with_context(|| format!("{op} {}", row.name))?;
            let floor = bench.device.floor(bench.timer, measured.traffic)?;
            report.add(&op, &row.name, &[("ours", measured.microseconds), ("floor", floor)]);
            if let Some(cold) = measured.cold {
                report.add(&op, &row.name, &[cold]);
            }
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut rows = arguments
        .suite
        .iter()
        .map(|&suite| arguments.workloads(suite))
        .collect::<Result<Vec<_>>>()?
        .concat();
    rows.retain(|row| {
        format!("{} {}", row.op, row.name).contains(arguments.filter.as_deref().unwrap_or(""))
    });
    let on_gpu = arguments.backend == Choice::Cuda;
    let mut report = Report::new(on_gpu);
    let gpu = on_gpu.then(|| Cuda::open(0)).transpose()?;
    if let Some(gpu) = gpu.as_ref().filter(|_| arguments.suite.contains(&Suite::Runtime)) {
        overheads::run(gpu, arguments.timer(), &mut report)?;
    }
    let peers = Peers::new(&arguments.peers, on_gpu)?;
    match (gpu, arguments.backend) {
        (Some(gpu), _) => arguments.time_ours(gpu, &rows, &mut report)?,
        (None, Choice::Avx2) => {
            arguments.time_ours(
                Cpu::with_simd(&Options::default(), SimdLevel::Avx2)?,
                &rows,
                &mut report,
            )?;
        }
        (None, _) => arguments.time_ours(Cpu::new(), &rows, &mut report)?,
    }
    peers.run(&rows, arguments.timer(), &mut report)?;
    report.print_table();
    Ok(())
}
