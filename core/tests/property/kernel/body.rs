//! What a kernel reads and writes at each point.

use super::index::Guarded;
use super::pointer::Array;
use super::text::Value;
use super::{Role, Writer};

/// Operations whose order does not matter.
const REDUCTIONS: [&str; 12] = [
    "add.u32", "add.u32", "add.s32", "add.u64", "min.s32", "min.u32", "max.s32", "max.u32",
    "max.s64", "and.b32", "or.b32", "xor.b64",
];

impl Writer<'_> {
    pub(super) fn body(&mut self, rank: usize) {
        (self.text).set(
            self.sum,
            "mad.lo.s32",
            &[self.i, 0x0123_4567.into(), self.first_term],
        );
        for _ in 0..self.pick(&[0, 1, 1, 1, 1, 2, 2, 3]) {
            self.read(rank);
        }
        for _ in 0..self.pick(&[1, 1, 1, 2]) {
            let guard = match self.random.u32(..8) {
                0 => Some(self.chance(2)),
                1 => Some(self.condition()),
                _ => None,
            };
            self.guarded(guard, |writer| writer.write(rank));
        }
    }

    fn guarded(&mut self, guard: Option<Value>, inside: impl FnOnce(&mut Self)) {
        match guard {
            Some(condition) => self.when(condition, inside),
            None => inside(self),
        }
    }

    fn add_element(&mut self, array: Array, (index, guard): Guarded) {
        self.guarded(guard, |writer| {
            let (sum, value) = (writer.sum, writer.load(array, index));
            if writer.one_in(20) {
                writer.text.call("mix", &[sum, value], Some(sum));
            } else {
                writer.text.set(sum, "mad.lo.s32", &[sum, 33.into(), value]);
            }
        });
    }

    fn read(&mut self, rank: usize) {
        let array = self.array(Role::Input, None);
        let (i, [x, y, _], [w, h, _]) = (self.i, self.point, self.sizes);
        let index = match self.random.u32(..20) {
            0..5 => (i, None),
            5..9 => {
                let first = self.neighbour(rank);
                self.add_element(array, first);
                self.neighbour(rank)
            }
            9 | 10 => (self.permuted(), None),
            11..14 => {
                let depth = self.random.u32(1..3);
                let number = self.number(depth);
                self.bounded(number)
            }
            14 | 15 => self.looked_up(),
            16 => {
                self.spread(array, 2);
                let odd = self.random.i32(0..2);
                (self.text.mad(i, 2, odd), None)
            }
            // A row or a column of a matrix product, or a short window.
            17 | 18 => {
                let row = self.text.binary("mul.lo.s32", y, w);
                let (first, step, count) = match self.random.u32(..3) {
                    0 if rank > 1 => (row, 1.into(), self.text.binary("min.s32", w, 12)),
                    1 => (x, w, self.text.binary("min.s32", h, 12)),
                    _ => (i, 1.into(), self.k),
                };
                return self.count(0.into(), count, 1.into(), |writer, nth| {
                    let index = writer.text.mad(nth, step, first);
                    writer.add_element(array, (index, None));
                });
            }
            // A row of a sparse matrix.
            _ => {
                let (first, guard) = self.looked_up();
                let length = self.text.binary("and.b32", self.sum, 3);
                let end = self.text.binary("add.s32", first, length);
                return self.guarded(guard, |writer| {
                    writer.count(first, end, 1.into(), |writer, index| {
                        writer.add_element(array, (index, None));
                    });
                });
            }
        };
        self.add_element(array, index);
    }

    fn write(&mut self, rank: usize) {
        let kind = self.random.u32(..40);
        match kind {
            0..6 => return self.reduce(),
            6 => return self.use_atomic(),
            _ => {}
        }
        let (array, i) = (self.array(Role::Output, None), self.i);
        match kind {
            7..12 => {
                self.add_element(array, (i, None));
                self.store(array, i, self.sum);
            }
            12..17 => {
                let index = self.permuted();
                self.store(array, index, self.sum);
            }
            17 | 18 => {
                let stride = self.random.i32(2..4);
                self.spread(array, stride as u32);
                for field in self.random.i32(0..2)..stride {
                    let index = self.text.mad(i, stride, field);
                    self.store(array, index, self.sum);
                }
            }
            19..23 => {
                let index = self.looked_up();
                self.scatter(array, index);
            }
            23 | 24 => {
                let number = self.number(2);
                let index = self.bounded(number);
                self.scatter(array, index);
            }
            25 => {
                let index = self.neighbour(rank);
                self.scatter(array, index);
            }
            // A "changed" flag.
            26 | 27 => {
                let (odds, index) = (self.pick(&[2, 16, 128]), self.pick(&[0.into(), self.k]));
                let index = (
                    self.text.compute("mov.u32", &[index]),
                    Some(self.chance(odds)),
                );
                self.scatter(array, index);
            }
            _ => self.store(array, i, self.sum),
        }
        if self.one_in(100) {
            self.text.line(format_args!("membar.gl"));
        }
    }

    /// Points that meet at an element write the same value.
    fn scatter(&mut self, array: Array, (index, guard): Guarded) {
        self.guarded(guard, |writer| {
            let value = writer.text.mad(index, 0x0765_4321, writer.salt);
            writer.store(array, index, value);
        });
    }

    /// A histogram, or a sum of all points or of a column.
    fn reduce(&mut self) {
        let (index, guard) = match self.random.u32(..6) {
            0 | 1 => (self.text.compute("mov.u32", &[0.into()]), None),
            2 => (self.pick(&[self.point[0], self.i]), None),
            3 => self.bounded(self.sum),
            _ => self.looked_up(),
        };
        let is_float = self.one_in(6);
        let operation = if is_float {
            "add.f32"
        } else {
            self.pick(&REDUCTIONS)
        };
        let is_long = operation.ends_with("64");
        let role = [Role::Output, Role::Floats][usize::from(is_float)];
        let array = self.array(role, Some([4, 8][usize::from(is_long)]));
        let operand = if is_float {
            let small = self.text.binary("and.b32", self.sum, 7);
            self.text.compute("cvt.rn.f32.u32", &[small])
        } else if is_long {
            self.text.binary("mul.wide.s32", self.sum, 0x1234_5677)
        } else {
            self.pick(&[self.sum, self.sum, 1.into()])
        };
        // nvcc writes `atom`, whether the result is used or not.
        let unused = match (self.one_in(2), is_long) {
            (false, _) => None,
            (true, false) => Some(self.text.word()),
            (true, true) => Some(self.text.long()),
        };
        let (opcode, result) =
            unused.map_or(("red", String::new()), |it| ("atom", format!("{it}, ")));
        self.guarded(guard, |writer| {
            writer.at(array, index, |Writer { text, .. }, address| {
                let space = array.space;
                text.line(format_args!(
                    "{opcode}{space}.{operation} {result}{address}, {operand}"
                ));
            });
        });
    }

    /// An atomic whose result matters: on the point's own element, or to draw a ticket.
    fn use_atomic(&mut self) {
        let (counter, old) = (
            self.array(Role::Output, Some(4)),
            self.text.compute("mov.u32", &[0.into()]),
        );
        let array = self.array(Role::Output, None);
        let (is_ticket, zero) = (self.one_in(2), self.text.compute("mov.u32", &[0.into()]));
        let (index, operation, operand) = match is_ticket {
            true => (zero, "inc.u32", Value::Number(u32::MAX.into())),
            false => (
                self.i,
                self.pick(&["add.u32", "exch.b32", "max.s32"]),
                self.sum,
            ),
        };
        self.at(counter, index, |Writer { text, .. }, address| {
            let space = counter.space;
            text.line(format_args!(
                "atom{space}.{operation} {old}, {address}, {operand}"
            ));
        });
        if is_ticket {
            let slot = self.text.binary("rem.u32", old, self.n);
            self.scatter(array, (slot, None));
        } else {
            self.store(array, self.i, old);
        }
    }
}
