//! A device in the probe's child, and how to tell whether data reaches it unchanged.

use std::sync::Arc;

use troika_core::backend::{
    Backend, Context, ContextKind, Copy, Function, JitOptions, Launch, Queue, QueueOptions,
};
use troika_core::{Code, Extent, Image, LaunchShape, Result, Rows};

use super::Speeds;
use crate::measure;

pub(super) const BYTES: u64 = 8 << 20;
const THREADS: u32 = 256;

/// Kernels' loads and stores take another path through the hardware than copies do.
const KERNEL: &str = "
.version 6.0
.target sm_50
.address_size 64
.visible .entry move(.param .u64 from, .param .u64 to) {
    .reg .b32 %r<4>;
    .reg .b64 %rd<4>;
    mov.u32 %r0, %ctaid.x;
    mov.u32 %r1, %ntid.x;
    mov.u32 %r2, %tid.x;
    mad.lo.u32 %r3, %r0, %r1, %r2;
    mul.wide.u32 %rd0, %r3, 8;
    ld.param.u64 %rd1, [from];
    ld.param.u64 %rd2, [to];
    add.u64 %rd1, %rd1, %rd0;
    add.u64 %rd2, %rd2, %rd0;
    ld.global.u64 %rd3, [%rd1];
    st.global.u64 [%rd2], %rd3;
    ret;
}
\0";

/// Whether `carry` brings new data from the source of `from` to the target of `to`.
pub(super) fn carries(
    from: &End,
    to: &End,
    seed: u64,
    carry: impl FnOnce() -> Result<()>,
) -> Result<bool> {
    // Every word differs, from the others and from earlier rounds.
    let word = |index: u64| (seed << 32 | index).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let sent: Vec<u64> = (0..BYTES / 8).map(word).collect();
    let mut received = vec![0_u64; sent.len()];
    to.copy(received.as_ptr() as u64, to.target, BYTES)?;
    from.copy(sent.as_ptr() as u64, from.source, BYTES)?;
    carry()?;
    to.copy(to.target, received.as_mut_ptr() as u64, BYTES)?;
    Ok(received == sent)
}

/// A device with a context of its own, so that no pair sees what another enabled.
pub(super) struct End {
    pub id: String,
    queue: Arc<dyn Queue>,
    kernel: Arc<dyn Function>,
    pub context: Arc<dyn Context>,
    pub source: u64,
    pub target: u64,
    pinned: u64,
}

impl End {
    pub fn open(backend: &dyn Backend) -> Result<Self> {
        let context = backend.open_context(ContextKind::Created)?;
        context.activate()?;
        let module = context.load_module(&Image::owned(KERNEL.into()), JitOptions::default())?;
        let end = Self {
            id: backend.identity().id.clone(),
            queue: context.create_queue(QueueOptions::default())?,
            kernel: module.function("move")?,
            source: context.memory().allocate(BYTES)?,
            target: context.memory().allocate(BYTES)?,
            pinned: context.memory().allocate_host(BYTES, 0)?,
            context,
        };
        match carries(&end, &end, 0, || end.launch(end.source, end.target))? {
            true => Ok(end),
            false => Err(Code::UNKNOWN.because("its own memory does not verify")),
        }
    }

    pub fn copy(&self, from: u64, to: u64, bytes: u64) -> Result<()> {
        let [from, to] = [from, to].map(|start| Rows {
            start,
            pitch: bytes,
        });
        self.queue.copy(&Copy {
            from,
            to,
            extent: Extent::linear(bytes),
            from_pageable: false,
            to_pageable: false,
        })?;
        self.queue.synchronize()
    }

    pub fn launch(&self, from: u64, to: u64) -> Result<()> {
        let launch = Launch {
            shape: LaunchShape {
                grid: [(BYTES / 8) as u32 / THREADS, 1, 1],
                block: [THREADS, 1, 1],
            },
            shared_bytes: 0,
            attributes: &[],
            params: &[from, to].map(u64::to_ne_bytes).concat(),
        };
        self.queue.launch(&*self.kernel, &launch)?;
        self.queue.synchronize()
    }

    pub fn speeds(&self, peer: &Self) -> Result<Speeds> {
        let speed = |from, to| measure(BYTES, |bytes| self.copy(from, to, bytes));
        Ok(Speeds {
            to_peer: speed(self.source, peer.target)?,
            to_host: speed(self.source, self.pinned)?,
            from_host: speed(self.pinned, self.target)?,
        })
    }
}

impl Drop for End {
    fn drop(&mut self) {
        // A failure here changes no verdict.
        let memory = self.context.memory();
        let _ = [
            memory.free(self.source),
            memory.free(self.target),
            memory.free_host(self.pinned),
        ];
    }
}
