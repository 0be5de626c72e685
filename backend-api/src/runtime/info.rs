//! Describing devices, and choosing among them.

use std::fmt;

use crate::{Error, Result};

/// The id of a kind of device, such as `cpu` or `cuda`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Platform(pub &'static str);

/// What a device is, and where. It prints as `cuda:0 (NVIDIA H100 80GB HBM3)`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceInfo {
    /// The maker's name for it.
    pub name: String,
    /// Its kind.
    pub platform: Platform,
    /// Its physical id: its place among the devices that the platform shows.
    pub ordinal: usize,
    /// An id that is the same in every process.
    pub uuid: Option<[u8; 16]>,
    /// The major and minor version of its architecture.
    pub compute_capability: Option<(u32, u32)>,
    /// Its memory. For the CPU, this is what the process can have.
    pub memory_bytes: usize,
    /// Its address on the bus, such as `0000:3b:00.0`.
    pub pci_address: Option<String>,
    /// The NUMA node that it is attached to.
    pub numa_node: Option<u32>,
    /// Why it cannot be opened, if it cannot.
    pub unsupported: Option<String>,
}

impl DeviceInfo {
    /// This device, or the reason why it cannot be opened.
    pub fn supported(self) -> Result<Self> {
        match self.unsupported {
            Some(reason) => Err(Error::UnsupportedDevice { name: self.name, reason }),
            None => Ok(self),
        }
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{} ({})", self.platform.0, self.ordinal, self.name)
    }
}

/// The devices that `list` names, in its order.
pub(crate) fn pick_visible(all: Vec<DeviceInfo>, list: &str) -> Result<Vec<DeviceInfo>> {
    if list.trim().is_empty() {
        return Ok(all);
    }
    let mut picked = Vec::new();
    for entry in list.split(',').map(str::trim) {
        let reason = match entry.parse().map(|ordinal: usize| all.get(ordinal)) {
            Err(_) => "is not a device number".into(),
            Ok(None) => format!("is out of range: there are {} devices", all.len()),
            Ok(Some(info)) if picked.contains(info) => "is repeated".into(),
            Ok(Some(info)) => {
                picked.push(info.clone());
                continue;
            }
        };
        return Err(Error::BadVisibleDevice { list: list.into(), entry: entry.into(), reason });
    }
    Ok(picked)
}
