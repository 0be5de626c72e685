//! The conformance suite on every backend, with the tests that only CUDA has.

mod checker;
mod cuda;

use std::process::ExitCode;

use backend_cpu::{Cpu, SimdLevel};
use backend_cuda::Cuda;
use clap::{Parser, ValueEnum};
use conformance::deferred::Deferred;
use conformance::{Config, Subject, Test};

/// Runs the conformance suite, and prints a line for each test.
#[derive(Parser)]
#[command(name = "conformance")]
struct Arguments {
    /// The backend to test. `all` skips CUDA where there is no GPU, and says why.
    #[arg(long, value_enum, default_value_t = Choice::All)]
    backend: Choice,
    /// Run under this checker, and fail on any finding.
    #[arg(long, value_enum)]
    under: Option<checker::Checker>,
    /// Play this part for a test that needs a process of its own.
    #[arg(long, value_enum, hide = true)]
    child: Option<cuda::Child>,
    #[command(flatten)]
    config: Config,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Choice {
    Cpu,
    Deferred,
    Cuda,
    All,
}

fn main() -> ExitCode {
    let Arguments { backend, under, child, config } = Arguments::parse();
    if let Some(child) = child {
        return child.play();
    }
    if let Some(code) = under.and_then(checker::Checker::run_this_under) {
        return code;
    }
    let wanted = |choice| backend == choice || backend == Choice::All;
    let mut tests = Vec::new();
    if wanted(Choice::Cpu) {
        tests.extend(SimdLevel::available().into_iter().flat_map(cpu_tests));
    }
    if wanted(Choice::Deferred) {
        tests.extend(Subject::<Deferred>::new("deferred").tests());
    }
    // While one device is open, the card's context and kernels stay loaded between tests.
    let gpu = wanted(Choice::Cuda).then(|| Cuda::open(0));
    match &gpu {
        Some(Ok(gpu)) => tests.extend(cuda::tests(gpu)),
        Some(Err(error)) if backend == Choice::All => println!("CUDA was skipped: {error}"),
        Some(Err(error)) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
        None => {}
    }
    let code = conformance::run(&config, tests);
    if let Some(Ok(_)) = gpu {
        cuda::report_kernels();
    }
    code
}

fn cpu_tests(level: SimdLevel) -> Vec<Test> {
    Subject::opened_by(&format!("cpu_{level:?}"), move |options| Cpu::with_simd(options, level))
        .tests()
}
