//! The link probe. Drivers advertise peer access that corrupts data, hangs or
//! crashes, so a child process tries each link first, under a time limit. It tries a
//! Radeon's virtual memory too.

mod cache;
mod check;
mod child;
mod end;
mod memory;

use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use troika_core::Settings;
use troika_core::backend::Identity;
use troika_topology::{Limit, uuid_text};

pub use check::serve;

use self::child::Child;
use crate::installation;

type Pair<'a> = [&'a Identity; 2];
type Start<'a> = Box<dyn Fn(&str) -> Option<Command> + 'a>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Verdict {
    /// The speeds of each end of the pair.
    Passed([Speeds; 2]),
    Failed(String),
    /// The cause is not the link, so it is not remembered.
    Untested(String),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Speeds {
    pub to_peer: Limit,
    pub to_host: Limit,
    pub from_host: Limit,
}

#[derive(Serialize, Deserialize)]
enum Message {
    /// The devices work alone. Whatever happens next is the doing of what is being tried.
    /// Each step says it again, and has a time limit of its own.
    Touching,
    Done(Verdict),
    /// A stage of the virtual memory check has passed.
    Passed,
}

pub struct Prober<'a> {
    /// A process that calls [`serve`] with the request, if there is one.
    pub child: Start<'a>,
    /// For starting a pair's devices.
    pub start_limit: Duration,
    /// For each step in trying their link.
    pub link_limit: Duration,
    /// The folder of verdicts.
    pub cache: Option<PathBuf>,
    /// Beside the pair, what a verdict depends on.
    pub driver: Box<dyn Fn() -> String + 'a>,
}

impl<'a> Prober<'a> {
    pub(crate) fn installed(settings: &'a Settings) -> Self {
        let child = |request: &str| {
            let mut command = installation::child("probe", settings)?;
            command.arg(request);
            Some(command)
        };
        Self {
            child: Box::new(child),
            start_limit: Duration::from_secs(60),
            link_limit: Duration::from_secs(10),
            cache: installation::cache_folder().map(|folder| folder.join("links")),
            driver: Box::new(cache::driver),
        }
    }

    pub(crate) fn way_to_retry(&self) -> String {
        let retry = (self.cache.as_ref())
            .map(|folder| format!(" To probe again, delete {}.", folder.display()));
        format!(
            "--link staged avoids this message.{}",
            retry.unwrap_or_default()
        )
    }

    /// One for each pair.
    pub(crate) fn verdicts(&self, pairs: &[Pair<'_>]) -> Vec<Verdict> {
        let file =
            |&pair: &Pair<'_>| Some(cache::file(self.cache.as_ref()?, &(self.driver)(), &pair));
        let files: Vec<_> = pairs.iter().map(file).collect();
        let mut verdicts: Vec<_> = files
            .iter()
            .map(|file| cache::read(file.as_ref()?))
            .collect();
        loop {
            let open: Vec<_> = (0..pairs.len())
                .filter(|&i| verdicts[i].is_none())
                .collect();
            if open.is_empty() {
                return verdicts.into_iter().flatten().collect();
            }
            let asked: Vec<_> = open.iter().map(|&i| pairs[i]).collect();
            for (index, verdict) in open.into_iter().zip(self.ask(&asked)) {
                if let (Some(file), Verdict::Passed(_) | Verdict::Failed(_)) =
                    (&files[index], &verdict)
                {
                    cache::write(file, &verdict);
                }
                verdicts[index] = Some(verdict);
            }
        }
    }

    /// Verdicts on the first pairs, and at least one. A child that has met a bad
    /// link is not trusted with another.
    fn ask(&self, pairs: &[Pair<'_>]) -> Vec<Verdict> {
        let untested = |cause: String| vec![Verdict::Untested(cause); pairs.len()];
        let request: Vec<_> = pairs
            .iter()
            .map(|[a, b]| format!("{}+{}", uuid_text(a.uuid), uuid_text(b.uuid)))
            .collect();
        let child = match self.start(&request.join(",")) {
            Ok(child) => child,
            Err(cause) => return untested(cause),
        };
        let (mut verdicts, mut touching) = (Vec::new(), false);
        while verdicts.len() < pairs.len()
            && matches!(verdicts.last(), None | Some(Verdict::Passed(_)))
        {
            let limit = if touching {
                self.link_limit
            } else {
                self.start_limit
            };
            match child.messages.recv_timeout(limit) {
                Ok(Message::Touching) => touching = true,
                Ok(Message::Passed) => {}
                Ok(Message::Done(verdict)) => {
                    verdicts.push(verdict);
                    touching = false;
                }
                Err(silence) => {
                    let cause = match silence {
                        RecvTimeoutError::Timeout => format!("it hung for {limit:?}"),
                        RecvTimeoutError::Disconnected => "its process crashed".to_owned(),
                    };
                    match touching {
                        true => verdicts.push(Verdict::Failed(cause)),
                        false => verdicts.resize(pairs.len(), Verdict::Untested(cause)),
                    }
                }
            }
        }
        verdicts
    }

    fn start(&self, request: &str) -> Result<Child, String> {
        let command = (self.child)(request).ok_or(installation::NO_COMMAND)?;
        Child::start(command).map_err(|cause| format!("its process does not start ({cause})"))
    }
}
