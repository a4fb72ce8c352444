//! Joins modules into one, in which each name that they share has one definition.

use std::collections::hash_map::Entry;
use std::sync::{Arc, LazyLock};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::system_call::SystemCall;
use crate::ir::{
    Body, BodySource, Extent, Function, FunctionId, Linkage, Module, ParseError, Space, Symbol,
    Variable, VariableId,
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error("there is nothing to link")]
    Empty,
    #[error("`{0}` is defined in more than one input")]
    Duplicate(String),
    #[error("`{0}` is declared differently in two inputs")]
    Mismatch(String),
    #[error("`{kernel}` needs `{name}`, which no input defines")]
    Undefined { kernel: String, name: String },
}

/// A variable or function of one input.
#[derive(Clone, Copy)]
enum Item<'a> {
    Variable(&'a Variable),
    Function(&'a Function),
}

/// Of two items with one name, the stronger is kept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    Declared,
    Weak,
    Common { bytes: u64 },
    Strong,
}

impl<'a> Item<'a> {
    fn all(module: &'a Module) -> impl Iterator<Item = (Symbol, Self)> {
        let variables = (0..).map(VariableId).zip(&module.variables);
        let functions = (0..).map(FunctionId).zip(&module.functions);
        (variables.map(|(id, it)| (Symbol::Variable(id), Self::Variable(it))))
            .chain(functions.map(|(id, it)| (Symbol::Function(id), Self::Function(it))))
    }

    fn name(self) -> &'a str {
        match self {
            Self::Variable(variable) => &variable.name,
            Self::Function(function) => &function.name,
        }
    }

    fn linkage(self) -> Linkage {
        match self {
            Self::Variable(variable) => variable.linkage,
            Self::Function(function) if function.is_defined() => function.linkage,
            Self::Function(_) => Linkage::Extern,
        }
    }

    /// Whether other inputs can name it.
    fn is_shared(self) -> bool {
        self.linkage() != Linkage::Internal
    }

    fn strength(self) -> Strength {
        match (self.linkage(), self) {
            (Linkage::Extern, _) => Strength::Declared,
            (Linkage::Weak, _) => Strength::Weak,
            (Linkage::Common, Self::Variable(it)) => Strength::Common { bytes: it.size() },
            _ => Strength::Strong,
        }
    }

    fn matches(self, other: Self) -> bool {
        let sizes = |list: &[Variable]| Vec::from_iter(list.iter().map(Variable::size));
        let any_size =
            |it: &Variable| it.extent == Extent::Unsized || it.linkage == Linkage::Common;
        match (self, other) {
            (Self::Variable(a), Self::Variable(b)) => {
                a.space == b.space && (a.size() == b.size() || any_size(a) || any_size(b))
            }
            (Self::Function(a), Self::Function(b)) => {
                a.kind == b.kind
                    && sizes(&a.params) == sizes(&b.params)
                    && sizes(&a.returns) == sizes(&b.returns)
            }
            _ => false,
        }
    }
}

/// What one input's symbols have become.
type Relocations = FxHashMap<Symbol, Symbol>;

/// A body that is relocated when it is first read.
#[derive(Debug)]
struct Relocated {
    original: Function,
    relocations: Arc<Relocations>,
}

impl BodySource for Relocated {
    fn parse(&self, _: &Function) -> Result<Body, ParseError> {
        let mut body = self.original.body()?.clone();
        body.for_each_symbol_mut(&mut |symbol| relocate(&self.relocations, symbol));
        Ok(body)
    }

    fn text(&self) -> &str {
        self.original.source.as_ref().map_or("", |it| it.text())
    }

    fn has_signature(&self) -> bool {
        (self.original.source.as_ref()).is_none_or(|it| it.has_signature())
    }
}

fn relocate(relocations: &Relocations, symbol: &mut Symbol) {
    *symbol = *relocations.get(symbol).unwrap_or(symbol);
}

/// Links `inputs`. A name that none defines stays external; see [`check_defined`]. A private name
/// that is taken gets a suffix. The grid's barrier of NVIDIA's device runtime is supplied.
pub fn link(inputs: &[Module]) -> Result<Module, LinkError> {
    static GRID: LazyLock<Module> =
        LazyLock::new(|| crate::parse(include_str!("grid.ptx")).expect("grid.ptx is valid"));
    let is_supplied = |it: &Function| GRID.functions.iter().any(|own| own.name == it.name);
    let mut functions = inputs.iter().flat_map(|input| &input.functions);
    if !functions.any(|it| !it.is_defined() && is_supplied(it)) {
        return join(inputs);
    }
    join(&[inputs, std::slice::from_ref(&GRID)].concat())
}

fn join(inputs: &[Module]) -> Result<Module, LinkError> {
    let newest = inputs.iter().max_by_key(|input| input.target.sm);
    let mut linked = Module {
        target: newest.ok_or(LinkError::Empty)?.target.clone(),
        version: inputs.iter().map(|it| it.version).max().unwrap_or_default(),
        variables: Vec::new(),
        functions: Vec::new(),
        unknown: inputs.iter().flat_map(|it| it.unknown.clone()).collect(),
    };
    let winners = resolve(inputs)?;
    let mut taken: FxHashSet<String> = winners.keys().map(|name| (*name).to_owned()).collect();
    let mut relocations = vec![Relocations::default(); inputs.len()];
    let (mut shared, mut variable_homes, mut function_homes) =
        (FxHashMap::default(), Vec::new(), Vec::new());
    for (home, input) in inputs.iter().enumerate() {
        for (symbol, item) in Item::all(input) {
            let mut name = item.name().to_owned();
            if !item.is_shared() {
                while !taken.insert(name.clone()) {
                    name += &format!("${home}");
                }
            } else if winners[item.name()].0 != home {
                continue;
            }
            let placed = match item {
                Item::Variable(variable) => {
                    linked.variables.push(Variable {
                        name,
                        ..variable.clone()
                    });
                    variable_homes.push(home);
                    Symbol::Variable(VariableId(variable_homes.len() as u32 - 1))
                }
                Item::Function(function) => {
                    linked.functions.push(Function {
                        name,
                        ..function.clone()
                    });
                    function_homes.push(home);
                    Symbol::Function(FunctionId(function_homes.len() as u32 - 1))
                }
            };
            relocations[home].insert(symbol, placed);
            if item.is_shared() {
                shared.insert(item.name(), placed);
            }
        }
    }
    for (input, relocations) in inputs.iter().zip(&mut relocations) {
        for (symbol, item) in Item::all(input).filter(|(_, item)| item.is_shared()) {
            relocations.insert(symbol, shared[item.name()]);
        }
    }

    let relocations: Vec<_> = relocations.into_iter().map(Arc::new).collect();
    for (variable, home) in linked.variables.iter_mut().zip(variable_homes) {
        variable.for_each_symbol_mut(&mut |symbol| relocate(&relocations[home], symbol));
    }
    for (function, home) in linked.functions.iter_mut().zip(function_homes) {
        if function.is_defined() {
            function.source = Some(Arc::new(Relocated {
                original: function.clone(),
                relocations: Arc::clone(&relocations[home]),
            }));
            function.body = Arc::default();
        }
    }
    Ok(linked)
}

/// For each name that inputs share, the item that is kept and the input that it is in.
fn resolve(inputs: &[Module]) -> Result<FxHashMap<&str, (usize, Item<'_>)>, LinkError> {
    let mut winners = FxHashMap::default();
    for (home, input) in inputs.iter().enumerate() {
        for (_, item) in Item::all(input).filter(|(_, item)| item.is_shared()) {
            let winner = match winners.entry(item.name()) {
                Entry::Occupied(winner) => winner.into_mut(),
                Entry::Vacant(vacant) => {
                    vacant.insert((home, item));
                    continue;
                }
            };
            let (new, old) = (item.strength(), winner.1.strength());
            if new.min(old) == Strength::Strong {
                return Err(LinkError::Duplicate(item.name().to_owned()));
            } else if !item.matches(winner.1) {
                return Err(LinkError::Mismatch(item.name().to_owned()));
            } else if new > old {
                *winner = (home, item);
            }
        }
    }
    Ok(winners)
}

/// Fails if a kernel needs a function or variable that is neither in `module` nor the device's own.
/// Kernels that cannot be read are left to report that when they are used.
pub fn check_defined(module: &Module) -> Result<(), LinkError> {
    for (id, kernel) in module.kernels() {
        for symbol in module.named_from(id).unwrap_or_default() {
            let item = match symbol {
                Symbol::Variable(id) if module.variable(id).space != Space::Shared => {
                    Item::Variable(module.variable(id))
                }
                Symbol::Function(id) if SystemCall::named(&module.function(id).name).is_none() => {
                    Item::Function(module.function(id))
                }
                _ => continue,
            };
            if item.linkage() == Linkage::Extern {
                let (kernel, name) = (kernel.name.clone(), item.name().to_owned());
                return Err(LinkError::Undefined { kernel, name });
            }
        }
    }
    Ok(())
}
