//! Seeded inputs that are the same on every machine and in every release.
//!
//! Snapshots depend on each bit drawn here. The generator (SplitMix64) and the hash (FNV-1a) are
//! spelled out, and use no library function that may round differently elsewhere.

use crate::Dtype;

/// A 64-bit FNV-1a hash.
pub fn hash(bytes: impl IntoIterator<Item = u8>) -> u64 {
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

pub struct Random(u64);

impl Random {
    /// Seeding by name keeps a problem's inputs the same when others are added or removed.
    pub fn named(name: &str) -> Self {
        Self(hash(name.bytes()))
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[(self.bits() % choices.len() as u64) as usize]
    }

    /// A value from `low` to `high` that each of `dtypes` holds exactly.
    pub(crate) fn uniform(&mut self, low: f64, high: f64, dtypes: &[Dtype]) -> f64 {
        let unit = (self.bits() >> 11) as f64 / (1u64 << 53) as f64;
        Dtype::round_for_all(dtypes, low + (high - low) * unit)
    }

    pub(crate) fn fill(
        &mut self,
        shape: &[usize],
        low: f64,
        high: f64,
        dtypes: &[Dtype],
    ) -> Vec<f64> {
        (0..shape.iter().product()).map(|_| self.uniform(low, high, dtypes)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_published_test_vectors() {
        assert_eq!(hash(*b"foobar"), 0x8594_4171_f739_67e8);
        let mut random = Random(1_234_567);
        assert_eq!(random.bits(), 6_457_827_717_110_365_317);
        assert_eq!(random.bits(), 3_203_168_211_198_807_973);
    }
}
