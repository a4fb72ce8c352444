//! Simulated modules and functions.

use std::ops::Range;
use std::sync::Arc;

use troika_core::backend::{self, FunctionAttribute, FunctionSetting, Handle, Variable};
use troika_core::{Code, Image, Result};
use troika_ptx::ir;

use super::World;
use super::device::CAPABILITY;
use super::memory::User;
use crate::interpreter;

pub struct Module {
    handle: Handle,
    device: usize,
    ptx: Arc<ir::Module>,
    addresses: Vec<u64>,
}

impl Module {
    pub fn load(world: &World, device: usize, image: &Image) -> Self {
        let ptx = image.ptx(CAPABILITY).unwrap();
        let memory = &mut world.0.lock().memory;
        let addresses = ptx.variables.iter().map(|variable| {
            let address = memory.allocate(Some(device), variable.size());
            let data = crate::program::initial_value(variable);
            memory.write(User::Copy(device), address, &data).unwrap();
            address
        });
        Self {
            handle: Handle::unique(),
            device,
            addresses: addresses.collect(),
            ptx,
        }
    }
}

impl backend::Module for Module {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn function(&self, name: &str) -> Result<Arc<dyn backend::Function>> {
        let code = interpreter::Code::new(&self.ptx, name, &self.addresses);
        Ok(Arc::new(Function {
            handle: Handle::unique(),
            device: self.device,
            target: self.ptx.target.sm,
            code: Arc::new(code.ok_or(Code::NOT_FOUND)?),
        }))
    }

    fn function_names(&self) -> Result<Vec<String>> {
        Ok(self.ptx.kernel_names().map(String::from).collect())
    }

    fn variable(&self, name: &str) -> Result<Variable> {
        let mut variables = self.ptx.variables.iter().zip(&self.addresses);
        let found = variables.find(|(variable, _)| variable.name == name);
        let (variable, &address) = found.ok_or(Code::NOT_FOUND)?;
        let bytes = variable.size();
        Ok(Variable { address, bytes })
    }

    fn is_managed(&self, _variable: Variable) -> bool {
        false
    }
}

pub struct Function {
    handle: Handle,
    pub device: usize,
    target: u32,
    pub code: Arc<interpreter::Code>,
}

impl backend::Function for Function {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn params(&self) -> &[Range<usize>] {
        &self.code.params
    }

    fn attribute(&self, attribute: FunctionAttribute) -> Result<i32> {
        Ok(match attribute {
            FunctionAttribute::MAX_THREADS_PER_BLOCK => 1024,
            FunctionAttribute::PTX_VERSION => self.target as i32,
            _ => 0,
        })
    }

    fn set(&self, _setting: FunctionSetting, _value: i32) -> Result<()> {
        Ok(())
    }

    fn max_active_blocks(&self, _threads: i32, _shared_bytes: u64, _flags: u32) -> Result<i32> {
        Ok(1)
    }
}
