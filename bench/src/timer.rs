//! The median wall time of a call.

use std::time::{Duration, Instant};

use anyhow::Result;

/// Each figure is the median of at least the first and at most the second number of calls.
const CALLS: [usize; 2] = [3, 1000];

/// How long to go on repeating a call.
#[derive(Clone, Copy)]
pub(crate) struct Timer(pub Duration);

impl Timer {
    /// The microseconds that `call` takes, after one call that is not timed.
    pub(crate) fn median(self, call: &mut dyn FnMut() -> Result<()>) -> Result<f64> {
        self.median_after(&mut || Ok(()), call)
    }

    /// As [`median`](Self::median), with `prepare` run before each call and not timed.
    pub(crate) fn median_after(
        self,
        prepare: &mut dyn FnMut() -> Result<()>,
        call: &mut dyn FnMut() -> Result<()>,
    ) -> Result<f64> {
        call()?;
        let (mut times, first) = (Vec::with_capacity(CALLS[1]), Instant::now());
        while times.len() < CALLS[0] || (times.len() < CALLS[1] && first.elapsed() < self.0) {
            prepare()?;
            let start = Instant::now();
            call()?;
            times.push(start.elapsed());
        }
        times.sort_unstable();
        Ok(times[times.len() / 2].as_secs_f64() * 1e6)
    }
}
