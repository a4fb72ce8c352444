//! The files that a run leaves, and which of several processes gets their names.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::Report;
use super::rank::Rank;
use crate::journal::Timeline;
use crate::{Code, Result, notice};

/// When `troika run` emptied the files, in nanoseconds by their own clock.
const STARTED: &str = "TROIKA_STARTED";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    Report,
    Metrics,
    Graph,
    Trace,
}

impl Format {
    /// Also the name of its option.
    fn name(self) -> &'static str {
        match self {
            Self::Report => "report",
            Self::Metrics => "metrics",
            Self::Graph => "graph",
            Self::Trace => "trace",
        }
    }

    fn placeholder(self) -> String {
        let timeline = Timeline::default();
        Report::empty().render(self, || &timeline)
    }
}

/// The files that were asked for. `{rank}` in a path stands for the process's rank in a parallel job.
#[derive(Clone, Debug, Default)]
pub struct Outputs {
    pub(crate) report: Option<PathBuf>,
    pub(crate) metrics: Option<PathBuf>,
    pub(crate) graph: Option<PathBuf>,
    pub(crate) trace: Option<PathBuf>,
}

impl Outputs {
    fn each(&self) -> impl Iterator<Item = (Format, &Path)> {
        let formats = [
            Format::Report,
            Format::Metrics,
            Format::Graph,
            Format::Trace,
        ];
        let paths = [&self.report, &self.metrics, &self.graph, &self.trace];
        (formats.into_iter().zip(paths)).filter_map(|it| Some((it.0, it.1.as_deref()?)))
    }

    pub fn is_empty(&self) -> bool {
        self.each().next().is_none()
    }

    /// Empties the files, so that a bad path shows now and an earlier run's are never taken for this
    /// one's. Gives a variable for the program, by which its processes keep off each other's files.
    pub fn start_run(&self) -> Result<(&'static str, String)> {
        for (index, (format, path)) in self.each().enumerate() {
            if let Some((other, _)) = self
                .each()
                .take(index)
                .find(|it| it.1 == path && is_plain(path))
            {
                return Err(Code::INVALID_VALUE.because(format!(
                    "--{} and --{} both name {}.\nGive each a file of its own.",
                    other.name(),
                    format.name(),
                    path.display()
                )));
            }
        }
        let mut started = None;
        for (format, pattern) in self.each() {
            let path = Rank::of_this_process().fill(pattern);
            // A pipe's reader expects one document.
            if fs::metadata(&path).is_ok_and(|it| !it.is_file() && !it.is_dir()) {
                continue;
            }
            write(format, &path, &format.placeholder())?;
            started = started.or_else(|| modified(&path));
        }
        Ok((STARTED, started.map_or(String::new(), |it| it.to_string())))
    }
}

/// A file as this process will name it.
pub(super) struct Claim {
    pub format: Format,
    path: PathBuf,
    /// The digest of the report that it was last made from.
    written: Mutex<Option<u64>>,
    /// Its address tells other processes that the name is taken.
    _token: Option<UnixDatagram>,
}

pub(super) struct Files {
    outputs: Outputs,
    claims: OnceLock<Vec<Claim>>,
}

impl Files {
    pub fn new(mut outputs: Outputs) -> Self {
        let Outputs {
            report,
            metrics,
            graph,
            trace,
        } = &mut outputs;
        // The program may change its directory before it exits.
        for path in [report, metrics, graph, trace].into_iter().flatten() {
            if let Ok(absolute) = std::path::absolute(&path) {
                *path = absolute;
            }
        }
        let claims = OnceLock::new();
        Self { outputs, claims }
    }

    pub fn claim(&self) -> &[Claim] {
        self.claims.get_or_init(|| {
            let warning =
                (self.outputs.each()).find_map(|it| Rank::of_this_process().warning(it.1));
            warning.inspect(|it| notice(it));
            let claim = |it| Claim::own(it).unwrap_or_else(|| Claim::numbered(it));
            self.outputs.each().map(claim).collect()
        })
    }

    /// For a process that has nothing to tell. It only replaces what an earlier run left.
    pub fn claim_if_unwanted(&self) -> &[Claim] {
        let wanted = self.outputs.each().filter(|_| started().is_none());
        self.claims
            .get_or_init(|| wanted.filter_map(Claim::own).collect())
    }
}

impl Claim {
    /// Whether it is written while the program runs.
    pub fn is_kept_up(&self) -> bool {
        matches!(self.format, Format::Report | Format::Metrics) && is_plain(&self.path)
    }

    /// Keeps the file as it is, if it was made from such a report. False if it must be written.
    pub fn renew(&self, digest: u64) -> bool {
        // Its time is how a collector of metrics tells a quiet program from a dead one.
        let touch = |file: fs::File| match self.format {
            Format::Metrics => file.set_modified(SystemTime::now()),
            _ => Ok(()),
        };
        *self.written.lock() == Some(digest) && fs::File::open(&self.path).and_then(touch).is_ok()
    }

    pub fn write(&self, text: &str, digest: u64) -> Result<()> {
        let outcome = write(self.format, &self.path, text);
        *self.written.lock() = outcome.is_ok().then_some(digest);
        outcome
    }

    /// `None` if another process has the name now, or had it earlier in this run.
    fn own((format, pattern): (Format, &Path)) -> Option<Self> {
        let path = Rank::of_this_process().fill(pattern);
        let token = match is_plain(&path).then(|| take_token(&path)) {
            Some(Err(cause)) if cause.kind() == ErrorKind::AddrInUse => return None,
            token => token.and_then(io::Result::ok),
        };
        let was_used = is_plain(&path)
            && started().is_some_and(|started| modified(&path) >= Some(started))
            && fs::read(&path).is_ok_and(|it| it != format.placeholder().as_bytes());
        (!was_used).then_some(Self {
            format,
            path,
            written: Mutex::default(),
            _token: token,
        })
    }

    fn numbered((format, pattern): (Format, &Path)) -> Self {
        let (path, id) = (Rank::of_this_process().fill(pattern), std::process::id());
        let extension = path.extension().map(|it| format!(".{}", it.display()));
        let path = path.with_extension(format!("{id}{}", extension.unwrap_or_default()));
        notice(&format!(
            "process {id} writes its {} to {}, as another came first.",
            format.name(),
            path.display()
        ));
        Self {
            format,
            path,
            written: Mutex::default(),
            _token: None,
        }
    }
}

/// An address that only one process can have, which leaves nothing behind however that ends.
fn take_token(path: &Path) -> io::Result<UnixDatagram> {
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    let name = format!("troika-file-{:016x}", hasher.finish());
    UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

fn started() -> Option<u128> {
    std::env::var(STARTED).ok()?.parse().ok()
}

fn modified(path: &Path) -> Option<u128> {
    let time = fs::metadata(path).ok()?.modified().ok()?;
    Some(time.duration_since(UNIX_EPOCH).ok()?.as_nanos())
}

/// Whether it may be replaced, which a device, a pipe or a link may not.
fn is_plain(path: &Path) -> bool {
    fs::symlink_metadata(path).map_or(true, |it| it.is_file())
}

/// In one step where that is possible, so that a reader or a kill never meets half a file.
pub(super) fn write(format: Format, path: &Path, text: &str) -> Result<()> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(format!(".{}.part", std::process::id()));
    let written = match is_plain(path).then(|| fs::File::create_new(&draft)) {
        Some(Ok(mut file)) => {
            if let Ok(old) = fs::metadata(path) {
                let _ = file.set_permissions(old.permissions());
            }
            let replaced = io::Write::write_all(&mut file, text.as_bytes())
                // A file that is mounted into a container cannot be replaced.
                .and_then(|()| fs::rename(&draft, path).or_else(|_| fs::write(path, text)));
            let _ = fs::remove_file(&draft);
            replaced
        }
        _ => fs::write(path, text),
    };
    written.map_err(|cause| {
        Code::OPERATING_SYSTEM.because(format!(
            "cannot write the {0} to {1}: {cause}.\nGive --{0} a file in a folder that you can write.",
            format.name(),
            path.display()
        ))
    })
}
