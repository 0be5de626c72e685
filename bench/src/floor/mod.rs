//! What the hardware allows: the time to move a call's bytes with the fastest plain loops.

mod cpu;
mod cuda;

use anyhow::Result;
pub(crate) use cuda::PlainKernel;

use crate::timer::Timer;

/// The bytes that a call cannot avoid moving.
#[derive(Clone, Copy)]
pub(crate) enum Traffic {
    Memory { read: usize, written: usize },
    ToDevice(usize),
    ToHost(usize),
}

/// A device whose floor can be measured.
pub(crate) trait Floor {
    /// The microseconds that `traffic` takes.
    fn floor(&self, timer: Timer, traffic: Traffic) -> Result<f64>;
}
