//! Cuts a GPU's multiprocessors into equal groups.

use std::ptr::null_mut;

use troika_core::{Code, Result};

use crate::api::{Api, Resource, output};

const MULTIPROCESSORS: u32 = 1;
/// Allows finer groups, at the price of large thread-block clusters.
const IGNORE_COSCHEDULING: u32 = 1;

/// The largest equal groups that the GPU allows. What is left over stays idle.
pub(crate) fn cut(api: &Api, gpu: i32, count: u32) -> Result<Vec<Resource>> {
    // SAFETY: the pointer is to a `CUdevResource`.
    let all = output(|all| unsafe { (api.cuDeviceGetDevResource)(gpu, all, MULTIPROCESSORS) })?;
    for flags in [0, IGNORE_COSCHEDULING] {
        // The driver rounds the size up, and then may give too few groups.
        for size in (1..=all.multiprocessors / count).rev() {
            let mut groups = vec![Resource::default(); count as usize];
            let mut made = count;
            // SAFETY: `groups` has room for `made` resources, and the remainder may be null.
            let status = unsafe {
                let split = api.cuDevSmResourceSplitByCount;
                split(
                    groups.as_mut_ptr(),
                    &raw mut made,
                    &all,
                    null_mut(),
                    flags,
                    size,
                )
            };
            if status.check().is_ok() && made == count {
                return Ok(groups);
            }
        }
    }
    Err(Code::INVALID_DEVICE.because(format!(
        "nvidia:{gpu} cannot cut its {} multiprocessors into {count} equal slices or shares.\nAsk for fewer.",
        all.multiprocessors
    )))
}
