//! Decodes `cublasSgemm` and its family.

use troika_core::backend::Handle;
use troika_core::blas::{Call, Compute, Element, Gemm, Matrix};
use troika_core::{Code, Result};

use super::library::{Library, Words};
use super::{Product, types};

/// Values of the low bits of a `cublasMath_t`.
const PEDANTIC_MATH: u64 = 2;
const TF32_MATH: u64 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Batching {
    None,
    Listed,
    Strided,
}

/// What a function's name says of its arguments.
pub(super) struct Signature {
    /// As a program's source has it.
    name: &'static str,
    /// From the letter before `gemm`. With none, the call has a compute type.
    element: Option<Element>,
    /// Each matrix has its own type.
    is_extended: bool,
    batching: Batching,
    /// Sizes have 64 bits.
    is_wide: bool,
}

impl Signature {
    pub fn of(symbol: &'static str) -> Option<Self> {
        let narrow = symbol.trim_end_matches("_64");
        let name = narrow.trim_end_matches("_v2");
        let (letter, rest) = name.strip_prefix("cublas")?.split_once("emm")?;
        let element = match letter {
            "G" => None,
            "Hg" => Some(Element::F16),
            "Sg" => Some(Element::F32),
            "Dg" => Some(Element::F64),
            "Cg" => Some(Element::C32),
            "Zg" => Some(Element::C64),
            _ => return None,
        };
        let batching = match rest.trim_end_matches("Ex") {
            // Without `_v2` it is of the first API, which has no handles.
            "" if name == narrow && rest.is_empty() && letter != "Hg" => return None,
            "" => Batching::None,
            "Batched" => Batching::Listed,
            "StridedBatched" => Batching::Strided,
            _ => return None,
        };
        Some(Self {
            name,
            element,
            is_extended: rest.ends_with("Ex"),
            batching,
            is_wide: narrow != symbol,
        })
    }

    /// # Safety
    ///
    /// `words` must be valid arguments for the function in `library`.
    pub unsafe fn decode(&self, library: Library, words: &Words) -> Result<Product> {
        // SAFETY: the first argument is a handle.
        let setting = |name| unsafe { library.get(name, words[0]) };
        let stream = Handle(setting(c"cublasGetStream_v2")? as usize);
        let on_device = setting(c"cublasGetPointerMode_v2")? != 0;
        let math = setting(c"cublasGetMathMode")? & 15;

        let size = |word| types::size_in(word, self.is_wide);
        let is_strided = self.batching == Batching::Strided;
        // A matrix is an address, perhaps a type, a leading dimension, and perhaps a stride.
        let each = 2 + usize::from(self.is_extended) + usize::from(is_strided);
        let (a, b, beta, c) = (7, 7 + each, 7 + 2 * each, 8 + 2 * each);
        let (batch, compute) = match self.batching {
            Batching::None => (1, words[c + each]),
            _ => (size(words[c + each])?, words[c + each + 1]),
        };
        let matrix = |at: usize, operation: u64| {
            let element = match self.element {
                Some(element) if !self.is_extended => element,
                _ => types::element(words[at + 1] as u32)?,
            };
            let leading = size(words[at + 1 + usize::from(self.is_extended)])?;
            Code::INVALID_VALUE.unless(leading > 0)?;
            let stride = if is_strided { words[at + each - 1] } else { 0 };
            Result::Ok(Matrix {
                address: words[at],
                element,
                form: types::form(operation as u32, element)?,
                leading,
                stride: types::stride(stride as i64, batch)?,
            })
        };
        let (a, b, d) = (matrix(a, words[1])?, matrix(b, words[2])?, matrix(c, 0)?);
        let compute = self.compute(compute as u32, math, a.element);
        let factor = match (compute.sums_in(), d.element.is_complex()) {
            (Some(_), true) => d.element,
            (sums, _) => sums.ok_or(Code::INVALID_VALUE)?,
        };
        let gemm = types::checked(Gemm {
            m: size(words[3])?,
            n: size(words[4])?,
            k: size(words[5])?,
            batch,
            a,
            b,
            c: d,
            d,
            bias: None,
            activation: None,
            // SAFETY: the caller's promise.
            factors: unsafe { types::factors([words[6], words[beta]], factor, on_device) }?,
            factor,
            compute,
        })?;
        let call = Call {
            name: self.name,
            gemm,
            is_listed: self.batching == Batching::Listed,
        };
        Ok(Product {
            call,
            stream,
            workspace: [0; 2],
        })
    }

    /// Of the short cuts that a math mode allows, only TF32 is taken. The rest need not be.
    fn compute(&self, argument: u32, math: u64, input: Element) -> Compute {
        // Before CUDA 11 the argument was a data type, and cuBLAS still takes one.
        let compute = match self.element.or_else(|| types::element(argument).ok()) {
            Some(Element::F16) => Compute::HALF,
            Some(Element::F32 | Element::C32) => Compute::SINGLE,
            Some(Element::F64 | Element::C64) => Compute::DOUBLE,
            Some(Element::I32) => Compute::INTEGER,
            _ => Compute(argument),
        };
        let is_single = compute == Compute::SINGLE && matches!(input, Element::F32 | Element::C32);
        match math {
            PEDANTIC_MATH if compute.sums_in().is_some() => compute.pedantic(),
            TF32_MATH if is_single => Compute::FROM_TF32,
            _ => compute,
        }
    }
}
