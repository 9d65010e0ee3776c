//! The types and the state spaces of PTX.

macro_rules! types {
    ($($variant:ident $name:literal $bytes:literal,)*) => {
        /// The type of an operand.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Type { $($variant,)* }

        impl Type {
            pub(crate) fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn bytes(self) -> u32 {
                match self { $(Self::$variant => $bytes,)* }
            }
        }
    };
}

types! {
    Pred "pred" 1, U4 "u4" 1, S4 "s4" 1,
    B8 "b8" 1, B16 "b16" 2, B32 "b32" 4, B64 "b64" 8,
    U8 "u8" 1, U16 "u16" 2, U32 "u32" 4, U64 "u64" 8, U16x2 "u16x2" 4,
    S8 "s8" 1, S16 "s16" 2, S32 "s32" 4, S64 "s64" 8, S16x2 "s16x2" 4,
    F16 "f16" 2, F16x2 "f16x2" 4, Bf16 "bf16" 2, Bf16x2 "bf16x2" 4,
    Tf32 "tf32" 4, F32 "f32" 4, F64 "f64" 8, E4m3x2 "e4m3x2" 2, E5m2x2 "e5m2x2" 2,
    E4m3 "e4m3" 1, E5m2 "e5m2" 1,
}

impl Type {
    pub fn bits(self) -> u32 {
        if matches!(self, Self::U4 | Self::S4) { 4 } else { 8 * self.bytes() }
    }

    pub(crate) fn is_wide(self) -> bool {
        self.bytes() == 8
    }

    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::S4 | Self::S8 | Self::S16 | Self::S32 | Self::S64 | Self::S16x2)
    }

    pub fn is_float(self) -> bool {
        self as u8 >= Self::F16 as u8
    }

    /// The type of each half of a packed type, or the type itself.
    pub fn element(self) -> Self {
        match self {
            Self::U16x2 => Self::U16,
            Self::S16x2 => Self::S16,
            Self::F16x2 => Self::F16,
            Self::Bf16x2 => Self::Bf16,
            other => other,
        }
    }

    /// The number that the low bits of `bits` stand for in this integer type.
    pub(crate) fn integer(self, bits: u64) -> i128 {
        let spare = 64 - self.bits();
        if self.is_signed() {
            ((bits << spare) as i64 >> spare).into()
        } else {
            (bits << spare >> spare).into()
        }
    }

    /// The smallest and the largest number of this integer type.
    pub(crate) fn range(self) -> (i128, i128) {
        let count = 1i128 << self.bits();
        if self.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Generic,
    Global,
    Const,
    Shared,
    Local,
    Param,
}

impl Space {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "global" => Self::Global,
            "const" => Self::Const,
            "shared" => Self::Shared,
            "local" => Self::Local,
            "param" => Self::Param,
            _ => return None,
        })
    }
}
