//! Literals and constant expressions.

use super::cursor::{Cursor, Result};
use super::lexer::Token;

#[derive(Clone, Copy)]
pub(super) enum Constant {
    Int(i64),
    F32(u32),
    F64(u64),
}

/// C's precedence, for the operators that inline assembly uses.
fn precedence(token: Token) -> Option<(u8, u8)> {
    let Token::Punct(operator) = token else {
        return None;
    };
    let level = match operator {
        b'|' => 1,
        b'^' => 2,
        b'&' => 3,
        b'<' | b'>' => 4,
        b'+' | b'-' => 5,
        b'*' | b'/' => 6,
        _ => return None,
    };
    Some((operator, level))
}

impl Cursor<'_> {
    pub fn constant(&mut self) -> Result<Constant> {
        self.expression(1, 0)
    }

    pub fn integer(&mut self) -> Result<i64> {
        match self.constant()? {
            Constant::Int(value) => Ok(value),
            _ => self.error("expected an integer, found a floating-point number"),
        }
    }

    /// The `+4`, `+-4` or `-4` after a symbol or register; 0 if there is none.
    pub fn offset(&mut self) -> Result<i64> {
        if self.at(b'+') || self.at(b'-') {
            self.integer()
        } else {
            Ok(0)
        }
    }

    fn expression(&mut self, lowest: u8, depth: usize) -> Result<Constant> {
        let mut left = self.unary(depth)?;
        while let Some((operator, level)) = precedence(self.token).filter(|(_, l)| *l >= lowest) {
            self.advance();
            if matches!(operator, b'<' | b'>') {
                self.expect(operator)?;
            }
            let right = self.expression(level + 1, depth + 1)?;
            let (Constant::Int(a), Constant::Int(b)) = (left, right) else {
                return self.error("floating-point constant expressions are not supported");
            };
            left = Constant::Int(match operator {
                b'|' => a | b,
                b'^' => a ^ b,
                b'&' => a & b,
                b'+' => a.wrapping_add(b),
                b'-' => a.wrapping_sub(b),
                b'*' => a.wrapping_mul(b),
                b'<' if (0..64).contains(&b) => a << b,
                // For negative values these two depend on signedness, which is not tracked.
                b'>' if a >= 0 && (0..64).contains(&b) => a >> b,
                b'/' if a >= 0 && b > 0 => a / b,
                _ => return self.error("this constant expression is not supported"),
            });
        }
        Ok(left)
    }

    fn unary(&mut self, depth: usize) -> Result<Constant> {
        self.check_depth(depth)?;
        let literal = match self.token {
            Token::Int(value) => Constant::Int(value as i64),
            Token::F32(bits) => Constant::F32(bits),
            Token::F64(bits) => Constant::F64(bits),
            Token::Word("WARP_SZ") => Constant::Int(32),
            Token::Punct(b'(') => {
                self.advance();
                let inner = self.expression(1, depth + 1)?;
                return self.expect(b')').map(|()| inner);
            }
            Token::Punct(operator @ (b'+' | b'-' | b'~' | b'!')) => {
                self.advance();
                return Ok(match (operator, self.unary(depth + 1)?) {
                    (b'+', value) => value,
                    (b'-', Constant::Int(value)) => Constant::Int(value.wrapping_neg()),
                    (b'-', Constant::F32(bits)) => Constant::F32(bits ^ 1 << 31),
                    (b'-', Constant::F64(bits)) => Constant::F64(bits ^ 1 << 63),
                    (b'~', Constant::Int(value)) => Constant::Int(!value),
                    (_, Constant::Int(value)) => Constant::Int(i64::from(value == 0)),
                    _ => return self.error("`~` and `!` apply only to integers"),
                });
            }
            _ => return self.expected("an operand"),
        };
        self.advance();
        Ok(literal)
    }
}
