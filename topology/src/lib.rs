//! Device specs, links and routes.
