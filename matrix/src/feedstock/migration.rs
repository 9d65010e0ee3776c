//! conda-forge's migrations, which are added to the pins as conda-smithy adds them (CFEP-9).

use std::iter::zip;

use super::{
    pins::{Pins, compare, document},
    yaml::Node,
};
use crate::InputError;

pub(super) struct Migration {
    /// Migrations apply in this order, and it identifies one.
    pub(super) timestamp: f64,
    migrator: Node,
    pins: Pins,
}

impl Migration {
    pub(super) fn parse(text: &str, cuda: bool) -> Result<Self, InputError> {
        let document = document(text, cuda)?;
        let timestamp = document.get("migrator_ts").text().and_then(|text| text.parse().ok());
        let migrator = document.get("__migrator").clone();
        let pins = Pins::read(&document)?;
        // Selectors may leave a real migration with nothing for this platform.
        if pins.columns.is_empty() && migrator == Node::Null {
            return Err(InputError::new("it pins nothing, and is no migration"));
        }
        Ok(Self { timestamp: timestamp.unwrap_or(-1.0), migrator, pins })
    }

    /// Whether a feedstock's copy holds even where the pinning has another, or none.
    pub(super) fn is_local(&self) -> bool {
        self.migrator.get("use_local").is_true()
    }

    /// Changes `pins`. Unless they are `whole`, they were inferred from a feedstock's variants,
    /// and lack the keys that it does not use and the values that it skips.
    pub(super) fn apply(&self, pins: &mut Pins, whole: bool) -> Result<(), InputError> {
        let Some(operation) = self.migrator.get("operation").text() else {
            return self.raise(pins, whole);
        };
        let primary = self.migrator.get("primary_key").text();
        let primary =
            primary.ok_or_else(|| InputError(format!("`{operation}` needs a `primary_key`")))?;
        let values = match self.pins.columns.get(primary) {
            Some(values) if pins.columns.contains_key(primary) => values.as_slice(),
            _ => &[],
        };
        match operation {
            "key_add" => self.add(pins, primary, values, whole)?,
            "key_remove" => pins.keep(primary, |value| !values.contains(value)),
            other => return Err(InputError(format!("the operation `{other}` is not known"))),
        }
        Ok(())
    }

    /// Takes the higher value at each position.
    fn raise(&self, pins: &mut Pins, whole: bool) -> Result<(), InputError> {
        for (key, new) in &self.pins.columns {
            let Some(old) = pins.columns.get_mut(key) else {
                pins.columns.extend(whole.then(|| (key.clone(), new.clone())));
                continue;
            };
            let uniform = |values: &[String]| values.iter().all(|value| *value == values[0]);
            let new = match new.len() == old.len() || whole {
                true => new.clone(),
                false if uniform(new) => vec![new[0].clone(); old.len()],
                false => {
                    return Err(InputError(format!(
                        "it has {} values of `{key}` and the feedstock has {}, so which go together \
                         is known only with --pinning",
                        new.len(),
                        old.len()
                    )));
                }
            };
            let ordering = self.migrator.get("ordering").get(key).texts("ordering")?;
            if ordering.is_empty() {
                for (old, new) in
                    zip(old.iter_mut(), &new).filter(|(old, new)| compare(old, new).is_lt())
                {
                    old.clone_from(new);
                }
                old.extend(new.into_iter().skip(old.len()));
            } else {
                *old = last_in_order(key, old, &new, &ordering)?;
            }
        }
        self.pins.zips.iter().for_each(|zip| pins.zip(zip.clone()));
        Ok(())
    }

    /// Gives `primary` further values, and the keys that are zipped with it theirs.
    fn add(
        &self,
        pins: &mut Pins,
        primary: &str,
        values: &[String],
        whole: bool,
    ) -> Result<(), InputError> {
        let mut partners = self.migrator.get("additional_zip_keys").texts("additional_zip_keys")?;
        // `.ci_support` names no zip_keys where only one key of a group varies.
        if !whole {
            partners.extend(self.pins.columns.keys().cloned());
        }
        let (zipped, rows) =
            (pins.group_of(primary), pins.columns.get(primary).map_or(0, Vec::len));
        partners.retain(|key| {
            !zipped.contains(key) && pins.columns.get(key).is_some_and(|v| v.len() == 1)
        });
        for key in &partners {
            pins.columns.entry(key.clone()).and_modify(|v| *v = vec![v[0].clone(); rows]);
        }
        partners.push(primary.to_owned());
        pins.zip(partners);

        for (index, value) in values.iter().enumerate() {
            if pins.columns[primary].contains(value) {
                continue;
            }
            for key in pins.group_of(primary) {
                let given = self.pins.columns.get(&key).and_then(|values| values.get(index));
                let column = pins.columns.entry(key).or_default();
                column.extend(given.or(column.first()).cloned());
            }
        }
        Ok(())
    }
}

/// As many values as the longer list has: of all in both, those that come last in `ordering`.
fn last_in_order(
    key: &str,
    old: &[String],
    new: &[String],
    ordering: &[String],
) -> Result<Vec<String>, InputError> {
    if let Some(odd) = old.iter().chain(new).find(|value| !ordering.contains(value)) {
        return Err(InputError(format!("the `ordering` of `{key}` lacks {odd}")));
    }
    let length = old.len().max(new.len());
    let all: Vec<_> =
        ordering.iter().filter(|v| old.contains(v) || new.contains(v)).cloned().collect();
    match all.len().checked_sub(length) {
        Some(surplus) => Ok(all[surplus..].to_vec()),
        None if all.len() == 1 => Ok(vec![all[0].clone(); length]),
        None => {
            Err(InputError(format!("`{key}` repeats values, so its `ordering` cannot merge them")))
        }
    }
}
