//! A set of devices.

use troika_topology::DeviceId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct DeviceSet(pub(super) u64);

impl DeviceSet {
    pub fn only(device: DeviceId) -> Self {
        Self(1 << device.0)
    }

    pub fn has(self, device: DeviceId) -> bool {
        self.0 >> device.0 & 1 == 1
    }

    pub fn with(self, device: DeviceId, member: bool) -> Self {
        Self(self.0 & !(1 << device.0) | u64::from(member) << device.0)
    }
}
