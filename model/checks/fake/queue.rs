//! Queues and events.

use std::any::Any;
use std::sync::{Arc, Condvar, Mutex, mpsc};

use troika_core::backend::{self, Bounds, Copy, Fill, Handle, HostCall, Launch};
use troika_core::{Code, Result};

use super::World;
use super::code::Function;

type Work = Box<dyn FnOnce(&World) + Send>;

/// Perhaps lets all other threads go first. Schedules seldom do so at just these points by themselves.
fn dawdle() {
    if crate::pick(&[true, false, false, false, false, false]) {
        std::thread::yield_now();
    }
}

#[derive(Default)]
pub(super) struct Progress {
    /// The pieces of work that were issued, and those that have finished.
    counts: Mutex<(u64, u64)>,
    changed: Condvar,
}

/// The moment when a queue has done so many pieces of work.
#[derive(Clone)]
pub(super) struct Point(Arc<Progress>, u64);

impl Point {
    pub fn end_of(progress: &Arc<Progress>) -> Self {
        Self(Arc::clone(progress), progress.counts.lock().unwrap().0)
    }

    fn is_reached(&self) -> bool {
        self.0.counts.lock().unwrap().1 >= self.1
    }

    pub fn wait(&self) {
        let counts = self.0.counts.lock().unwrap();
        drop(self.0.changed.wait_while(counts, |it| it.1 < self.1));
    }
}

pub(super) struct Queue {
    handle: Handle,
    backend: &'static str,
    work: mpsc::Sender<Work>,
    pub progress: Arc<Progress>,
}

impl Queue {
    /// Its thread ends once it is dropped, so a queue that leaks is reported as a deadlock.
    pub fn start(world: &Arc<World>, backend: &'static str) -> Self {
        let (work, inbox) = mpsc::channel::<Work>();
        let progress = Arc::<Progress>::default();
        let (world, shared) = (Arc::clone(world), Arc::clone(&progress));
        std::thread::spawn(move || {
            for work in inbox {
                dawdle();
                work(&world);
                shared.counts.lock().unwrap().1 += 1;
                shared.changed.notify_all();
            }
        });
        Self {
            handle: Handle::unique(),
            backend,
            work,
            progress,
        }
    }

    fn push(&self, work: impl FnOnce(&World) + Send + 'static) -> Result<()> {
        dawdle();
        let mut counts = self.progress.counts.lock().unwrap();
        counts.0 += 1;
        Code::UNKNOWN.unless(self.work.send(Box::new(work)).is_ok())
    }

    fn own<'a>(&self, event: &'a dyn backend::Event) -> &'a Event {
        let event: &Event = (event as &dyn Any).downcast_ref().unwrap();
        assert_eq!(event.backend, self.backend, "another back end's event");
        event
    }
}

impl backend::Queue for Queue {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn launch(&self, function: &dyn backend::Function, launch: &Launch<'_>) -> Result<()> {
        self.launch_part(function, launch, [0; 3], None)
    }

    fn launch_part(
        &self,
        function: &dyn backend::Function,
        launch: &Launch<'_>,
        first_block: [u32; 3],
        _bounds: Option<&Bounds>,
    ) -> Result<()> {
        let function: &Function = (function as &dyn Any).downcast_ref().unwrap();
        self.push(function.work(launch, first_block[0]))
    }

    fn copy(&self, &copy: &Copy) -> Result<()> {
        let Copy {
            from, to, extent, ..
        } = copy;
        self.push(move |world| {
            for row in 0..extent.height {
                let words = world.read(from.start + row * from.pitch, extent.width);
                world.write(to.start + row * to.pitch, extent.width, words);
            }
        })
    }

    fn fill(&self, _fill: &Fill) -> Result<()> {
        Err(Code::NOT_SUPPORTED.into())
    }

    fn call_host(&self, call: HostCall) -> Result<()> {
        let HostCall::Callback(callback) = call else {
            return Err(Code::NOT_SUPPORTED.into());
        };
        self.push(|_| callback(Ok(())))
    }

    fn record(&self, event: &dyn backend::Event) -> Result<()> {
        let end = Point::end_of(&self.progress);
        *self.own(event).point.lock().unwrap() = Some(end);
        Ok(())
    }

    fn wait(&self, event: &dyn backend::Event) -> Result<()> {
        let point = self.own(event).point();
        point.map_or(Ok(()), |point| self.push(move |_| point.wait()))
    }

    fn is_idle(&self) -> Result<bool> {
        Ok(Point::end_of(&self.progress).is_reached())
    }

    fn synchronize(&self) -> Result<()> {
        Point::end_of(&self.progress).wait();
        Ok(())
    }
}

pub(super) struct Event {
    handle: Handle,
    backend: &'static str,
    point: Mutex<Option<Point>>,
}

impl Event {
    pub fn new(backend: &'static str) -> Self {
        Self {
            handle: Handle::unique(),
            backend,
            point: Mutex::new(None),
        }
    }

    fn point(&self) -> Option<Point> {
        self.point.lock().unwrap().clone()
    }
}

impl backend::Event for Event {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn is_done(&self) -> Result<bool> {
        Ok(self.point().is_none_or(|it| it.is_reached()))
    }

    fn synchronize(&self) -> Result<()> {
        self.point().inspect(Point::wait);
        Ok(())
    }

    fn milliseconds_since(&self, _start: &dyn backend::Event) -> Result<f32> {
        Err(Code::NOT_SUPPORTED.into())
    }
}
