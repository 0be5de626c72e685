//! The suite at every SIMD level that this processor has.

use std::process::ExitCode;
use std::sync::Arc;

use backend_cpu::{Cpu, SimdLevel};
use conformance::{Config, Subject};

fn main() -> ExitCode {
    let at_level = |level: SimdLevel| {
        let subject = Subject::new(&format!("cpu_{level:?}").to_lowercase());
        Subject { open: Arc::new(move |options| Cpu::with_simd(options, level)), ..subject }.tests()
    };
    conformance::run(
        &Config::from_command_line(),
        SimdLevel::available().into_iter().flat_map(at_level).collect(),
    )
}
