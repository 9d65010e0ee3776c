//! Reading the JSON files that this program wrote.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::{
    InputError,
    limits::{MOST_CELLS, MOST_LEVELS, too_deep},
};

/// Reads a JSON file whose version, under `key`, is at most `newest`.
pub(super) fn read_versioned<T: serde::de::DeserializeOwned>(
    text: &str,
    key: &str,
    newest: u64,
) -> Result<T, InputError> {
    let bad = |error: serde_json::Error| InputError(error.to_string());
    let text = text.trim_start_matches('\u{feff}');
    require_modest(text)?;
    let fields = match serde_json::from_str::<BTreeMap<String, &RawValue>>(text) {
        Err(error) if error.is_data() => BTreeMap::new(),
        fields => fields.map_err(bad)?,
    };
    match fields.get(key).and_then(|version| version.get().parse::<u64>().ok()) {
        Some(version) if (1..=newest).contains(&version) => serde_json::from_str(text).map_err(bad),
        Some(version) => Err(InputError(format!(
            "it has {key} {version}, and this kernel-matrix reads up to {key} {newest}"
        ))),
        None => Err(InputError(format!("it has no `{key}` number, so it is another kind of file"))),
    }
}

/// Refuses deep nesting, and more cells than a run can have, before anything is made of them.
fn require_modest(text: &str) -> Result<(), InputError> {
    let (mut level, mut entries, mut quoted) = (0usize, 0, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' if quoted => _ = bytes.next(),
            b'[' | b'{' if !quoted => {
                level += 1;
                // Cells stand in a list of the top object.
                entries = if level < 3 { 0 } else { entries + usize::from(level == 3) };
                if level > MOST_LEVELS {
                    return Err(InputError(too_deep(MOST_LEVELS)));
                } else if entries > MOST_CELLS {
                    return Err(InputError(format!("it is over the limit of {MOST_CELLS} cells")));
                }
            }
            b']' | b'}' if !quoted => level = level.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}
