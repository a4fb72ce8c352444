//! What is on each line of a module's PTX, and which line of the source it came from.

use std::collections::HashMap;

/// A `.file` number, a line and a column.
type Position = [u32; 3];

pub struct Lines<'a> {
    text: Vec<&'a str>,
    files: HashMap<u32, &'a str>,
    positions: Vec<Option<Position>>,
}

impl<'a> Lines<'a> {
    pub fn new(ptx: &'a str) -> Self {
        let text: Vec<_> = ptx.lines().map(str::trim).collect();
        let file = |line: &&'a str| {
            let mut parts = line.strip_prefix(".file")?.split('"');
            Some((parts.next()?.trim().parse().ok()?, parts.next()?))
        };
        let files: HashMap<u32, &str> = text.iter().filter_map(file).collect();
        let is_header = |at: Position| files.get(&at[0]).is_some_and(|it| it.contains("/include/"));

        // Code from an installed header, such as `atomicAdd`, is shown where it was called.
        let mut shown_as = HashMap::new();
        let mut current = None;
        let mut positions = Vec::new();
        for line in &text {
            if let Some(at) = line.strip_prefix(".loc").and_then(position) {
                let caller = line.split_once("inlined_at").and_then(|it| position(it.1));
                let caller = caller.map(|caller| *shown_as.get(&caller).unwrap_or(&caller));
                let shown = caller.filter(|_| is_header(at)).unwrap_or(at);
                shown_as.insert(at, shown);
                current = Some(shown).filter(|it| it[1] > 0);
            } else if line
                .split_whitespace()
                .any(|word| matches!(word, ".entry" | ".func"))
            {
                current = None;
            }
            positions.push(current);
        }
        Self {
            text,
            files,
            positions,
        }
    }

    /// Such as `PTX line 52 (blur.cu:14)`.
    pub fn place(&self, line: u32) -> String {
        match self.source(line) {
            Some(source) => format!("PTX line {line} ({source})"),
            None => format!("PTX line {line}"),
        }
    }

    /// The statement that starts on a line. nvcc spreads a call over several.
    pub fn statement(&self, line: u32) -> String {
        let rest = self.text.iter().skip((line as usize).saturating_sub(1));
        let mut words = Vec::new();
        for line in rest.take(3) {
            let (code, _comment) = line.split_once("//").unwrap_or((line, ""));
            words.extend(code.split_whitespace());
            if code.contains([';', '{']) || code.contains(".entry") {
                break;
            }
        }
        words
            .join(" ")
            .trim_end_matches([';', ',', '(', ' '])
            .into()
    }

    fn source(&self, line: u32) -> Option<String> {
        let [file, line, _] = (*self.positions.get((line as usize).checked_sub(1)?)?)?;
        let name = self.files.get(&file)?.rsplit('/').next()?;
        Some(format!("{name}:{line}"))
    }
}

fn position(text: &str) -> Option<Position> {
    let mut words = text.split([' ', '\t', ',']).filter(|it| !it.is_empty());
    let mut next = || words.next()?.parse().ok();
    Some([next()?, next()?, next()?])
}
