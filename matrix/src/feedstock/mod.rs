//! conda-forge feedstocks: the recipe, its variants for the target, and the builds that those come to.
//!
//! `meta.yaml` and `recipe.yaml` are each rendered for one [`Variant`] into the same [`Output`]s.

mod builds;
mod folder;
mod guards;
mod jinja;
mod listing;
mod meta;
mod migration;
mod output;
mod packaging;
mod pins;
mod requirement;
mod rerender;
mod siblings;
mod staged;
mod unbuilt;
mod v1;
mod variant;
mod yaml;

pub use self::{
    builds::{Build, Builds, Request},
    folder::Feedstock,
    jinja::placeholder,
    output::{Origin, Output, Source},
    packaging::{Edit, Packaging, PrefixDetection, RecipeTest, TestKind},
    requirement::Requirement,
    unbuilt::{Unbuilt, notes as notes_on_unbuilt},
    variant::Variant,
    yaml::yaml_setting,
};
