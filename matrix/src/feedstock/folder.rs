//! A feedstock's files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    Output, Variant, meta,
    migration::Migration,
    pins::{Pins, document},
    v1,
    variant::{Values, keys, suffix},
};
use crate::{
    Axis, InputError, Platform,
    limits::{require_few_variants, require_small},
};

const V1: &str = "recipe.yaml";
const META: &str = "meta.yaml";

#[derive(Debug)]
pub struct Feedstock {
    pub root: PathBuf,
    /// Its `recipe.yaml` or `meta.yaml`.
    pub recipe: PathBuf,
    pub(super) text: String,
    /// The target's variants in `.ci_support`.
    pub(super) variants: Vec<Variant>,
    zips: Vec<Vec<String>>,
    /// The text of all the scripts beside the recipe, which may call each other.
    scripts: String,
}

impl Feedstock {
    /// The recipe of the feedstock at `path`, which may also be its `recipe` folder or that file.
    pub fn find(path: &Path) -> Option<PathBuf> {
        let beside = [path.join("recipe"), path.to_owned()].map(|f| [f.join(V1), f.join(META)]);
        let itself = [V1, META].iter().any(|name| path.ends_with(name)).then(|| path.to_owned());
        beside.into_iter().flatten().chain(itself).find(|file| file.is_file())?.canonicalize().ok()
    }

    pub fn open(path: &Path) -> Result<Self, InputError> {
        let recipe = Self::find(path).ok_or_else(|| match path.exists() {
            true => {
                InputError(format!("{} has no recipe/{V1} and no recipe/{META}", path.display()))
            }
            false => InputError(format!("there is no {}", path.display())),
        })?;
        let root = recipe.ancestors().nth(2).unwrap_or(&recipe).to_owned();
        let scripts = files(&recipe.with_file_name(""), &["sh", "bash", "py"]);
        let scripts =
            scripts.iter().filter_map(|file| fs::read(file).ok()).flatten().collect::<Vec<_>>();
        let mut feedstock = Self {
            text: read(&recipe, |text| Ok(text.to_owned()))?,
            scripts: String::from_utf8_lossy(&scripts).into_owned(),
            root,
            recipe,
            variants: Vec::new(),
            zips: Vec::new(),
        };
        feedstock.read_variants()?;
        Ok(feedstock)
    }

    fn read_variants(&mut self) -> Result<(), InputError> {
        let folder = self.root.join(".ci_support");
        if !folder.is_dir() {
            return Err(InputError(format!(
                "{} has no .ci_support folder, which holds the variants; `conda smithy rerender` writes it",
                self.root.display()
            )));
        }
        let Platform { conda_subdir: subdir, os, .. } = Platform::TARGET;
        for file in files(&folder, &["yaml", "yml"]) {
            let stem = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let (pins, mut all) = read(&file, |text| {
                let pins = Pins::read(&document(text, true)?)?;
                if pins.columns.is_empty() {
                    return Err(InputError::new("it pins nothing; rerender the feedstock"));
                }
                pins.combinations(|_| true).map(|all| (pins, all))
            })?;
            all.retain(|values| match values.get("target_platform") {
                Some(platform) => platform == subdir,
                None => stem.starts_with(&subdir.replace('-', "_")) || stem == format!("{os}_"),
            });
            require_few_variants(self.variants.len() + all.len())?;
            let varies = |key: &&String| all.iter().any(|other| other[*key] != all[0][*key]);
            let varying: Vec<_> = pins.columns.keys().filter(varies).collect();
            for values in &all {
                let varying = varying.iter().map(|key| (*key, &values[*key]));
                let name =
                    varying.fold(stem.clone(), |name, (key, value)| name + &suffix(key, value));
                self.variants.push(Variant {
                    name,
                    values: values.clone(),
                    original: values.clone(),
                });
            }
            if !all.is_empty() {
                self.zips.extend(pins.zips.iter().cloned());
            }
        }
        if self.variants.is_empty() {
            return Err(InputError(format!("{} has no variant for {subdir}", folder.display())));
        }
        Ok(())
    }

    pub fn recipe_folder(&self) -> &Path {
        self.recipe.parent().unwrap_or(&self.root)
    }

    pub fn is_v1(&self) -> bool {
        self.recipe.ends_with(V1)
    }

    /// The outputs that `variant` builds. There are none if the recipe skips it.
    pub(super) fn render(&self, variant: &Variant) -> Result<Vec<Output>, InputError> {
        let outputs =
            if self.is_v1() { v1::render(self, variant) } else { meta::render(self, variant) };
        let mut outputs =
            outputs.map_err(|e| InputError(format!("{}: {e}", self.recipe.display())))?;
        for output in &mut outputs {
            // Pins are variables of a script. Those that nothing reads must not tell builds apart.
            let texts = output
                .variables
                .iter()
                .map(|(_, value)| value)
                .chain([&output.script, &self.scripts]);
            let words: Vec<_> = texts
                .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'))
                .collect();
            let is_read = |key: &str| words.contains(&key) || keys(Axis::Cuda).contains(&key);
            let pins = variant.values.clone().into_iter().filter(|(key, _)| is_read(key));
            let pins: Vec<_> = pins.collect();
            output.variables.splice(..0, pins);
        }
        Ok(outputs)
    }

    pub(super) fn default_script(&self) -> Option<&'static str> {
        Some("build.sh").filter(|name| self.recipe_folder().join(name).is_file())
    }

    pub(super) fn read_script(&self, name: &str, output: &mut Output) -> Result<(), InputError> {
        output.script = read(&self.recipe_folder().join(name), |text| Ok(text.to_owned()))?;
        if !name.ends_with(".sh") {
            output.obstacle = Some(format!("its script is {name}, and only bash is followed"));
        }
        Ok(())
    }

    /// The variants that a rerender with this pinning and these further migrations would give.
    pub(super) fn look_ahead(
        &self,
        pinning: Option<&Path>,
        migrations: &[PathBuf],
    ) -> Result<Vec<Variant>, InputError> {
        let cuda =
            ["compiler('cuda')", "compiler(\"cuda\")"].iter().any(|call| self.text.contains(call));
        let migration =
            |file: &PathBuf| Ok((file.clone(), read(file, |text| Migration::parse(text, cuda))?));
        let in_folder = |folder: PathBuf| {
            files(&folder, &["yaml"]).iter().map(migration).collect::<Result<Vec<_>, InputError>>()
        };
        let pins_in = |file: &Path| read(file, |text| Pins::read(&document(text, cuda)?));

        let mut pins = Pins::behind(&self.variants, &self.zips);
        let mut pending =
            migrations.iter().map(migration).collect::<Result<Vec<_>, InputError>>()?;
        if let Some(pinning) = pinning {
            let global = pins_in(pinning)?;
            if !global.columns.keys().any(|key| pins.columns.contains_key(key)) {
                return Err(InputError(format!(
                    "{} pins nothing that the feedstock uses",
                    pinning.display()
                )));
            }
            pins.replace_with(global);
            let own = self.recipe_folder().join("conda_build_config.yaml");
            if own.is_file() {
                pins.override_with(pins_in(&own)?);
            }
            // The pinning's copy of a running migration replaces the feedstock's; others are over.
            let running = pinning.with_file_name("migrations");
            let mut current = in_folder(running.clone())?;
            for (file, local) in in_folder(self.root.join(".ci_support/migrations"))? {
                let same = |(_, other): &(PathBuf, Migration)| other.timestamp == local.timestamp;
                match current.iter().position(same) {
                    _ if pending.iter().any(same) && local.timestamp >= 0.0 => {}
                    _ if local.is_local() || !running.is_dir() => pending.push((file, local)),
                    Some(place) => pending.push(current.remove(place)),
                    None => {}
                }
            }
        }
        pending.sort_by(|a, b| a.1.timestamp.total_cmp(&b.1.timestamp));
        for (file, migration) in pending {
            let applied = migration.apply(&mut pins, pinning.is_some());
            applied.map_err(|error| InputError(format!("{}: {error}", file.display())))?;
        }
        let used = |key: &str| self.variants.iter().any(|variant| variant.values.contains_key(key));
        Ok(pins.combinations(used)?.into_iter().map(|values| self.successor(values)).collect())
    }

    /// A variant with these values, named after the one in `.ci_support` that is most like it.
    fn successor(&self, values: Values) -> Variant {
        let moved = |old: &Variant| -> Vec<_> {
            let differs = |(key, value): &(&String, &String)| {
                old.values.get(*key).is_some_and(|old| old != *value)
            };
            values.iter().filter(differs).collect()
        };
        let cuda = keys(Axis::Cuda)[0];
        let is_cpu = |values: &Values| values.get(cuda).is_none_or(|value| value == "None");
        let distance = |old: &&Variant| {
            let other_kind = is_cpu(&old.values) != is_cpu(&values);
            (other_kind, old.values.get(cuda) != values.get(cuda), moved(old).len())
        };
        // Of several that are as near, the newest.
        let nearest = self.variants.iter().rev().min_by_key(distance).cloned().unwrap_or_default();
        let name = moved(&nearest)
            .into_iter()
            .filter(|(key, _)| *key != "docker_image")
            .fold(nearest.name.clone(), |name, (key, value)| name + &suffix(key, value));
        Variant { name, values, original: nearest.original }
    }
}

/// The files in a folder that have one of these extensions, sorted.
fn files(folder: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let wanted = |path: &PathBuf| {
        let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !hidden
            && path.is_file()
            && extensions.iter().any(|e| path.extension().is_some_and(|own| own == *e))
    };
    let mut found: Vec<_> = paths.filter(wanted).collect();
    found.sort();
    found
}

/// Parses a text file, whatever its line ends are.
fn read<T>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, InputError>,
) -> Result<T, InputError> {
    let text = |bytes| String::from_utf8(bytes).ok().filter(|text: &String| !text.contains('\0'));
    let size = fs::metadata(path).map_or(0, |file| file.len().try_into().unwrap_or(usize::MAX));
    require_small(size)
        .and_then(|()| fs::read(path).map_err(|error| InputError(error.to_string())))
        .and_then(|bytes| {
            text(bytes).ok_or_else(|| InputError::new("it is not UTF-8 text; save it as UTF-8"))
        })
        .and_then(|text| {
            parse(&text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
        })
        .map_err(|error| InputError(format!("{}: {error}", path.display())))
}
