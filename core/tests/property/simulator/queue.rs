//! Simulated queues and events.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use troika_core::backend::{self, Bounds, Copy, Fill, Handle, HostCall, Launch, Trigger};
use troika_core::blas::Gemm;
use troika_core::{Code, Result};

use super::code::Function;
use super::work::{Run, Work, take_source};
use super::{Attempt, Point, World};

pub struct Queue {
    pub world: Arc<World>,
    pub handle: Handle,
    pub device: usize,
    pub index: usize,
}

impl Queue {
    fn issue(&self, work: Work) -> Result<()> {
        self.world.issue(self.index, work)
    }

    fn run(
        &self,
        function: &dyn backend::Function,
        launch: &Launch<'_>,
        bounds: Option<&Bounds>,
    ) -> Result<()> {
        let function: &Function = (function as &dyn Any).downcast_ref().unwrap();
        assert_eq!(function.device, self.device, "another device's function");
        Code::INVALID_VALUE.unless(!launch.shape.grid.contains(&0))?;
        self.world.attempt(Attempt::Launch, self.device)?;
        let run = Run {
            code: Arc::clone(&function.code),
            shape: launch.shape,
            params: launch.params.to_vec(),
            bounds: bounds.cloned(),
        };
        let mut world = self.world.0.lock();
        let previous = world.last_runs.insert(self.device, run.clone());
        world.coverage.count_run(&run, previous.as_ref());
        drop(world);
        self.issue(Work::Launch(run))
    }
}

impl backend::Queue for Queue {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn launch(&self, function: &dyn backend::Function, launch: &Launch<'_>) -> Result<()> {
        self.run(function, launch, None)
    }

    fn launch_within(
        &self,
        function: &dyn backend::Function,
        launch: &Launch<'_>,
        bounds: &Bounds,
    ) -> Result<()> {
        self.run(function, launch, Some(bounds))
    }

    fn copy(&self, copy: &Copy) -> Result<()> {
        self.world.attempt(Attempt::Copy, self.device)?;
        let taken = copy.from_pageable.then(|| take_source(copy));
        self.issue(Work::Copy(*copy, taken))?;
        match copy.to_pageable {
            true => self.synchronize(),
            false => Ok(()),
        }
    }

    fn fill(&self, fill: &Fill) -> Result<()> {
        let element = u64::from(fill.element_bytes);
        let is_aligned = (fill.to.start | fill.extent.width).is_multiple_of(element);
        assert!(is_aligned, "{fill:x?} is not of whole elements");
        self.world.attempt(Attempt::Copy, self.device)?;
        self.issue(Work::Fill(*fill))
    }

    fn gemm(&self, gemm: &Gemm) -> Result<()> {
        self.world.attempt(Attempt::Launch, self.device)?;
        self.issue(Work::Product(Box::new(*gemm)))
    }

    fn call_host(&self, call: HostCall) -> Result<()> {
        self.issue(Work::Call(call))
    }

    fn record(&self, event: &dyn backend::Event) -> Result<()> {
        let event = Event::of(event);
        assert_eq!(event.device, self.device, "another device's event");
        self.issue(Work::Record)?;
        *event.point.lock() = Some(self.world.end_of(self.index));
        Ok(())
    }

    fn wait(&self, event: &dyn backend::Event) -> Result<()> {
        let point = Event::of(event).point();
        point.map_or(Ok(()), |point| self.issue(Work::Wait(point)))
    }

    fn hold(&self) -> Result<Trigger> {
        let is_held = Arc::new(AtomicBool::new(true));
        self.issue(Work::Hold(Arc::clone(&is_held)))?;
        Ok(Trigger::new(move || is_held.store(false, SeqCst)))
    }

    fn is_idle(&self) -> Result<bool> {
        self.world.poll(self.world.end_of(self.index))
    }

    fn synchronize(&self) -> Result<()> {
        self.world.wait_for(self.world.end_of(self.index))
    }
}

pub struct Event {
    world: Arc<World>,
    handle: Handle,
    device: usize,
    point: Mutex<Option<Point>>,
}

impl Event {
    pub fn new(world: &Arc<World>, device: usize) -> Self {
        Self {
            world: Arc::clone(world),
            handle: Handle::unique(),
            device,
            point: Mutex::new(None),
        }
    }

    fn of(event: &dyn backend::Event) -> &Self {
        (event as &dyn Any).downcast_ref().unwrap()
    }

    fn point(&self) -> Option<Point> {
        *self.point.lock()
    }

    fn seconds(&self) -> Result<f64> {
        let (point, state) = (self.point(), self.world.0.lock());
        let point = point.ok_or(Code::INVALID_HANDLE)?;
        Code::NOT_READY.unless(state.has_reached(point))?;
        Ok(state.time_of(point))
    }
}

impl backend::Event for Event {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn is_done(&self) -> Result<bool> {
        self.point().map_or(Ok(true), |it| self.world.poll(it))
    }

    fn synchronize(&self) -> Result<()> {
        self.point().map_or(Ok(()), |it| self.world.wait_for(it))
    }

    fn milliseconds_since(&self, start: &dyn backend::Event) -> Result<f32> {
        let start = Self::of(start);
        Code::INVALID_HANDLE.unless(start.device == self.device)?;
        Ok(((self.seconds()? - start.seconds()?) * 1e3) as f32)
    }
}
