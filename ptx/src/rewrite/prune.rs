//! Cuts a module down to one function and what it names, so that the copy compiles quickly.

use std::collections::BTreeMap;

use crate::ir::{FunctionId, Module, ParseError, Symbol, VariableId};

pub(super) fn to_function(module: &Module, root: FunctionId) -> Result<Module, ParseError> {
    let mut pruned = Module {
        version: module.version,
        target: module.target.clone(),
        variables: Vec::new(),
        functions: Vec::new(),
        unknown: Vec::new(),
    };
    let mut renamed = BTreeMap::new();
    for symbol in module.named_from(root)? {
        match symbol {
            Symbol::Variable(id) => {
                renamed.insert(
                    symbol,
                    Symbol::Variable(VariableId(pruned.variables.len() as u32)),
                );
                pruned.variables.push(module.variable(id).clone());
            }
            Symbol::Function(id) => {
                renamed.insert(
                    symbol,
                    Symbol::Function(FunctionId(pruned.functions.len() as u32)),
                );
                let mut function = module.function(id).clone();
                if function.is_defined() {
                    function.set_body(module.function(id).body()?.clone());
                }
                pruned.functions.push(function);
            }
            _ => {}
        }
    }

    let mut rename = |symbol: &mut Symbol| *symbol = *renamed.get(symbol).unwrap_or(symbol);
    for variable in &mut pruned.variables {
        variable.for_each_symbol_mut(&mut rename);
    }
    for function in pruned
        .functions
        .iter_mut()
        .filter(|function| function.is_defined())
    {
        let mut body = function.body()?.clone();
        body.for_each_symbol_mut(&mut rename);
        function.set_body(body);
    }
    Ok(pruned)
}
