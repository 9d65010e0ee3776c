//! The parts of `docs/` that the program prints or a test runs.

use crate::project::Project;

#[test]
fn the_committed_schemas_are_current() {
    for name in ["config", "report"] {
        let file = format!("docs/schema/{name}.json");
        let committed =
            std::fs::read_to_string(format!("{}/../{file}", env!("CARGO_MANIFEST_DIR")));
        let printed = Project::new(&[]).run(&format!("schema {name}")).exits(0).stdout;
        let is_current = committed.is_ok_and(|committed| committed == printed);
        assert!(is_current, "{file} is stale; run `cargo xtask schema {name} > {file}`");
    }
}

#[test]
fn the_manuals_example_is_the_tested_one() {
    let (project, manual) = (Project::case("softmax"), include_str!("../../../docs/cases.md"));
    for file in ["softmax.cu", "kernel-matrix.toml"] {
        assert!(manual.contains(&project.read(file)), "docs/cases.md lacks today's {file}");
    }
}
