//! Host code that is owed to someone who waits.

/// Runs its action when it is dropped, so that no error leaves a waiter held.
/// The action never blocks, and never calls a vendor's driver.
#[must_use = "dropping it runs the action"]
pub struct Trigger(Option<Box<dyn FnOnce() + Send>>);

impl Trigger {
    pub fn new(action: impl FnOnce() + Send + 'static) -> Self {
        Self(Some(Box::new(action)))
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}
