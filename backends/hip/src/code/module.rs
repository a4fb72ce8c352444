//! Libraries and modules. HIP knows neither: each kernel is a code object of its own.

use std::sync::Arc;

use parking_lot::Mutex;
use troika_core::backend::{self, Handle, Variable};
use troika_core::{Code, Error, Image, Result};
use troika_kernel::kernel_names;
use troika_kernel::limits::DEFAULT_STACK_BYTES;
use troika_kernel::variables::Placed;
use troika_ptx::lower::amdgpu::lower;

use super::RADEON;
use super::function::Function;
use super::toolchain::options;
use super::variables::Variables;
use crate::context::{Context, Raw};
use crate::gpu::Gpu;

/// Why the image, or each of its kernels, cannot run. It starts no compiler.
pub(crate) fn diagnose(image: &Image) -> Vec<Error> {
    RADEON.problems(image, |module, kernel| {
        lower(module, kernel, options(DEFAULT_STACK_BYTES, false))
    })
}

pub(crate) struct Library {
    handle: Handle,
    /// Any GPU will do to pin the managed variables.
    gpu: &'static Gpu,
    image: Arc<Image>,
    managed: Mutex<Option<Arc<Variables>>>,
}

impl Library {
    pub fn new(gpu: &'static Gpu, image: &Arc<Image>) -> Self {
        Self {
            handle: Handle::unique(),
            gpu,
            image: Arc::clone(image),
            managed: Mutex::default(),
        }
    }

    fn managed(&self) -> Result<Arc<Variables>> {
        let mut managed = self.managed.lock();
        Ok(Arc::clone(match &mut *managed {
            Some(managed) => managed,
            none => none.insert(Variables::managed(self.gpu, RADEON.load(&self.image)?)?),
        }))
    }
}

impl backend::Library for Library {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn kernel(&self, name: &str) -> Result<Handle> {
        RADEON.kernel(&self.image, name)
    }

    fn kernel_names(&self) -> Result<Vec<String>> {
        Ok(kernel_names(&*RADEON.ptx(&self.image, "a library")?))
    }

    fn managed_variable(&self, name: &str) -> Result<Variable> {
        self.managed()?.find(name)
    }

    fn instantiate(&self, context: &dyn backend::Context) -> Result<Box<dyn backend::Module>> {
        let context = &Context::of(context)?.0;
        Ok(Box::new(Module::sharing(
            context,
            &self.image,
            self.managed()?,
        )?))
    }
}

pub(crate) struct Module {
    handle: Handle,
    instance: Arc<Instance>,
}

/// What a module's functions keep alive.
pub(super) struct Instance {
    pub context: Arc<Raw>,
    pub image: Arc<Image>,
    pub variables: Variables,
}

impl Module {
    /// With managed variables of its own.
    pub fn new(context: &Arc<Raw>, image: &Arc<Image>) -> Result<Self> {
        Self::sharing(
            context,
            image,
            Variables::managed(context.gpu, RADEON.load(image)?)?,
        )
    }

    fn sharing(context: &Arc<Raw>, image: &Arc<Image>, managed: Arc<Variables>) -> Result<Self> {
        context.services.check()?;
        Ok(Self {
            handle: Handle::unique(),
            instance: Arc::new(Instance {
                context: Arc::clone(context),
                image: Arc::clone(image),
                variables: Variables::sharing(context.gpu, managed)?,
            }),
        })
    }
}

impl backend::Module for Module {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn function(&self, name: &str) -> Result<Arc<dyn backend::Function>> {
        let (id, _) = (self.instance.variables.module.kernel(name)).ok_or(Code::NOT_FOUND)?;
        Ok(Arc::new(Function::new(&self.instance, id)))
    }

    fn function_names(&self) -> Result<Vec<String>> {
        Ok(kernel_names(&self.instance.variables.module))
    }

    fn variable(&self, name: &str) -> Result<Variable> {
        self.instance.variables.find(name)
    }

    fn is_managed(&self, variable: Variable) -> bool {
        Placed(self.instance.variables.placed()).is_managed(variable)
    }

    fn variables(&self) -> Vec<Variable> {
        Placed(self.instance.variables.placed()).own()
    }
}
