//! Shows every global and generic access to the host, which may refuse it.
//!
//! In a kernel that is not checked, nothing here writes any code.

use std::mem::offset_of;

use super::abi::{Context, Header, Status};
use super::control::Emitter;
use super::{LANES, Protection};
use crate::ir::Space;
use crate::lower::llvm::{I32, I64, Inlining, Ty, Value};
use crate::lower::semantics::{Access, Machine};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Read,
    Write,
}

impl Emitter<'_> {
    /// Ends the kernel if [`Context::check`] refuses the access of a running lane.
    pub(super) fn check(&self, access: &Access, usage: Use) {
        if self.protection != Protection::Checked
            || !matches!(access.space, None | Some(Space::Global))
        {
            return;
        }
        let b = self.b;
        let arguments = [
            self.context_field(Ty::Ptr, offset_of!(Context, check)),
            self.context_field(Ty::Ptr, offset_of!(Context, bounds)),
            b.widen(self.addresses(access), LANES),
            self.active(),
            Value::int(I32, (access.count * access.ty.bytes()).into()),
            Value::int(I32, (usage == Use::Write).into()),
        ];
        // A helper, so that a kernel needs one slot for the addresses and not one for each access.
        let refused = b.function("check", Inlining::Never, I64.lanes(1), &arguments, |v| {
            let addresses = b.slot(v[2].shape());
            b.set(addresses, v[2]);
            let extreme = |operation: &str, neutral: i64| {
                let running = b.select(b.unpack_mask(v[3]), v[2], Value::int(I64, neutral));
                let name = format!("llvm.vector.reduce.{operation}.{}", v[2].shape().suffix());
                b.external(&name, Some(I64.lanes(1)), &[running])
                    .expect("a result was asked for")
            };
            let (lowest, highest) = (extreme("umin", -1), extreme("umax", 0));
            let given = [v[1], addresses.pointer, v[3], lowest, highest, v[4], v[5]];
            b.call(&v[0].bare(), Some(I64.lanes(1)), &given)
                .expect("a result was asked for")
        });
        let (allowed, stray) = (b.label(), b.label());
        b.branch_likely(b.compare("eq", refused, 0), allowed, stray);
        b.place(stray);
        self.set_header(offset_of!(Header, values), refused);
        self.finish(match usage {
            Use::Read => Status::StrayRead,
            Use::Write => Status::StrayWrite,
        });
        b.place(allowed);
    }
}
