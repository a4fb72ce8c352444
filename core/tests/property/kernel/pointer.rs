//! A kernel's pointers, and the instructions that reach memory through them.

use super::text::Value;
use super::{NUMBERS, Writer};
use crate::program::VARIABLES;

/// What a hidden pointer is passed XORed with.
pub const HIDING_MASK: u64 = 0x5555_0000_0000_1234;

/// What the launch has to give a pointer.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Input,
    Output,
    /// Words that are all less than `n`.
    Indices,
    /// Floats that are small whole numbers, so that their sums are exact in any order.
    Floats,
    /// The end of the previous pointer's `n` elements.
    End,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Passed {
    Plain,
    /// It may be null, and the kernel tests it.
    Optional,
    /// This many elements too low, as Fortran's `a - 1`.
    Biased(u32),
    /// In a form that no analysis can follow.
    Hidden,
}

#[derive(Clone, Copy)]
pub struct Pointer {
    pub role: Role,
    /// The bytes of an element.
    pub width: u32,
    pub passed: Passed,
    /// How many times `n` elements the kernel is likely to need.
    pub spread: u32,
    pub(super) array: Array,
}

/// An argument or a variable, as the kernel's code sees it.
#[derive(Clone, Copy)]
pub(super) struct Array {
    pub base: Value,
    pub width: u32,
    /// With its dot, or empty for a generic address.
    pub space: &'static str,
    passed: Passed,
    /// A variable's elements.
    length: Option<u32>,
}

impl Writer<'_> {
    pub(super) fn add_pointer(&mut self, role: Role, width: u32, passed: Passed) -> Array {
        let (base, from) = (
            self.text.long(),
            self.parameter(NUMBERS + self.pointers.len()),
        );
        self.text
            .at_entry(format_args!("ld.param.u64 {base}, {from}"));
        if passed == Passed::Hidden {
            (self.text).at_entry(format_args!("xor.b64 {base}, {base}, {HIDING_MASK}"));
        }
        let space = if passed == Passed::Optional || self.one_in(6) {
            ""
        } else {
            (self.text).at_entry(format_args!("cvta.to.global.u64 {base}, {base}"));
            ".global"
        };
        let array = Array {
            base,
            width,
            space,
            passed,
            length: None,
        };
        self.pointers.push(Pointer {
            role,
            width,
            passed,
            spread: 1,
            array,
        });
        array
    }

    /// A new argument, or now and then a variable or an argument that is in use already.
    pub(super) fn array(&mut self, role: Role, width: Option<u32>) -> Array {
        let fits = |it: &&Pointer| it.role == role && width.is_none_or(|width| width == it.width);
        let used: Vec<_> = self
            .pointers
            .iter()
            .filter(fits)
            .map(|it| it.array)
            .collect();
        if !used.is_empty() && self.one_in([8, 3][usize::from(role == Role::Input)]) {
            return self.pick(&used);
        }
        let width = width.unwrap_or_else(|| self.pick(&[4, 4, 4, 4, 4, 4, 1, 2, 8, 16]));
        let passed = match (self.random.u32(..120), role) {
            (0..14, Role::Input) => {
                let nth = self.random.usize(..VARIABLES.len());
                return self.variable(nth, width);
            }
            (0..8, Role::Output) => return self.variable(VARIABLES.len() - 1, width),
            (14..19, Role::Input | Role::Output) => Passed::Optional,
            (19..22, _) => Passed::Biased(self.random.u32(1..4)),
            (22, _) => Passed::Hidden,
            _ => Passed::Plain,
        };
        let array = self.add_pointer(role, width, passed);
        match passed == Passed::Plain
            && matches!(role, Role::Input | Role::Output)
            && self.one_in(20)
        {
            true => self.either(array, role),
            false => array,
        }
    }

    /// At each point, this array or a further one.
    fn either(&mut self, array: Array, role: Role) -> Array {
        let other = self.add_pointer(role, array.width, Passed::Plain);
        if other.space != array.space {
            return other;
        }
        let condition = self.condition();
        let base = (self.text).compute("selp.b64", &[array.base, other.base, condition]);
        Array { base, ..array }
    }

    fn variable(&mut self, nth: usize, width: u32) -> Array {
        self.variables.push(nth);
        let (variable, base) = (&VARIABLES[nth], self.text.long());
        (self.text).at_entry(format_args!("mov.u64 {base}, {}", variable.name));
        let space = if variable.space == "const" {
            ".const"
        } else if self.one_in(4) {
            (self.text).at_entry(format_args!("cvta.global.u64 {base}, {base}"));
            ""
        } else {
            ".global"
        };
        let length = (variable.space == "const").then_some(variable.bytes as u32 / width);
        Array {
            base,
            width,
            space,
            passed: Passed::Plain,
            length,
        }
    }

    /// Says that the kernel is likely to need `spread` times `n` elements of `array`.
    pub(super) fn spread(&mut self, array: Array, spread: u32) {
        let mut pointers = self.pointers.iter_mut();
        if let Some(pointer) = pointers.find(|pointer| pointer.array.base == array.base) {
            pointer.spread = pointer.spread.max(spread);
        }
    }

    /// Lets `access` use the address of an element, unless the pointer is null.
    pub(super) fn at(
        &mut self,
        array: Array,
        mut index: Value,
        access: impl FnOnce(&mut Self, String),
    ) {
        let (Array { base, .. }, width) = (array, array.width as i32);
        if let Some(length) = array.length {
            index = self.text.binary("rem.u32", index, length as i32);
        }
        let is_absent = (array.passed == Passed::Optional).then(|| {
            let is_given = self.text.binary("setp.ne.s64", base, 0);
            self.text.unless(is_given)
        });
        let bytes = match self.random.u32(..6) {
            0 => self.text.binary("mul.wide.u32", index, width),
            1 => {
                let long = self.text.compute("cvt.s64.s32", &[index]);
                self.text.binary("shl.b64", long, width.ilog2() as i32)
            }
            // The point's own place is added in 64 bits.
            2 if self.one_in(4) => {
                let rest = self.text.binary("sub.s32", index, self.i);
                let rest = self.text.binary("mul.wide.s32", rest, width);
                (self.text).compute("mad.wide.u32", &[self.i, width.into(), rest])
            }
            _ => self.text.binary("mul.wide.s32", index, width),
        };
        let address = self.text.binary("add.s64", base, bytes);
        match array.passed {
            Passed::Biased(by) => access(self, format!("[{address}+{}]", by * array.width)),
            _ => access(self, format!("[{address}]")),
        }
        is_absent
            .into_iter()
            .for_each(|label| self.text.place(label));
    }

    /// Whether a device function, which takes a generic pointer to words, is to do an access.
    fn delegates(&mut self, array: Array) -> bool {
        (array.width, array.space) == (4, "") && array.passed == Passed::Plain && self.one_in(2)
    }

    /// Gives a word that depends on every bit of the element.
    pub(super) fn load(&mut self, array: Array, index: Value) -> Value {
        let value = self.text.compute("mov.u32", &[0.into()]);
        if self.delegates(array) {
            self.text.call("fetch", &[array.base, index], Some(value));
            return value;
        }
        let opcode = match (self.random.u32(..200), array.space) {
            (0, ".global") => "ld.volatile.global".into(),
            (1..40, ".global") => "ld.global.nc".into(),
            (_, space) => format!("ld{space}"),
        };
        let is_long = array.width == 8 && self.one_in(2);
        self.at(array, index, |Writer { text, .. }, address| {
            match array.width {
                _ if is_long => {
                    let long = text.long();
                    text.line(format_args!("{opcode}.u64 {long}, {address}"));
                    let high = text.binary("shr.u64", long, 32);
                    let both = text.binary("add.s64", long, high);
                    text.set(value, "cvt.u32.u64", &[both]);
                }
                8 | 16 => {
                    let words: Vec<_> = (0..array.width / 4).map(|_| text.word()).collect();
                    let (count, list) = (words.len(), list(&words));
                    text.line(format_args!("{opcode}.v{count}.u32 {list}, {address}"));
                    for word in words {
                        text.set(value, "mad.lo.s32", &[value, 7.into(), word]);
                    }
                }
                width => text.line(format_args!("{opcode}.u{} {value}, {address}", 8 * width)),
            }
        });
        value
    }

    pub(super) fn store(&mut self, array: Array, index: Value, value: Value) {
        if self.delegates(array) {
            return self.text.call("put", &[array.base, index, value], None);
        }
        let (ty, source) = match array.width {
            8 if self.one_in(2) => {
                let long = self.text.binary("mul.wide.u32", value, 0x7654_3211);
                ("u64".into(), long.to_string())
            }
            8 | 16 => {
                let words =
                    (0..array.width as i32 / 4).map(|nth| self.text.binary("add.s32", value, nth));
                let words: Vec<_> = words.collect();
                (format!("v{}.u32", words.len()), list(&words))
            }
            width => (format!("u{}", 8 * width), value.to_string()),
        };
        self.at(array, index, |Writer { text, .. }, address| {
            text.line(format_args!("st{}.{ty} {address}, {source}", array.space));
        });
    }
}

fn list(values: &[Value]) -> String {
    let names: Vec<_> = values.iter().map(Value::to_string).collect();
    format!("{{{}}}", names.join(", "))
}
