//! PTX as typed data.
//!
//! Names are resolved to ids when a function is parsed, so `{}` scopes and shadowing do not exist
//! here. An id is an index into a `Vec` of its [`Module`] or [`Body`]: a pass may append to those,
//! but must not remove or reorder their items.
//!
//! The IR is not validated. An instruction may have any operands and modifiers, including ones that
//! this crate has never heard of, so a consumer must refuse what it does not understand.

/// Declares an enum of PTX words, so that reading and printing share one list of spellings.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name { $(#[doc = concat!("`", $text, "`")] $variant),* }

        impl $name {
            /// Looks up a spelling, given without its leading dot.
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($text => Some(Self::$variant),)* _ => None }
            }

            /// The spelling, without its leading dot.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }
        }
    };
}

mod function;
mod instruction;
mod modifier;
mod opcode;
mod operand;
pub(crate) mod system_call;
mod variable;
mod walk;

pub(crate) use function::BodySource;
pub use function::{Body, Directive, Function, FunctionKind, Prototype, Register, Statement};
pub use instruction::{Call, Guard, Instruction};
pub use modifier::{Compare, Flag, Modifier, Order, Rounding, Scope, Space, Type};
pub use opcode::Opcode;
pub use operand::{Address, Axis, Base, Operand, Special, Symbol};
pub use variable::{Datum, Extent, Linkage, Pointee, Variable};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            /// The position of the item in its list.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// An index into [`Module::variables`].
    VariableId,
    /// An index into [`Module::functions`].
    FunctionId,
    /// An index into [`Function::params`] or [`Function::returns`].
    ParamId,
    /// An index into [`Body::registers`].
    RegisterId,
    /// An index into [`Body::variables`].
    LocalId,
    /// A number below [`Body::label_count`].
    LabelId,
    /// An index into [`Body::prototypes`].
    PrototypeId,
}

/// Why a module, or one function of it, could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("PTX line {line}: {message}")]
pub struct ParseError {
    /// Counted from 1.
    pub line: u32,
    pub message: String,
}

/// One PTX translation unit. Addresses are 64 bits wide. Debug information is not kept.
#[derive(Clone, Debug)]
pub struct Module {
    /// The PTX ISA version, as (major, minor).
    pub version: (u32, u32),
    pub target: Target,
    pub variables: Vec<Variable>,
    /// A function's declarations and its definition are one entry.
    pub functions: Vec<Function>,
    /// Top-level statements that were not understood, as written, so that printing loses nothing.
    pub unknown: Vec<String>,
}

/// The `.target` directive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// 80 for `sm_80`, 90 for `sm_90a`.
    pub sm: u32,
    /// The words as written, such as `sm_90a` and `texmode_independent`, less `debug`.
    pub words: Vec<String>,
}

impl Module {
    /// The kernels that the module defines, including those whose bodies cannot be read.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.kernels().map(|(_, kernel)| kernel.name.as_str())
    }

    pub fn kernels(&self) -> impl Iterator<Item = (FunctionId, &Function)> {
        (0..)
            .map(FunctionId)
            .zip(&self.functions)
            .filter(|(_, f)| f.is_defined_kernel())
    }

    pub fn kernel(&self, name: &str) -> Option<(FunctionId, &Function)> {
        // The parser's table saves a search, unless a pass has moved the function since.
        let source = self.functions.iter().find_map(|it| it.source.as_ref());
        if let Some(Symbol::Function(id)) = source.and_then(|it| it.symbol(name))
            && let Some(found) = self.functions.get(id.index())
            && found.name == name
            && found.is_defined_kernel()
        {
            return Some((id, found));
        }
        self.kernels().find(|(_, kernel)| kernel.name == name)
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.index()]
    }

    pub fn variable(&self, id: VariableId) -> &Variable {
        &self.variables[id.index()]
    }
}
