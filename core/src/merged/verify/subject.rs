//! What verifying needs to know of a kernel, read from its PTX and not from its analysis.

use std::cell::OnceCell;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
use troika_ptx::ir::{self, Opcode, Space};
use troika_ptx::rewrite;

use super::float::Format;
use crate::backend::{self, JitOptions};
use crate::{Code, Function, Image, Result};

/// By the address of the module's PTX, which the subject keeps from being used again, and name.
#[derive(Default)]
pub(super) struct Subjects(FxHashMap<(usize, String), Subject>);

pub(super) struct Subject {
    /// As a person would write it.
    pub name: String,
    /// The formats that it adds atomically, in any memory, narrowest first.
    pub sums: Vec<Format>,
    /// The kernel for a box of its grid, with only what it names.
    part: ir::Module,
    on_home: OnceCell<Result<PartKernel>>,
    whole: Weak<ir::Module>,
}

/// A copy of the kernel that runs any box of the grid on home. It has its own variables.
pub(super) struct PartKernel {
    pub module: Box<dyn backend::Module>,
    pub function: Arc<dyn backend::Function>,
}

impl Subjects {
    pub fn of(&mut self, function: &Function) -> Result<&Subject> {
        let kernel = (function.analysis()).map_err(|why| Code::INVALID_PTX.because(why))?;
        let symbol = function.name().to_string_lossy();
        let key = (Arc::as_ptr(&kernel.ptx).addr(), symbol.to_string());
        if !self.0.contains_key(&key) {
            // Those of unloaded modules.
            self.0.retain(|_, known| known.whole.strong_count() > 0);
        }
        Ok(match self.0.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Subject::new(&kernel.ptx, &symbol)?),
        })
    }
}

impl Subject {
    fn new(ptx: &Arc<ir::Module>, symbol: &str) -> Result<Self> {
        let part = rewrite::for_part(ptx, symbol).map_err(|why| Code::INVALID_PTX.because(why))?;
        let bodies = part.functions.iter().filter_map(|it| it.body().ok());
        let mut sums: Vec<_> = (bodies.flat_map(ir::Body::instructions))
            .filter(|it| matches!(it.opcode, Opcode::Atom | Opcode::Red))
            .filter_map(|it| Format::of(it.ty()?))
            .collect();
        sums.sort();
        sums.dedup();
        Ok(Self {
            name: crate::report::demangled(symbol),
            sums,
            part,
            on_home: OnceCell::new(),
            whole: Arc::downgrade(ptx),
        })
    }

    fn variables_in(&self, space: Space) -> impl Iterator<Item = &str> {
        let all = self.part.variables.iter();
        all.filter(move |it| it.space == space && !it.managed && it.size() > 0)
            .map(|it| it.name.as_str())
    }

    pub fn writable_variables(&self) -> impl Iterator<Item = &str> {
        self.variables_in(Space::Global)
    }

    pub fn constants(&self) -> impl Iterator<Item = &str> {
        self.variables_in(Space::Const)
    }

    /// Compiles on first use.
    pub fn part_kernel(&self, original: &Function) -> Result<&PartKernel> {
        let load = || {
            let home = &original.context().native;
            let module = home.load_module(&Image::from_ptx(&self.part), JitOptions::default())?;
            let function = module.function(&original.name().to_string_lossy())?;
            Ok(PartKernel { module, function })
        };
        let kernel = self.on_home.get_or_init(load).as_ref();
        let kernel = kernel.map_err(Clone::clone)?;
        for &(setting, value) in original.settings.lock().iter() {
            kernel.function.set(setting, value)?;
        }
        Ok(kernel)
    }
}
