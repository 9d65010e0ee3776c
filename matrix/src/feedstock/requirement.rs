//! A recipe's requirements, as conda's match specifications.

use std::fmt;

use crate::Version;

/// A package, with what is asked of its version and its build string. Either may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    pub name: String,
    pub version: String,
    pub build: String,
}

impl Requirement {
    /// Reads `name >=1,<2 cuda*`, `name=1=cuda*` and `name * [build=cuda*]`.
    pub fn parse(text: &str) -> Self {
        let (text, brackets) = text.split_once('[').unwrap_or((text, ""));
        let text = text.rsplit("::").next().unwrap_or(text).trim();
        let (name, rest) =
            text.split_at(text.find([' ', '=', '<', '>', '!', '~']).unwrap_or(text.len()));

        // A space, or an `=` that is no part of an operator, ends the version.
        let (mut version, mut build) = (String::new(), String::new());
        for (at, c) in rest.char_indices() {
            let complete = version.ends_with(|last: char| last.is_alphanumeric() || last == '*');
            let goes_on = rest[at..].trim_start().starts_with([',', '|']);
            if (c == ' ' || c == '=') && complete && !goes_on {
                build = rest[at + 1..].trim().to_owned();
                break;
            }
            if c != ' ' {
                version.push(c);
            }
        }
        for (key, field) in [("version=", &mut version), ("build=", &mut build)] {
            if let Some((_, value)) = brackets.split_once(key) {
                let quoted = value.strip_prefix(['"', '\'']);
                let value =
                    quoted.map_or(value.split([',', ']']).next(), |q| q.split(['"', '\'']).next());
                *field = value.unwrap_or_default().trim().to_owned();
            }
        }
        if version.trim_start_matches('=') == "*" {
            version.clear();
        }
        Self { name: name.to_lowercase(), version, build }
    }

    pub fn accepts(&self, version: &Version) -> bool {
        satisfies(version, &self.version)
    }
}

/// Whether a version meets a constraint such as `>=2.4,<2.7|2.9.*`.
pub(super) fn satisfies(version: &Version, constraint: &str) -> bool {
    let meets = |term: &str| {
        let term = term.trim();
        let (operator, number) = term.split_at(term.find(|c| !"<>=!~ ".contains(c)).unwrap_or(0));
        let Some(bound) = leading_version(number) else { return true };
        // Missing parts count as zero.
        let equal = version.is_in(&bound) && bound.is_in(version);
        match operator.trim() {
            ">=" => equal || *version > bound,
            ">" => !equal && *version > bound,
            "<=" => equal || *version < bound,
            "<" => !equal && *version < bound,
            "!=" if number.ends_with('*') => !version.is_in(&bound),
            "!=" => !equal,
            "~=" => {
                let series = bound.truncated(bound.to_string().matches('.').count());
                (equal || *version > bound) && version.is_in(&series)
            }
            _ => version.is_in(&bound),
        }
    };
    constraint.split('|').any(|terms| terms.split(',').all(meets))
}

/// The release number with which a pin such as `3.12.* *_cpython` or `2.7.0a0` begins.
pub(super) fn leading_version(text: &str) -> Option<Version> {
    let number = text.trim().split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    number.trim_end_matches('.').parse().ok()
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let any = if self.version.is_empty() && !self.build.is_empty() { "*" } else { "" };
        f.write_str(format!("{} {any}{} {}", self.name, self.version, self.build).trim_end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_comes_to_name_version_and_build() {
        for (text, plain) in [
            ("pytorch", "pytorch"),
            ("pytorch * [build=cuda*]", "pytorch * cuda*"),
            ("pytorch =*=cpu*", "pytorch * cpu*"),
            ("pytorch=2.6=cuda*", "pytorch =2.6 cuda*"),
            ("conda-forge::PyTorch >= 2.4, <2.7 *cuda*", "pytorch >=2.4,<2.7 *cuda*"),
            ("numpy[version='>=1,<3', build=py*]", "numpy >=1,<3 py*"),
            ("cuda-version ==12.9", "cuda-version ==12.9"),
        ] {
            assert_eq!(Requirement::parse(text).to_string(), plain);
        }
    }

    #[test]
    fn versions_are_compared_part_by_part() {
        let version = "2.10.0".parse().unwrap();
        for met in
            ["", "2.10", "2.10.*", "==2.10", ">=2.9,<2.11.0a0", "<=2.10", "2.1|>2.9", "~=2.4"]
        {
            assert!(satisfies(&version, met), "{met}");
        }
        for unmet in ["2.1", "2.1.*", "<2.10", ">2.10", "!=2.10", "!=2.*", "~=2.4.0", ">=2,<2.9"] {
            assert!(!satisfies(&version, unmet), "{unmet}");
        }
    }
}
