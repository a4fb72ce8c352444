//! Memory and events shared with other processes, which only plain devices can do.

use troika_core::{Code, Result};

/// Our memory is mapped so that it can move, and another process could not follow it.
pub(crate) fn refuse() -> Result<()> {
    Err(Code::NOT_SUPPORTED.because(
        "legacy IPC (cudaIpcGetMemHandle and its kin) is not supported.\n\
         Exchange the data through host memory; or, on whole GPUs, use cuMemExportToShareableHandle.",
    ))
}
