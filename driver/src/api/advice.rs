//! Advice on managed memory, prefetches, and the attributes of a range.
//!
//! NVIDIA's driver judges and acts on what is said in its contexts. Elsewhere managed memory never
//! moves, and the calls are only checked. Either way we remember them, in the program's ordinals.

use std::sync::{Arc, LazyLock};

use troika_core::{Advice, AdviceBook, Code, Effect, Residence, Result, Stream};

use super::init::runtime;
use crate::args::{Out, array};
use crate::{current, forward};

static BOOK: LazyLock<AdviceBook> = LazyLock::new(AdviceBook::default);

/// `CUmemLocationType`.
const DEVICE: u32 = 1;
const HOST: u32 = 2;
const HOST_NUMA: u32 = 3;
const HOST_NUMA_CURRENT: u32 = 4;

const DEVICE_CPU: i32 = -1;
const DEVICE_INVALID: i32 = -2;

/// A `CUmemLocation`, as it is passed by value.
fn location(kind: u32, id: i32) -> u64 {
    u64::from(id.cast_unsigned()) << 32 | u64::from(kind)
}

fn location_of_ordinal(device: i32) -> u64 {
    location(if device == DEVICE_CPU { HOST } else { DEVICE }, device)
}

fn residence(location: u64) -> Result<Residence> {
    let (kind, id) = (location as u32, (location >> 32) as i32);
    let has_node =
        || id == 0 || std::path::Path::new(&format!("/sys/devices/system/node/node{id}")).exists();
    match kind {
        DEVICE => runtime()?.device(id).map(|_| Residence::Device(id)),
        HOST => Ok(Residence::Host),
        HOST_NUMA if has_node() => Ok(Residence::HostNode(id)),
        HOST_NUMA_CURRENT => Ok(Residence::HostNode(current_node())),
        _ => Err(Code::INVALID_VALUE.into()),
    }
}

fn current_node() -> i32 {
    let mut node = 0u32;
    // SAFETY: the kernel writes one `unsigned`, and skips the null pointers.
    unsafe { libc::syscall(libc::SYS_getcpu, 0usize, &raw mut node, 0usize) };
    node.cast_signed()
}

/// The location in NVIDIA's terms, to which a device of ours that is not its own is the host.
fn for_vendor(place: Residence) -> Result<u64> {
    Ok(match place {
        Residence::Host => location(HOST, 0),
        Residence::HostNode(node) => location(HOST_NUMA, node),
        Residence::Device(ordinal) => match runtime()?.device(ordinal)?.vendor() {
            Some(vendor) => location(DEVICE, vendor.ordinal()),
            None => location(HOST, 0),
        },
    })
}

/// Has `tell_vendor` pass the advice on if there is a vendor to hear it, and remembers it.
fn give(
    advice: Advice,
    start: u64,
    bytes: u64,
    tell_vendor: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let range = runtime()?.managed_range(start, bytes);
    if !forward::is_possible()? {
        return range.map(|range| BOOK.note(&range, advice));
    }
    tell_vendor()?;
    // A GPU may take advice on pageable memory too, but answers no questions about it.
    range.iter().for_each(|range| BOOK.note(range, advice));
    Ok(())
}

pub(crate) fn advise_ordinal(start: u64, bytes: u64, kind: u32, device: i32) -> Result<()> {
    advise(start, bytes, kind, location_of_ordinal(device))
}

pub(crate) fn advise(start: u64, bytes: u64, kind: u32, location: u64) -> Result<()> {
    // Advice that needs no place still wants a type of place.
    Code::INVALID_VALUE.unless((DEVICE..=HOST_NUMA_CURRENT).contains(&(location as u32)))?;
    let place = match kind {
        3 | 5 | 6 => residence(location).map_err(|_| Code::INVALID_VALUE)?,
        _ => Residence::Host,
    };
    let advice = match (kind, place) {
        (1 | 2, _) => Advice::ReadMostly(kind == 1),
        (3 | 4, _) => Advice::Prefer((kind == 3).then_some(place)),
        (5 | 6, Residence::Host | Residence::Device(_)) => Advice::AccessedBy(place, kind == 5),
        _ => return Err(Code::INVALID_VALUE.into()),
    };
    let words = [start, bytes, kind.into(), for_vendor(place)?];
    // SAFETY: no argument is read through.
    give(advice, start, bytes, || unsafe {
        forward::by_name("cuMemAdvise_v2", &words)
    })
}

/// Calls NVIDIA's `symbol` with `words`, followed by the stream.
///
/// # Safety
///
/// Those must be valid arguments for it.
unsafe fn in_vendor_stream(symbol: &str, words: &[u64], stream: &Stream) -> Result<()> {
    let words = [words, &[stream.handle().0 as u64]].concat();
    // SAFETY: the caller's promise.
    stream.forward(Effect::Memory, || unsafe {
        forward::by_name_in(Some(stream.context()), symbol, &words)
    })?
}

pub(crate) fn prefetch_ordinal(
    start: u64,
    bytes: u64,
    device: i32,
    stream: Arc<Stream>,
) -> Result<()> {
    prefetch(start, bytes, location_of_ordinal(device), 0, stream)
}

pub(crate) fn prefetch(
    start: u64,
    bytes: u64,
    location: u64,
    flags: u32,
    stream: Arc<Stream>,
) -> Result<()> {
    Code::INVALID_VALUE.unless(flags == 0)?;
    let place = residence(location)?;
    let words = [start, bytes, for_vendor(place)?, 0];
    // SAFETY: no argument is read through.
    let tell_vendor = || unsafe { in_vendor_stream("cuMemPrefetchAsync_v2", &words, &stream) };
    give(Advice::Prefetch(place), start, bytes, tell_vendor)
}

/// The starts and sizes of a batch.
///
/// # Safety
///
/// Both arrays must have `count` items.
unsafe fn ranges(
    starts: u64,
    sizes: u64,
    count: usize,
    flags: u64,
    stream: &Stream,
) -> Result<Vec<(u64, u64)>> {
    Code::INVALID_VALUE.unless(flags == 0 && count > 0 && !stream.is_legacy())?;
    // SAFETY: the caller's promise.
    let (starts, sizes) = unsafe { (array::<u64>(starts, count)?, array::<u64>(sizes, count)?) };
    let ranges: Vec<_> = starts.iter().copied().zip(sizes.iter().copied()).collect();
    if !forward::is_possible()? {
        for &(start, bytes) in &ranges {
            runtime()?.managed_range(start, bytes)?;
        }
    }
    Ok(ranges)
}

/// Discarded memory may hold anything, so with no vendor it keeps its contents.
pub(crate) unsafe fn discard(
    starts: u64,
    sizes: u64,
    count: usize,
    flags: u64,
    stream: Arc<Stream>,
) -> Result<()> {
    // SAFETY: both arrays have `count` items.
    unsafe {
        ranges(starts, sizes, count, flags, &stream)?;
        if forward::is_possible()? {
            in_vendor_stream(
                "cuMemDiscardBatchAsync",
                &[starts, sizes, count as u64, flags],
                &stream,
            )?;
        }
    }
    Ok(())
}

#[expect(clippy::too_many_arguments, reason = "the C signature")]
pub(crate) unsafe fn prefetch_batch(
    starts: u64,
    sizes: u64,
    count: usize,
    locations: u64,
    firsts: u64,
    location_count: usize,
    flags: u64,
    stream: Arc<Stream>,
) -> Result<()> {
    // SAFETY: each array has its count of items.
    let (ranges, locations, firsts) = unsafe {
        (
            ranges(starts, sizes, count, flags, &stream)?,
            array::<[u32; 2]>(locations, location_count)?,
            array::<usize>(firsts, location_count)?,
        )
    };
    let run_of = super::batch::runs(firsts, count)?;
    let locations = Vec::from_iter(
        locations
            .iter()
            .map(|&[kind, id]| location(kind, id.cast_signed())),
    );
    locations
        .iter()
        .try_for_each(|it| residence(*it).map(drop))?;
    for (index, (start, bytes)) in ranges.into_iter().enumerate() {
        let location = locations[run_of(index)];
        prefetch(start, bytes, location, 0, Arc::clone(&stream))?;
    }
    Ok(())
}

/// With no vendor, the host and every device can use managed memory whatever it is attached to.
pub(crate) fn attach(stream: Arc<Stream>, start: u64, bytes: u64, flags: u32) -> Result<()> {
    const GLOBAL: u32 = 1;
    const HOST_ONLY: u32 = 2;
    const SINGLE: u32 = 4;
    Code::INVALID_VALUE
        .unless(matches!(flags, GLOBAL | HOST_ONLY) || flags == SINGLE && !stream.is_legacy())?;
    if forward::is_possible()? {
        let words = [stream.handle().0 as u64, start, bytes, flags.into()];
        // SAFETY: no argument is read through.
        return stream.forward(Effect::Memory, || unsafe {
            forward::by_name("cuStreamAttachMemAsync", &words)
        })?;
    }
    stream.check_not_capturing()?;
    runtime()?.managed_range(start, 1)?;
    let whole = runtime()?.allocation(start).ok_or(Code::INVALID_VALUE)?;
    Code::INVALID_VALUE.unless(start == whole.range.start && (bytes == 0 || bytes == whole.bytes()))
}

fn ordinal_of(place: Option<Residence>) -> i32 {
    match place {
        Some(Residence::Device(ordinal)) => ordinal,
        Some(_) => DEVICE_CPU,
        None => DEVICE_INVALID,
    }
}

fn kind_and_id(place: Option<Residence>) -> [i32; 2] {
    match place {
        Some(Residence::Device(ordinal)) => [DEVICE as i32, ordinal],
        Some(Residence::Host) => [HOST as i32, DEVICE_CPU],
        Some(Residence::HostNode(node)) => [HOST_NUMA as i32, node],
        None => [0, DEVICE_INVALID],
    }
}

pub(crate) unsafe fn attribute(
    out: Out<i32>,
    room: usize,
    attribute: u32,
    start: u64,
    bytes: u64,
) -> Result<()> {
    const ACCESSED_BY: u32 = 3;
    let advised = BOOK.read(&runtime()?.managed_range(start, bytes)?);
    Code::INVALID_VALUE
        .unless(room == 4 || attribute == ACCESSED_BY && room > 0 && room.is_multiple_of(4))?;
    let value = match attribute {
        1 => advised.read_mostly.into(),
        2 => ordinal_of(advised.preferred),
        ACCESSED_BY => {
            let places = advised
                .accessed_by
                .into_iter()
                .map(Some)
                .chain(std::iter::repeat(None));
            // SAFETY: the buffer has `room` bytes.
            unsafe { out.put_all(room / 4, places.map(ordinal_of)) };
            return Ok(());
        }
        4 => ordinal_of(advised.last_prefetch),
        5 | 6 => kind_and_id(advised.preferred)[attribute as usize - 5],
        7 | 8 => kind_and_id(advised.last_prefetch)[attribute as usize - 7],
        _ => return Err(Code::INVALID_VALUE.into()),
    };
    out.put(value)
}

pub(crate) unsafe fn attributes(
    outs: u64,
    rooms: u64,
    kinds: u64,
    count: usize,
    start: u64,
    bytes: u64,
) -> Result<()> {
    Code::INVALID_VALUE.unless(count > 0)?;
    // SAFETY: each array has `count` items, and each buffer the size given.
    unsafe {
        let buffers = array::<u64>(outs, count)?
            .iter()
            .zip(array::<usize>(rooms, count)?);
        for ((&out, &room), &kind) in buffers.zip(array::<u32>(kinds, count)?) {
            attribute(
                crate::args::Arg::decode(out, current::DefaultStream::Legacy)?,
                room,
                kind,
                start,
                bytes,
            )?;
        }
    }
    Ok(())
}
