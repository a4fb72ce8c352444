//! The text of a kernel's body, and its registers and labels.

use std::fmt::{self, Display, Write};

#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    Number(i64),
    Word(u32),
    Long(u32),
    Truth(u32),
}

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self::Number(number.into())
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Word(nth) => write!(f, "%r{nth}"),
            Self::Long(nth) => write!(f, "%rd{nth}"),
            Self::Truth(nth) => write!(f, "%p{nth}"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Label(u32);

impl Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "$L{}", self.0)
    }
}

#[derive(Default)]
pub struct Text {
    entry: String,
    rest: String,
    words: u32,
    longs: u32,
    truths: u32,
    labels: u32,
}

fn next(count: &mut u32) -> u32 {
    *count += 1;
    *count - 1
}

impl Text {
    pub fn word(&mut self) -> Value {
        Value::Word(next(&mut self.words))
    }

    pub fn long(&mut self) -> Value {
        Value::Long(next(&mut self.longs))
    }

    pub fn label(&mut self) -> Label {
        Label(next(&mut self.labels))
    }

    pub fn at_entry(&mut self, line: fmt::Arguments<'_>) {
        writeln!(self.entry, "    {line};").unwrap();
    }

    pub fn line(&mut self, line: fmt::Arguments<'_>) {
        writeln!(self.rest, "    {line};").unwrap();
    }

    pub fn place(&mut self, label: Label) {
        writeln!(self.rest, "{label}:").unwrap();
    }

    pub fn set(&mut self, result: Value, opcode: &str, sources: &[Value]) -> Value {
        write!(self.rest, "    {opcode} {result}").unwrap();
        (sources.iter()).for_each(|source| write!(self.rest, ", {source}").unwrap());
        self.rest += ";\n";
        result
    }

    /// An instruction with a new register for its result, whose kind follows from the opcode.
    pub fn compute(&mut self, opcode: &str, sources: &[Value]) -> Value {
        let ty = match opcode.strip_prefix("cvt.") {
            Some(types) => &types[..3],
            None => opcode,
        };
        let result = if opcode.starts_with("setp") || ty.ends_with("pred") {
            Value::Truth(next(&mut self.truths))
        } else if ty.ends_with("64") || opcode.contains("wide") {
            self.long()
        } else {
            self.word()
        };
        self.set(result, opcode, sources)
    }

    pub fn binary(&mut self, opcode: &str, a: Value, b: impl Into<Value>) -> Value {
        self.compute(opcode, &[a, b.into()])
    }

    /// `a * b + c`
    pub fn mad(&mut self, a: Value, b: impl Into<Value>, c: impl Into<Value>) -> Value {
        self.compute("mad.lo.s32", &[a, b.into(), c.into()])
    }

    pub fn special(&mut self, name: &str, axis: usize) -> Value {
        let (result, axis) = (self.word(), ["x", "y", "z"][axis]);
        self.line(format_args!("mov.u32 {result}, %{name}.{axis}"));
        result
    }

    /// Skips to a label, which the caller places, unless `condition` holds.
    pub fn unless(&mut self, condition: Value) -> Label {
        let label = self.label();
        self.line(format_args!("@!{condition} bra {label}"));
        label
    }

    pub fn position(&self) -> usize {
        self.rest.len()
    }

    /// Replaces the skip at `start` with a guard on each instruction since, if all are plain.
    pub fn predicate(&mut self, start: usize, condition: Value) {
        let lines: Vec<_> = self.rest[start..].lines().skip(1).map(str::trim).collect();
        if lines
            .iter()
            .all(|it| it.ends_with(';') && !it.starts_with('@'))
        {
            let guarded = lines.iter().map(|it| format!("    @{condition} {it}\n"));
            let guarded: String = guarded.collect();
            self.rest.replace_range(start.., &guarded);
        }
    }

    /// Calls a device function as nvcc does, in a scope of its own.
    pub fn call(&mut self, name: &str, arguments: &[Value], result: Option<Value>) {
        self.rest += "    {\n";
        let mut names = Vec::new();
        for (nth, argument) in arguments.iter().enumerate() {
            let bits = [32, 64][usize::from(matches!(argument, Value::Long(_)))];
            self.line(format_args!(".param .b{bits} param{nth}"));
            self.line(format_args!("st.param.b{bits} [param{nth}+0], {argument}"));
            names.push(format!("param{nth}"));
        }
        let names = names.join(", ");
        match result {
            None => self.line(format_args!("call.uni {name}, ({names})")),
            Some(result) => {
                self.line(format_args!(".param .b32 retval0"));
                self.line(format_args!("call.uni (retval0), {name}, ({names})"));
                self.line(format_args!("ld.param.b32 {result}, [retval0+0]"));
            }
        }
        self.rest += "    }\n";
    }
}

impl Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "    .reg .pred %p<{}>;", self.truths + 1)?;
        writeln!(f, "    .reg .b32 %r<{}>;", self.words + 1)?;
        writeln!(f, "    .reg .b64 %rd<{}>;", self.longs + 1)?;
        writeln!(f, "{}{}    ret;", self.entry, self.rest)
    }
}
