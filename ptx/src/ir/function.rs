//! Kernels, device functions and their bodies.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::{Instruction, LabelId, Linkage, ParseError, RegisterId, Symbol, Type, Variable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// `.entry`
    Kernel,
    /// `.func`
    Device,
}

/// A directive between a function's parameters and its body, such as `.maxntid 256, 1, 1`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directive {
    /// Without the dot.
    pub name: String,
    pub values: Vec<u32>,
}

/// Text from which a body is parsed on first use: most kernels of a large module never run.
pub(crate) trait BodySource: fmt::Debug + Send + Sync {
    fn parse(&self, function: &Function) -> Result<Body, ParseError>;
    /// The whole function as written, from its linkage to its closing brace.
    fn text(&self) -> &str;
    /// False if not even the parameters could be read.
    fn has_signature(&self) -> bool;
    /// What a name meant in the module that the text came from, if that is still at hand.
    fn symbol(&self, _name: &str) -> Option<Symbol> {
        None
    }
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub kind: FunctionKind,
    pub linkage: Linkage,
    pub returns: Vec<Variable>,
    pub params: Vec<Variable>,
    pub directives: Vec<Directive>,
    pub line: u32,
    pub(crate) source: Option<Arc<dyn BodySource>>,
    /// Shared with clones, so that a pass can copy a large module to change one function.
    pub(crate) body: Arc<OnceLock<Result<Body, ParseError>>>,
}

impl Function {
    /// False for a function that is only declared, such as `vprintf`.
    pub fn is_defined(&self) -> bool {
        self.source.is_some() || matches!(self.body.get(), Some(Ok(_)))
    }

    pub(super) fn is_defined_kernel(&self) -> bool {
        self.kind == FunctionKind::Kernel && self.is_defined()
    }

    /// The body, parsed on first use. An error concerns this function alone.
    pub fn body(&self) -> Result<&Body, ParseError> {
        let parsed = self.body.get_or_init(|| match &self.source {
            Some(source) => source.parse(self),
            None => Err(ParseError {
                line: self.line,
                message: format!("`{}` is declared but not defined", self.name),
            }),
        });
        parsed.as_ref().map_err(Clone::clone)
    }

    /// Replaces the body. Take a copy of [`Self::body`] before changing the parameters, since the
    /// text is parsed against them.
    pub fn set_body(&mut self, body: Body) {
        self.source = None;
        self.body = Arc::new(OnceLock::from(Ok(body)));
    }

    /// The text of a function whose body cannot be read.
    pub fn unparsed_text(&self) -> Option<&str> {
        let source = self.source.as_ref()?;
        self.body().is_err().then(|| source.text())
    }

    /// The values of a directive such as `maxntid` or `reqntid`.
    pub fn directive(&self, name: &str) -> Option<&[u32]> {
        let directive = self.directives.iter().find(|d| d.name == name)?;
        Some(&directive.values)
    }

    /// The bytes that each parameter takes in a kernel's packed parameter buffer.
    pub fn param_layout(&self) -> Vec<Range<usize>> {
        let mut end = 0usize;
        self.params
            .iter()
            .map(|param| {
                let start = end.next_multiple_of(param.alignment() as usize);
                end = start + param.size() as usize;
                start..end
            })
            .collect()
    }
}

/// A scalar register. The parser turns a vector register into one of these per element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register {
    pub ty: Type,
    /// The `.reg` parameter or result of a device function that this register is, if any.
    pub binding: Option<Symbol>,
}

/// The signature that an indirect call names (`.callprototype`).
#[derive(Clone, Debug, PartialEq)]
pub struct Prototype {
    pub returns: Vec<Variable>,
    pub params: Vec<Variable>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// Each label that an instruction names is placed exactly once.
    Label(LabelId),
    Instruction(Instruction),
    /// The text between the quotes of a `.pragma`.
    Pragma(String),
}

/// The contents of a function, with all scopes flattened. Registers are not in SSA form.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Body {
    pub registers: Vec<Register>,
    /// Variables declared inside the function: `.local`, `.shared`, and the `.param`s of its calls.
    pub variables: Vec<Variable>,
    pub prototypes: Vec<Prototype>,
    pub label_count: u32,
    pub statements: Vec<Statement>,
}

impl Body {
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.statements
            .iter()
            .filter_map(|statement| match statement {
                Statement::Instruction(instruction) => Some(instruction),
                _ => None,
            })
    }

    pub(crate) fn instructions_mut(&mut self) -> impl Iterator<Item = &mut Instruction> {
        self.statements
            .iter_mut()
            .filter_map(|statement| match statement {
                Statement::Instruction(instruction) => Some(instruction),
                _ => None,
            })
    }

    pub fn register_type(&self, id: RegisterId) -> Type {
        self.registers[id.index()].ty
    }

    pub fn add_register(&mut self, ty: Type) -> RegisterId {
        self.registers.push(Register { ty, binding: None });
        RegisterId(self.registers.len() as u32 - 1)
    }

    pub fn add_label(&mut self) -> LabelId {
        self.label_count += 1;
        LabelId(self.label_count - 1)
    }
}
