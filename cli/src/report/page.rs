//! Puts a report and the code that shows it into one HTML file.
//!
//! The report's strings reach the page only as JSON, and the scripts make only text nodes of them.

use serde_json::{Value, json};
use troika_core::{Code, Report, Result};

const SCRIPT: &str = concat!(
    "'use strict';\n",
    include_str!("page/text.js"),
    include_str!("page/elements.js"),
    include_str!("page/overview.js"),
    include_str!("page/tracks.js"),
    include_str!("page/axis.js"),
    include_str!("page/painter.js"),
    include_str!("page/timeline.js"),
    include_str!("page/kernels.js"),
    include_str!("page/traffic.js"),
    include_str!("page/buffers.js"),
    include_str!("page/main.js"),
);

pub fn render(file_name: &str, report: &Report) -> Result<String> {
    let mut report = serde_json::to_value(report).map_err(|cause| Code::UNKNOWN.because(cause))?;
    put_addresses_in_hex(&mut report);
    // Only a `<` can end a script element or open a comment in it, and JSON has one only in strings.
    let data = (json!({"file": file_name, "report": report}).to_string()).replace('<', "\\u003c");
    Ok(format!(
        include_str!("page/page.html"),
        style = include_str!("page/style.css"),
        data = data,
        script = SCRIPT,
    ))
}

/// JavaScript's numbers have too few bits for them.
fn put_addresses_in_hex(report: &mut Value) {
    for (list, path) in [
        ("buffers", "/address"),
        ("kernels", "/first_difference/address"),
    ] {
        let items = report[list].as_array_mut().into_iter().flatten();
        for address in items.filter_map(|item| item.pointer_mut(path)) {
            *address = address.as_u64().map(|it| format!("{it:#x}")).into();
        }
    }
}
