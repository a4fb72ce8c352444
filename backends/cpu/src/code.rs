//! Libraries, modules and functions, over the engine.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use troika_core::backend::{
    self, FunctionAttribute, FunctionSetting, Handle, Launch, Usage, Variable,
};
use troika_core::{Code, Error, Image, Result};
use troika_kernel::variables::Placed;
use troika_kernel::{Attributes, Sizes, kernel_names};
use troika_ptx::ir;

use crate::access;
use crate::arguments::Arguments;
use crate::attributes::{CAPACITY, CPU};
use crate::context::Context;
use crate::engine::{EngineError, Managed, Program, Protection};
use crate::launch::{Compiled, Place, Prepared};

fn variable(found: Option<(u64, usize)>) -> Result<Variable> {
    let (address, bytes) = found.ok_or(Code::NOT_FOUND)?;
    let bytes = bytes as u64;
    Ok(Variable { address, bytes })
}

pub(crate) fn engine_error(error: EngineError) -> Error {
    let code = match error {
        EngineError::NoCompiler { .. } => Code::JIT_COMPILER_NOT_FOUND,
        EngineError::Unsupported { .. } => Code::NOT_SUPPORTED,
        EngineError::OutOfMemory { .. } => Code::OUT_OF_MEMORY,
        _ => Code::INVALID_PTX,
    };
    code.because(error)
}

pub(crate) struct Library {
    handle: Handle,
    image: Arc<Image>,
    managed: OnceLock<Result<Managed>>,
}

impl Library {
    pub fn new(image: &Arc<Image>) -> Self {
        Self {
            handle: Handle::unique(),
            image: Arc::clone(image),
            managed: OnceLock::new(),
        }
    }

    fn managed(&self) -> Result<&Managed> {
        let load = || Managed::load(CPU.ptx(&self.image, "a module")?).map_err(engine_error);
        self.managed
            .get_or_init(load)
            .as_ref()
            .map_err(Clone::clone)
    }
}

impl backend::Library for Library {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn kernel(&self, name: &str) -> Result<Handle> {
        CPU.kernel(&self.image, name)
    }

    fn kernel_names(&self) -> Result<Vec<String>> {
        Ok(kernel_names(&*CPU.ptx(&self.image, "a library")?))
    }

    fn managed_variable(&self, name: &str) -> Result<Variable> {
        variable(self.managed()?.variable(name))
    }

    fn instantiate(&self, context: &dyn backend::Context) -> Result<Box<dyn backend::Module>> {
        let context = Context::of(context)?;
        Ok(Box::new(Module::new(
            context,
            &self.image,
            Some(self.managed()?),
        )?))
    }
}

pub(crate) struct Module {
    handle: Handle,
    place: Place,
    image: Arc<Image>,
    ptx: Arc<ir::Module>,
    program: Program,
}

impl Module {
    /// A library's module has the library's `managed` variables, and any other its own.
    pub fn new(context: &Context, image: &Arc<Image>, managed: Option<&Managed>) -> Result<Self> {
        backend::Context::check(context)?;
        let ptx = CPU.load(image)?;
        let program = managed.map_or_else(|| Program::load(Arc::clone(&ptx)), Program::sharing);
        Ok(Self {
            handle: Handle::unique(),
            place: context.place(),
            image: Arc::clone(image),
            program: program.map_err(engine_error)?,
            ptx,
        })
    }
}

impl backend::Module for Module {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn function(&self, name: &str) -> Result<Arc<dyn backend::Function>> {
        let (id, _) = self.ptx.kernel(name).ok_or(Code::NOT_FOUND)?;
        let kernel = self.program.unread_kernel(name).ok_or(Code::NOT_FOUND)?;
        Ok(Arc::new(Function {
            handle: Handle::unique(),
            image: Arc::clone(&self.image),
            attributes: Attributes::new(CAPACITY, &self.ptx, kernel.max_threads_per_block()),
            compiled: Arc::new(Compiled {
                kernel,
                arguments: Arguments::of(&self.ptx, id),
                place: self.place.clone(),
            }),
        }))
    }

    fn function_names(&self) -> Result<Vec<String>> {
        Ok(kernel_names(&self.ptx))
    }

    fn variable(&self, name: &str) -> Result<Variable> {
        variable(self.program.variable(name))
    }

    fn is_managed(&self, variable: Variable) -> bool {
        Placed(self.program.variables()).is_managed(variable)
    }

    fn variables(&self) -> Vec<Variable> {
        Placed(self.program.variables()).own()
    }
}

/// Its body is read when something depends on it, and compiled when it is loaded or launched.
pub(crate) struct Function {
    handle: Handle,
    compiled: Arc<Compiled>,
    image: Arc<Image>,
    attributes: Attributes,
}

impl Function {
    pub fn of(function: &dyn backend::Function) -> Result<&Self> {
        (function as &dyn Any)
            .downcast_ref()
            .ok_or(Code::INVALID_HANDLE.into())
    }

    fn sizes(&self) -> Result<Sizes> {
        self.compiled.kernel.sizes().map_err(engine_error)
    }

    pub fn prepare(&self, launch: &Launch<'_>) -> Result<Prepared> {
        self.attributes.check(launch, || self.sizes())?;
        let (threads, shared_bytes) = (
            launch.threads_per_block() as i32,
            launch.shared_bytes.into(),
        );
        Prepared::new(
            &self.compiled,
            launch,
            backend::Function::max_active_blocks(self, threads, shared_bytes, 0)?,
        )
    }
}

impl backend::Function for Function {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn params(&self) -> &[Range<usize>] {
        self.compiled.kernel.params()
    }

    fn load(&self, usage: Usage) -> Result<()> {
        let Compiled { kernel, place, .. } = &*self.compiled;
        kernel.trace_to(self.image.digest());
        let protection = match access::table_for(place.group) {
            _ if usage.with_bounds => Protection::Checked,
            Some(_) => Protection::Guarded,
            None => Protection::None,
        };
        kernel
            .compile(protection, usage.block)
            .map_err(engine_error)
    }

    fn is_loaded(&self) -> bool {
        self.compiled.kernel.is_compiled()
    }

    fn attribute(&self, attribute: FunctionAttribute) -> Result<i32> {
        self.attributes.get(attribute, || self.sizes())
    }

    fn set(&self, setting: FunctionSetting, value: i32) -> Result<()> {
        self.attributes.set(setting, value, || self.sizes())
    }

    /// What a GPU with this device's limits would hold, which is what programs size grids by.
    fn max_active_blocks(&self, threads: i32, shared_bytes: u64, _flags: u32) -> Result<i32> {
        (self.attributes).max_active_blocks(threads, shared_bytes, || self.sizes())
    }
}
