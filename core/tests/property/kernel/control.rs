//! Branches and loops.

use super::Writer;
use super::text::Value;

impl Writer<'_> {
    pub(super) fn when(&mut self, condition: Value, inside: impl FnOnce(&mut Self)) {
        let (start, end) = (self.text.position(), self.text.unless(condition));
        inside(self);
        if self.one_in(5) {
            self.text.predicate(start, condition);
        }
        self.text.place(end);
    }

    /// `for (at = first; at < end; at += step)`
    pub(super) fn count(
        &mut self,
        first: Value,
        end: Value,
        step: Value,
        inside: impl FnOnce(&mut Self, Value),
    ) {
        if self.one_in(6) {
            return self.count_down(first, end, step, inside);
        }
        let compared = self.pick(&["s32", "s32", "u32"]);
        self.repeat([compared, "s32"], [first, end, step], inside);
    }

    /// The same values from the last to the first, with the count of trips worked out beforehand.
    fn count_down(
        &mut self,
        first: Value,
        end: Value,
        step: Value,
        inside: impl FnOnce(&mut Self, Value),
    ) {
        let first = self.text.compute("mov.s32", &[first]);
        let enters = self.text.binary("setp.lt.s32", first, end);
        self.when(enters, |writer| {
            let text = &mut writer.text;
            let last = text.binary("add.s32", end, -1);
            let span = text.binary("sub.s32", last, first);
            let (left, top) = (text.binary("div.s32", span, step), text.label());
            text.place(top);
            let at = text.mad(left, step, first);
            inside(writer, at);
            writer.text.set(left, "add.s32", &[left, (-1).into()]);
            let test = writer.pick(&["setp.ne.s32", "setp.gt.s32"]);
            let again = writer.text.binary(test, left, -1);
            writer.text.line(format_args!("@{again} bra {top}"));
        });
    }

    /// A loop with its test at the top, or, as compilers leave it, before it and at the bottom.
    pub(super) fn repeat(
        &mut self,
        [compared, added]: [&str; 2],
        [first, end, step]: [Value; 3],
        inside: impl FnOnce(&mut Self, Value),
    ) {
        let (less, top) = (format!("setp.lt.{compared}"), self.text.label());
        let at = self.text.compute(&format!("mov.{added}"), &[first]);
        let tests_at_top = self.one_in(3);
        if tests_at_top {
            self.text.place(top);
        }
        let enters = self.text.binary(&less, at, end);
        self.when(enters, |writer| {
            if !tests_at_top {
                writer.text.place(top);
            }
            inside(writer, at);
            writer.text.set(at, &format!("add.{added}"), &[at, step]);
            if tests_at_top {
                writer.text.line(format_args!("bra.uni {top}"));
            } else {
                let again = writer.text.binary(&less, at, end);
                writer.text.line(format_args!("@{again} bra {top}"));
            }
        });
    }
}
