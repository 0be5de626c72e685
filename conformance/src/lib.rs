//! The tests that hold every backend to one meaning: naive oracles, seeded and shrinking properties,
//! and the inputs and call sequences that broke other libraries.
//!
//! A backend joins with one line in a test target that has `harness = false`:
//!
//! ```no_run
//! conformance::suite!(conformance::deferred::Deferred);
//! ```
//!
//! [`deferred`] is a third, deliberately simple backend, and the worked example for writing one.

pub mod deferred;
mod harness;
mod model;
mod suite;

pub use harness::{Config, Context, Outcome, Stop, Subject, Test, run};

/// Defines a `main` that runs the whole suite on a [`Backend`](backend_api::Backend).
/// If the backend has no device here, every test is skipped with the reason.
#[macro_export]
macro_rules! suite {
    ($backend:ty) => {
        fn main() -> ::std::process::ExitCode {
            let name = stringify!($backend).rsplit(':').next().unwrap_or_default();
            let tests = $crate::Subject::<$backend>::new(name.trim()).tests();
            $crate::run(&$crate::Config::from_command_line(), tests)
        }
    };
}

/// Ends a test with a failure unless `condition` holds.
#[macro_export]
macro_rules! check {
    ($condition:expr $(, $($detail:tt)+)?) => {
        if let false = $condition {
            let detail = String::new() $(+ ": " + &format!($($detail)+))?;
            return Err($crate::Stop::Failed(format!("{} is false{detail}", stringify!($condition))));
        }
    };
}

/// Ends a test with a failure unless the two values are equal.
#[macro_export]
macro_rules! check_eq {
    ($found:expr, $expected:expr) => {
        match (&$found, &$expected) {
            (found, expected) if *found == *expected => {}
            (found, expected) => {
                let what = stringify!($found);
                return Err($crate::Stop::Failed(format!("{what} is {found:?}, not {expected:?}")));
            }
        }
    };
}

/// Ends a test with a failure unless `result` is an error that matches `pattern`.
#[macro_export]
macro_rules! check_err {
    ($result:expr, $pattern:pat $(if $guard:expr)?) => {
        match $result.map(drop) {
            Err($pattern) $(if $guard)? => {}
            other => {
                let (what, wanted) = (stringify!($result), stringify!($pattern));
                return Err($crate::Stop::Failed(format!("{what} gave {other:?}, not {wanted}")));
            }
        }
    };
}
