//! The built-in topology files.

macro_rules! presets {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../presets/", $name, ".toml")))),*]
    };
}

const PRESETS: [(&str, &str); 6] = presets!(
    "grid-k2",
    "dual-3090",
    "dual-3090-nvlink",
    "dual-4090",
    "dual-7900xtx",
    "8x-h100"
);

pub fn preset_names() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|preset| preset.0)
}

/// The text of a preset. Case, spaces, hyphens and underscores do not matter in its name.
pub(crate) fn preset(name: &str) -> Option<&'static str> {
    let plain = |name: &str| name.replace([' ', '-', '_'], "").to_lowercase();
    let found = PRESETS.iter().find(|preset| plain(preset.0) == plain(name));
    found.map(|preset| preset.1)
}
