//! The structures that describe nodes, to and from the work that they stand for.

use std::ffi::c_void;
use std::sync::Arc;

use troika_core::backend::{Fill, Handle};
use troika_core::graph::{Graph, KernelOp, Op};
use troika_core::{Code, Extent, Function, LaunchShape, Result, Rows};

pub(crate) use super::memory::{Allocate, Free};
use crate::api::copy::Copy3d;
use crate::api::launch::Request;
pub(crate) use crate::api::word::Words;
use crate::args::Callable;
use crate::current;
use crate::handles::{EVENTS, KERNELS, publish_function};

pub(crate) trait Params: Copy {
    /// # Safety
    ///
    /// The pointers in it must be as `cuda.h` describes them.
    unsafe fn to_op(self) -> Result<Op>;

    /// `None` for work of another type.
    fn of(op: &Op) -> Option<Self>;
}

/// Parameters that are one handle or address, and are passed as such.
pub(crate) trait Word: Params {
    fn new(word: u64) -> Self;
}

/// `CUDA_KERNEL_NODE_PARAMS_v1`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct KernelV1 {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    params: u64,
    extra: u64,
}

/// The later versions.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Kernel {
    first: KernelV1,
    kernel: Handle,
    context: Handle,
}

impl Params for KernelV1 {
    unsafe fn to_op(self) -> Result<Op> {
        let kernel = Kernel {
            first: self,
            kernel: Handle::NULL,
            context: Handle::NULL,
        };
        // SAFETY: the caller's promise.
        unsafe { kernel.to_op() }
    }

    fn of(op: &Op) -> Option<Self> {
        Kernel::of(op).map(|kernel| kernel.first)
    }
}

impl Params for Kernel {
    unsafe fn to_op(self) -> Result<Op> {
        let Self { first, .. } = self;
        let named = [first.function, self.kernel];
        let named = named.into_iter().find(|&handle| handle != Handle::NULL);
        let callable = Callable::find(named.unwrap_or(Handle::NULL))?;
        let context = match &callable {
            Callable::Function(function) => Arc::clone(function.context()),
            Callable::Kernel(_) => current::context_or_current(self.context)?,
        };
        let request = Request {
            shape: LaunchShape {
                grid: first.grid,
                block: first.block,
            },
            shared_bytes: first.shared_bytes,
            attributes: &[],
            params: first.params,
            extra: first.extra,
        };
        // SAFETY: the caller's promise.
        unsafe { request.to_op(callable, &context) }
    }

    fn of(op: &Op) -> Option<Self> {
        let Op::Kernel(KernelOp {
            function,
            shape,
            shared_bytes,
            arguments,
            ..
        }) = op
        else {
            return None;
        };
        let addresses = arguments.addresses();
        Some(Self {
            first: KernelV1 {
                function: publish_function(Arc::clone(function)),
                grid: shape.grid,
                block: shape.block,
                shared_bytes: *shared_bytes,
                params: addresses.first().map_or(0, |_| addresses.as_ptr() as u64),
                extra: 0,
            },
            kernel: kernel_of(function),
            context: function.context().handle(),
        })
    }
}

/// The CUDA runtime knows a node's function by its `CUkernel`. Null if it is not a library's.
fn kernel_of(function: &Function) -> Handle {
    let Some(module) = function.module() else {
        return Handle::NULL;
    };
    let mut namesakes = KERNELS
        .all()
        .into_iter()
        .filter(|kernel| kernel.name() == function.name());
    let kernel = namesakes.find(|kernel| {
        let modules = kernel.library().map(|library| library.modules());
        modules
            .iter()
            .flatten()
            .any(|loaded| Arc::ptr_eq(loaded, &module))
    });
    kernel.map_or(Handle::NULL, |kernel| kernel.handle())
}

/// `CUDA_MEMCPY3D`.
pub(crate) type Copying = Copy3d;

/// Parameters whose context, where null is the current one, is given beside them.
pub(crate) trait Placed: Copy {
    fn in_context(self, context: Handle) -> Result<Op>;

    fn describe(op: &Op) -> Option<Self>;
}

impl<P: Placed> Params for P {
    unsafe fn to_op(self) -> Result<Op> {
        self.in_context(Handle::NULL)
    }

    fn of(op: &Op) -> Option<Self> {
        Self::describe(op)
    }
}

impl Placed for Copying {
    fn in_context(self, context: Handle) -> Result<Op> {
        self.node(&current::context_or_current(context)?)
    }

    fn describe(op: &Op) -> Option<Self> {
        let Op::Copy(copy) = op else { return None };
        copy.description.downcast_ref().copied()
    }
}

/// `CUDA_MEMSET_NODE_PARAMS_v1`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Filling {
    start: u64,
    pitch: u64,
    value: u32,
    element_bytes: u32,
    count: u64,
    height: u64,
}

impl Placed for Filling {
    fn in_context(self, context: Handle) -> Result<Op> {
        Code::INVALID_VALUE.unless(matches!(self.element_bytes, 1 | 2 | 4))?;
        let Self {
            start,
            pitch,
            height,
            ..
        } = self;
        let width = self.count.checked_mul(self.element_bytes.into());
        let width = width.ok_or(Code::INVALID_VALUE)?;
        let fill = Fill {
            to: Rows { start, pitch },
            extent: Extent { width, height },
            value: self.value,
            element_bytes: self.element_bytes as u8,
        };
        Ok(Op::Fill(current::context_or_current(context)?, fill))
    }

    fn describe(op: &Op) -> Option<Self> {
        let Op::Fill(_, fill) = op else { return None };
        Some(Self {
            start: fill.to.start,
            pitch: fill.to.pitch,
            value: fill.value,
            element_bytes: fill.element_bytes.into(),
            count: fill.extent.width / u64::from(fill.element_bytes),
            height: fill.extent.height,
        })
    }
}

/// `CUDA_HOST_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Host {
    function: Option<unsafe extern "C" fn(*mut c_void)>,
    data: usize,
}

impl Params for Host {
    unsafe fn to_op(self) -> Result<Op> {
        Ok(Op::Host(
            self.function.ok_or(Code::INVALID_VALUE)?,
            self.data,
        ))
    }

    fn of(op: &Op) -> Option<Self> {
        let &Op::Host(function, data) = op else {
            return None;
        };
        let function = Some(function);
        Some(Self { function, data })
    }
}

macro_rules! handles {
    ($($name:ident: $find:expr;)*) => {$(
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(crate) struct $name(pub Handle);

        impl Word for $name {
            fn new(word: u64) -> Self {
                Self(Handle(word as usize))
            }
        }

        impl Params for $name {
            unsafe fn to_op(self) -> Result<Op> {
                Code::INVALID_VALUE.unless(self.0 != Handle::NULL)?;
                $find(self.0).map(Op::$name)
            }

            fn of(op: &Op) -> Option<Self> {
                let Op::$name(object) = op else { return None };
                Some(Self(object.handle()))
            }
        }
    )*};
}

handles! {
    Child: |graph| Graph::find(graph).and_then(|graph| graph.duplicate());
    Record: |event| EVENTS.get(event);
    Wait: |event| EVENTS.get(event);
}
