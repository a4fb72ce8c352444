//! Every CUDA program that the tests run.

use crate::Program;

macro_rules! programs {
    ($($constant:ident = $name:literal from $source:literal $(with $flags:expr)?;)*) => {
        $(pub const $constant: Program = Program {
            name: $name,
            source: $source,
            flags: programs!(@flags $($flags)?),
        };)*
        pub const ALL: &[Program] = &[$($constant),*];
    };
    (@flags) => { &[] };
    (@flags $flags:expr) => { &$flags };
}

const SHARED: &str = "--cudart=shared";
const SECOND_OBJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/relocatable/other.cu");
const OPAQUE_OBJECT: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../benches/overheads/opaque.cu"
);
const PER_THREAD: &str = "--default-stream=per-thread";

programs! {
    GEMM = "gemm" from "examples/gemm.cu";
    NBODY = "nbody" from "examples/nbody.cu";
    STENCIL = "stencil" from "examples/stencil.cu";
    HALO_EXCHANGE = "halo_exchange" from "examples/halo_exchange.cu";
    GEMM_WITHOUT_PTX = "gemm_sm_90" from "examples/gemm.cu" with ["-gencode=arch=compute_90,code=sm_90"];

    RUNTIME_API = "runtime_api" from "tests/programs/runtime_api.cu";
    DRIVER_API = "driver_api" from "tests/programs/driver_api.cpp";
    BAD_CALLS = "bad_calls" from "tests/programs/bad_calls.cpp";
    PEERS = "peers" from "tests/programs/peers.cu";
    PEER_POINTERS = "peer_pointers" from "tests/programs/peer_pointers.cu";
    NO_PEER_ACCESS = "no_peer_access" from "tests/programs/no_peer_access.cu";
    ALLOCATORS = "allocators" from "tests/programs/allocators.cu";
    DEVICES = "devices" from "tests/programs/devices.cpp";
    GRAPHS = "graphs" from "tests/programs/graphs.cu";
    CAPTURED_CUBLAS = "captured_cublas" from "tests/programs/captured_cublas.cu";
    COPIES = "copies" from "tests/programs/copies.cu";
    LINKS = "links" from "benches/links.cu";
    PLACEMENT_BENCH = "placement_bench" from "benches/placement.cu" with ["-Xcompiler=-O2"];
    SUITE = "suite" from "benches/suite/main.cu";
    OVERHEADS = "overheads" from "benches/overheads/main.cu" with [OPAQUE_OBJECT];
    RACE = "race" from "tests/programs/race.cu";
    TRAP = "trap" from "tests/programs/trap.cu";
    AWAITED_TRAP = "awaited_trap" from "tests/programs/awaited_trap.cu";
    REFUSALS = "refusals" from "tests/programs/refusals.cpp";
    MERGED = "merged" from "tests/programs/merged.cu";
    POOLED = "pooled" from "tests/programs/pooled.cu" with ["-Xcompiler=-O2"];
    TRACTS = "tracts" from "tests/programs/tracts.cu";
    VERIFY = "verify" from "tests/programs/verify.cu";
    PLACEMENT = "placement" from "tests/programs/placement.cu";
    LIFETIME = "lifetime" from "tests/programs/lifetime.cu";
    ORDERING = "ordering" from "tests/programs/ordering.cu" with ["-Xcompiler=-O1"];
    ENDURANCE = "endurance" from "benches/endurance.cu";
    OBSERVED = "observed" from "tests/programs/observed.cu";
    SERVICES = "services" from "tests/programs/services.cpp";
    COOPERATION = "cooperation" from "tests/programs/cooperation.cu";
    LAUNCHING = "launching" from "tests/programs/launching.cu";
    MISHAPS = "mishaps" from "tests/programs/mishaps.cu";
    WARPS = "warps" from "tests/programs/warps.cu" with ["-arch=compute_80"];
    MANAGED_VARIABLES = "managed_variables" from "tests/programs/managed_variables.cu";
    RELOCATABLE = "relocatable" from "tests/programs/relocatable.cu" with ["-rdc=true", SECOND_OBJECT];
    NESTED_LAUNCH = "nested_launch" from "tests/programs/nested_launch.cu" with ["-rdc=true"];
    COMPILING = "compiling" from "tests/programs/compiling.cu";
    TEXTURES = "textures" from "tests/programs/textures.cu";
    TEXTURE_VECTORS = "texture_vectors" from "tests/programs/texture_vectors.cpp";
    STICKY = "sticky" from "tests/programs/sticky.cpp";
    FAULTS = "faults" from "tests/programs/faults.cu";
    CALLS = "calls" from "tests/programs/calls.cu";
    CALLS_FOR_DEBUGGING = "calls_debug" from "tests/programs/calls.cu" with ["-G"];
    DEVICE_RUNTIME = "device_runtime" from "tests/programs/device_runtime.cu";
    PRODUCTS = "products" from "tests/programs/products.cu" with ["-Xcompiler=-O1,-fcx-limited-range"];
    CUBLAS = "cublas" from "tests/programs/cublas.cu";
    EXPLAINED = "explained" from "tests/programs/explained.cu" with ["-lineinfo"];

    STATIC_LEGACY = "static_legacy" from "tests/programs/default_stream.cu";
    STATIC_PER_THREAD = "static_per_thread" from "tests/programs/default_stream.cu" with [PER_THREAD];
    SHARED_LEGACY = "shared_legacy" from "tests/programs/default_stream.cu" with [SHARED];
    SHARED_PER_THREAD = "shared_per_thread" from "tests/programs/default_stream.cu" with [SHARED, PER_THREAD];
}

/// A shared library, which is not among `ALL`.
pub const LIBRARY_WITHOUT_PTX: Program = Program {
    name: "libclosed.so",
    source: "tests/programs/closed.cu",
    flags: &[
        "-gencode=arch=compute_90,code=sm_90",
        "-shared",
        "-Xcompiler=-fPIC",
    ],
};

/// Those that use calls whose signatures CUDA 13 changed, and the benchmarks.
pub const ONLY_CUDA_13: &[Program] = &[
    BAD_CALLS,
    GRAPHS,
    CAPTURED_CUBLAS,
    COPIES,
    POOLED,
    LAUNCHING,
    ORDERING,
    SUITE,
    OVERHEADS,
];
