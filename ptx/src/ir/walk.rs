//! Visits the operands and symbols that a body or an initialiser holds.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::{
    Address, Base, Body, Datum, FunctionId, Module, Operand, ParseError, Symbol, Variable,
};

impl Module {
    /// Everything that `root` names, directly or not. The set keeps the module's order.
    pub(crate) fn named_from(&self, root: FunctionId) -> Result<BTreeSet<Symbol>, ParseError> {
        let mut named = BTreeSet::new();
        let mut pending = vec![Symbol::Function(root)];
        while let Some(symbol) = pending.pop() {
            match symbol {
                _ if !named.insert(symbol) => {}
                Symbol::Variable(id) => pending.extend(self.variable(id).symbols()),
                Symbol::Function(id) if self.function(id).is_defined() => {
                    let body = self.function(id).body()?;
                    pending.extend(body.variables.iter().flat_map(Variable::symbols));
                    pending.extend(body.symbols());
                }
                _ => {}
            }
        }
        Ok(named)
    }
}

impl Variable {
    /// Those whose addresses its initialiser holds.
    pub(crate) fn symbols(&self) -> impl Iterator<Item = Symbol> {
        self.init.iter().filter_map(|datum| match datum {
            Datum::Address { symbol, .. } => Some(*symbol),
            _ => None,
        })
    }

    pub(crate) fn for_each_symbol_mut(&mut self, visit: &mut impl FnMut(&mut Symbol)) {
        for datum in &mut self.init {
            if let Datum::Address { symbol, .. } = datum {
                visit(symbol);
            }
        }
    }
}

impl Body {
    /// What its instructions name.
    pub(crate) fn symbols(&self) -> FxHashSet<Symbol> {
        let mut symbols = FxHashSet::default();
        for operand in self.instructions().flat_map(|it| &it.operands) {
            operand.for_each_leaf(&mut |leaf| symbols.extend(leaf.symbol()));
        }
        symbols
    }

    /// Visits what its instructions and the initialisers of its variables name.
    pub(crate) fn for_each_symbol_mut(&mut self, visit: &mut impl FnMut(&mut Symbol)) {
        for variable in &mut self.variables {
            variable.for_each_symbol_mut(visit);
        }
        self.for_each_leaf_mut(|operand| {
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

    /// Visits every operand that holds no others.
    pub(crate) fn for_each_leaf_mut(&mut self, mut visit: impl FnMut(&mut Operand)) {
        fn walk(operand: &mut Operand, visit: &mut impl FnMut(&mut Operand)) {
            let items = match operand {
                Operand::Pair(pair) => &mut pair[..],
                Operand::Vector(items) | Operand::List(items) | Operand::Coordinates(items) => {
                    items
                }
                leaf => return visit(leaf),
            };
            items.iter_mut().for_each(|item| walk(item, visit));
        }

        for operand in self.instructions_mut().flat_map(|it| &mut it.operands) {
            walk(operand, &mut visit);
        }
    }
}
