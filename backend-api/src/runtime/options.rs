//! What can be chosen when a device is opened.

use crate::support::Crew;
use crate::{Error, Result};

/// The settings of [`Device::open_with`](crate::Device::open_with).
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// The ordinals that logical ids 0, 1, … stand for, such as `"2,0"`. Empty, the default, means
    /// all. It applies on top of what the driver shows, as set by `CUDA_VISIBLE_DEVICES`.
    pub visible_devices: String,
    /// The most memory that can be in use at once. Nothing is reserved up front.
    pub memory_limit: MemoryLimit,
    /// The number of [stream groups](crate::StreamGroup), from 1 (the default) to 256.
    pub stream_groups: usize,
    /// The host threads that share one large operation or copy, the caller's included: from 1 to
    /// 4096. The default is as many as the process may run at once.
    pub threads: usize,
    /// The items that each [feed](crate::Feed) holds: at least 1, and 16 by default.
    pub feed_capacity: usize,
    /// Waits after each operation, so that a fault appears at the call that caused it.
    pub sync_every_op: bool,
    /// Keeps freed memory for reuse; on by default. When it is off, each allocation is a new one
    /// of the exact size, so that a memory checker sees every overrun.
    pub reuse_memory: bool,
}

/// A bound on the memory in use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryLimit {
    /// This many bytes, or the device's [memory](crate::DeviceInfo::memory_bytes) if that is less.
    Bytes(usize),
    /// This share of the device's memory: above 0 and at most 1, the default.
    Fraction(f64),
}

impl MemoryLimit {
    /// The limit on a device with `memory_bytes`.
    pub fn bytes_of(self, memory_bytes: usize) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.min(memory_bytes),
            Self::Fraction(fraction) => (memory_bytes as f64 * fraction) as usize,
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            visible_devices: String::new(),
            memory_limit: MemoryLimit::Fraction(1.0),
            stream_groups: 1,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            feed_capacity: 16,
            sync_every_op: false,
            reuse_memory: true,
        }
    }
}

impl Options {
    /// Fails with the name of an option that is out of range.
    pub(super) fn check(&self) -> Result<()> {
        let refuse = |option, value: &dyn ToString, allowed: &str| {
            Err(Error::BadOption { option, value: value.to_string(), allowed: allowed.into() })
        };
        match self.memory_limit {
            MemoryLimit::Fraction(share) if !(share > 0.0 && share <= 1.0) => {
                refuse("memory_limit", &share, "a fraction above 0 and at most 1")
            }
            _ if !(1..=256).contains(&self.stream_groups) => {
                refuse("stream_groups", &self.stream_groups, "from 1 to 256")
            }
            _ if !(1..=Crew::MAX_THREADS).contains(&self.threads) => {
                refuse("threads", &self.threads, &format!("from 1 to {}", Crew::MAX_THREADS))
            }
            _ if self.feed_capacity == 0 => refuse("feed_capacity", &0, "at least 1"),
            _ => Ok(()),
        }
    }
}
