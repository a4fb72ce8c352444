//! Opens stored reports.

use std::fmt::Display;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde_json::Value;

use super::{Report, VERSION, demangled};
use crate::{Code, Result};

impl Report {
    /// Opens a report that this or an earlier release wrote.
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        let unreadable = |cause: &dyn Display| {
            Code::INVALID_VALUE.because(format!(
                "cannot read `{name}`: {cause}.\n`troika run --report FILE.json` writes a report."
            ))
        };
        let foreign = |cause: &dyn Display| {
            Code::INVALID_VALUE.because(format!(
                "`{name}` is not a report: {cause}.\nName a file that `troika run --report` wrote."
            ))
        };
        let file = File::open(path).map_err(|cause| unreadable(&cause))?;
        // A later version may have any other shape, so its number is read first.
        let json: Value =
            serde_json::from_reader(BufReader::new(file)).map_err(|cause| match cause.is_io() {
                true => unreadable(&std::io::Error::from(cause)),
                false if cause.is_eof() => foreign(&"it is empty or cut short"),
                false => foreign(&format_args!("it is not JSON ({cause})")),
            })?;
        match json["version"].as_u64() {
            Some(VERSION) => {}
            Some(version) if version > VERSION => {
                return Err(Code::INVALID_VALUE.because(format!(
                    "`{name}` is a report of version {version}, and this command reads version {VERSION}.\n\
                     Open it with a newer Troika."
                )));
            }
            _ => return Err(foreign(&format_args!("its `version` is not {VERSION}"))),
        }
        let mut report: Self = serde_json::from_value(json).map_err(|cause| foreign(&cause))?;
        for kernel in &mut report.kernels {
            if kernel.demangled.is_empty() {
                kernel.demangled = demangled(&kernel.name);
            }
        }
        Ok(report)
    }
}
