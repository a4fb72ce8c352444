//! Integer intervals and affine forms, wide enough that 64-bit arithmetic never wraps in them.

use std::ops::{Add, Mul, Neg, Sub};

use smallvec::SmallVec;

/// An integer unknown, such as a thread index or a loop counter: an index into a solver's table.
pub type Atom = usize;

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub min: i128,
    pub max: i128,
}

impl Interval {
    pub fn new(min: i128, max: i128) -> Self {
        Self { min, max }
    }

    /// The values of an integer type.
    pub fn of_type(bits: u32, signed: bool) -> Self {
        let min = if signed { -(1 << (bits - 1)) } else { 0 };
        Self::new(min, min + ((1 << bits) - 1))
    }

    pub fn span(self) -> i128 {
        self.max - self.min
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.min.min(other.min), self.max.max(other.max))
    }

    pub fn magnitude(self) -> i128 {
        self.min.abs().max(self.max.abs())
    }

    /// The values of `self + factor * other`.
    pub fn plus(self, factor: i128, other: Self) -> Self {
        let (a, b) = (factor * other.min, factor * other.max);
        Self::new(self.min + a.min(b), self.max + a.max(b))
    }
}

/// A constant plus multiples of atoms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Affine {
    /// Sorted by atom, with no factor of zero.
    terms: SmallVec<[(Atom, i128); 4]>,
    pub constant: i128,
}

impl Affine {
    pub fn atom(atom: Atom) -> Self {
        Self {
            terms: [(atom, 1)].into_iter().collect(),
            constant: 0,
        }
    }

    pub fn terms(&self) -> &[(Atom, i128)] {
        &self.terms
    }

    pub fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.terms.iter().map(|&(atom, _)| atom)
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn factor_of(&self, atom: Atom) -> i128 {
        self.terms
            .iter()
            .find(|term| term.0 == atom)
            .map_or(0, |term| term.1)
    }

    /// Applies `change` to every factor, and replaces the constant.
    pub fn map(&self, change: impl Fn(i128) -> i128, constant: i128) -> Self {
        let terms = self
            .terms
            .iter()
            .map(|&(atom, factor)| (atom, change(factor)));
        Self {
            terms: terms.filter(|term| term.1 != 0).collect(),
            constant,
        }
    }

    pub fn substitute(&self, atom: Atom, value: &Self) -> Self {
        self.clone() + (value.clone() - Self::atom(atom)) * self.factor_of(atom)
    }

    /// The form with the smallest factors that is equal to this one modulo `2^bits`.
    pub fn wrapped(&self, bits: u32) -> Self {
        let wrap = |value: i128| (value << (128 - bits)) >> (128 - bits);
        self.map(wrap, wrap(self.constant))
    }
}

impl From<i128> for Affine {
    fn from(constant: i128) -> Self {
        Self {
            terms: SmallVec::new(),
            constant,
        }
    }
}

impl<T: Into<Affine>> Add<T> for Affine {
    type Output = Self;

    fn add(mut self, other: T) -> Self {
        let other = other.into();
        for &(atom, factor) in &other.terms {
            match self.terms.binary_search_by_key(&atom, |term| term.0) {
                Ok(at) => self.terms[at].1 += factor,
                Err(at) => self.terms.insert(at, (atom, factor)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self.constant += other.constant;
        self
    }
}

impl<T: Into<Affine>> Sub<T> for Affine {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self.add(other.into().neg())
    }
}

impl Neg for Affine {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1
    }
}

impl Mul<i128> for Affine {
    type Output = Self;

    fn mul(self, by: i128) -> Self {
        self.map(|factor| factor * by, self.constant * by)
    }
}

/// The greatest common divisor; 0 if every number is.
pub fn gcd(numbers: impl IntoIterator<Item = i128>) -> i128 {
    let mut divisor = 0;
    for number in numbers {
        let mut rest = number.abs();
        while rest != 0 && divisor != 1 {
            (divisor, rest) = (rest, divisor % rest);
        }
    }
    divisor
}
