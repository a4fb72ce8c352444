//! The indices and conditions that a kernel computes at a point.

use super::text::Value;
use super::{Role, Writer};

/// An index, and the condition under which it may be used.
pub(super) type Guarded = (Value, Option<Value>);

impl Writer<'_> {
    fn linear(&mut self, [x, y, z]: [Value; 3]) -> Value {
        let [w, h, _] = self.sizes;
        let row = self.text.mad(z, h, y);
        self.text.mad(row, w, x)
    }

    /// An index below `n` that no other point has.
    pub(super) fn permuted(&mut self) -> Value {
        let (i, n, [x, y, z], [w, h, d]) = (self.i, self.n, self.point, self.sizes);
        match self.random.u32(..7) {
            0 => self.reflected(i, n),
            1 => {
                let x = self.reflected(x, w);
                self.linear([x, y, z])
            }
            2 | 3 => {
                let column = self.text.mad(x, h, y);
                self.text.mad(column, d, z)
            }
            4 => {
                let further = self.text.binary("add.s32", i, self.k);
                self.text.binary("rem.s32", further, n)
            }
            // `i` again, by way of numbers that do not fit 32 bits.
            5 => {
                let big = self.pick(&[i32::MIN, i32::MAX - 20, -50]);
                let there = self.text.binary("add.s32", i, big);
                let back = self.text.mad(self.k, 0, big.wrapping_neg());
                self.text.binary("add.s32", there, back)
            }
            _ => {
                let there = self.text.binary("mul.lo.s32", i, 3);
                self.text
                    .binary("mul.lo.s32", there, 0xaaaa_aaab_u32 as i32)
            }
        }
    }

    fn reflected(&mut self, at: Value, size: Value) -> Value {
        let last = self.text.binary("add.s32", size, -1);
        self.text.binary("sub.s32", last, at)
    }

    /// A nearby point, with some treatment of the edge.
    pub(super) fn neighbour(&mut self, rank: usize) -> Guarded {
        let axis = self.random.usize(..rank);
        let (mut point, size) = (self.point, self.sizes[axis]);
        let step = self.pick(&[-1, -1, 1, 1, -2, 3]);
        let at = self.text.binary("add.s32", point[axis], step);
        let mut guard = None;
        point[axis] = match self.random.u32(..6) {
            0 => {
                let around = self.text.mad(size, 2, at);
                self.text.binary("rem.s32", around, size)
            }
            1 => {
                let is_inside = self.text.binary("setp.lt.u32", at, size);
                let around = self.text.mad(size, -step.signum(), at);
                self.text.compute("selp.b32", &[at, around, is_inside])
            }
            2 => self.clamped(at, size),
            3 => {
                let mirrored = self.text.compute("abs.s32", &[at]);
                self.clamped(mirrored, size)
            }
            _ => {
                guard = Some(match step < 0 {
                    true => self.text.binary("setp.ge.s32", at, 0),
                    false => self.text.binary("setp.lt.s32", at, size),
                });
                at
            }
        };
        (self.linear(point), guard)
    }

    fn clamped(&mut self, at: Value, size: Value) -> Value {
        let last = self.text.binary("add.s32", size, -1);
        let at = self.text.binary("max.s32", at, 0);
        self.text.binary("min.s32", at, last)
    }

    /// Brings any number below `n`, or guards it.
    pub(super) fn bounded(&mut self, number: Value) -> Guarded {
        let n = self.n;
        match self.random.u32(..5) {
            0 => (self.text.binary("rem.u32", number, n), None),
            1 => (self.clamped(number, n), None),
            2 => (number, Some(self.text.binary("setp.lt.u32", number, n))),
            3 => {
                let mask = self.pick(&[3, 15, 63, 0x3c]);
                (self.text.binary("and.b32", number, mask), None)
            }
            _ => {
                let byte = self.text.compute("cvt.u32.u8", &[number]);
                (byte, Some(self.text.binary("setp.lt.s32", byte, n)))
            }
        }
    }

    /// An index that data decides.
    pub(super) fn looked_up(&mut self) -> Guarded {
        if self.bounds_indices || self.one_in(2) {
            let array = self.array(Role::Input, None);
            let number = self.load(array, self.i);
            return self.bounded(number);
        }
        let indices = self.array(Role::Indices, Some(4));
        (self.load(indices, self.i), None)
    }

    /// Arithmetic on the point and the arguments, which may come to anything.
    pub(super) fn number(&mut self, depth: u32) -> Value {
        let ([x, y, z], [w, h, _]) = (self.point, self.sizes);
        if depth == 0 {
            let axis = self.random.usize(..2);
            return match self.random.u32(..10) {
                0 => self.text.special("ctaid", axis),
                1 => self.text.special("tid", axis),
                _ => self.pick(&[self.i, self.i, self.i, x, x, y, z, w, self.n]),
            };
        }
        let a = self.number(depth - 1);
        let small = Value::from(self.random.i32(1..8));
        let uniform = self.pick(&[small, small, self.k, w, h]);
        let (opcodes, b): (&[&str], _) = match self.random.u32(..14) {
            0..3 => (&["add.s32", "sub.s32", "mul.lo.s32"], uniform),
            3..6 => (&["div.s32", "div.u32", "rem.s32", "rem.u32"], uniform),
            6 | 7 => (&["shl.b32", "shr.s32", "shr.u32"], small),
            8 => (&["and.b32", "or.b32", "xor.b32"], small),
            9 | 10 => (
                &["add.s32", "add.s32", "sub.s32", "mul.lo.s32"],
                self.number(depth - 1),
            ),
            11 => (
                &["min.s32", "max.s32", "min.u32", "max.u32"],
                self.number(depth - 1),
            ),
            12 => {
                let big = self.pick(&[1 << 30, i32::MIN, -1, -8, 0x5555_5556]);
                (
                    &[
                        "mul.lo.s32",
                        "add.s32",
                        "mul.hi.s32",
                        "mul.hi.u32",
                        "and.b32",
                    ],
                    big.into(),
                )
            }
            _ => {
                let (b, condition) = (self.number(depth - 1), self.condition());
                return self.text.compute("selp.b32", &[a, b, condition]);
            }
        };
        let opcode = self.pick(opcodes);
        self.text.binary(opcode, a, b)
    }

    /// A condition on the point.
    pub(super) fn condition(&mut self) -> Value {
        let ([x, y, _], w) = (self.point, self.sizes[0]);
        match self.random.u32(..6) {
            0 => {
                let last = self.text.binary("add.s32", w, -1);
                let is_after = self.text.binary("setp.gt.s32", x, 0);
                let is_before = self.text.binary("setp.lt.s32", x, last);
                let opcode = self.pick(&["and.pred", "and.pred", "or.pred", "xor.pred"]);
                self.text.binary(opcode, is_after, is_before)
            }
            1 => self.text.binary("setp.ge.s32", x, y),
            2 => {
                let modulus = self.pick(&[2.into(), 3.into(), self.k]);
                let remainder = self.text.binary("rem.s32", self.i, modulus);
                let opcode = self.pick(&["setp.eq.s32", "setp.ne.s32"]);
                self.text.binary(opcode, remainder, 0)
            }
            _ => {
                let (a, b) = (self.number(1), self.number(0));
                let compare = self.pick(&[
                    "lt.s", "le.s", "gt.s", "ge.s", "lt.u", "ge.u", "eq.s", "ne.s",
                ]);
                self.text.binary(&format!("setp.{compare}32"), a, b)
            }
        }
    }

    /// A condition on what has been read, which holds for about one point in `odds`, a power of two.
    pub(super) fn chance(&mut self, odds: i32) -> Value {
        let bits = self.text.binary("shr.u32", self.sum, 3);
        let bits = self.text.binary("and.b32", bits, odds - 1);
        self.text.binary("setp.eq.s32", bits, 0)
    }
}
