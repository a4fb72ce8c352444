//! What a program may not do during a capture. Each such call fails and invalidates it.

use std::cell::Cell;
use std::sync::Arc;

use super::CaptureMode;
use super::capture::{Capture, captures};
use crate::{Code, Context, Event, Result, Stream};

thread_local! {
    static MODE: Cell<CaptureMode> = const { Cell::new(CaptureMode::Global) };
}

/// Sets how strictly the calling thread is kept from unsafe calls.
pub fn exchange_capture_mode(mode: CaptureMode) -> CaptureMode {
    MODE.replace(mode)
}

/// Fails with `code`, and invalidates them, if there are captures that `forbid` the call.
fn refuse(code: Code, forbid: impl Fn(&Capture) -> bool) -> Result<()> {
    let Some(mut captures) = captures() else {
        return Ok(());
    };
    let mut result = Ok(());
    for capture in captures.iter_mut().filter(|capture| forbid(capture)) {
        result = Err(capture.invalidate(code));
    }
    result
}

/// For a call, such as an allocation, that a launch of the captured graph would not repeat.
pub fn check_unsafe_call() -> Result<()> {
    refuse(Code::CAPTURE_UNSUPPORTED, |capture| {
        match (MODE.get(), capture.mode) {
            (CaptureMode::Relaxed, _) | (_, CaptureMode::Relaxed) => false,
            (CaptureMode::Global, CaptureMode::Global) => true,
            _ => capture.thread == std::thread::current().id(),
        }
    })
}

impl Capture {
    /// Whether work in `legacy` would have to wait for a stream of this capture.
    pub(super) fn is_implied_by(&self, legacy: &Stream) -> bool {
        self.streams().any(|stream| {
            stream.options().blocking && Arc::ptr_eq(&stream.context, &legacy.context)
        })
    }
}

impl Stream {
    /// For a call that would run work in the stream, or ask about its work, and cannot be recorded.
    pub fn check_not_capturing(&self) -> Result<()> {
        if self.is_legacy() {
            return refuse(Code::CAPTURE_IMPLICIT, |capture| {
                capture.is_implied_by(self)
            });
        }
        let Some(mut captures) = captures() else {
            return Ok(());
        };
        match captures.iter_mut().find(|capture| capture.has(self)) {
            Some(capture) => {
                (capture.check()).and(Err(capture.invalidate(Code::CAPTURE_UNSUPPORTED)))
            }
            None => Ok(()),
        }
    }
}

impl Event {
    /// For a call that asks about the event's work.
    pub fn check_not_captured(&self) -> Result<()> {
        refuse(Code::CAPTURED_EVENT, |capture| capture.has_event(self))
    }
}

impl Context {
    /// For a call that waits for all the context's streams.
    pub fn check_not_capturing(self: &Arc<Self>) -> Result<()> {
        refuse(Code::CAPTURE_UNSUPPORTED, |capture| {
            let live = |stream: &Arc<Stream>| !stream.is_closed();
            (capture.streams()).any(|stream| live(stream) && Arc::ptr_eq(&stream.context, self))
        })
    }
}
