//! Devices of several back ends, and host memory that all of them can use.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use troika_topology::DeviceId;

use crate::backend::{Context, ContextKind};
use crate::machine::Machine;
use crate::{Code, Result};

/// A context of our own on each back end. A registration ends with the context
/// that made it, and the program may reset any of its own.
#[derive(Default)]
pub(super) struct Anchors {
    contexts: Mutex<BTreeMap<&'static str, Arc<dyn Context>>>,
    /// The anchors that have registered each range, by its start.
    shared: Mutex<BTreeMap<u64, Vec<Arc<dyn Context>>>>,
}

impl Machine {
    /// The device's back end, if the process has several.
    pub fn mixed_backend(&self, device: DeviceId) -> Option<&'static str> {
        let backend = self.identity(device).backend;
        let mut all = self.devices().map(|other| self.identity(other).backend);
        all.any(|other| other != backend).then_some(backend)
    }

    /// A part on one back end could not use what only the other's addresses name,
    /// such as a module's variables.
    pub fn check_mergeable(&self) -> Result<()> {
        let home = self.identity(DeviceId::HOME);
        let mut all = self.devices().map(|device| self.identity(device));
        match all.find(|other| other.backend != home.backend) {
            None => Ok(()),
            Some(other) => Err(Code::NOT_SUPPORTED.because(format!(
                "{} and {} cannot be merged, since they are different kinds of device.\n\
                 Give --devices one kind, or run without --merge.",
                home.id, other.id
            ))),
        }
    }

    /// Lets the other back ends use memory that `owner` has made pinned or managed.
    pub fn share_host(&self, owner: DeviceId, range: Range<u64>) -> Result<()> {
        let Some(own) = self.mixed_backend(owner) else {
            return Ok(());
        };
        let shared = &self.transit.anchors.shared;
        let mut reached = vec![own];
        let result = self.devices().try_for_each(|device| {
            let identity = self.identity(device);
            if reached.contains(&identity.backend) {
                return Ok(());
            }
            reached.push(identity.backend);
            let anchor = self.anchor(device)?;
            let address = anchor.memory().register(range.clone(), 0)?;
            shared.lock().entry(range.start).or_default().push(anchor);
            if address == range.start {
                return Ok(());
            }
            Err(Code::NOT_SUPPORTED.because(format!(
                "{} cannot use host memory of {} at the host's address.\n\
                 Give --devices one kind of device.",
                identity.id,
                self.identity(owner).id
            )))
        });
        result.inspect_err(|_| self.unshare_host(range.start))
    }

    /// Undoes [`Self::share_host`], if it did anything, before the memory is freed.
    pub fn unshare_host(&self, start: u64) {
        let anchors = self.transit.anchors.shared.lock().remove(&start);
        for anchor in anchors.into_iter().flatten() {
            // It fails only after a fault, when the back end uses no memory any more.
            let _ = anchor.memory().unregister(start);
        }
    }

    /// Readies the device's back end for the others' host memory, before it has any
    /// stream: making a context can wait for one that is held.
    pub fn open_anchor(&self, device: DeviceId) -> Result<()> {
        let is_needed = self.mixed_backend(device).is_some();
        is_needed.then(|| self.anchor(device)).transpose().map(drop)
    }

    fn anchor(&self, device: DeviceId) -> Result<Arc<dyn Context>> {
        let (contexts, backend) = (
            &self.transit.anchors.contexts,
            self.identity(device).backend,
        );
        if let Some(anchor) = contexts.lock().get(backend) {
            return Ok(Arc::clone(anchor));
        }
        let opened = self.backend(device).open_context(ContextKind::Created)?;
        opened.activate()?;
        let mut contexts = contexts.lock();
        let anchor = contexts.entry(backend);
        Ok(Arc::clone(anchor.or_insert_with(|| Arc::clone(&opened))))
    }
}
