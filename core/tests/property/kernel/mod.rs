//! Random kernels, as PTX text, and the launch shapes that suit them.
//!
//! A kernel walks a box of `w` by `h` by `d` points, which are `n` in all. At each it folds some
//! reads into a value, and makes some writes. Nothing here keeps a launch in bounds or free of
//! races: the reference run judges that.

mod body;
mod control;
mod index;
mod pointer;
mod text;
mod walk;

use std::fmt::Write;

use fastrand::Rng;

pub use self::pointer::{HIDING_MASK, Passed, Pointer, Role};
use self::text::{Text, Value};
pub use self::walk::{Domain, Walks};
use crate::program::VARIABLES;

/// `w`, `h`, `d`, `n`, a small number `k` and a salt come first, and then the pointers.
pub const NUMBERS: usize = 6;

pub struct Kernel {
    pub name: String,
    pub text: String,
    pub walks: Walks,
    pub pointers: Vec<Pointer>,
    /// Those of [`VARIABLES`] that it names.
    pub variables: Vec<usize>,
}

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

pub fn one_in(random: &mut Rng, odds: u32) -> bool {
    random.u32(..odds) == 0
}

/// A kernel that is being written.
struct Writer<'a> {
    random: &'a mut Rng,
    text: Text,
    name: String,
    is_struct: bool,
    /// Whether an index from memory is always brought below some limit.
    bounds_indices: bool,
    pointers: Vec<Pointer>,
    variables: Vec<usize>,
    sizes: [Value; 3],
    n: Value,
    k: Value,
    salt: Value,
    /// The current point, and its place among all `n`.
    point: [Value; 3],
    i: Value,
    /// What the reads so far add up to, and what that starts from.
    first_term: Value,
    sum: Value,
}

impl Kernel {
    pub fn generate(random: &mut Rng, name: String, bounds_indices: bool) -> Self {
        let walks = Walks::generate(random);
        let mut text = Text::default();
        let [w, h, d, n, k, salt, sum] = [(); 7].map(|()| text.word());
        let mut writer = Writer {
            is_struct: one_in(random, 4),
            bounds_indices,
            random,
            text,
            name,
            pointers: Vec::new(),
            variables: Vec::new(),
            sizes: [w, h, d],
            n,
            k,
            salt,
            point: [Value::Number(0); 3],
            i: Value::Number(0),
            first_term: salt,
            sum,
        };
        for (nth, register) in [w, h, d, n, k, salt].into_iter().enumerate() {
            let from = writer.parameter(nth);
            (writer.text).at_entry(format_args!("ld.param.u32 {register}, {from}"));
        }
        writer.walk(&walks, 0);
        Self {
            text: writer.finish(),
            name: writer.name,
            pointers: writer.pointers,
            variables: writer.variables,
            walks,
        }
    }
}

impl Writer<'_> {
    fn one_in(&mut self, odds: u32) -> bool {
        one_in(self.random, odds)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        pick(self.random, choices)
    }

    fn parameter(&self, nth: usize) -> String {
        match self.is_struct {
            true => format!("[{}_all+{}]", self.name, offset_of(nth)),
            false => format!("[{}_{nth}]", self.name),
        }
    }

    fn finish(&self) -> String {
        let (name, count) = (&self.name, NUMBERS + self.pointers.len());
        let declare = |nth| {
            format!(
                ".param .u{} {name}_{nth}",
                [64, 32][usize::from(nth < NUMBERS)]
            )
        };
        let params = match self.is_struct {
            true => format!(".param .align 8 .b8 {name}_all[{}]", offset_of(count)),
            false => (0..count).map(declare).collect::<Vec<_>>().join(", "),
        };
        format!(".visible .entry {name}({params})\n{{\n{}}}\n", self.text)
    }
}

fn offset_of(parameter: usize) -> usize {
    4 * parameter + 4 * parameter.saturating_sub(NUMBERS)
}

/// A module with the kernels, and the variables and device functions that they may use.
pub fn module(random: &mut Rng, kernels: &[Kernel]) -> String {
    let mut text = String::from(".version 8.0\n.target sm_80\n.address_size 64\n");
    for variable in &VARIABLES {
        let (space, name, words) = (variable.space, variable.name, variable.bytes / 4);
        let values = [(); 8].map(|()| random.u32(..64).to_string()).join(", ");
        writeln!(
            text,
            ".{space} .align 16 .u32 {name}[{words}] = {{{values}}};"
        )
        .unwrap();
    }
    text += include_str!("functions.ptx");
    kernels
        .iter()
        .fold(text, |text, kernel| text + &kernel.text)
}
