//! The functions that a module may call and not define.

/// A function of the device runtime, which a module declares and the target provides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum SystemCall {
    /// `vprintf(format, arguments)`
    Printf,
    /// `__assertfail(message, file, line, function, char_size)`
    AssertFail,
    Malloc,
    Free,
    /// `__cuda_syscall_aligned_malloc(bytes, alignment)`
    AlignedMalloc,
    /// Ends the launch. Only flattening calls it.
    StackOverflow,
}

impl SystemCall {
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "vprintf" => Some(Self::Printf),
            "__assertfail" => Some(Self::AssertFail),
            "malloc" => Some(Self::Malloc),
            "__cuda_syscall_aligned_malloc" => Some(Self::AlignedMalloc),
            "free" => Some(Self::Free),
            _ => None,
        }
    }
}
