//! The contract between a compiled kernel and the code that runs it.
//!
//! The kernel runs a *fragment*: some lanes of one warp, all at the same point. A warp starts as one
//! fragment. When lanes must wait for other threads they are *parked*: their live registers go to a
//! frame, which is a [`Header`] followed by the registers, and the kernel returns. If other lanes of
//! the fragment can go on, it calls [`Context::split`] instead, and carries on with those.

use std::ffi::c_void;
use std::ops::Range;

pub use crate::ir::system_call::SystemCall;
pub use crate::lower::lanes::WARP;
pub use crate::lower::semantics::special::RESERVED_SHARED_BYTES;

/// Each word of [`Context::guard_table`] stands for the addresses that differ only in this many low bits.
pub const GUARD_GRANULE_BITS: u32 = 21;
/// Enough words for 48 bits of addresses.
pub const GUARD_WORDS: usize = 1 << (48 - GUARD_GRANULE_BITS);

/// A kernel may read this many bytes on each side of its shared memory, and ignore what it finds.
pub const SHARED_MARGIN: usize = 1024;

/// The symbol of the [`Entry`]. It is the same for every kernel, so equal code has equal text.
pub const ENTRY: &str = "troika_kernel";

/// Runs the fragment in the frame. The last argument has a bit for each lane of the warp that is
/// alive in another fragment.
pub type Entry = unsafe extern "C" fn(*const Context, *mut Header, u32) -> Status;

/// A checked kernel calls this before an access. It returns a byte that it refuses, or 0.
/// `lowest` and `highest` are among the addresses of the `lanes` that run, and `writes` is 0 or 1.
pub type Check = unsafe extern "C" fn(
    bounds: *const c_void,
    addresses: *const [u64; WARP],
    lanes: u32,
    lowest: u64,
    highest: u64,
    bytes: u32,
    writes: u32,
) -> u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Status {
    /// Every lane has exited or been split off.
    Finished,
    /// The header says which lanes wait, and where. The others have exited or been split off.
    Parked,
    Trapped,
    /// A call was through a pointer that is not to a function of that type.
    BadCall,
    /// A guarded access was not made. Its address is the first of [`Header::values`].
    Forbidden,
    /// [`Context::check`] refused a load. The byte is the first of [`Header::values`].
    StrayRead,
    /// The same for a store or an atomic operation.
    StrayWrite,
    /// Only some lanes of the warp came to a matrix instruction.
    PartialWarp,
}

/// What a warp can see of its launch. Addresses are host addresses.
#[repr(C)]
pub struct Context {
    pub params: u64,
    /// A table of the addresses of [`super::Lowered::variables`].
    pub variables: u64,
    pub shared: u64,
    pub shared_bytes: u64,
    /// The local memory of lane 0, which that of the other lanes follows.
    pub local: u64,
    /// A `[[u32; WARP]; 3]`: the x, y and z of `%tid` in each lane.
    pub tid: u64,
    /// For a guarded kernel: [`GUARD_WORDS`] words, in which `guard_bit` keeps it out of a granule.
    pub guard_table: u64,
    pub guard_bit: u64,
    /// The memory on which a cooperative launch counts arrivals at its barrier; 0 in any other.
    pub grid_workspace: u64,
    pub ntid: [u32; 3],
    pub ctaid: [u32; 3],
    pub nctaid: [u32; 3],
    pub warp: u32,
    pub dynamic_shared_bytes: u32,
    /// Takes a copy of the frame, as a parked fragment.
    pub split: unsafe extern "C" fn(*const Context, *const Header),
    /// Called for one lane at a time. Arguments that the function does not have are zero.
    pub system_call:
        unsafe extern "C" fn(*const Context, SystemCall, u32, u64, u64, u64, u64, u64) -> u64,
    /// Nanoseconds on a clock that never goes back.
    pub clock: extern "C" fn() -> u64,
    /// For the callbacks' own use.
    pub host: *const c_void,
    pub check: Check,
    /// For `check`'s own use.
    pub bounds: *const c_void,
    /// The size of each lane's local memory, with its stack.
    pub local_bytes: u64,
    pub textures: *mut super::texture::Call,
    /// Another number for each launch.
    pub grid_id: u64,
    pub multiprocessor: u32,
    pub multiprocessors: u32,
    /// The offset in shared memory of [`RESERVED_SHARED_BYTES`], which are zero when a block starts.
    pub reserved_shared: u32,
}

/// The start of a frame.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Header {
    /// An index into [`super::Lowered::points`].
    pub point: u32,
    pub lanes: u32,
    /// [`Wait::Barrier`]: its number.
    pub barrier: u32,
    /// [`Wait::Barrier`]: how many threads it waits for; 0 for all.
    pub threads: u32,
    /// [`Wait::Barrier`]: the lanes that vote true.
    pub votes: u32,
    /// Set before resuming. After a barrier, the numbers of true and false votes. After
    /// [`Wait::Warp`], the lanes that gave a value.
    pub answer: [u32; 2],
    unused: [u32; 9],
    /// [`Wait::Warp`]: the lanes that each lane waits for.
    pub members: [u32; WARP],
    /// [`Wait::Warp`]: each lane's value. Those of other fragments are filled in before resuming.
    pub values: [u64; WARP],
}

const _: () = assert!(
    size_of::<Header>() == 64 + 12 * WARP,
    "a frame is read as bytes, so it must have no padding"
);

/// What a parked fragment waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Wait {
    /// Nothing: the kernel's start, or a turn given up by a loop that polls memory.
    Turn,
    Barrier {
        /// False for `bar.arrive`, which is counted and goes straight on.
        waits: bool,
    },
    /// Other lanes of the warp, for a shuffle, vote or the like.
    Warp,
}

/// A place where a fragment can resume. Point 0 is the start of the kernel.
///
/// Two fragments of a warp at the same point can become one if their `uniform` bytes are equal: take
/// each lane's part of the `varying` ranges from its own frame.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Point {
    pub wait: Wait,
    /// False if the code after it never reads [`Header::answer`].
    pub takes_answer: bool,
    /// Bytes of the frame that hold one value for all lanes.
    pub uniform: Vec<Range<usize>>,
    /// Bytes of the frame that hold [`WARP`] values of equal size.
    pub varying: Vec<Range<usize>>,
}
