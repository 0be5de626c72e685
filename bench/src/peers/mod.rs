//! Running the peers that are installed, on the same workloads.

#[cfg(feature = "rust-peers")]
mod rust;

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind};
use std::process::{Child, Command, Stdio};

use anyhow::{Result, ensure};
use backend_api::DType;
use clap::ValueEnum;
use tempfile::TempDir;

use crate::report::Report;
use crate::timer::Timer;
use crate::workload::Workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Peer {
    Torch,
    Jax,
    Cupy,
    Numpy,
    /// TensorFlow's Where algorithm on the toolkit's CUB. It needs nvcc.
    Cub,
    /// candle and ndarray, with the `rust-peers` feature.
    Rust,
    None,
}

pub(crate) struct Peers {
    wanted: Vec<Peer>,
    on_gpu: bool,
    folder: TempDir,
    compiler: Option<Child>,
}

impl Peers {
    /// Starts to compile CUB, which takes one core a while.
    pub(crate) fn new(wanted: &[Peer], on_gpu: bool) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("peers.py"), include_str!("../../peers/peers.py"))?;
        fs::write(folder.path().join("cub.cu"), include_str!("../../peers/cub.cu"))?;
        let mut peers = Self { wanted: wanted.into(), on_gpu, folder, compiler: None };
        if on_gpu && wanted.contains(&Peer::Cub) {
            peers.compiler = peers
                .start("nvcc", &["-O3", "-std=c++17", "-arch=native", "cub.cu", "-o", "cub"])?;
        }
        Ok(peers)
    }

    pub(crate) fn run(
        mut self,
        rows: &[Workload],
        timer: Timer,
        report: &mut Report,
    ) -> Result<()> {
        // The peers write only 64-bit indices, which is more work than narrow ones.
        let rows: Vec<_> =
            rows.iter().filter(|row| row.index().bytes() == DType::I64.bytes()).cloned().collect();
        fs::write(self.folder.path().join("rows.tsv"), Workload::write_table(&rows)?)?;
        let seconds = timer.0.as_secs_f64().to_string();
        if let Some(mut compiler) = self.compiler.take() {
            ensure!(compiler.wait()?.success(), "nvcc could not compile the CUB peer");
            let program = self.folder.path().join("cub");
            self.collect(&program.to_string_lossy(), &["rows.tsv", &seconds], report)?;
        }
        let in_python = [
            (Peer::Torch, "torch"),
            (Peer::Jax, "jax"),
            (Peer::Cupy, "cupy"),
            (Peer::Numpy, "numpy"),
        ];
        let names: Vec<_> = in_python
            .iter()
            .filter(|(peer, _)| self.wanted.contains(peer))
            .map(|peer| peer.1)
            .collect();
        if !names.is_empty() {
            let arguments =
                ["peers.py", if self.on_gpu { "cuda" } else { "cpu" }, "rows.tsv", &seconds];
            self.collect("python3", &[&arguments, &*names].concat(), report)?;
        }
        #[cfg(feature = "rust-peers")]
        if !self.on_gpu && self.wanted.contains(&Peer::Rust) {
            rows.iter().try_for_each(|row| rust::time(row, timer, report))?;
        }
        Ok(())
    }

    /// Starts `program` in the folder, or says that it is not installed.
    fn start(&self, program: &str, arguments: &[&str]) -> Result<Option<Child>> {
        match Command::new(program)
            .args(arguments)
            .current_dir(&self.folder)
            .stdout(Stdio::piped())
            .spawn()
        {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                eprintln!("{program} is not installed, so its peers are skipped");
                Ok(None)
            }
            started => Ok(Some(started?)),
        }
    }

    fn collect(&self, program: &str, arguments: &[&str], report: &mut Report) -> Result<()> {
        let Some(mut child) = self.start(program, arguments)? else { return Ok(()) };
        for line in BufReader::new(child.stdout.take().expect("it is piped")).lines() {
            report.add_line(&line?);
        }
        let status = child.wait()?;
        if !status.success() {
            eprintln!("{program} ended early ({status}), so some peers are missing");
        }
        Ok(())
    }
}
