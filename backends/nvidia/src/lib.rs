//! NVIDIA GPUs and slices of them, through NVIDIA's driver.
