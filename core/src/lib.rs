//! The runtime: contexts, memory, streams, events, modules and the executor.
