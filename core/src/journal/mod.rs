//! When each piece of work ran, and what it waited for.
//!
//! While a journal is kept, every queue is a [`Watched`] one. So it holds what the devices were
//! really given, whichever part of the runtime issued it.

mod clocks;
pub(crate) mod graph;
mod loops;
mod queue;
mod subject;
pub(crate) mod trace;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use troika_topology::DeviceId;

use self::clocks::{Anchors, Clocks};
use self::queue::{Frontier, Watched};
pub(crate) use self::subject::{Enclosure, Label, as_step, labelled};
use crate::backend::{Context, Queue};
use crate::demangled;
use crate::stopwatch::{Backlog, Stopwatch};

/// The spans that a report keeps of each end of a run.
pub(crate) const FEW: usize = 2500;

/// The same for a trace or a graph.
pub(crate) const MANY: usize = 250_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Kernel,
    Copy,
    Fill,
    Combine,
}

/// One launch, copy or fill in one queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Span {
    /// In the order of issue.
    pub id: u64,
    pub kind: Kind,
    #[serde(default)]
    pub name: Arc<str>,
    pub device: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<[u8; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    pub start: f64,
    pub seconds: f64,
    /// Spans in other queues.
    #[serde(default)]
    pub after: Vec<u64>,
    #[serde(skip)]
    pub queue: u64,
    /// The same for all the spans of one launch.
    #[serde(skip)]
    pub step: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Timeline {
    pub dropped_spans: u64,
    /// By id.
    pub spans: Vec<Span>,
}

/// The spans of one operation, whose times are still unknown.
struct Draft {
    spans: Vec<Span>,
    /// Events can be compared only within a context.
    context: usize,
}

pub(crate) struct Journal {
    kept: usize,
    /// Spans, queues and steps are all numbered from it.
    next_id: AtomicU64,
    /// What each event that was recorded comes after, by its address.
    marks: Mutex<FxHashMap<usize, Frontier>>,
    /// Devices are asked for times under this lock alone, so the pages can be read while one hangs.
    unread: Mutex<(Backlog<Draft>, Anchors)>,
    pages: Mutex<Pages>,
}

/// Finished spans, each with the clock that its start is counted on.
#[derive(Default)]
struct Pages {
    clocks: Clocks,
    first: Vec<(usize, Span)>,
    last: VecDeque<(usize, Span)>,
    count: u64,
}

impl Journal {
    /// Of a long run, it keeps this many spans at each end.
    pub fn new(kept: usize) -> Arc<Self> {
        Arc::new(Self {
            kept,
            next_id: AtomicU64::new(0),
            marks: Mutex::default(),
            unread: Mutex::default(),
            pages: Mutex::default(),
        })
    }

    pub fn watch(
        self: &Arc<Self>,
        queue: Arc<dyn Queue>,
        place: (DeviceId, &Arc<dyn Context>),
    ) -> Arc<dyn Queue> {
        Arc::new(Watched::new(self, queue, place))
    }

    pub fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    fn add(&self, draft: Draft, stopwatch: &Stopwatch) {
        let mut unread = self.unread.lock();
        if unread.0.push(draft, [stopwatch.clone()]) {
            drop(unread);
            self.read_finished();
        }
    }

    pub fn read_finished(&self) {
        let (backlog, anchors) = &mut *self.unread.lock();
        for (draft, stopwatches) in backlog.take_finished() {
            let stopwatch = &stopwatches[0];
            // Work that failed has no time.
            let read = |seconds| Some((anchors.read(draft.context, stopwatch)?, seconds));
            let Some(((clock, start), seconds)) = stopwatch.seconds().and_then(read) else {
                continue;
            };
            let mut pages = self.pages.lock();
            pages.clocks.align(clock, start, stopwatch.issued);
            for span in draft.spans {
                let span = Span {
                    start,
                    seconds,
                    ..span
                };
                pages.keep((clock, span), self.kept);
            }
        }
    }

    /// Lets go of the events that it keeps, since a context is about to end.
    pub fn stop_clocks(&self) {
        self.unread.lock().1.clear();
    }

    /// With at most `kept` spans of each end.
    pub fn timeline(&self, kept: usize) -> Timeline {
        let pages = self.pages.lock();
        let all = || pages.first.iter().chain(&pages.last);
        let middle = (pages.first.len() + pages.last.len()).saturating_sub(2 * kept);
        let on_host = |(clock, span): &(usize, Span)| Span {
            start: pages.clocks.on_host(*clock, span.start),
            ..span.clone()
        };
        let ends = all().take(kept).chain(all().skip(kept + middle));
        let mut spans: Vec<_> = ends.map(on_host).collect();
        let dropped_spans = pages.count - spans.len() as u64;
        drop(pages);

        spans.sort_by_key(|span| span.id);
        let mut names = FxHashMap::<Arc<str>, Arc<str>>::default();
        for Span { name, .. } in &mut spans {
            let readable = names.entry(Arc::clone(name));
            *name = Arc::clone(readable.or_insert_with(|| demangled(name).into()));
        }
        Timeline {
            dropped_spans,
            spans,
        }
    }
}

impl Pages {
    fn keep(&mut self, span: (usize, Span), kept: usize) {
        self.count += 1;
        if self.first.len() < kept {
            return self.first.push(span);
        }
        if self.last.len() == kept {
            self.last.pop_front();
        }
        self.last.push_back(span);
    }
}

impl Timeline {
    /// The index of the span with this id, unless it was dropped.
    pub fn find(&self, id: u64) -> Option<usize> {
        self.spans.binary_search_by_key(&id, |span| span.id).ok()
    }
}

#[cfg(test)]
impl Span {
    /// A kernel in a step of its own, in its device's only queue.
    pub fn example(id: u64, name: &str, device: u8, after: &[u64]) -> Self {
        Self {
            id,
            kind: Kind::Kernel,
            name: name.into(),
            device,
            link: None,
            bytes: None,
            start: id as f64,
            seconds: 0.5,
            after: after.to_vec(),
            queue: device.into(),
            step: id,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_both_its_ends() {
        let journal = Journal::new(3);
        for id in 0..100 {
            let span = Span::example(id, "_Z1fv", 0, &[]);
            journal.pages.lock().keep((0, span), 3);
        }

        for (kept, ids) in [(3, &[0, 1, 2, 97, 98, 99][..]), (1, &[0, 99])] {
            let timeline = journal.timeline(kept);
            let found: Vec<_> = timeline.spans.iter().map(|it| it.id).collect();
            assert_eq!(found, ids);
            assert_eq!(timeline.dropped_spans, 100 - ids.len() as u64);
            assert_eq!(&*timeline.spans[0].name, "f()");
        }
    }
}
