//! The project's tasks.

mod bundle;
mod nvrtc;
mod package;
mod ptx;

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use clap::Parser;
use xshell::{Shell, cmd};

/// The project's tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Runs the conformance suite; `--help` lists its options.
    #[command(disable_help_flag = true)]
    Conformance(Forwarded),
    /// Times the operations; `--help` lists its options.
    #[command(disable_help_flag = true)]
    Bench(Forwarded),
    /// Regenerates the PTX, with a compiler that it fetches.
    Ptx {
        /// Only fail if the committed PTX is stale.
        #[arg(long)]
        check: bool,
    },
    /// Puts the suite, the benchmark and the CUDA examples in `bundle/`, for a host with no Rust.
    Bundle,
    /// Packages the libraries, and runs a program outside the checkout against them.
    Package,
}

#[derive(clap::Args)]
struct Forwarded {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

fn main() -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(
        Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace"),
    );
    match Task::parse() {
        Task::Conformance(arguments) => forward(&sh, "runner", arguments),
        Task::Bench(arguments) => forward(&sh, "bench", arguments),
        Task::Ptx { check } => ptx::run(&sh, check),
        Task::Bundle => bundle::run(&sh),
        Task::Package => package::run(&sh),
    }
}

/// Runs a package's binary in the user's own folder, and exits as it does.
fn forward(sh: &Shell, package: &str, Forwarded { arguments }: Forwarded) -> Result<()> {
    let manifest = sh.current_dir().join("Cargo.toml");
    let run = cmd!(
        sh,
        "cargo run --release --manifest-path {manifest} --package {package} -- {arguments...}"
    );
    let status = Command::from(run).current_dir(std::env::current_dir()?).status()?;
    std::process::exit(status.code().unwrap_or(1))
}
