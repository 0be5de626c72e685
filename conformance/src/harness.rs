//! Running tests: the command line, the watchdog, and properties.

use std::fmt::Debug;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use backend_api::prelude::*;
use clap::Parser;
use libtest_mimic::{Completion, Trial};
use proptest::strategy::Strategy;
use proptest::test_runner::{self, RngSeed, TestCaseError, TestRunner};

use crate::model::strategy::Class;

/// How a test ends.
pub type Outcome<T = ()> = Result<T, Stop>;

/// Why a test did not pass.
#[derive(Debug)]
pub enum Stop {
    /// The backend is wrong, in this way.
    Failed(String),
    /// The test cannot run here, for this reason.
    Skipped(String),
}

impl<E: std::error::Error> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Runs the conformance suite.
#[derive(Clone, Debug, Parser)]
pub struct Config {
    /// The random cases for each property. Those on large arrays take a quarter as many.
    #[arg(long, default_value_t = 64, env = "CONFORMANCE_CASES", value_parser = clap::value_parser!(u32).range(1..))]
    pub cases: u32,
    /// The seed of all randomness.
    #[arg(long, default_value_t = 1, env = "CONFORMANCE_SEED")]
    pub seed: u64,
    /// Also run the cases of more than 2^31 elements, which need up to 18 GiB.
    #[arg(long)]
    pub large: bool,
    /// For runs under a memory checker: exact allocations, and fewer repetitions.
    #[arg(long)]
    pub checked_memory: bool,
    /// The seconds after which a test counts as hung.
    #[arg(long, default_value_t = 600)]
    pub watchdog: u64,
    /// The options of `cargo test`.
    #[command(flatten)]
    pub harness: libtest_mimic::Arguments,
}

impl Config {
    /// Parses the process's arguments, or exits with a message.
    pub fn from_command_line() -> Self {
        Self::parse()
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::parse_from(["conformance"])
    }
}

type Opener<D> = dyn Fn(&Options) -> Result<D> + Send + Sync;

/// A backend as the suite meets it.
pub struct Subject<D: Device> {
    /// What its tests' names start with.
    name: String,
    open: Arc<Opener<D>>,
    /// Keeps a stream busy for some milliseconds, so that a missing wait can show. The default
    /// queues a few tiles; a kernel that sleeps does better on a fast device.
    pub linger: fn(&StreamHandle<D>) -> Result<()>,
}

impl<D: Backend> Subject<D> {
    /// The backend as [`Device::open_with`] opens it.
    pub fn new(name: &str) -> Self {
        Self::opened_by(name, |options| D::open_with(0, options))
    }

    /// The backend as `open` opens it.
    pub fn opened_by(
        name: &str,
        open: impl Fn(&Options) -> Result<D> + Send + Sync + 'static,
    ) -> Self {
        let linger = |stream: &StreamHandle<D>| {
            let seed = stream.upload(&[0_u8; 1024], [1024])?;
            (0..4).try_for_each(|_| seed.tile(stream, [64]).map(drop))
        };
        Self { name: name.to_lowercase(), open: Arc::new(open), linger }
    }

    /// The whole suite.
    pub fn tests(&self) -> Vec<Test> {
        crate::suite::all().into_iter().map(|(name, body)| self.test(name, body)).collect()
    }

    /// A test of the backend's own, which runs as the suite's do.
    pub fn test(&self, name: &str, body: fn(&Context<D>) -> Outcome) -> Test {
        let (open, linger) = (Arc::clone(&self.open), self.linger);
        let run = move |config: &Config| {
            // Three threads share work unevenly, and keep the size of a "large" call the same everywhere.
            let options =
                Options { threads: 3, reuse_memory: !config.checked_memory, ..Options::default() };
            let device = open(&options).map_err(|error| match error {
                Error::NoDriver { .. } | Error::NoSuchDevice { .. } => {
                    Stop::Skipped(error.to_string())
                }
                error => error.into(),
            })?;
            body(&Context {
                device,
                options,
                config: config.clone(),
                open: Arc::clone(&open),
                linger,
            })
        };
        Test { name: format!("{}::{name}", self.name), run: Box::new(run) }
    }
}

/// What a test has to work with.
pub struct Context<D: Device> {
    /// A device of its own.
    pub device: D,
    /// The options that it was opened with.
    pub options: Options,
    /// The run's settings.
    pub config: Config,
    open: Arc<Opener<D>>,
    linger: fn(&StreamHandle<D>) -> Result<()>,
}

impl<D: Device> Context<D> {
    /// The device's default stream.
    pub fn stream(&self) -> &StreamHandle<D> {
        self.device.default_stream()
    }

    /// Opens the device again, with its options changed by `change`.
    pub fn open(&self, change: impl FnOnce(&mut Options)) -> Result<D> {
        let mut options = self.options.clone();
        change(&mut options);
        (self.open)(&options)
    }

    /// Keeps `stream` busy. See [`Subject::linger`].
    pub fn linger(&self, stream: &StreamHandle<D>) -> Result<()> {
        (self.linger)(stream)
    }

    /// `count`, or a small share of it under a memory checker.
    pub fn repetitions(&self, count: usize) -> usize {
        if self.config.checked_memory { count.div_ceil(1000).max(2) } else { count }
    }

    /// Checks `property` on random cases, and shrinks one that fails.
    pub fn for_all<T: Debug>(
        &self,
        cases: impl Strategy<Value = T>,
        property: impl Fn(&T) -> Outcome,
    ) -> Outcome {
        for_all(self.config.seed, self.config.cases, &cases, &property)
    }

    /// As [`for_all`](Self::for_all), with fewer cases of a class whose oracle takes long.
    pub(crate) fn for_all_in<T: Debug>(
        &self,
        class: Class,
        cases: impl Strategy<Value = T>,
        property: impl Fn(&T) -> Outcome,
    ) -> Outcome {
        let is_large = matches!(class, Class::Large | Class::Transposed);
        for_all(
            self.config.seed,
            self.config.cases.div_ceil(if is_large { 4 } else { 1 }),
            &cases,
            &property,
        )
    }
}

fn for_all<T: Debug>(
    seed: u64,
    count: u32,
    cases: &impl Strategy<Value = T>,
    property: &dyn Fn(&T) -> Outcome,
) -> Outcome {
    let mut runner = TestRunner::new(test_runner::Config {
        cases: count,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 2000,
        max_shrink_time: 20_000,
        ..Default::default()
    });
    let check = |case| {
        property(&case).map_err(|(Stop::Failed(why) | Stop::Skipped(why))| TestCaseError::fail(why))
    };
    runner.run(cases, check).map_err(|error| match error {
        test_runner::TestError::Fail(why, case) => {
            Stop::Failed(format!("{why}\nshrunk case: {case:?}"))
        }
        abort => Stop::Failed(abort.to_string()),
    })
}

type Body = dyn FnOnce(&Config) -> Outcome + Send;

/// One test of one backend.
pub struct Test {
    /// `backend::group::what_it_shows`.
    pub name: String,
    run: Box<Body>,
}

impl Test {
    /// Runs it under the watchdog. A failure ends with the command that replays it.
    pub fn run(self, config: &Config) -> Outcome {
        let (sender, receiver) = channel();
        let (body, own_config) = (self.run, config.clone());
        std::thread::spawn(move || sender.send(body(&own_config)));
        let why = match receiver.recv_timeout(Duration::from_secs(config.watchdog)) {
            Ok(Err(Stop::Failed(why))) => why,
            Ok(passed_or_skipped) => return passed_or_skipped,
            Err(RecvTimeoutError::Timeout) => format!("it hung for {} s", config.watchdog),
            Err(RecvTimeoutError::Disconnected) => "it panicked".into(),
        };
        let Config { cases, seed, large, .. } = config;
        let program = std::env::args().next().unwrap_or_default();
        let large = if *large { " --large" } else { "" };
        Err(Stop::Failed(format!(
            "{why}\nreplay: {program} --seed {seed} --cases {cases}{large} --exact {}",
            self.name
        )))
    }
}

/// Runs the `tests` that `config` picks, and prints a line for each.
pub fn run(config: &Config, tests: Vec<Test>) -> ExitCode {
    let trial = |test: Test| {
        let config = config.clone();
        Trial::ignorable_test(test.name.clone(), move || match test.run(&config) {
            Ok(()) => Ok(Completion::Completed),
            Err(Stop::Skipped(why)) => Ok(Completion::ignored_with(why)),
            Err(Stop::Failed(why)) => Err(why.into()),
        })
    };
    // One at a time by default: some tests measure the process, and the large ones fill the device.
    let mut harness = config.harness.clone();
    harness.test_threads.get_or_insert(1);
    libtest_mimic::run(&harness, tests.into_iter().map(trial).collect()).exit_code()
}
