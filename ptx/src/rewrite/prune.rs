//! Cuts a module down to one function and what it names, so that the copy compiles quickly.

use std::collections::{BTreeMap, BTreeSet};

use super::for_each_leaf;
use crate::ir::{
    Address, Base, Body, Datum, FunctionId, Module, Operand, ParseError, Symbol, Variable,
    VariableId,
};

pub(super) fn to_function(module: &Module, root: FunctionId) -> Result<Module, ParseError> {
    let mut pruned = Module {
        version: module.version,
        target: module.target.clone(),
        variables: Vec::new(),
        functions: Vec::new(),
        unknown: Vec::new(),
    };
    let mut renamed = BTreeMap::new();
    for symbol in named_from(module, root)? {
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
        symbols_of_variable(variable, &mut rename);
    }
    for function in pruned
        .functions
        .iter_mut()
        .filter(|function| function.is_defined())
    {
        let mut body = function.body()?.clone();
        symbols_of_body(&mut body, &mut rename);
        function.set_body(body);
    }
    Ok(pruned)
}

/// Everything that `root` names, directly or not. The set keeps the module's order.
pub(crate) fn named_from(
    module: &Module,
    root: FunctionId,
) -> Result<BTreeSet<Symbol>, ParseError> {
    let mut named = BTreeSet::new();
    let mut pending = vec![Symbol::Function(root)];
    while let Some(symbol) = pending.pop() {
        let mut visit = |symbol: &mut Symbol| pending.push(*symbol);
        match symbol {
            _ if !named.insert(symbol) => {}
            Symbol::Variable(id) => {
                symbols_of_variable(&mut module.variable(id).clone(), &mut visit)
            }
            Symbol::Function(id) if module.function(id).is_defined() => {
                symbols_of_body(&mut module.function(id).body()?.clone(), &mut visit);
            }
            _ => {}
        }
    }
    Ok(named)
}

pub(crate) fn symbols_of_variable(variable: &mut Variable, visit: &mut impl FnMut(&mut Symbol)) {
    for datum in &mut variable.init {
        if let Datum::Address { symbol, .. } = datum {
            visit(symbol);
        }
    }
}

pub(crate) fn symbols_of_body(body: &mut Body, visit: &mut impl FnMut(&mut Symbol)) {
    for variable in &mut body.variables {
        symbols_of_variable(variable, visit);
    }
    for_each_leaf(body, |operand| {
        if let Operand::Symbol(symbol, _)
        | Operand::Address(Address {
            base: Base::Symbol(symbol),
            ..
        }) = operand
        {
            visit(symbol);
        }
    });
}
