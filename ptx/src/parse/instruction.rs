//! Instructions and their operands. The grammar is the same for every opcode, so one that is not
//! known still parses.

use super::body::BodyParser;
use super::constant::Constant;
use super::cursor::{Cursor, Result};
use super::lexer::Token;
use crate::ir::{
    Address, Axis, Base, Guard, Instruction, Modifier, Opcode, Operand, RegisterId, Special,
};

impl<'a> BodyParser<'a> {
    pub fn instruction(&mut self, cursor: &mut Cursor<'a>) -> Result<Instruction> {
        let line = cursor.line;
        let mut guard = None;
        if cursor.eat(b'@') {
            let negated = cursor.eat(b'!');
            guard = Some(Guard {
                predicate: self.predicate(cursor)?,
                negated,
            });
        }
        let Token::Word(name) = cursor.token else {
            return cursor.expected("an instruction");
        };
        cursor.advance();
        let opcode = Opcode::from_name(name);
        let mut modifiers = Vec::new();
        while let Some(word) = cursor.eat_dot(Some) {
            modifiers.push(Modifier::from_name(&opcode, word));
        }
        let operands = cursor.list(b';', |cursor| {
            if opcode == Opcode::Call && cursor.eat(b'(') {
                return cursor
                    .list(b')', |cursor| self.operand(cursor, 0))
                    .map(Operand::List);
            }
            let first = self.operand(cursor, 0)?;
            if cursor.eat(b'|') {
                return Ok(Operand::Pair(Box::new([first, self.operand(cursor, 0)?])));
            }
            Ok(first)
        })?;
        Ok(Instruction {
            guard,
            opcode,
            modifiers,
            operands,
            line,
        })
    }

    fn predicate(&mut self, cursor: &mut Cursor<'a>) -> Result<RegisterId> {
        match self.named(cursor)? {
            Operand::Register(id) => Ok(id),
            _ => cursor.error("a predicate must be a declared register"),
        }
    }

    fn operand(&mut self, cursor: &mut Cursor<'a>, depth: usize) -> Result<Operand> {
        cursor.check_depth(depth)?;
        if cursor.eat(b'{') {
            return cursor
                .list(b'}', |cursor| self.operand(cursor, depth + 1))
                .map(Operand::Vector);
        }
        if cursor.eat(b'[') {
            return self.bracketed(cursor, depth);
        }
        match cursor.token {
            Token::Punct(b'!') if matches!(cursor.peek(), Token::Word(_)) => {
                cursor.advance();
                self.predicate(cursor).map(Operand::Not)
            }
            Token::Word(name) if name != "WARP_SZ" => Ok(match self.named(cursor)? {
                Operand::Symbol(symbol, _) => Operand::Symbol(symbol, cursor.offset()?),
                operand => operand,
            }),
            _ => Ok(match cursor.constant()? {
                Constant::Int(value) => Operand::Int(value),
                Constant::F32(bits) => Operand::F32(bits),
                Constant::F64(bits) => Operand::F64(bits),
            }),
        }
    }

    /// What follows a `[`.
    fn bracketed(&mut self, cursor: &mut Cursor<'a>, depth: usize) -> Result<Operand> {
        let first = self.operand(cursor, depth + 1)?;
        if cursor.eat(b',') {
            let mut items = cursor.list(b']', |cursor| self.operand(cursor, depth + 1))?;
            items.insert(0, first);
            return Ok(Operand::Coordinates(items));
        }
        let (base, offset) = match first {
            Operand::Register(id) => (Base::Register(id), cursor.offset()?),
            Operand::Symbol(symbol, offset) => (Base::Symbol(symbol), offset),
            Operand::Int(offset) => (Base::Absolute, offset),
            _ => {
                return cursor
                    .error("an address must be a declared register, a symbol or a number");
            }
        };
        cursor.expect(b']')?;
        Ok(Operand::Address(Address { base, offset }))
    }

    /// An operand that starts with a name.
    pub fn named(&mut self, cursor: &mut Cursor<'a>) -> Result<Operand> {
        let Token::Word(name) = cursor.token else {
            return cursor.expected("a name");
        };
        let operand = self.names.resolve(name, &mut self.body);
        if operand.is_none() && name != "_" && !name.starts_with('%') {
            return cursor.error(format!(
                "`{name}` is not declared, or its declaration is not supported"
            ));
        }
        cursor.advance();
        match (operand, cursor.eat_dot(Some)) {
            (Some(operand), None) => Ok(operand),
            (Some(operand), Some(selector)) => match element(&operand, selector) {
                Some(element) => Ok(element),
                None => cursor.error(format!(
                    "the selector in `{name}.{selector}` is not supported"
                )),
            },
            (None, _) if name == "_" => Ok(Operand::Sink),
            (None, selector) => Ok(Operand::Special(special(&name[1..], selector))),
        }
    }
}

fn element(operand: &Operand, selector: &str) -> Option<Operand> {
    let Operand::Vector(elements) = operand else {
        return None;
    };
    let index = ["x", "y", "z", "w", "r", "g", "b", "a"]
        .iter()
        .position(|s| *s == selector)?;
    elements.get(index % 4).cloned()
}

fn special(name: &str, selector: Option<&str>) -> Special {
    match (name, selector, selector.and_then(Axis::from_name)) {
        ("tid", _, Some(axis)) => Special::Tid(axis),
        ("ntid", _, Some(axis)) => Special::Ntid(axis),
        ("ctaid", _, Some(axis)) => Special::Ctaid(axis),
        ("nctaid", _, Some(axis)) => Special::Nctaid(axis),
        ("laneid", None, _) => Special::LaneId,
        (_, None, _) => Special::Other(name.into()),
        (_, Some(selector), _) => Special::Other(format!("{name}.{selector}").into()),
    }
}
