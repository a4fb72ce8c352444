//! What a scenario makes its calls through: a context on each device, and one more try for each call.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use troika_core::backend::{JitOptions, QueueOptions};
use troika_core::{Context, Error, Image, Module, Result, Runtime, Stream};

use crate::simulator::{Doom, World};

pub enum Stop {
    /// A call failed, and again with nothing in its way.
    Refused(Error),
    Wrong(String),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

pub type Outcome<T = ()> = std::result::Result<T, Stop>;

pub struct Seat {
    pub context: Arc<Context>,
    pub stream: Arc<Stream>,
    /// `kernels.ptx`.
    pub module: Arc<Module>,
}

type Chore = Box<dyn FnOnce(&Runtime) -> Result<()>>;

pub struct Rig<'a> {
    pub runtime: &'a Runtime,
    pub world: &'a World,
    /// By ordinal.
    pub seats: Vec<Seat>,
    doom: Option<Doom>,
    /// Whether a launch or a product has given an error.
    pub has_refused_work: Cell<bool>,
    chores: RefCell<Vec<Chore>>,
}

pub fn load(context: &Arc<Context>, ptx: &str) -> Result<Arc<Module>> {
    let image = Image::owned(format!("{ptx}\0").into_bytes());
    context.load_module(image, JitOptions::default())
}

pub fn new_stream(context: &Arc<Context>) -> Result<Arc<Stream>> {
    context.create_stream(QueueOptions {
        blocking: false,
        priority: 0,
    })
}

impl<'a> Rig<'a> {
    pub fn open(runtime: &'a Runtime, world: &'a World, doom: Option<Doom>) -> Result<Self> {
        let seats = runtime.devices().iter().map(|device| {
            let context = device.primary_context()?;
            context.retain()?;
            Ok(Seat {
                stream: new_stream(&context)?,
                module: load(&context, include_str!("kernels.ptx"))?,
                context,
            })
        });
        Ok(Self {
            runtime,
            world,
            seats: seats.collect::<Result<_>>()?,
            doom,
            has_refused_work: Cell::new(false),
            chores: RefCell::default(),
        })
    }

    /// Ends the scenario's preparations, in which nothing fails.
    pub fn begin(&self) {
        self.world.doom(self.doom);
    }

    /// A call that fails must have done nothing that a second one would do twice, or fail for good.
    pub fn call<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        call().or_else(|error| {
            assert!(self.world.victim().is_some(), "for no reason: {error}");
            self.world.relent();
            call()
        })
    }

    /// The same for a launch or a product.
    pub fn work(&self, issue: impl Fn() -> Result<()>) -> Result<()> {
        self.call(|| issue().inspect_err(|_| self.has_refused_work.set(true)))
    }

    pub fn synchronize(&self) -> Result<()> {
        (self.seats.iter()).try_for_each(|seat| self.call(|| seat.context.synchronize()))
    }

    /// Leaves the freeing of what outlives the contexts for the end. The latest goes first.
    pub fn finally(&self, chore: impl FnOnce(&Runtime) -> Result<()> + 'static) {
        self.chores.borrow_mut().push(Box::new(chore));
    }

    pub fn close(self) -> Result<()> {
        self.world.relent();
        for seat in self.seats {
            Arc::clone(&seat.context).reset(|| drop(seat));
        }
        let mut chores = self.chores.into_inner().into_iter().rev();
        chores.try_for_each(|chore| chore(self.runtime))
    }
}
