//! Sums of products of names: the form in which an address is shown.

use std::fmt;

/// Anything longer is no help to a reader, and the limits bound the work.
const MAX_TERMS: usize = 16;
const MAX_NAME: usize = 160;
pub const ELIDED: &str = "...";

/// Each product has its factors sorted. No two are equal, and no coefficient is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sum(Vec<(Vec<String>, i64)>);

impl Sum {
    pub fn constant(value: i64) -> Self {
        Self::default().with(Vec::new(), value)
    }

    pub fn name(name: impl Into<String>) -> Self {
        let name = Some(name.into()).filter(|it| it.len() <= MAX_NAME);
        Self(vec![(vec![name.unwrap_or(ELIDED.into())], 1)])
    }

    pub fn as_constant(&self) -> Option<i64> {
        let (rest, constant) = self.split_constant();
        rest.0.is_empty().then_some(constant)
    }

    /// The terms that have names, and the one that has none.
    pub fn split_constant(&self) -> (Self, i64) {
        let (constant, rest): (Vec<_>, _) = self.0.iter().cloned().partition(|it| it.0.is_empty());
        (Self(rest), constant.first().map_or(0, |it| it.1))
    }

    pub fn plus(&self, other: &Self, times: i64) -> Self {
        (other.0.iter()).fold(self.clone(), |sum, (factors, coefficient)| {
            sum.with(factors.clone(), coefficient.wrapping_mul(times))
        })
    }

    pub fn times(&self, other: &Self) -> Self {
        let mut product = Self::default();
        for (left, a) in &self.0 {
            for (right, b) in &other.0 {
                let mut factors = [&left[..], right].concat();
                if factors.iter().map(String::len).sum::<usize>() > MAX_NAME {
                    factors = vec![ELIDED.into()];
                }
                factors.sort();
                product = product.with(factors, a.wrapping_mul(*b));
            }
        }
        product
    }

    /// The terms that both have.
    pub fn common(&self, other: &Self) -> Self {
        let shared = self.0.iter().filter(|term| other.0.contains(term));
        Self(shared.cloned().collect())
    }

    /// In brackets, unless it is one name or number.
    pub fn operand(&self) -> String {
        let text = self.to_string();
        match &self.0[..] {
            [(factors, 1)] if factors.len() == 1 => text,
            _ if self.as_constant().is_some() => text,
            _ => format!("({text})"),
        }
    }

    fn with(mut self, mut factors: Vec<String>, coefficient: i64) -> Self {
        let is_known = self.0.iter().any(|it| it.0 == factors);
        if !is_known && self.0.len() >= MAX_TERMS || factors.iter().any(|it| it == ELIDED) {
            // What is left out must never cancel.
            factors = vec![ELIDED.into()];
            if self.0.iter().all(|it| it.0 != factors) {
                self.0.push((factors, 1));
            }
            return self;
        }
        match self.0.iter_mut().find(|it| it.0 == factors) {
            Some(term) => term.1 = term.1.wrapping_add(coefficient),
            None => self.0.push((factors, coefficient)),
        }
        self.0.retain(|it| it.1 != 0);
        self
    }
}

/// With a common factor taken out, which is usually the size of an element.
impl fmt::Display for Sum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("0");
        }
        let sizes = self.0.iter().map(|it| it.1.unsigned_abs());
        let factor = sizes.reduce(gcd).filter(|_| self.0.len() > 1).unwrap_or(1);
        if factor > 1 {
            write!(f, "{factor}*(")?;
        }
        let mut terms: Vec<_> = self.0.iter().collect();
        terms.sort_by_key(|(factors, by)| {
            (
                factors.is_empty(),
                *by < 0,
                usize::MAX - factors.len(),
                factors,
            )
        });
        for (index, (factors, coefficient)) in terms.into_iter().enumerate() {
            f.write_str(match (index, *coefficient < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            match coefficient.unsigned_abs() / factor {
                size if factors.is_empty() => write!(f, "{size}")?,
                1 => f.write_str(&factors.join("*"))?,
                size => write!(f, "{size}*{}", factors.join("*"))?,
            }
        }
        f.write_str(if factor > 1 { ")" } else { "" })
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
