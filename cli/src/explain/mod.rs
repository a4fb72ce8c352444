//! `troika explain`: what each kernel of a file accesses, and how a launch of it would be split.

mod accesses;
mod arguments;
mod formulas;
mod input;
mod kernel;
mod lines;
mod sample;
mod sum;

use std::path::Path;

use troika_core::{Code, Result, demangled};

use crate::input::{is_wanted, lacks_kernel};
use lines::Lines;

const ASSUMPTIONS: &str = "\
Accesses and obstacles are in a kernel's text, and hold for any launch. A plan holds for its sample
launch on two equal devices, in which each pointer is the start of its own large allocation. Real
launches are judged with their real arguments: `troika run --merge --report FILE` tells what they did.
";

/// Only kernels whose symbol or C++ name contains `wanted` are described.
pub fn describe(path: &Path, wanted: Option<&str>) -> Result<String> {
    let (mut kernels, mut notes) = (Vec::new(), Vec::new());
    for text in input::modules(path)? {
        let module = text.map_err(|cause| cause.to_string()).and_then(|text| {
            let module = troika_ptx::parse(&text);
            Ok((
                module.map_err(|cause| format!("the module cannot be read ({cause})"))?,
                text,
            ))
        });
        match module {
            Ok((module, text)) => {
                let lines = Lines::new(&text);
                let names = module.kernel_names().filter(|it| is_wanted(it, wanted));
                kernels.extend(names.map(|name| kernel::describe(&module, name, &lines)));
            }
            Err(cause) => notes.push(format!(
                "Some kernels are not shown, and run whole: {cause}.\n"
            )),
        }
    }
    notes.sort();
    notes.dedup();
    if kernels.is_empty() {
        let message = format!("{}\n{}", lacks_kernel(path, wanted), notes.concat());
        return Err(Code::NOT_FOUND.because(message.trim_end().to_owned()));
    }
    Ok([kernels, notes, vec![ASSUMPTIONS.into()]]
        .concat()
        .join("\n"))
}
