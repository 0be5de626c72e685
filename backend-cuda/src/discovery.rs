//! Describing the cards.

use backend_api::{DeviceInfo, Result};
use cudarc::driver::result::device;
use cudarc::driver::sys::CUdevice_attribute::*;

use crate::Cuda;
use crate::driver::{attribute, describe, fetch};

/// The oldest compute capability that our PTX runs on.
const OLDEST_CAPABILITY: (u32, u32) = (7, 0);

/// `ordinal` is below [`device_count`](crate::driver::device_count).
pub(crate) fn info(ordinal: usize) -> Result<DeviceInfo> {
    // SAFETY: the driver is started, and checks the ordinal.
    let (card, uuid, memory_bytes) = unsafe {
        let card = fetch!(cuDeviceGet(_, ordinal as i32))?;
        let uuid = fetch!(cuDeviceGetUuid_v2(_, card))?;
        (card, uuid, fetch!(cuDeviceTotalMem_v2(_, card))?)
    };
    let get = |which| attribute(card, which);
    let capability = (
        get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    );
    let pci_address = format!(
        "{:04x}:{:02x}:{:02x}.0",
        get(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
        get(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
        get(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?,
    );
    // Linux has -1 here for a card that belongs to no node.
    let node = std::fs::read_to_string(format!("/sys/bus/pci/devices/{pci_address}/numa_node"));
    Ok(DeviceInfo {
        name: device::get_name(card).map_err(|error| describe("cuDeviceGetName", error))?,
        platform: Cuda::PLATFORM,
        ordinal,
        uuid: Some(bytemuck::cast(uuid.bytes)),
        compute_capability: Some(capability),
        memory_bytes,
        pci_address: Some(pci_address),
        numa_node: node.ok().and_then(|text| text.trim().parse().ok()),
        unsupported: objection(capability, get(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0),
    })
}

fn objection((major, minor): (u32, u32), has_memory_pools: bool) -> Option<String> {
    if (major, minor) < OLDEST_CAPABILITY {
        return Some(format!("its compute capability is {major}.{minor}, and 7.0 is needed"));
    }
    (!has_memory_pools).then(|| "its driver has no stream-ordered memory pools for it".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unsupported_card_gets_its_reason() {
        assert_eq!(objection((7, 0), true), None);
        assert!(objection((6, 1), true).unwrap().contains("6.1"));
        assert!(objection((9, 0), false).unwrap().contains("memory pools"));
    }
}
