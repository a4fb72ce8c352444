//! cuBLAS's enumerations, and the checks that every form of a product shares.

use troika_core::blas::{Element, Factors, Form, Gemm};
use troika_core::{Code, Error, Result};

use crate::args::array;
use crate::boundary::report;

/// A `cublasStatus_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Status(pub u32);

impl Status {
    pub const INTERNAL_ERROR: Self = Self(14);
    /// Marks a [`Code`] that holds a status.
    const CARRIED: u32 = 1 << 30;

    pub fn check(self) -> Result<()> {
        Code(Self::CARRIED | self.0).unless(self.0 == 0)
    }

    /// Prints an error's message, the first time that it occurs.
    pub fn of(result: Result<()>) -> Self {
        Self(match result.map_err(|error| Code(report(&error))) {
            Ok(()) => 0,
            Err(Code(code)) if code & Self::CARRIED != 0 => code ^ Self::CARRIED,
            Err(Code::NOT_INITIALIZED | Code::NO_DEVICE | Code::INVALID_CONTEXT) => 1,
            Err(Code::OUT_OF_MEMORY) => 3,
            Err(Code::INVALID_VALUE) => 7,
            Err(Code::NOT_SUPPORTED) => 15,
            Err(_) => 13,
        })
    }
}

/// With their `cudaDataType`.
const ELEMENTS: [(Element, u32); 8] = [
    (Element::F32, 0),
    (Element::F64, 1),
    (Element::F16, 2),
    (Element::I8, 3),
    (Element::C32, 4),
    (Element::C64, 5),
    (Element::I32, 10),
    (Element::Bf16, 14),
];

pub(super) fn element(data_type: u32) -> Result<Element> {
    let found = ELEMENTS.iter().find(|it| it.1 == data_type);
    (found.map(|it| it.0)).ok_or_else(|| lacks(&format!("elements of cudaDataType {data_type}")))
}

pub(super) fn data_type(element: Element) -> u32 {
    let found = ELEMENTS.iter().find(|it| it.0 == element);
    found.map_or(u32::MAX, |it| it.1)
}

/// From a `cublasOperation_t`.
pub(super) fn form(operation: u32, element: Element) -> Result<Form> {
    match operation {
        0 => Ok(Form::Plain),
        2 if element.is_complex() => Ok(Form::Adjoint),
        1 | 2 => Ok(Form::Transposed),
        _ => Err(Code::INVALID_VALUE.into()),
    }
}

pub(super) fn operation(form: Form) -> u32 {
    match form {
        Form::Plain => 0,
        Form::Transposed => 1,
        Form::Adjoint => 2,
    }
}

/// With NVIDIA's library such a call passes through, and nobody is told.
pub(super) fn lacks(what: &str) -> Error {
    Code::NOT_SUPPORTED.because(format!(
        "Troika's cuBLAS has no matrix product with {what}.\nUse --devices nvidia."
    ))
}

pub(super) fn size(value: i64) -> Result<u64> {
    u64::try_from(value).map_err(|_| Code::INVALID_VALUE.into())
}

pub(super) fn stride(value: i64, batch: u64) -> Result<u64> {
    match batch {
        0 | 1 => Ok(0),
        _ => u64::try_from(value).map_err(|_| lacks("a negative stride")),
    }
}

/// # Safety
///
/// Unless they are `on_device`, the pointers must be null or each point to an `element`.
pub(super) unsafe fn factors(
    pointers: [u64; 2],
    element: Element,
    on_device: bool,
) -> Result<Factors> {
    Code::INVALID_VALUE.unless(!pointers.contains(&0))?;
    if on_device {
        return Ok(Factors::At(pointers));
    }
    let (mut values, bytes) = ([[0; 16]; 2], element.bytes() as usize);
    for (value, pointer) in values.iter_mut().zip(pointers) {
        // SAFETY: the caller's promise.
        value[..bytes].copy_from_slice(unsafe { array(pointer, bytes) }?);
    }
    Ok(Factors::Values(values))
}

pub(super) fn checked(mut gemm: Gemm) -> Result<Gemm> {
    if gemm.zero_factors()[1] {
        // It is not read, and may be null.
        gemm.c = gemm.d;
    }
    Code::INVALID_VALUE.unless(gemm.is_well_formed())?;
    match gemm.has_usual_types() {
        true => Ok(gemm),
        false => Err(lacks(&format!(
            "{:?} and {:?} inputs, {:?} factors, a {:?} result and compute type {}",
            gemm.a.element, gemm.b.element, gemm.factor, gemm.d.element, gemm.compute.0
        ))),
    }
}

/// The same for an argument, which has 64 bits in the wide functions and 32 in the others.
pub(super) fn size_in(word: u64, is_wide: bool) -> Result<u64> {
    size(if is_wide {
        word as i64
    } else {
        (word as i32).into()
    })
}
