//! The description of one kernel.

use std::collections::BTreeSet;

use troika_partitioner::{Method, Unsplit};
use troika_ptx::analysis::{Cause, Obstacle, Program, summarize};
use troika_ptx::ir::Module;
use troika_ptx::rewrite::{inline_calls, lift_variables};

use super::accesses::{Row, rows};
use super::arguments::Arguments;
use super::demangled;
use super::lines::Lines;
use super::sample::{self, Sample};
use crate::table::table;

pub fn describe(module: &Module, name: &str, lines: &Lines) -> String {
    let mut text = Vec::from_iter((demangled(name) != name).then(|| format!("Symbol: {name}")));
    // The same steps as before a launch.
    let inlined = inline_calls(module, name);
    let module = inlined.as_ref().unwrap_or(module);
    let lifted = lift_variables(module, name);
    let (module, variables) = lifted
        .as_ref()
        .map_or((module, &[][..]), |it| (&it.0, &it.1));
    let summary = summarize(module, name);
    if let Err(obstacle) = summary.program() {
        text.push(format!(
            "Plan of every launch: whole, because {}",
            stop(obstacle, lines)
        ));
    }
    if let Ok(program) = summary.program()
        && let Some((_, kernel)) = module.kernel(name)
        && let Ok(body) = kernel.body()
    {
        let arguments = Arguments::new(kernel, body, variables, program);
        let rows = rows(module, body, program, &arguments);
        text.extend(accesses(&rows, lines));
        text.extend(obstacles(program, lines));
        let size_of = |name: &str| {
            module
                .variables
                .iter()
                .find(|it| it.name == *name)
                .map(|it| it.size())
        };
        let sizes: Vec<_> = variables
            .iter()
            .map(String::as_str)
            .filter_map(size_of)
            .collect();
        let sample = sample::best(kernel, &summary, program, &arguments, &sizes);
        text.push(launch(&sample, &arguments));
        text.extend(plan(&sample, &arguments, &rows, lines));
    }
    let indented = text
        .iter()
        .flat_map(|it| it.lines())
        .map(|line| format!("  {line}\n"));
    format!("{}\n{}", demangled(name), String::from_iter(indented))
}

fn accesses(rows: &[Row], lines: &Lines) -> Option<String> {
    let headings = Row::HEADINGS.map(String::from).to_vec();
    let cells = rows.iter().map(|row| row.cells(lines));
    (!rows.is_empty()).then(|| table(&Vec::from_iter([headings].into_iter().chain(cells))))
}

/// The first of each kind. Whether a variable is one depends on how the launch uses it.
fn obstacles(program: &Program, lines: &Lines) -> Vec<String> {
    let mut seen = BTreeSet::new();
    (program.blocks.iter().flat_map(|block| &block.obstacles))
        .filter(|it| {
            !matches!(it.cause, Cause::Variable { .. }) && seen.insert(it.cause.to_string())
        })
        .map(|it| {
            format!(
                "Obstacle to any launch that can reach it: {}",
                stop(it, lines)
            )
        })
        .collect()
}

fn stop(obstacle: &Obstacle, lines: &Lines) -> String {
    let cause = match obstacle.cause.clone() {
        Cause::Call(name) => Cause::Call(demangled(&name)),
        Cause::Variable { name, read_only } => Cause::Variable {
            name: demangled(&name),
            read_only,
        },
        other => other,
    };
    at(&cause.to_string(), Some(obstacle.line), lines)
}

fn at(reason: &str, line: Option<u32>, lines: &Lines) -> String {
    match line.filter(|&line| line > 0) {
        Some(line) => format!(
            "{reason}\n  {}: {}",
            lines.place(line),
            lines.statement(line)
        ),
        None => reason.into(),
    }
}

fn launch(sample: &Sample, arguments: &Arguments) -> String {
    let sizes = |sizes: [u32; 3]| {
        let rank = sizes.iter().rposition(|&size| size > 1).unwrap_or(0);
        Vec::from_iter(sizes[..=rank].iter().map(u32::to_string)).join("x")
    };
    let name = |&offset| arguments.name(offset);
    let integers = (sample.integers.iter()).map(|(at, value)| format!(", {} = {value}", name(at)));
    let ends =
        (arguments.ends.iter()).map(|(end, start)| format!(", {} ends {}", name(end), name(start)));
    let (grid, block) = (sizes(sample.shape.grid), sizes(sample.shape.block));
    format!(
        "Sample launch: grid {grid}, block {block}{}",
        String::from_iter(integers.chain(ends))
    )
}

fn plan(sample: &Sample, arguments: &Arguments, rows: &[Row], lines: &Lines) -> Vec<String> {
    let plan = &sample.plan;
    if let Err(reason) = &plan.launch.split {
        let reason = match reason {
            Unsplit::Kernel(obstacle) => stop(obstacle, lines),
            Unsplit::OneBlock => "it never reads blockIdx, so it seems meant for one block".into(),
            other => at(&other.to_string(), plan.line, lines),
        };
        let opaque =
            plan.launch.whole.is_none().then(|| {
                "  What it touches is unknown, so all data first moves to one device.".into()
            });
        return [format!("Plan: whole, because {reason}")]
            .into_iter()
            .chain(opaque)
            .collect();
    }
    let mut methods = BTreeSet::new();
    for shared in &plan.shared {
        let name = sample
            .memory
            .pointer_to(shared.range.start)
            .map(|at| arguments.name(at));
        let name = name.unwrap_or_default();
        methods.insert(match shared.method {
            Method::Private(it) => format!(
                "private copies of {name}, combined with {}",
                it.instruction()
            ),
            Method::Twin { element_bytes } => {
                format!("twin merge of {name}, in {element_bytes}-byte elements")
            }
        });
    }
    let slabs = if methods.is_empty() {
        "disjoint slabs"
    } else {
        "slabs"
    };
    methods.extend(
        rows.iter()
            .filter_map(Row::gathers)
            .map(|it| format!("gather from {it}")),
    );
    methods.extend(
        plan.constants
            .iter()
            .map(|it| format!("a copy of {} on each device", demangled(it))),
    );
    let axis = plan.axis.map_or(String::new(), |axis| {
        format!(" along {}", ["x", "y", "z"][axis])
    });
    let methods = String::from_iter(methods.iter().map(|it| format!("; {it}")));
    let idle = sample.is_idle().then(|| {
        "  A device writes nothing in this sample, so a real launch may well differ.".into()
    });
    [format!("Plan: split into {slabs}{axis}{methods}")]
        .into_iter()
        .chain(idle)
        .collect()
}
