//! Two kernels: their PTX for the analysis, and the same in Rust for the queues.

use std::ops::Range;
use std::sync::Arc;

use troika_core::backend::{self, FunctionAttribute, FunctionSetting, Handle, Launch, Variable};
use troika_core::{Code, Image, Result};
use troika_ptx::ir;

use super::World;

pub const CAPABILITY: u32 = 80;

/// The threads of a block of `mirror`.
pub const BLOCK: u32 = 16;

/// `mirror` is `out[i] = in[n - 1 - i] + 1`, so each part needs what another has written.
pub const PTX: &str = "
.version 7.0
.target sm_80
.address_size 64
.visible .entry mirror(.param .u64 in, .param .u64 out, .param .u64 n) {
    .reg .b32 %r<4>;
    .reg .b64 %in, %out, %n, %i;
    ld.param.u64 %in, [in];
    ld.param.u64 %out, [out];
    ld.param.u64 %n, [n];
    mov.u32 %r0, %ctaid.x;
    mov.u32 %r1, %tid.x;
    mad.lo.s32 %r2, %r0, 16, %r1;
    mul.wide.u32 %i, %r2, 4;
    mad.lo.s64 %in, %n, 4, %in;
    sub.s64 %in, %in, %i;
    ld.global.u32 %r3, [%in+-4];
    add.s32 %r3, %r3, 1;
    add.s64 %out, %out, %i;
    st.global.u32 [%out], %r3;
    ret;
}
.visible .entry wait_for(.param .u64 flag) {
    .reg .pred %p;
    .reg .b32 %r;
    .reg .b64 %flag;
    ld.param.u64 %flag, [flag];
AGAIN:
    ld.volatile.global.u32 %r, [%flag];
    setp.eq.u32 %p, %r, 0;
    @%p bra AGAIN;
    ret;
}
\0";

pub(super) struct Module(Handle, Arc<ir::Module>);

impl Module {
    pub fn load(image: &Image) -> Self {
        Self(Handle::unique(), image.ptx(CAPABILITY).unwrap())
    }
}

impl backend::Module for Module {
    fn handle(&self) -> Handle {
        self.0
    }

    fn function(&self, name: &str) -> Result<Arc<dyn backend::Function>> {
        Ok(Arc::new(Function {
            handle: Handle::unique(),
            polls: name == "wait_for",
            params: self.1.kernel(name).ok_or(Code::NOT_FOUND)?.1.param_layout(),
        }))
    }

    fn function_names(&self) -> Result<Vec<String>> {
        Ok(self.1.kernel_names().map(String::from).collect())
    }

    fn variable(&self, _name: &str) -> Result<Variable> {
        Err(Code::NOT_FOUND.into())
    }

    fn is_managed(&self, _variable: Variable) -> bool {
        false
    }
}

pub(super) struct Function {
    handle: Handle,
    polls: bool,
    params: Vec<Range<usize>>,
}

impl Function {
    pub fn work(&self, launch: &Launch<'_>, first_block: u32) -> impl FnOnce(&World) + use<> {
        let words = launch.params.as_chunks().0.iter().copied();
        let params: Vec<_> = words.map(u64::from_ne_bytes).collect();
        let [start, bytes] =
            [first_block, launch.shape.grid[0]].map(|it| u64::from(4 * BLOCK * it));
        let polls = self.polls;
        move |world| {
            if polls {
                return world.wait_until_defined(params[0]);
            }
            let read = world.read(params[0] + 4 * params[2] - start - bytes, bytes);
            let mirrored = read.into_iter().map(|it| (bytes - 4 - it.0, it.1 + 1));
            world.write(params[1] + start, bytes, mirrored);
        }
    }
}

impl backend::Function for Function {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn params(&self) -> &[Range<usize>] {
        &self.params
    }

    fn attribute(&self, attribute: FunctionAttribute) -> Result<i32> {
        Ok(match attribute {
            FunctionAttribute::MAX_THREADS_PER_BLOCK => 1024,
            FunctionAttribute::PTX_VERSION => CAPABILITY as i32,
            _ => 0,
        })
    }

    fn set(&self, _setting: FunctionSetting, _value: i32) -> Result<()> {
        Ok(())
    }

    fn max_active_blocks(&self, _threads: i32, _shared_bytes: u64, _flags: u32) -> Result<i32> {
        Ok(1)
    }
}
