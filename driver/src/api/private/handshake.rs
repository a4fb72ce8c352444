//! The CUDA runtime's start-up check of its driver.
//!
//! The answer covers the list of devices, so NVIDIA's driver cannot give it for
//! us. The ZLUDA project published the method.

use hmac::{Hmac, Mac};
use md2::Md2;
use troika_core::{Code, Result};

use super::{HANDSHAKE, RUNTIME};
use crate::api::init::{self, runtime};
use crate::args::{Arg, Out};
use crate::boundary::guard;
use crate::current::DefaultStream;

const KEY: u128 = 0x146addae_53a9a752_aa084136_0bf55a9f;
const FIXED_ANSWERS: [[u64; 2]; 2] = [
    [0x3341181c03cb675c, 0x8ed383aa1f4cd1e8],
    [0x1841181c03cb675c, 0x8ed383aa1f4cd1e8],
];

pub(super) unsafe extern "C" fn answer(version: u32, unix_seconds: u64, out: u64) -> u32 {
    guard(|| {
        let answer = match FIXED_ANSWERS.get(version as usize % 10) {
            Some(&[low, high]) => (u128::from(high) << 64 | u128::from(low)).to_le_bytes(),
            None => digest(version, unix_seconds)?,
        };
        // SAFETY: `out` points to 16 bytes.
        unsafe { Out::decode(out, DefaultStream::Legacy)? }.put(answer)
    })
}

fn digest(version: u32, unix_seconds: u64) -> Result<[u8; 16]> {
    let mut mac = Hmac::<Md2>::new_from_slice(&KEY.to_be_bytes()).map_err(|_| Code::UNKNOWN)?;
    // SAFETY: it takes no arguments and cannot fail.
    let thread = unsafe { libc::pthread_self() };
    for word in [
        init::version().cast_unsigned(),
        version,
        std::process::id(),
        thread as u32,
    ] {
        mac.update(&word.to_le_bytes());
    }
    for word in [
        RUNTIME.as_ptr() as u64,
        HANDSHAKE.as_ptr() as u64,
        HANDSHAKE[1] as u64,
        unix_seconds,
    ] {
        mac.update(&word.to_le_bytes());
    }
    for device in runtime()?.devices() {
        let identity = device.identity();
        mac.update(&identity.uuid);
        identity
            .pci
            .iter()
            .for_each(|number| mac.update(&number.to_le_bytes()));
    }
    Ok(mac.finalize().into_bytes().into())
}
