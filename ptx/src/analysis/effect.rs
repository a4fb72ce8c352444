//! The allow-list: what each instruction and operand does beyond computing registers.

use super::{AccessKind, Cause, Reduction, Update};
use crate::ir::{
    Address, Flag, Function, Instruction, Modifier, Opcode, Operand, Order, Scope, Space, Special,
    Type,
};

/// These reach only registers and the block's shared memory.
const HOPPER_WITHIN_BLOCK: [&str; 4] = ["elect", "setmaxnreg", "stmatrix", "wgmma"];

pub(super) enum Effect {
    /// Nothing that another block could see or affect.
    WithinBlock,
    /// An access to global memory, or through a generic address.
    Access {
        kind: AccessKind,
        at: Address,
        bytes: u32,
        ordered: bool,
    },
    Call,
    Refused(Cause),
}

pub(super) fn effect_of(instruction: &Instruction) -> Effect {
    use Opcode::*;
    if instruction.modifiers.iter().any(names_cluster) && !matches!(instruction.opcode, Ld | St) {
        return match instruction.opcode {
            Bar | Barrier | Fence | Cvta | Isspacep => Effect::Refused(Cause::Cluster),
            _ => unknown(instruction),
        };
    }
    match instruction.opcode {
        Ld | Ldu => access(instruction, AccessKind::Read),
        St => access(instruction, AccessKind::Write),
        Atom | Red => access(instruction, AccessKind::Atomic),
        Cp => copy(instruction),
        // Their addresses, if generic, must be in shared memory.
        Mbarrier | Ldmatrix => Effect::WithinBlock,
        Other(ref name) if &**name == "createpolicy" && instruction.address().is_none() => {
            Effect::WithinBlock
        }
        Other(ref name) if HOPPER_WITHIN_BLOCK.contains(&&**name) => Effect::WithinBlock,
        Call => Effect::Call,
        Fence if is_proxy_fence(instruction) => Effect::WithinBlock,
        Fence | Membar if instruction.scope() == Some(Scope::Cta) => Effect::WithinBlock,
        Fence | Membar => Effect::Refused(Cause::Fence),
        // The kernel that a part runs leaves these out.
        _ if instruction.is_hint() => Effect::WithinBlock,
        Alloca | Brkpt | Nanosleep => {
            Effect::Refused(Cause::Instruction(instruction.opcode.name().into()))
        }
        Wmma if instruction.address().is_none() || instruction.space() == Some(Space::Shared) => {
            Effect::WithinBlock
        }
        Abs | Activemask | Add | Addc | And | Bar | Barrier | Bfe | Bfi | Bfind | Bmsk | Bra
        | Brev | Brx | Clz | Cnot | Copysign | Cos | Cvt | Cvta | Div | Dp2a | Dp4a | Ex2
        | Exit | Fma | Fns | Isspacep | Lg2 | Lop3 | Mad | Mad24 | Madc | Match | Max | Min
        | Mma | Mov | Movmatrix | Mul | Mul24 | Neg | Not | Or | Popc | Prmt | Rcp | Redux
        | Rem | Ret | Rsqrt | Sad | Selp | Set | Setp | Shf | Shfl | Shl | Shr | Sin | Slct
        | Sqrt | Sub | Subc | Szext | Tanh | Testp | Trap | Vote | Xor => Effect::WithinBlock,
        _ => unknown(instruction),
    }
}

/// The operands that the instruction may read. `wgmma` adds to its destination.
pub(super) fn inputs_of(instruction: &Instruction) -> &[Operand] {
    match instruction.opcode {
        Opcode::Other(_) => &instruction.operands,
        _ => instruction.sources(),
    }
}

/// Whether it is `fence.proxy.async`, which only shows a thread's writes to its own asynchronous
/// instructions. It orders nothing between blocks.
pub(super) fn is_proxy_fence(fence: &Instruction) -> bool {
    matches!(&fence.modifiers[..], [Modifier::Other(proxy), Modifier::Other(kind), rest @ ..]
        if (&**proxy, &**kind) == ("proxy", "async")
            && matches!(rest, [] | [Modifier::Space(Space::Shared)]))
}

/// Why a part of a split launch would not read what the whole launch reads from this register.
pub(super) fn special_obstacle(special: &Special) -> Option<Cause> {
    let Special::Other(name) = special else {
        return None;
    };
    let within_block = name.starts_with("lanemask_")
        || name.starts_with("reserved_smem_offset_")
        || matches!(&**name, "warpid" | "dynamic_smem_size" | "total_smem_size");
    (!within_block).then(|| Cause::SpecialRegister(name.to_string()))
}

pub(super) fn asks_for_clusters(kernel: &Function) -> bool {
    kernel
        .directives
        .iter()
        .any(|directive| directive.name.contains("cluster"))
}

/// Whether the access is meant to meet those of other threads while the kernel runs.
pub(super) fn is_ordered(instruction: &Instruction) -> bool {
    instruction
        .order()
        .is_some_and(|order| order != Order::Weak)
        || instruction.has(Flag::Cv)
}

/// How an access changes memory. `is_constant` is about the value that it stores.
pub(super) fn update_of(
    instruction: &Instruction,
    result_is_used: bool,
    is_constant: bool,
) -> Option<Update> {
    let store = Update::Store {
        scalar_bytes: instruction.ty()?.bytes(),
        is_constant,
    };
    Some(match instruction.opcode {
        Opcode::Ld | Opcode::Ldu | Opcode::Cp => return None,
        Opcode::St => store,
        _ if result_is_used => Update::Other,
        _ if instruction.has(Flag::Exch) => store,
        _ => Reduction::of(instruction).map_or(Update::Other, Update::Reduce),
    })
}

fn access(instruction: &Instruction, kind: AccessKind) -> Effect {
    let understood = instruction.modifiers.iter().all(|modifier| match modifier {
        Modifier::Other(name) => name.starts_with("L1::") || name.starts_with("L2::"),
        _ => true,
    });
    let place = instruction.address().zip(instruction.ty().map(Type::bytes));
    match (instruction.space(), place) {
        (None | Some(Space::Global), Some((at, width))) if understood => Effect::Access {
            kind,
            at,
            bytes: width * u32::from(instruction.vector()),
            // Every atomic is at least relaxed, whether it says so or not.
            ordered: is_ordered(instruction)
                && (kind, instruction.order()) != (AccessKind::Atomic, Some(Order::Relaxed)),
        },
        (Some(_), Some(_)) if understood => Effect::WithinBlock,
        _ => unknown(instruction),
    }
}

/// `cp.async` reads global memory into shared memory. Its bulk forms are not analysed.
fn copy(instruction: &Instruction) -> Effect {
    let understood = instruction.modifiers.iter().all(|modifier| match modifier {
        Modifier::Other(name) => {
            let waits = [
                "commit_group",
                "wait_group",
                "wait_all",
                "mbarrier",
                "noinc",
            ];
            &**name == "async" || name.starts_with("L2::") || waits.contains(&&**name)
        }
        _ => true,
    });
    match (instruction.space(), &instruction.operands[..]) {
        _ if !understood => unknown(instruction),
        (Some(Space::Shared), &[_, Operand::Address(at), Operand::Int(bytes @ 1..=16), ..]) => {
            Effect::Access {
                kind: AccessKind::Read,
                at,
                bytes: bytes as u32,
                ordered: false,
            }
        }
        (_, [] | [Operand::Int(_)]) | (Some(Space::Shared), [_]) => Effect::WithinBlock,
        _ => unknown(instruction),
    }
}

fn names_cluster(modifier: &Modifier) -> bool {
    match modifier {
        Modifier::Other(name) => name.contains("cluster"),
        other => *other == Modifier::Scope(Scope::Cluster),
    }
}

fn unknown(instruction: &Instruction) -> Effect {
    Effect::Refused(Cause::UnknownInstruction(instruction.opcode.name().into()))
}
