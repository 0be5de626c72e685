//! Opening the CPU.

use std::sync::LazyLock;

use backend_api::backend::Runtime;
use backend_api::support::Crew;
use backend_api::{Backend, Device, DeviceInfo, Error, Options, Platform, Result};
use sysinfo::{CpuRefreshKind, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{CpuAllocator, CpuStream, SimdLevel};

/// The host's processors and memory as a device.
pub struct Cpu {
    runtime: Runtime<Self>,
}

impl Cpu {
    /// The id of this backend.
    pub const PLATFORM: Platform = Platform("cpu");

    /// Opens the CPU with the default [`Options`]. No thread starts until a call is large enough.
    pub fn new() -> Self {
        Self::open_with(0, &Options::default()).expect("the default options are valid")
    }

    /// As [`Device::open_with`], but with the instructions of `level` instead of the best there are.
    pub fn with_simd(options: &Options, level: SimdLevel) -> Result<Self> {
        let level = level.detect().ok_or_else(|| Error::BadOption {
            option: "level",
            value: format!("{level:?}"),
            allowed: format!("one of {:?} on this processor", SimdLevel::available()),
        })?;
        let limit_bytes = options.memory_limit.bytes_of(HOST.memory_bytes);
        let allocator = CpuAllocator::new(limit_bytes, HOST.memory_bytes, options.reuse_memory);
        let stream = CpuStream { level, crew: crew(options.threads) };
        Runtime::new(HOST.clone(), options, allocator, move || Ok(stream.clone()))
            .map(|runtime| Self { runtime })
    }
}

impl Default for Cpu {
    fn default() -> Self {
        Self::new()
    }
}

// SAFETY: there is one runtime, and every stream can use all host memory.
unsafe impl Device for Cpu {
    type Stream = CpuStream;
    type Allocator = CpuAllocator;

    fn discover() -> Result<Vec<DeviceInfo>> {
        Ok(vec![HOST.clone()])
    }

    fn create(_: DeviceInfo, options: &Options) -> Result<Self> {
        Self::with_simd(options, SimdLevel::available()[0])
    }

    fn runtime(&self) -> &Runtime<Self> {
        &self.runtime
    }
}

impl Backend for Cpu {}

/// A crew on a pool of our own, so that the user's pools cannot hold it up.
fn crew(threads: usize) -> Crew {
    let start = |helpers| rayon::ThreadPoolBuilder::new().num_threads(helpers).build().ok();
    Crew::new(threads, start, |pool, job| pool.spawn(job))
}

static HOST: LazyLock<DeviceInfo> = LazyLock::new(|| {
    let (name, memory_bytes) =
        describe_host().unwrap_or_else(|| ("CPU".into(), isize::MAX as usize));
    DeviceInfo { name, platform: Cpu::PLATFORM, memory_bytes, ..DeviceInfo::default() }
});

/// The processor's name, and the machine's memory or the process's cgroup limit if that is less.
fn describe_host() -> Option<(String, usize)> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        ProcessRefreshKind::nothing(),
    );
    let cgroup = system.process(pid).and_then(Process::cgroup_limits);
    let bytes = cgroup.map_or(u64::MAX, |limits| limits.total_memory).min(system.total_memory());
    Some((system.cpus().first()?.brand().trim().into(), bytes as usize))
}
