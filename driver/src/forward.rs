//! Passes calls that we do not model to NVIDIA's driver, in its own terms.

use std::sync::{Arc, OnceLock};

use troika_core::backend::{Handle, Vendor};
use troika_core::{Code, Context, Effect, Error, Function, Result, Source, Stream};

use crate::api::init::runtime;
use crate::api::texture::array::{ARRAYS, MIPMAPS};
use crate::args::{Arg, Out, array};
use crate::current::{self, DefaultStream};
use crate::handles::{CONTEXTS, EVENTS, FUNCTIONS, MODULES, STREAMS};

/// No entry point takes more.
const MAX_ARGUMENTS: usize = 16;
/// `CU_MEM_LOCATION_TYPE_DEVICE`.
const LOCATION_DEVICE: u32 = 1;

pub(crate) struct Forward {
    symbol: &'static str,
    /// A letter for each argument, as `entry-points/README.md` explains.
    arguments: &'static [u8],
    /// What it does in its stream, if it adds work to one.
    effect: Option<Effect>,
    only_plain: bool,
    address: OnceLock<Option<usize>>,
}

impl Forward {
    pub const fn new(
        symbol: &'static str,
        arguments: &'static [u8],
        effect: Option<Effect>,
        only_plain: bool,
    ) -> Self {
        Self {
            symbol,
            arguments,
            effect,
            only_plain,
            address: OnceLock::new(),
        }
    }

    /// # Safety
    ///
    /// `words` must be valid arguments for the entry point, which reads through them.
    pub unsafe fn run(&self, words: &[u64], mode: DefaultStream) -> Result<()> {
        let context = self.context(words, mode);
        let address = self.address(context.as_deref())?;
        let mut translated = Translated::default();
        // SAFETY: the caller's promise.
        unsafe { translated.fill(self.arguments, words, mode)? };
        let call = || {
            // SAFETY: the same arguments, in the vendor's terms.
            let call = || unsafe { call(self.symbol, address, &translated.words) };
            match &context {
                Some(context) if !is_possible()? => {
                    context.bind(true)?;
                    call().and(context.bind(false))
                }
                _ => call(),
            }
        };
        let Some(effect) = self.effect else {
            return call();
        };
        match &translated.stream {
            Some(stream) => stream.forward(effect, call)?,
            // The legacy stream is where the call works, and it follows a per-thread one.
            None => current::context()?.legacy_stream()?.forward(effect, call)?,
        }
    }

    pub fn is_possible(&self, words: &[u64], mode: DefaultStream) -> Result<bool> {
        if self.only_plain {
            return Ok(runtime()?.is_plain());
        }
        Ok(vendor_of(self.context(words, mode).as_deref())?.is_some())
    }

    /// The context whose back end must serve the call: its stream's, else the current one.
    /// A call that names a device has none, and its translation checks that device.
    fn context(&self, words: &[u64], mode: DefaultStream) -> Option<Arc<Context>> {
        if self.arguments.contains(&b'd') {
            return None;
        }
        match self.arguments.iter().position(|&letter| letter == b's') {
            Some(index) => current::stream(Handle(words[index] as usize), mode)
                .map(|stream| Arc::clone(stream.context())),
            None => current::context(),
        }
        .ok()
    }

    fn address(&self, context: Option<&Context>) -> Result<usize> {
        let vendor = vendor_of(context)?.ok_or_else(|| only_on_nvidia(self.symbol))?;
        let address = self.address.get_or_init(|| vendor.symbol(self.symbol));
        let address = address.ok_or_else(|| not_supported(self.symbol))?;
        if self.only_plain && !runtime()?.is_plain() {
            return Err(Code::NOT_SUPPORTED.because(format!(
                "{} works only on whole GPUs that are unmerged and directly linked, so far.\nUse --devices nvidia:0.",
                self.symbol
            )));
        }
        Ok(address)
    }
}

/// Calls an entry point whose arguments need no translation, or have had it.
///
/// # Safety
///
/// `words` must be valid arguments for it.
pub(crate) unsafe fn by_name(symbol: &str, words: &[u64]) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { by_name_in(current::context().ok().as_deref(), symbol, words) }
}

/// The same for the vendor of `context`, or with `None` for any vendor.
///
/// # Safety
///
/// `words` must be valid arguments for the entry point.
pub(crate) unsafe fn by_name_in(
    context: Option<&Context>,
    symbol: &str,
    words: &[u64],
) -> Result<()> {
    let vendor = vendor_of(context)?.ok_or_else(|| only_on_nvidia(symbol))?;
    let address = vendor.symbol(symbol).ok_or_else(|| not_supported(symbol))?;
    // SAFETY: the caller's promise.
    unsafe { call(symbol, address, words) }
}

/// Whether the current context has a vendor's driver under it, or with no context any device.
pub(crate) fn is_possible() -> Result<bool> {
    Ok(vendor_of(current::context().ok().as_deref())?.is_some())
}

/// Refuses a range that leaves its allocation, which in our heaps the vendor's driver cannot see.
pub(crate) fn check_range(start: u64, bytes: u64) -> Result<()> {
    let runtime = runtime()?;
    Code::INVALID_VALUE.unless(match runtime.allocation(start) {
        // The program's mappings may adjoin.
        Some(found) => bytes <= found.range.end - start || matches!(found.source, Source::Mapped),
        None => bytes == 0 || !runtime.is_vacant(start),
    })
}

/// Whether any device has a vendor's driver under it.
pub(crate) fn has_vendor() -> bool {
    matches!(vendor_of(None), Ok(Some(_)))
}

pub(crate) fn only_on_nvidia(what: &str) -> Error {
    match vendor_of(None) {
        Ok(Some(_)) => Code::NOT_SUPPORTED.because(format!(
            "{what} is supported only on NVIDIA's devices, and was called for another.\n\
             Make an NVIDIA device current, and give the call that device's objects."
        )),
        _ => not_supported(what),
    }
}

pub(crate) fn not_supported(what: &str) -> Error {
    let (place, way_out) = match is_possible() {
        Ok(true) => ("", "Run this program without Troika."),
        _ => (
            " on these devices",
            "Try --devices nvidia, or run this program without Troika.",
        ),
    };
    Code::NOT_SUPPORTED.because(format!("{what} is not supported{place} yet.\n{way_out}"))
}

fn vendor_of(context: Option<&Context>) -> Result<Option<&'static dyn Vendor>> {
    let runtime = runtime()?;
    Ok(match context {
        Some(context) => runtime.device(context.ordinal())?.vendor(),
        None => runtime.devices().iter().find_map(|device| device.vendor()),
    })
}

/// Whether `word` names an object of a back end with no vendor. A vendor would read through it.
fn is_handle_of_ours(word: u64) -> bool {
    let handle = Handle(word as usize);
    // Such handles lie above every address, which spares nearly all words the search.
    if word >> 56 == 0 {
        return false;
    }
    if ARRAYS.find(handle).is_some() || MIPMAPS.find(handle).is_some() {
        return true;
    }
    let context = (CONTEXTS.find(handle))
        .or_else(|| STREAMS.find(handle).map(|it| Arc::clone(it.context())))
        .or_else(|| EVENTS.find(handle).map(|it| Arc::clone(it.context())))
        .or_else(|| MODULES.find(handle).map(|it| Arc::clone(it.context())))
        .or_else(|| FUNCTIONS.find(handle).map(|it| Arc::clone(it.context())));
    context.is_some_and(|context| matches!(vendor_of(Some(&context)), Ok(None)))
}

/// # Safety
///
/// `address` must be an entry point that takes `words`, all integers or pointers.
unsafe fn call(symbol: &str, address: usize, words: &[u64]) -> Result<()> {
    if words.iter().copied().any(is_handle_of_ours) {
        return Err(only_on_nvidia(symbol));
    }
    type W = u64;
    type Widest = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W) -> u32;
    let mut all = [0; MAX_ARGUMENTS];
    all[..words.len()].copy_from_slice(words);
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = all;
    // SAFETY: in the C ABI the caller removes the arguments, so extra ones do no harm.
    let code = unsafe {
        std::mem::transmute::<usize, Widest>(address)(
            a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p,
        )
    };
    Code(code).unless(code == 0)
}

#[derive(Default)]
struct Translated {
    words: [u64; MAX_ARGUMENTS],
    stream: Option<Arc<Stream>>,
    /// Translated copies of the structures that `words` point to.
    structures: Vec<Vec<u64>>,
}

impl Translated {
    /// # Safety
    ///
    /// Each word must be what its letter says, since pointers are read through.
    unsafe fn fill(&mut self, letters: &[u8], words: &[u64], mode: DefaultStream) -> Result<()> {
        for (index, (&letter, &word)) in letters.iter().zip(words).enumerate() {
            // SAFETY: the caller's promise; the sizes and offsets are those of `cuda.h`, in words.
            self.words[index] = unsafe {
                match letter {
                    b's' => {
                        let stream = current::stream(Handle(word as usize), mode)?;
                        self.stream.insert(stream).handle().0 as u64
                    }
                    b'f' => <Arc<Function>>::decode(word, mode)?.handle().0 as u64,
                    b'd' => real_ordinal(word as u32)?.into(),
                    b'l' if word as u32 == LOCATION_DEVICE => {
                        u64::from(real_ordinal((word >> 32) as u32)?) << 32
                            | u64::from(LOCATION_DEVICE)
                    }
                    b'o' => Out::<u8>::decode(word, mode)?.address(),
                    b'm' => check_range(word, 1).map(|()| word)?,
                    b'M' => check_range(word, words[words.len() - 1]).map(|()| word)?,
                    b'L' => self.structures(word, 1, 2, 0)?,
                    b'P' => self.structures(word, 1, 8, 2)?,
                    b'Q' => self.structures(word, 1, 22, 2)?,
                    b'A' => self.structures(word, words[index + 1] as usize, 3, 0)?,
                    _ => word,
                }
            };
        }
        Ok(())
    }

    /// Copies `count` structures of `size` 32-bit words, each with a `CUmemLocation` at `location`.
    ///
    /// # Safety
    ///
    /// `address` must be null or point to them.
    unsafe fn structures(
        &mut self,
        address: u64,
        count: usize,
        size: usize,
        location: usize,
    ) -> Result<u64> {
        // SAFETY: the caller's promise.
        let mut fields = unsafe { array::<u32>(address, count.saturating_mul(size))? }.to_vec();
        for structure in fields.chunks_exact_mut(size) {
            if structure[location] == LOCATION_DEVICE {
                structure[location + 1] = real_ordinal(structure[location + 1])?;
            }
        }
        // Kept in 64-bit words, for the alignment of the pointers inside.
        let pair = |pair: &[u32]| {
            pair.iter()
                .rev()
                .fold(0, |word, &half| word << 32 | u64::from(half))
        };
        let copy: Vec<u64> = fields.chunks(2).map(pair).collect();
        let address = copy.as_ptr() as u64;
        self.structures.push(copy);
        Ok(address)
    }
}

/// Negative ordinals, such as `CU_DEVICE_CPU`, mean the same to both. An absent device stays absent.
fn real_ordinal(ordinal: u32) -> Result<u32> {
    if ordinal.cast_signed() < 0 {
        return Ok(ordinal);
    }
    let Some(device) = runtime()?.devices().get(ordinal as usize) else {
        return Ok(i32::MAX.cast_unsigned());
    };
    Ok((device.vendor())
        .ok_or(Code::INVALID_DEVICE)?
        .ordinal()
        .cast_unsigned())
}
