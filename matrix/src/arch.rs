//! GPU architectures.

use std::{fmt, str::FromStr};

use crate::InputError;

/// A GPU architecture to generate code for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arch {
    /// A compute capability such as `sm_90a`; with `ptx`, its PTX is embedded too.
    Nvidia { major: u32, minor: u32, suffix: String, ptx: bool },
    /// A target such as `gfx942`.
    Amd(String),
}

impl Arch {
    pub fn is_nvidia(&self) -> bool {
        matches!(self, Self::Nvidia { .. })
    }

    /// Whether both name one card, as `sm_90` and `sm_90a+PTX` do.
    pub fn is_same_card(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Nvidia { major, minor, .. }, Self::Nvidia { major: a, minor: b, .. }) => {
                (major, minor) == (a, b)
            }
            _ => self == other,
        }
    }

    /// The flag of nvcc or hipcc that asks for it.
    pub fn flag(&self) -> String {
        match self {
            Self::Nvidia { major, minor, suffix, ptx } => {
                let name = format!("{major}{minor}{suffix}");
                let code =
                    if *ptx { format!("[sm_{name},compute_{name}]") } else { format!("sm_{name}") };
                format!("-gencode=arch=compute_{name},code={code}")
            }
            Self::Amd(name) => format!("--offload-arch={name}"),
        }
    }

    /// The spelling in `TORCH_CUDA_ARCH_LIST` and `PYTORCH_ROCM_ARCH`.
    pub fn for_torch(&self) -> String {
        match self {
            Self::Nvidia { major, minor, suffix, ptx } => {
                format!("{major}.{minor}{suffix}{}", if *ptx { "+PTX" } else { "" })
            }
            Self::Amd(name) => name.clone(),
        }
    }
}

impl FromStr for Arch {
    type Err = InputError;

    /// Reads `sm_90a`, `9.0a`, `90`, `8.6+PTX` and `gfx942`.
    fn from_str(text: &str) -> Result<Self, InputError> {
        let bad = || InputError(format!("`{text}` is not an architecture such as sm_80 or gfx942"));
        let lower = text.trim().to_ascii_lowercase();
        if let Some(target) = lower.strip_prefix("gfx") {
            let valid = target.len() >= 3 && target.bytes().all(|b| b.is_ascii_hexdigit());
            return if valid { Ok(Self::Amd(lower)) } else { Err(bad()) };
        }
        let ptx = lower.ends_with("+ptx");
        let name = lower.trim_end_matches("+ptx");
        let name = name.strip_prefix("sm_").or(name.strip_prefix("sm")).unwrap_or(name);
        let digits = name.strip_suffix(['a', 'f']).unwrap_or(name);
        let number: u32 = match digits.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}").parse(),
            _ => digits.parse(),
        }
        .map_err(|_| bad())?;
        if !(30..1000).contains(&number) {
            return Err(bad());
        }
        let suffix = name[digits.len()..].to_owned();
        Ok(Self::Nvidia { major: number / 10, minor: number % 10, suffix, ptx })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nvidia { major, minor, suffix, ptx } => {
                write!(f, "sm_{major}{minor}{suffix}{}", if *ptx { "+PTX" } else { "" })
            }
            Self::Amd(name) => f.write_str(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_name_one_architecture() {
        for (text, name, torch) in [
            ("sm_80", "sm_80", "8.0"),
            ("9.0a", "sm_90a", "9.0a"),
            ("12.0+PTX", "sm_120+PTX", "12.0+PTX"),
            ("GFX90A", "gfx90a", "gfx90a"),
        ] {
            let arch: Arch = text.parse().unwrap();
            assert_eq!((arch.to_string().as_str(), arch.for_torch().as_str()), (name, torch));
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "ampere", "gfx", "gfx9;rm", "8", "8.10", "sm_80b"] {
            assert!(text.parse::<Arch>().is_err(), "{text}");
        }
    }
}
