//! A queue: a thread that does its commands in order.

use std::sync::Arc;
use std::time::Instant;

use troika_common::progress::{Health, Progress, Worker};
use troika_core::backend::{self, Bounds, Copy, Fill, Handle, HostCall, Launch, WordOperation};
use troika_core::blas::Gemm;
use troika_core::{Code, Result, Rows};
use troika_kernel::output;

use crate::code::Function;
use crate::cores::Cores;
use crate::delay::Delays;
use crate::event::{Event, Stamp};
use crate::launch::Prepared;
use crate::{blas, memory};

enum Command {
    Launch(Prepared),
    /// With the bytes that its source points to, if they are ours.
    Copy(Copy, Option<Vec<u8>>),
    Fill(Fill),
    Gemm(Box<Gemm>),
    Word(WordOperation),
    Host(HostCall),
    /// With whether its event is timed.
    Signal(Stamp, bool),
    Wait(Stamp),
}

impl Command {
    /// After a fault no work is done, but whoever waits for the queue is still released.
    fn run(self, cores: &Cores, health: &Health) -> Result<()> {
        if matches!(self, Self::Host(_)) {
            output::flush();
        }
        match self {
            Self::Signal(..) => {}
            Self::Host(HostCall::Callback(callback)) => callback(health.check()),
            _ if health.check().is_err() => {}
            Self::Wait(stamp) => drop(stamp.wait().clone()?),
            Self::Launch(launch) => launch.run(cores)?,
            // SAFETY: the back-end contract has the caller check both ends and keep them.
            Self::Copy(copy, _source) => unsafe { memory::copy(&copy) },
            // SAFETY: likewise.
            Self::Fill(fill) => unsafe { memory::fill(&fill) },
            // SAFETY: likewise.
            Self::Gemm(gemm) => cores.with_pool(|pool| unsafe { blas::run(pool, &gemm) })?,
            // SAFETY: likewise.
            Self::Word(operation) => unsafe { crate::word::operate(&operation, health) },
            // SAFETY: the program vouches for its function and argument.
            Self::Host(HostCall::Function(function, data)) => unsafe { function(data as *mut _) },
        }
        Ok(())
    }
}

pub(crate) struct Queue {
    handle: Handle,
    worker: Worker<Command>,
    progress: Arc<Progress>,
    health: Arc<Health>,
}

impl Queue {
    /// The thread ends when the queue is dropped and its commands are done.
    pub fn start(
        cores: &Arc<Cores>,
        health: &Arc<Health>,
        progress: &Arc<Progress>,
    ) -> Result<Self> {
        let shared = (Arc::clone(cores), Arc::clone(health), Arc::clone(progress));
        let mut delays = Delays::for_new_queue()?;
        let work = move |command: Command| {
            let (cores, health, progress) = &shared;
            if let Some(delays) = &mut delays {
                delays.pause(matches!(command, Command::Signal(_, true)));
            }
            let reached = match &command {
                Command::Signal(stamp, _) => Some(Arc::clone(stamp)),
                _ => None,
            };
            health.watch(|| command.run(cores, health));
            // Whoever sees an event done must find its stream that far, and the reverse.
            progress.finish(|| {
                if let Some(stamp) = reached {
                    stamp.get_or_init(|| health.check().map(|()| Instant::now()));
                }
            });
        };
        Ok(Self {
            handle: Handle::unique(),
            worker: Worker::start(work)?,
            progress: Arc::clone(progress),
            health: Arc::clone(health),
        })
    }

    fn push(&self, command: Command) -> Result<()> {
        self.health.check()?;
        self.progress.submit();
        self.worker.send(command)
    }
}

impl backend::Queue for Queue {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn launch(&self, function: &dyn backend::Function, launch: &Launch<'_>) -> Result<()> {
        self.push(Command::Launch(Function::of(function)?.prepare(launch)?))
    }

    fn launch_within(
        &self,
        function: &dyn backend::Function,
        launch: &Launch<'_>,
        bounds: &Bounds,
    ) -> Result<()> {
        self.launch_part(function, launch, [0; 3], Some(bounds))
    }

    fn launch_part(
        &self,
        function: &dyn backend::Function,
        launch: &Launch<'_>,
        first_block: [u32; 3],
        bounds: Option<&Bounds>,
    ) -> Result<()> {
        let prepared = Function::of(function)?.prepare(launch)?;
        self.push(Command::Launch(prepared.into_part(first_block, bounds)))
    }

    fn copy(&self, copy: &Copy) -> Result<()> {
        if copy.to_pageable {
            self.push(Command::Copy(*copy, None))?;
            return self.synchronize();
        }
        if !copy.from_pageable {
            return self.push(Command::Copy(*copy, None));
        }
        let (length, mut bytes) = (copy.extent.bytes() as usize, Vec::new());
        Code::OUT_OF_MEMORY.unless(bytes.try_reserve_exact(length).is_ok())?;
        bytes.resize(length, 0);
        let kept = Rows {
            start: bytes.as_mut_ptr() as u64,
            pitch: copy.extent.width,
        };
        // SAFETY: the program vouches for its source, and `bytes` holds the extent.
        unsafe { memory::copy(&Copy { to: kept, ..*copy }) };
        self.push(Command::Copy(
            Copy {
                from: kept,
                ..*copy
            },
            Some(bytes),
        ))
    }

    fn fill(&self, fill: &Fill) -> Result<()> {
        self.push(Command::Fill(*fill))
    }

    fn gemm(&self, gemm: &Gemm) -> Result<()> {
        self.push(Command::Gemm(Box::new(*gemm)))
    }

    fn operate(&self, operations: &[WordOperation]) -> Result<()> {
        operations
            .iter()
            .try_for_each(|it| self.push(Command::Word(*it)))
    }

    fn call_host(&self, call: HostCall) -> Result<()> {
        self.push(Command::Host(call))
    }

    fn record(&self, event: &dyn backend::Event) -> Result<()> {
        let (event, stamp) = (Event::of(event)?, Stamp::default());
        self.push(Command::Signal(Arc::clone(&stamp), event.is_timed))?;
        event.replace(stamp);
        Ok(())
    }

    fn wait(&self, event: &dyn backend::Event) -> Result<()> {
        match Event::of(event)?.latest() {
            Some(stamp) if stamp.get().is_none_or(Result::is_err) => {
                self.push(Command::Wait(stamp))
            }
            _ => self.health.check(),
        }
    }

    fn is_idle(&self) -> Result<bool> {
        let idle = self.progress.is_idle();
        if idle {
            output::flush();
        }
        self.health.check().map(|()| idle)
    }

    fn synchronize(&self) -> Result<()> {
        self.progress.wait();
        output::flush();
        self.health.check()
    }
}
