//! Peer access: who may use whose memory, and how kernels reach it where the hardware cannot.

mod alone;
mod fill;
mod launch;
mod migrate;
mod product;
mod reach;
mod replica;
mod stillness;

use std::sync::Arc;

use troika_topology::DeviceId;

use crate::machine::Machine;
use crate::memory::DeviceSet;
use crate::{Code, Context, Result, backend};

impl Machine {
    /// Lets two contexts use each other's tracts for good, if their link is direct. Copies, fills and
    /// pools need that whatever the program has enabled, and nothing grants less than all of them.
    pub fn open_tracts(&self, [a, b]: [(DeviceId, &Arc<dyn backend::Context>); 2]) {
        for ((user, ours), (owner, theirs)) in [(a, b), (b, a)] {
            if user != owner && !self.has_virtual_memory(owner) && self.reaches(user, owner) {
                // The link has passed its probe, so this is a fault, which other calls report.
                let _ = ours.access_peer(&**theirs, true);
            }
        }
    }
}

impl Context {
    pub fn enable_peer_access(self: &Arc<Self>, peer: &Arc<Self>) -> Result<()> {
        self.active()?;
        peer.active()?;
        Code::PEER_ACCESS_UNSUPPORTED.unless(self.machine.can_access(self.device, peer.device))?;
        {
            let mut peers = self.peers.lock();
            Code::PEER_ACCESS_ALREADY_ENABLED
                .unless(!peers.iter().any(|p| Arc::ptr_eq(p, peer)))?;
            self.tell_hardware(peer, true)?;
            peers.push(Arc::clone(peer));
        }
        peer.admit(self);
        let allowed = (peer.heap.lock().as_mut()).map_or(Ok(()), |heap| heap.allow(self.device));
        allowed.inspect_err(|_| {
            // The first error is the one to report.
            let _ = self.tell_hardware(peer, false);
            self.leave(peer);
        })
    }

    pub fn disable_peer_access(&self, peer: &Arc<Self>) -> Result<()> {
        let is_enabled = self.peers.lock().iter().any(|it| Arc::ptr_eq(it, peer));
        Code::PEER_ACCESS_NOT_ENABLED.unless(is_enabled)?;
        // Kernels that were launched with access keep it. A fault is reported by other calls.
        let _ = self.wait_for_work();
        self.tell_hardware(peer, false)?;
        self.leave(peer);
        Ok(())
    }

    pub(crate) fn disable_all_peer_access(&self) {
        let peers = std::mem::take(&mut *self.peers.lock());
        peers.iter().for_each(|peer| self.leave(peer));
    }

    /// Its device keeps access to the peer's memory while another of its contexts has that.
    fn leave(&self, peer: &Arc<Self>) {
        self.peers.lock().retain(|known| !Arc::ptr_eq(known, peer));
        if let Some(heap) = &mut *peer.heap.lock()
            && !peer.users().has(self.device)
        {
            heap.forbid(self.device);
        }
    }

    /// Over a staged link the hardware's peer access is never touched.
    fn tell_hardware(&self, peer: &Self, enable: bool) -> Result<()> {
        if !self.machine.reaches(self.device, peer.device) {
            return Ok(());
        }
        if self.machine.has_virtual_memory(peer.device) {
            return self.native.access_peer(&*peer.native, enable);
        }
        match enable.then(|| self.native.access_peer(&*peer.native, true)) {
            Some(Err(error)) if error.code != Code::PEER_ACCESS_ALREADY_ENABLED => Err(error),
            _ => Ok(()),
        }
    }

    /// The devices whose kernels may use this context's own memory.
    pub(crate) fn users(&self) -> DeviceSet {
        let contexts = self.machine.active_contexts();
        let has_access = |other: &&Arc<Self>| {
            other
                .peers
                .lock()
                .iter()
                .any(|peer| std::ptr::eq(&**peer, self))
        };
        let others = contexts.iter().filter(has_access);
        others.fold(DeviceSet::only(self.device), |users, other| {
            users.with(other.device, true)
        })
    }
}
