//! The words after an instruction's dots.

use super::Opcode;

words! {
    /// The type of an instruction, register or variable.
    Type {
        Pred = "pred", B8 = "b8", B16 = "b16", B32 = "b32", B64 = "b64", B128 = "b128", U8 = "u8",
        U16 = "u16", U32 = "u32", U64 = "u64", S8 = "s8", S16 = "s16", S32 = "s32", S64 = "s64",
        F16 = "f16", F16x2 = "f16x2", Bf16 = "bf16", Bf16x2 = "bf16x2", Tf32 = "tf32", F32 = "f32",
        F64 = "f64", Texref = "texref", Samplerref = "samplerref", Surfref = "surfref",
    }
}

words! {
    /// A state space. An access that names none uses a generic address.
    Space {
        Reg = "reg", Param = "param", Local = "local", Shared = "shared", Global = "global",
        Const = "const",
    }
}

words! {
    /// A rounding mode. Those that end in `i` round to an integer.
    Rounding {
        Rn = "rn", Rz = "rz", Rm = "rm", Rp = "rp", Rna = "rna", Rni = "rni", Rzi = "rzi",
        Rmi = "rmi", Rpi = "rpi",
    }
}

words! {
    /// The comparison of a `set` or `setp`.
    Compare {
        Eq = "eq", Ne = "ne", Lt = "lt", Le = "le", Gt = "gt", Ge = "ge", Lo = "lo", Ls = "ls",
        Hi = "hi", Hs = "hs", Equ = "equ", Neu = "neu", Ltu = "ltu", Leu = "leu", Gtu = "gtu",
        Geu = "geu", Num = "num", Nan = "nan",
    }
}

words! {
    /// The memory ordering of an access or fence.
    Order {
        Weak = "weak", Volatile = "volatile", Relaxed = "relaxed", Acquire = "acquire",
        Release = "release", AcqRel = "acq_rel", Sc = "sc",
    }
}

words! {
    /// The threads among which an ordering holds.
    Scope {
        Cta = "cta", Cluster = "cluster", Gpu = "gpu", Sys = "sys",
    }
}

words! {
    /// A modifier that belongs to none of the other families.
    Flag {
        Ftz = "ftz", Sat = "sat", Approx = "approx", Full = "full", Lo = "lo", Hi = "hi",
        Wide = "wide", Cc = "cc", Uni = "uni", To = "to", Nc = "nc", Ca = "ca", Cg = "cg",
        Cs = "cs", Lu = "lu", Cv = "cv", Wb = "wb", Wt = "wt", Sync = "sync", Aligned = "aligned",
        Arrive = "arrive", Warp = "warp", Red = "red", Gl = "gl", And = "and", Or = "or",
        Xor = "xor", Add = "add", Inc = "inc", Dec = "dec", Min = "min", Max = "max", Cas = "cas",
        Exch = "exch", Popc = "popc", Noftz = "noftz", Up = "up", Down = "down", Bfly = "bfly",
        Idx = "idx", All = "all", Any = "any", Ballot = "ballot", L = "l", R = "r", Wrap = "wrap",
        Clamp = "clamp", Shiftamt = "shiftamt", Relu = "relu", NaN = "NaN",
    }
}

/// One modifier. `.shared::cta`, `.param::entry` and `.param::func` are read as their plain spaces.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Modifier {
    Type(Type),
    Space(Space),
    /// `.v2`, `.v4` or `.v8`
    Vector(u8),
    Rounding(Rounding),
    Compare(Compare),
    Order(Order),
    Scope(Scope),
    Flag(Flag),
    /// Any other, as written without its dot: `L2::128B`, `shared::cluster`.
    Other(Box<str>),
}

impl Modifier {
    /// Classifies a word. That takes the opcode, as `.lo` compares in `setp` but not in `mul`.
    pub fn from_name(opcode: &Opcode, name: &str) -> Self {
        let compares = matches!(opcode, Opcode::Set | Opcode::Setp);
        match name {
            "v2" => Self::Vector(2),
            "v4" => Self::Vector(4),
            "v8" => Self::Vector(8),
            "shared::cta" => Self::Space(Space::Shared),
            "param::entry" | "param::func" => Self::Space(Space::Param),
            _ => Type::from_name(name)
                .map(Self::Type)
                .or_else(|| Space::from_name(name).map(Self::Space))
                .or_else(|| {
                    Compare::from_name(name)
                        .filter(|_| compares)
                        .map(Self::Compare)
                })
                .or_else(|| Rounding::from_name(name).map(Self::Rounding))
                .or_else(|| Flag::from_name(name).map(Self::Flag))
                .or_else(|| Order::from_name(name).map(Self::Order))
                .or_else(|| Scope::from_name(name).map(Self::Scope))
                .unwrap_or_else(|| Self::Other(name.into())),
        }
    }
}

impl Type {
    /// The width of a value: 1 for a predicate, 64 for a texture, sampler or surface handle.
    pub fn bits(self) -> u32 {
        use Type::*;
        match self {
            Pred => 1,
            B8 | U8 | S8 => 8,
            B16 | U16 | S16 | F16 | Bf16 => 16,
            B32 | U32 | S32 | F16x2 | Bf16x2 | Tf32 | F32 => 32,
            B64 | U64 | S64 | F64 | Texref | Samplerref | Surfref => 64,
            B128 => 128,
        }
    }

    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32 | Self::S64)
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Signed, unsigned or untyped bits.
    pub fn is_integer(self) -> bool {
        use Type::*;
        self.is_signed() || self.is_unsigned() || matches!(self, B8 | B16 | B32 | B64 | B128)
    }

    pub fn is_float(self) -> bool {
        use Type::*;
        matches!(self, F16 | F16x2 | Bf16 | Bf16x2 | Tf32 | F32 | F64)
    }
}
