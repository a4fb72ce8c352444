//! Opens the devices that a list of specs names.
