//! `libnvidia-ml.so.1`, which agrees with Troika's driver about the devices.
//!
//! Frameworks count and identify devices through NVML, so NVIDIA's own would show
//! them a GPU where the driver shows its slices. Identities come from a child
//! process ([`devices`]); sensors and the like come from NVIDIA's library ([`real`]).

mod api;
mod devices;
mod exports;
mod real;
mod status;
