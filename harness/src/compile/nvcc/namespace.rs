//! Thrust and CUB name their namespaces after all of a compile's architectures, and PyTorch's
//! headers include Thrust. Code for one architecture is the same under any such name.

use kernel_matrix_scan::{contains, replaced};
use lazy_regex::{bytes_regex, regex::bytes::Captures};

/// `code` with the namespaces that end in `old`, such as `_SM_800`, ending in `new`.
pub(super) fn renamed(code: &[u8], old: &str, new: &str) -> Vec<u8> {
    let name = bytes_regex!(r"(?-u)(\d*)((?:THRUST|CUB|_V)_\d+)(_SM(?:_\d+)+)(_NS)?");
    let rename = |found: &Captures<'_>| {
        let part = |index| String::from_utf8_lossy(found.get(index).map_or(&[], |m| m.as_bytes()));
        if part(3) != old {
            return found[0].to_vec();
        }
        let [old, new] = [old, new].map(|list| format!("{}{list}{}", part(2), part(4)));
        // In a mangled name, its length comes first.
        match part(1).strip_suffix(&old.len().to_string()) {
            Some(before) => format!("{before}{}{new}", new.len()).into_bytes(),
            None => format!("{}{new}", part(1)).into_bytes(),
        }
    };
    name.replace_all(code, rename).into_owned()
}

/// Whether [`renamed`] finds every trace of the name. It does not in a string of PTX's.
pub(super) fn can_rename(code: &[u8], old: &str) -> bool {
    let numbers = [(".b8", ""), (" ", ""), ("\n", ",")]
        .iter()
        .fold(code.to_vec(), |code, (old, new)| replaced(&code, old.as_bytes(), new.as_bytes()));
    !contains(&numbers, b"95,83,77,95") && !contains(&renamed(code, old, ""), old.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_changed_with_its_length_but_not_in_a_string() {
        let code = b"_ZN6thrust23THRUST_200802_SM_800_NS3seqE, ::CUB_200802_SM_800::f";
        let expected = b"_ZN6thrust27THRUST_200802_SM_800_900_NS3seqE, ::CUB_200802_SM_800_900::f";
        assert_eq!(renamed(code, "_SM_800", "_SM_800_900"), expected);
        assert!(can_rename(code, "_SM_800"));
        for code in ["OWN_SM_800", "{95, 83, 77, 95}", ".b8 95,83\n.b8 77,95"] {
            assert!(!can_rename(code.as_bytes(), "_SM_800"), "{code}");
        }
    }
}
