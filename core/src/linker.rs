//! Linking PTX at run time, for back ends that have no linker of their own.

use std::sync::Arc;

use troika_ptx::ir;

use crate::{Code, Device, Error, Image, PtxError, Result};

pub struct Linker {
    compute_capability: u32,
    inputs: Vec<ir::Module>,
}

impl Linker {
    pub fn new(device: &Device) -> Self {
        Self {
            compute_capability: device.identity().compute_capability,
            inputs: Vec::new(),
        }
    }

    /// Takes the PTX in `image`, all of which must be readable. `name` is for messages.
    pub fn add(&mut self, name: &str, image: &Image) -> Result<()> {
        let refuse = |cause: &PtxError| cause.for_subject(&format!("`{name}` cannot be linked"));
        let module = image
            .ptx(self.compute_capability)
            .map_err(|cause| refuse(&cause))?;
        for function in module.functions.iter().filter(|it| it.is_defined()) {
            function.body().map_err(|cause| refuse(&cause.into()))?;
        }
        self.inputs.push(ir::Module::clone(&module));
        Ok(())
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// An image of PTX text.
    pub fn complete(&self) -> Result<Arc<Image>> {
        let refuse = |cause| -> Error {
            Code::INVALID_SOURCE.because(format!(
                "linking failed: {cause}.\nGive the linker one definition of everything that the kernels use."
            ))
        };
        let linked = troika_ptx::link(&self.inputs).map_err(refuse)?;
        troika_ptx::check_defined(&linked).map_err(refuse)?;
        Ok(Image::from_ptx(&linked))
    }
}
