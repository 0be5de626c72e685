//! Running this program again under a checker.

use std::env;
use std::process::{Command, ExitCode};

use clap::ValueEnum;

/// Set in the run that is being checked.
const INSIDE: &str = "CONFORMANCE_UNDER_CHECKER";

/// The groups of tests that use several streams or threads at once. Racecheck can hang on those,
/// and it looks only within one block, so they have nothing to show it.
const CONCURRENT: [&str; 8] =
    ["ordering", "programs", "events", "feeds", "hook", "interop", "probes", "process"];

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Checker {
    /// compute-sanitizer: accesses out of bounds, and leaks.
    Memcheck,
    /// compute-sanitizer: races in shared memory.
    Racecheck,
    /// compute-sanitizer: reads of unwritten memory.
    Initcheck,
    /// compute-sanitizer: misused barriers.
    Synccheck,
    /// The driver with blocking launches and one connection, where a hidden dependency would hang.
    Blocking,
    /// valgrind's memcheck, for the CPU.
    Valgrind,
}

impl Checker {
    /// Runs this program under the checker and returns its code, unless this is that run.
    pub(crate) fn run_this_under(self) -> Option<ExitCode> {
        if env::var_os(INSIDE).is_some() {
            return None;
        }
        // The tests provoke failing driver calls on purpose, and check the errors themselves.
        let sanitizer = |tool| {
            format!(
                "compute-sanitizer --tool {tool} --error-exitcode 1 --report-api-errors no --target-processes application-only"
            )
        };
        let wrapper = match self {
            Self::Memcheck => sanitizer("memcheck --leak-check full"),
            // Its races are within one block, so it loses nothing by taking one launch at a time.
            Self::Racecheck => sanitizer("racecheck --force-synchronization-limit 1"),
            Self::Initcheck => sanitizer("initcheck"),
            Self::Synccheck => sanitizer("synccheck"),
            Self::Blocking => "env CUDA_LAUNCH_BLOCKING=1 CUDA_DEVICE_MAX_CONNECTIONS=1".into(),
            Self::Valgrind => "valgrind --error-exitcode=1 --fair-sched=yes --leak-check=full --errors-for-leak-kinds=definite --show-leak-kinds=definite".into(),
        };
        let (program, options) = wrapper.split_once(' ').expect("each wrapper has options");
        let mut command = Command::new(program);
        command.args(options.split(' ')).args(env::args_os()).env(INSIDE, "1");
        command.args((!matches!(self, Self::Blocking)).then_some("--checked-memory"));
        if matches!(self, Self::Racecheck) {
            println!(
                "skipping {CONCURRENT:?}: racecheck can hang on concurrent streams and threads"
            );
            command.args(CONCURRENT.map(|group| format!("--skip=::{group}::")));
        }
        let status =
            command.status().inspect_err(|error| eprintln!("error: cannot run {program}: {error}"));
        Some(if status.is_ok_and(|status| status.success()) {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}
