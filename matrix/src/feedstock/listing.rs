//! The builds of a feedstock as text.

use std::{collections::BTreeSet, fmt};

use super::Builds;

/// Each build with its versions, its patches and the variants that it stands for; then the totals.
impl fmt::Display for Builds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for build in &self.builds {
            let versions =
                build.cell.coordinates().into_iter().map(|(axis, at)| format!("{axis} {at}"));
            let output = &build.output;
            writeln!(
                f,
                "{} {}: {}",
                output.name,
                output.version,
                versions.collect::<Vec<_>>().join(", ")
            )?;
            for variant in &build.variants {
                writeln!(f, "  variant {}", variant.name)?;
            }
            for patch in output.sources.iter().flat_map(|source| &source.patches) {
                writeln!(f, "  patch {patch}")?;
            }
            if let Some(obstacle) = &output.obstacle {
                writeln!(f, "  cannot be checked: {obstacle}")?;
            }
        }
        for note in &self.notes {
            writeln!(f, "note: {note}")?;
        }
        let names =
            self.builds.iter().flat_map(|build| &build.variants).map(|variant| &variant.name);
        writeln!(
            f,
            "variants: {}, builds: {}",
            names.collect::<BTreeSet<_>>().len(),
            self.builds.len()
        )
    }
}
