//! Gives each process of a parallel job files of its own.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const PLACEHOLDER: &str = "{rank}";

/// Set by torchrun, Open MPI, MPICH and its kin, PMIx and Slurm. A launcher that may be started by
/// another comes before it.
const VARIABLES: [&str; 5] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "SLURM_PROCID",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Rank(u32);

impl Rank {
    /// 0 if no launcher started it.
    pub fn of_this_process() -> Self {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Self {
        let mut ranks = VARIABLES.iter().filter_map(|it| lookup(it)?.parse().ok());
        Self(ranks.next().unwrap_or(0))
    }

    /// `pattern` with this rank in the place of each placeholder.
    pub fn fill(self, pattern: &Path) -> PathBuf {
        let (mut path, mut rest) = (Vec::new(), pattern.as_os_str().as_bytes());
        while let [first, others @ ..] = rest {
            match rest.strip_prefix(PLACEHOLDER.as_bytes()) {
                Some(after) => {
                    path.extend(self.0.to_string().bytes());
                    rest = after;
                }
                None => {
                    path.push(*first);
                    rest = others;
                }
            }
        }
        OsStr::from_bytes(&path).into()
    }

    /// What to tell a user whose other ranks seem to be writing the same file.
    pub fn warning(self, pattern: &Path) -> Option<String> {
        let name = pattern.file_name()?.to_string_lossy();
        let is_own = self.fill(pattern) != pattern || name.contains(&self.0.to_string());
        (self.0 > 0 && !is_own).then(|| {
            format!(
                "rank {} was told to write {}, where a rank on another machine would replace it.\n\
                 Put {PLACEHOLDER} in the name, as in --report 'report.{PLACEHOLDER}.json'.",
                self.0,
                pattern.display()
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        for (variables, rank) in [
            (&[][..], 0),
            (&[("SLURM_PROCID", "3")], 3),
            (&[("SLURM_PROCID", "0"), ("PMI_RANK", "5")], 5),
            (&[("OMPI_COMM_WORLD_RANK", "1"), ("RANK", "9")], 9),
            (&[("RANK", "captain"), ("PMIX_RANK", "2")], 2),
        ] {
            let lookup = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.into());
            assert_eq!(Rank::from_variables(lookup), Rank(rank), "{variables:?}");
        }
    }

    #[test]
    fn only_a_name_without_the_rank_gets_a_warning() {
        for (pattern, path, warns) in [
            ("/{rank}/r{rank}.json", "/12/r12.json", false),
            ("/{rank}/r.json", "/12/r.json", false),
            ("/r.12.json", "/r.12.json", false),
            ("/{rank/r.json", "/{rank/r.json", true),
        ] {
            let pattern = Path::new(pattern);
            assert_eq!(Rank(12).fill(pattern), Path::new(path));
            assert_eq!(Rank(12).warning(pattern).is_some(), warns, "{path}");
            assert_eq!(Rank(0).warning(pattern), None);
        }
    }
}
