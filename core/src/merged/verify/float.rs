//! Floating-point sums, whose rounding depends on their order.

use troika_ptx::ir::Type;

/// Narrowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Format {
    Half,
    Brain,
    Single,
    Double,
}

impl Format {
    /// Of each number in an operand of this type.
    pub fn of(ty: Type) -> Option<Self> {
        match ty {
            Type::F16 | Type::F16x2 => Some(Self::Half),
            Type::Bf16 | Type::Bf16x2 => Some(Self::Brain),
            Type::F32 => Some(Self::Single),
            Type::F64 => Some(Self::Double),
            _ => None,
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Half | Self::Brain => 2,
            Self::Single => 4,
            Self::Double => 8,
        }
    }

    pub fn value(self, bits: u128) -> f64 {
        match self {
            Self::Half => {
                let (exponent, fraction) = ((bits >> 10 & 31) as i32, (bits & 1023) as f64);
                let size = match exponent {
                    0 => fraction * 2f64.powi(-24),
                    31 if fraction == 0.0 => f64::INFINITY,
                    31 => f64::NAN,
                    _ => (1024.0 + fraction) * 2f64.powi(exponent - 25),
                };
                if bits >> 15 & 1 == 1 { -size } else { size }
            }
            Self::Brain => f32::from_bits((bits as u32) << 16).into(),
            Self::Single => f32::from_bits(bits as u32).into(),
            Self::Double => f64::from_bits(bits as u64),
        }
    }

    /// Whether the bits are more likely a small integer, positive or negative, than a number.
    pub fn looks_like_integer(self, bits: u128) -> bool {
        let value = self.value(bits);
        let is_usual_nan = || (bits as u64).leading_zeros() as usize > 64 - 8 * self.bytes();
        match self {
            Self::Half | Self::Brain => false,
            _ if value.is_nan() => !is_usual_nan(),
            Self::Single => (value as f32).is_subnormal(),
            Self::Double => value.is_subnormal(),
        }
    }

    /// Whether two sums of terms as large as `scale` are equal but for rounding, or for `noise`.
    pub fn agree(self, a: f64, b: f64, scale: f64, noise: f64) -> bool {
        let tolerance = match self {
            Self::Half => 2f64.powi(-8),
            Self::Brain => 2f64.powi(-5),
            Self::Single => 2f64.powi(-15),
            Self::Double => 2f64.powi(-42),
        };
        if !(a.is_finite() && b.is_finite()) {
            return a == b || a.is_nan() && b.is_nan();
        }
        let scale = if scale.is_finite() { scale.abs() } else { 0.0 };
        (a - b).abs() <= tolerance * scale.max(a.abs()).max(b.abs()) + noise
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_decode() {
        let values = [0x3c00, 0xc100, 0x0001, 0x7c00].map(|bits| Format::Half.value(bits));
        assert_eq!(values, [1.0, -2.5, 2f64.powi(-24), f64::INFINITY]);
        assert_eq!(Format::Brain.value(0xc020), -2.5);
    }

    #[test]
    fn rounding_is_relative_to_the_terms() {
        let agree = |a, b, scale| Format::Single.agree(a, b, scale, 0.0);
        assert!(agree(1000.0, 1000.01, 0.0) && agree(0.0, 0.01, -1000.0));
        assert!(!agree(1000.0, 1001.0, 0.0) && !agree(0.0, 0.01, 1.0));
        assert!(agree(f64::NAN, f64::NAN, 0.0) && !agree(f64::NAN, 1.0, 0.0));
        assert!(!agree(f64::INFINITY, 1.0, 0.0) && !agree(1.0, 2.0, f64::INFINITY));
    }

    #[test]
    fn counters_are_not_taken_for_numbers() {
        let looks = |bits: u32| Format::Single.looks_like_integer(bits.into());
        assert!(looks(100_000) && looks(-5i32 as u32));
        assert!(!looks(0) && !looks(1.5f32.to_bits()) && !looks(0x7fff_ffff));
    }
}
