//! The start of a matrix product's path, from a call of cuBLAS.

use std::ops::Range;
use std::sync::Arc;

pub use troika_partitioner::{Activation, Compute, Element, Factors, Form, Gemm, Matrix};
use troika_partitioner::{Footprint, Region};

use crate::graph::Op;
use crate::{Code, Context, CopyEnd, Extent, Result, Source, Stream, Wait};

/// A well-formed product, as the program asked for it.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Of the function, for messages and the report.
    pub name: &'static str,
    pub gemm: Gemm,
    /// `a`, `b` and `d` are the addresses of lists, with a pointer for each product of the batch.
    pub is_listed: bool,
}

/// A vendor's library, which gives its work to streams as a program does.
pub trait Library {
    /// Differs between libraries that are loaded side by side.
    fn id(&self) -> usize;

    /// Makes the program's own call.
    fn call(&self) -> Result<()>;

    /// The memory that the call may use for itself.
    fn scratch(&self) -> &[Range<u64>];

    /// How to run a part on that many multiprocessors, if the library can. Moving the part's
    /// addresses by whole granules changes nothing.
    fn choose(&self, context: &Arc<Context>, part: &Gemm, multiprocessors: u32) -> Option<Method>;

    /// `workspace` is the address of [`Method::WORKSPACE_BYTES`], if the method needs any.
    fn run(&self, stream: &Arc<Stream>, part: &Gemm, method: &Method, workspace: u64)
    -> Result<()>;
}

/// A library's choice of kernels, in its own terms.
#[derive(Clone, Copy, Debug)]
pub struct Method {
    pub algorithm: [u64; 8],
    pub multiprocessors: u32,
    pub needs_workspace: bool,
}

impl Method {
    /// What NVIDIA recommends for Hopper.
    pub const WORKSPACE_BYTES: u64 = 32 << 20;
}

impl Call {
    fn lists(&self) -> [Range<u64>; 3] {
        let Gemm { a, b, d, batch, .. } = self.gemm;
        [a, b, d].map(|it| it.address..it.address.saturating_add(batch.saturating_mul(8)))
    }
}

impl Stream {
    /// Has the back end compute it, or records it if the stream is capturing.
    pub fn multiply(self: &Arc<Self>, call: &Call) -> Result<()> {
        let mut call = *call;
        self.context.active()?.check_gemm(&call.gemm)?;
        if call.gemm.zero_factors()[0] {
            // BLAS then leaves `a` and `b` alone.
            call.gemm.k = 0;
        }
        if call.gemm.is_empty()
            || self.capture(|| Ok(Op::Gemm(Arc::clone(&self.context), call.into())))?
        {
            return Ok(());
        }
        let mut products = Vec::new();
        for gemm in self.products_of(&call)? {
            // A batch may step from one allocation to another.
            match self.context.holds(&gemm) {
                true => products.push(gemm),
                false => {
                    for index in 0..gemm.batch {
                        let single = gemm.part(2, index..index + 1);
                        if !self.context.holds(&single) {
                            return Err(outside_memory(call.name));
                        }
                        products.push(single);
                    }
                }
            }
        }
        products.iter().try_for_each(|gemm| match &self.merged {
            Some(merged) => merged.multiply(self, call.name, gemm, None),
            None => self.multiply_among_peers(call.name, gemm),
        })
    }

    /// Has `library` compute it: in parts on a merged device, and otherwise as the program asked.
    pub fn multiply_with(self: &Arc<Self>, call: &Call, library: &dyn Library) -> Result<()> {
        let merged = self.merged.as_ref().filter(|merged| {
            let is_worth_a_wait = || merged.may_split(&call.gemm);
            !call.gemm.is_empty() && !self.is_capturing() && (!call.is_listed || is_worth_a_wait())
        });
        let Some(merged) = merged else {
            return library.call();
        };
        let products = self.products_of(call).unwrap_or_default();
        if products.is_empty() || !products.iter().all(|it| self.context.holds(it)) {
            // Its kernels are then opaque, and the library or the device judges the addresses.
            return library.call();
        }
        let mut besides = Footprint::default();
        (besides.may_write).extend(library.scratch().iter().cloned().map(Region::contiguous));
        if call.is_listed {
            besides
                .may_read
                .extend(call.lists().map(Region::contiguous));
        }
        if let [gemm] = &products[..] {
            return merged.multiply(self, call.name, gemm, Some((library, &besides)));
        }
        for footprint in products.iter().map(Gemm::footprint) {
            besides.may_read.extend(footprint.may_read);
            besides.may_write.extend(footprint.may_write);
        }
        merged.multiply_scattered(self, call.name, library, &besides)
    }

    /// Waits for the stream if it has to read lists, which an earlier kernel may be writing.
    fn products_of(&self, call: &Call) -> Result<Vec<Gemm>> {
        if !call.is_listed {
            return Ok(vec![call.gemm]);
        }
        let [a, b, d] = call.lists().map(|list| match self.context.covers(&list) {
            true => self.read_pointers(list),
            false => Err(outside_memory(call.name)),
        });
        let products = call.gemm.listed([&a?, &b?, &d?]);
        match products.iter().all(Gemm::is_well_formed) {
            true => Ok(products),
            false => Err(outside_memory(call.name)),
        }
    }

    fn read_pointers(&self, list: Range<u64>) -> Result<Vec<u64>> {
        let bytes = list.end - list.start;
        let mut pointers = vec![0u64; bytes as usize / 8];
        let host = pointers.as_mut_ptr().expose_provenance() as u64;
        let [from, to] = CopyEnd::download(list.start, host);
        self.copy(from, to, Extent::linear(bytes), Wait::AsCudaDoes)?;
        Ok(pointers)
    }
}

impl Context {
    /// Whether each operand is aligned, and lies in one piece of memory that devices can use.
    fn holds(&self, gemm: &Gemm) -> bool {
        (gemm.spans())
            .all(|(span, bytes)| span.start.is_multiple_of(bytes.min(8)) && self.covers(&span))
    }

    /// One allocation, or mappings that adjoin.
    fn covers(&self, range: &Range<u64>) -> bool {
        let mut next = range.start;
        while let Some(found) = self.machine.allocations.containing(next) {
            let is_mapped = matches!(found.source, Source::Mapped);
            if found.range.end >= range.end || !is_mapped {
                return found.range.end >= range.end && (is_mapped || next == range.start);
            }
            next = found.range.end;
        }
        false
    }
}

fn outside_memory(name: &str) -> crate::Error {
    Code::ILLEGAL_ADDRESS.because(format!(
        "an operand of {name} is misaligned, leaves its allocation, or is not memory that a device can use.\n\
         Check its pointers, sizes and leading dimensions, and the handle's pointer mode."
    ))
}
