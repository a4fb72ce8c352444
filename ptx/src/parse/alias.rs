//! `.alias`: a second name for a device function.

use rustc_hash::FxHashMap;

use super::TopLevel;
use super::cursor::Result;
use super::source::Span;
use crate::ir::{Function, FunctionId, Symbol};

impl TopLevel<'_> {
    /// What follows the word `.alias`.
    pub(super) fn alias(&mut self) -> Result<()> {
        let alias = self.declared_function()?;
        self.cursor.expect(b',')?;
        let original = self.declared_function()?;
        self.cursor.expect(b';')?;
        self.aliases.push((alias, original));
        Ok(())
    }

    fn declared_function(&mut self) -> Result<FunctionId> {
        match self.symbols.get(self.cursor.word()?) {
            Some(Symbol::Function(id)) => Ok(*id),
            _ => self.cursor.error("`.alias` takes declared functions"),
        }
    }

    /// Makes each use of an alias one of its original, so that both have one address. The alias
    /// itself becomes a copy, for other modules to link to.
    pub(super) fn resolve_aliases(&mut self) {
        let mut targets = FxHashMap::default();
        for &(alias, original) in &self.aliases {
            let Some(span) = self.spans.get(&original) else {
                continue;
            };
            let (whole, body) = (span.whole.clone(), span.body.clone());
            self.spans.insert(alias, Span { whole, body });
            let declared = self.module.function(alias);
            let target = Symbol::Function(original);
            self.symbols.insert(declared.name.as_str().into(), target);
            self.module.functions[alias.index()] = Function {
                name: declared.name.clone(),
                linkage: declared.linkage,
                body: Default::default(),
                ..self.module.function(original).clone()
            };
            targets.entry(Symbol::Function(alias)).or_insert(target);
        }
        if targets.is_empty() {
            return;
        }
        for variable in &mut self.module.variables {
            variable.for_each_symbol_mut(&mut |it| *it = *targets.get(it).unwrap_or(it));
        }
    }
}
