//! Scenarios with matrix products, by the back end and by a vendor's library.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use troika_core::blas::{Call, Compute, Element, Factors, Form, Gemm, Library, Matrix, Method};
use troika_core::{Context, Module, Result, Stream};

use super::buffer::{Buffer, launch_on};
use super::merged::merged;
use super::rig::{Outcome, Rig, load};
use super::sweep::sweep;
use crate::coverage::MOVED_CHUNKS;
use crate::setup::Setup;
use crate::simulator::Paging;

/// It gives its work to streams as a kernel.
struct Vendor<'a> {
    stream: &'a Arc<Stream>,
    gemm: Gemm,
    /// In each context, from when it is first chosen.
    modules: RefCell<Vec<Arc<Module>>>,
}

impl Vendor<'_> {
    fn module(&self, context: &Arc<Context>) -> Result<Arc<Module>> {
        let mut modules = self.modules.borrow_mut();
        if let Some(known) = modules.iter().find(|it| Arc::ptr_eq(it.context(), context)) {
            return Ok(Arc::clone(known));
        }
        load(context, include_str!("product.ptx")).inspect(|it| modules.push(Arc::clone(it)))
    }

    fn multiply(&self, stream: &Stream, gemm: &Gemm) -> Result<()> {
        let grid = [gemm.m as u32, (gemm.n * gemm.batch) as u32, 1];
        let addresses = [gemm.a, gemm.b, gemm.d].map(|it| it.address);
        launch_on(
            stream,
            (&self.module(stream.context())?, "product"),
            grid,
            addresses,
        )
    }
}

impl Library for Vendor<'_> {
    fn id(&self) -> usize {
        1
    }

    fn call(&self) -> Result<()> {
        self.multiply(self.stream, &self.gemm)
    }

    fn scratch(&self) -> &[Range<u64>] {
        &[]
    }

    fn choose(&self, context: &Arc<Context>, _: &Gemm, multiprocessors: u32) -> Option<Method> {
        self.module(context).ok().map(|_| Method {
            algorithm: [0; 8],
            multiprocessors,
            needs_workspace: true,
        })
    }

    fn run(&self, stream: &Arc<Stream>, part: &Gemm, _: &Method, _workspace: u64) -> Result<()> {
        self.multiply(stream, part)
    }
}

/// `d += a * b`, which it also does to the model. It is a batch of two halves, or it would be too
/// small to split.
fn product(a: &Buffer, b: &Buffer, d: &mut Buffer) -> Call {
    for (at, sum) in d.model.iter_mut().enumerate() {
        let terms = (0..8).map(|k| a.model[at % 8 + 8 * k].wrapping_mul(b.model[at / 8 * 8 + k]));
        *sum = terms.fold(*sum, u32::wrapping_add);
    }
    let [a, b, d] = [(a, 0), (b, 32), (d, 32)].map(|(buffer, stride)| Matrix {
        address: buffer.start,
        element: Element::I32,
        form: Form::Plain,
        leading: 8,
        stride,
    });
    let gemm = Gemm {
        m: 8,
        n: 4,
        k: 8,
        batch: 2,
        a,
        b,
        c: d,
        d,
        bias: None,
        activation: None,
        factors: Factors::Values([1u128.to_le_bytes(); 2]),
        factor: Element::I32,
        compute: Compute::INTEGER,
    };
    Call {
        name: "product",
        gemm,
        is_listed: false,
    }
}

fn on_merged(rig: &Rig<'_>, has_vendor: bool) -> Outcome {
    let (a, b, mut d) = (rig.buffer(0, 4)?, rig.buffer(0, 4)?, rig.buffer(0, 4)?);
    let (stream, call) = (&rig.seats[0].stream, product(&a, &b, &mut d));
    let vendor = Vendor {
        stream,
        gemm: call.gemm,
        modules: RefCell::default(),
    };
    vendor.module(stream.context())?;
    rig.begin();
    rig.work(|| match has_vendor {
        true => stream.multiply_with(&call, &vendor),
        false => stream.multiply(&call),
    })?;
    rig.expect(&d)
}

#[test]
fn split_products() {
    for (has_vendor, verifies) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut setup = merged(2, has_vendor);
        setup.verifies = verifies;
        let run = sweep(&setup, &|rig| on_merged(rig, has_vendor));
        let counts = ["split_launches", "verified_launches"].map(|it| run.total(it));
        assert_eq!(counts, [1, verifies.into()]);
    }
}

#[test]
fn a_product_of_a_peers_matrices() {
    let run = sweep(&Setup::explicit(2, false, Paging::Full, 0), &|rig| {
        let (a, b, mut d) = (rig.buffer(1, 4)?, rig.buffer(1, 4)?, rig.buffer(0, 4)?);
        (rig.seats[0].context).enable_peer_access(&rig.seats[1].context)?;
        rig.begin();
        let call = product(&a, &b, &mut d);
        rig.work(|| rig.seats[0].stream.multiply(&call))?;
        rig.expect(&d).and_then(|()| rig.expect(&a))
    });
    assert_eq!(run.coverage.get(MOVED_CHUNKS), 1);
}
