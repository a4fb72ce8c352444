//! `nvmlReturn_t`.

use std::ffi::CStr;

pub(crate) type Result<T = ()> = std::result::Result<T, Status>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status(pub u32);

impl Status {
    pub const UNINITIALIZED: Self = Self(1);
    pub const INVALID_ARGUMENT: Self = Self(2);
    pub const NOT_SUPPORTED: Self = Self(3);
    pub const NOT_FOUND: Self = Self(6);
    pub const INSUFFICIENT_SIZE: Self = Self(7);
    pub const DRIVER_NOT_LOADED: Self = Self(9);
    pub const FUNCTION_NOT_FOUND: Self = Self(13);
    pub const VERSION_MISMATCH: Self = Self(25);
    pub const UNKNOWN: Self = Self(999);

    /// `Ok` if `condition` holds, else this status.
    pub fn unless(self, condition: bool) -> Result {
        if condition { Ok(()) } else { Err(self) }
    }

    /// The text of each status that we return ourselves.
    pub fn text(self) -> &'static CStr {
        match self {
            Self(0) => c"Success",
            Self::UNINITIALIZED => c"Uninitialized",
            Self::INVALID_ARGUMENT => c"Invalid Argument",
            Self::NOT_SUPPORTED => c"Not Supported",
            Self::NOT_FOUND => c"Not Found",
            Self::INSUFFICIENT_SIZE => c"Insufficient Size",
            Self::DRIVER_NOT_LOADED => c"Driver Not Loaded",
            Self::FUNCTION_NOT_FOUND => c"Function Not Found",
            Self::VERSION_MISMATCH => c"Argument Version Mismatch",
            _ => c"Unknown Error",
        }
    }
}
