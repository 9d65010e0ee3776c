//! A number of bytes, as people write it.

use std::{fmt, str::FromStr};

use kernel_matrix_cells::InputError;
use lazy_regex::regex_captures;

/// `500M`, `1.5G` or `2 GiB`. The units are powers of 1024, as for `du` and control groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

const UNITS: &str = "KMGT";

impl FromStr for Size {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let parsed = || {
            let upper = text.trim().to_uppercase();
            let (_, number, unit) = regex_captures!(r"^([0-9.]+) ?(?:([KMGT])I?)?B?$", &upper)?;
            let power = if unit.is_empty() { 0 } else { UNITS.find(unit)? + 1 };
            let bytes = number.parse::<f64>().ok()? * (1_u64 << (10 * power)) as f64;
            // A bare number is more often a forgotten unit than a count of bytes.
            if power == 0 && bytes != 0.0 && !upper.ends_with('B') {
                return None;
            }
            Some(Self(bytes as u64))
        };
        parsed().ok_or_else(|| InputError::new("write a size with its unit, such as 500M or 4G"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog(1024) as usize).clamp(1, UNITS.len());
        let value = self.0 as f64 / (1_u64 << (10 * power)) as f64;
        f.pad(&format!("{value:.1} {}iB", &UNITS[power - 1..power]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_with_their_units() {
        let read = |text: &str| text.parse::<Size>().ok().map(|size| size.to_string());
        assert_eq!(read("1.5g").as_deref(), Some("1.5 GiB"));
        assert_eq!(read("2048 MiB").as_deref(), Some("2.0 GiB"));
        for spelling in ["4G", "4gb", "4 GiB", "4Gi", "4096M", "4294967296B"] {
            assert_eq!(spelling.parse::<Size>().ok(), Some(Size(4 << 30)), "{spelling}");
        }
        assert_eq!(read("0").as_deref(), Some("0.0 KiB"));
        assert_eq!([read("4"), read("-1G"), read("1.2.3M"), read("")], [None, None, None, None]);
    }
}
