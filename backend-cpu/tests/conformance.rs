//! The suite at every SIMD level that this processor has.

use std::process::ExitCode;

use backend_cpu::{Cpu, SimdLevel};
use conformance::{Config, Subject};

fn main() -> ExitCode {
    let at_level = |level| {
        Subject::opened_by(&format!("cpu_{level:?}"), move |options| Cpu::with_simd(options, level))
            .tests()
    };
    conformance::run(
        &Config::from_command_line(),
        SimdLevel::available().into_iter().flat_map(at_level).collect(),
    )
}
