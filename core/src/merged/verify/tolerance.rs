//! Whether two results of a matrix product differ by more than the order of their sums explains.

use troika_partitioner::{Compute, Element, Factors, Gemm, Matrix};

use super::buffers::Buffer;
use super::float::Format;
use crate::report::Difference;

/// `None` for integers.
fn format_of(element: Element) -> Option<Format> {
    match element {
        Element::F16 => Some(Format::Half),
        Element::Bf16 => Some(Format::Brain),
        Element::F32 | Element::C32 => Some(Format::Single),
        Element::F64 | Element::C64 => Some(Format::Double),
        Element::I8 | Element::I32 => None,
    }
}

/// The one or two real numbers of the element that `bytes` start with.
fn numbers(element: Element, bytes: &[u8]) -> impl Iterator<Item = f64> {
    let (format, size) = (format_of(element), element.bytes() as usize);
    let chunks = bytes[..size].chunks(format.map_or(size, Format::bytes));
    chunks.map(move |chunk| {
        let bits = (chunk.iter().rev()).fold(0, |bits, &byte| bits << 8 | u128::from(byte));
        match format {
            Some(format) => format.value(bits),
            None if size == 1 => f64::from(bits as i8),
            None => f64::from(bits as i32),
        }
    })
}

fn addresses(matrix: Matrix, [rows, columns, batch]: [u64; 3]) -> impl Iterator<Item = u64> {
    let places = (0..batch).flat_map(move |index| (0..columns).map(move |it| (it, index)));
    places
        .flat_map(move |(column, index)| (0..rows).map(move |row| matrix.at([row, column, index])))
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    (values.filter(|it| it.is_finite())).fold(0.0, |most, value| value.abs().max(most))
}

/// Rounding is relative to the largest term or sum, in the narrowest format that is allowed.
pub(super) fn first_difference(
    gemm: &Gemm,
    operands: &[Buffer],
    [before, parts, whole]: [&[u8]; 3],
) -> Option<Difference> {
    let Gemm {
        m, n, k, batch, d, ..
    } = *gemm;
    let result = &operands[0];
    if parts[result.span()] == whole[result.span()] {
        return None;
    }
    let find = |address: u64| {
        let buffer = operands.iter().find(|it| it.addresses.contains(&address));
        buffer.map_or(0, |it| it.at + (address - it.addresses.start) as usize)
    };
    let most = |bytes: &[u8], matrix: Matrix, size| {
        largest(addresses(matrix, size).flat_map(|at| numbers(matrix.element, &bytes[find(at)..])))
    };
    let [alpha, beta] = [0, 1].map(|index| match &gemm.factors {
        Factors::Values(values) => largest(numbers(gemm.factor, &values[index])),
        Factors::At(at) => largest(numbers(gemm.factor, &before[find(at[index])..])),
    });
    let term = alpha * most(before, gemm.a, [m, k, batch]) * most(before, gemm.b, [k, n, batch]);
    let added = (beta != 0.0).then(|| beta * most(before, gemm.c, [m, n, batch]));
    let scale = largest(
        [term, most(whole, d, [m, n, batch])]
            .into_iter()
            .chain(added),
    );
    let format = match (gemm.compute, format_of(d.element)) {
        (Compute::FROM_BRAIN, _) | (_, Some(Format::Brain)) => Some(Format::Brain),
        (Compute::FROM_HALF | Compute::FROM_TF32, _) => Some(Format::Half),
        // Sums that are kept in halves lose a little with every term.
        (compute, _) if compute.sums_in() == Some(Element::F16) => Some(Format::Brain),
        (_, format) => format,
    };
    let agree = |(a, b)| format.map_or(a == b, |format| format.agree(a, b, scale, 0.0));
    let mut offsets = addresses(d, [m, n, batch]).map(|address| (address - d.address) as usize);
    let element = offsets.find(|&at| {
        let pairs = numbers(d.element, &parts[at..]).zip(numbers(d.element, &whole[at..]));
        !{ pairs }.all(agree)
    })?;
    let offset = (element..).find(|&at| parts[at] != whole[at])?;
    Some(Difference {
        address: d.address,
        bytes: result.span().len() as u64,
        origin: result.origin.clone(),
        offset: offset as u64,
        split: parts[offset],
        whole: whole[offset],
    })
}

#[cfg(test)]
mod tests {
    use troika_partitioner::Form;

    use super::super::product::buffers;
    use super::*;

    /// Of `[1000, -1000] * [1, 1]`, when the parts gave `split` and the whole 0.
    fn differs(compute: Compute, split: f32) -> bool {
        let matrix = |address, leading| Matrix {
            address,
            element: Element::F32,
            form: Form::Plain,
            leading,
            stride: 0,
        };
        let gemm = Gemm {
            m: 1,
            n: 1,
            k: 2,
            batch: 1,
            a: matrix(100, 1),
            b: matrix(200, 2),
            c: matrix(300, 1),
            d: matrix(300, 1),
            bias: None,
            activation: None,
            factors: Factors::Values([1f32, 0.0].map(|it| u128::from(it.to_bits()).to_le_bytes())),
            factor: Element::F32,
            compute,
        };
        let before = [7f32, 1000.0, -1000.0, 1.0, 1.0].map(f32::to_le_bytes);
        let operands = buffers(gemm.spans().map(|it| it.0));
        let snapshots = [before.as_flattened(), &split.to_le_bytes(), &[0; 4]];
        first_difference(&gemm, &operands, snapshots).is_some()
    }

    #[test]
    fn rounding_is_allowed_and_no_more() {
        assert!(!differs(Compute::SINGLE, 0.001) && differs(Compute::SINGLE, 0.5));
        assert!(!differs(Compute::FROM_TF32, 0.5) && differs(Compute::FROM_TF32, 7.0));
        assert!(differs(Compute::SINGLE, f32::NAN));
    }
}
