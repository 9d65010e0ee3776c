//! Variants, and the flags, migrations and pinnings that move them.

use super::*;

const PINNING: &str = r#"cxx_compiler_version:  # [unix]
  - 15                 # [linux]
  - 21                 # [osx]
  - 14                 # [linux and os.environ.get("CF_CUDA_ENABLED", "False") == "True"]
c_stdlib_version:
  - 2.17
  - 2.17
cuda_compiler_version:
  - None
  - 12.9
python:
  - 3.12.* *_cpython
pytorch:
  - 2.10
unused:
  - a
  - b
zip_keys:
  -                          # [unix]
    - cxx_compiler_version   # [unix]
    - c_stdlib_version
    - cuda_compiler_version
"#;

const CUDA_13: &str = "migrator_ts: 2
__migrator: {operation: key_add, primary_key: cuda_compiler_version}
cuda_compiler_version: [13.0]
c_stdlib_version: [2.28]
cxx_compiler_version: [15]
";

#[test]
fn other_platforms_are_rendered_with_their_own_selectors() {
    let meta = META.replace(" and never_asked", " and build_platform != target_platform");
    let v1 = V1.replace("if osx", "if osx and build_platform != target_platform");
    for (file, text) in [("meta.yaml", meta), ("recipe.yaml", v1)] {
        let folder = Folder::with(file, &text);
        folder.write("conda-forge.yml", "build_platform: {osx_arm64: osx_64}");
        for platform in ["linux-aarch64", "osx-64", "osx-arm64", "win-64"] {
            folder.variant(platform, "None", &format!("target_platform: [{platform}]"));
        }
        let plan = folder.plan(&Request::default()).unwrap();
        let patches =
            plan.unbuilt.iter().map(|each| each.sources.as_ref().unwrap()[0][0].patches.join(" "));
        assert_eq!(Vec::from_iter(patches), ["all.patch", "all.patch", "all.patch osx.patch"]);
        assert_eq!(
            plan.notes,
            ["the variants for linux-aarch64 (1), osx-64 (1), osx-arm64 (1) were not built"]
        );
    }

    let recipe = META.replace("osx.patch     # [osx and never_asked]", "{{ typo }}  # [osx]");
    let folder = Folder::with(
        "meta.yaml",
        &recipe.replace("('cxx') }}", "('cxx') }}  # [cuda_compiler_version != 'None']"),
    );
    folder.variant("mac", "None", "target_platform: [osx-64]");
    let plan = folder.plan(&Request::default()).unwrap();
    let [cpu, mac] = &plan.unbuilt[..] else { panic!("{plan}") };
    assert_eq!((&*cpu.variant, &*cpu.platform, cpu.sources.is_ok()), ("cpu", "linux-64", true));
    assert!(mac.sources.as_ref().unwrap_err().starts_with("recipe/meta.yaml: line 13: undefined"));
    assert!(plan.to_string().contains("note: cpu compiles nothing, and was not built"), "{plan}");
}

#[test]
fn forty_variants_are_listed_on_one_screen() {
    let [folder, _] = both_formats();
    let more = "python: [3.12.*, 3.13.*]\npytorch: ['2.1', '2.6', '2.10']\nimage: [a, b, c]";
    for (name, cuda) in [("cpu", "None"), ("gpu", "'12.9'"), ("new", "'13.0'")] {
        folder.variant(name, cuda, more);
    }
    let listing = folder.plan(&Request::default()).unwrap().to_string();
    let line = "ops 1.10: torch 2.1.2 2.6.0 2.10.0, cuda 13.0.88, gcc 14.3.0, python 3.12.7 3.13.1, glibc 2.17 (6 builds)\n";
    assert!(listing.contains(line) && listing.ends_with("variants: 54, builds: 18\n"), "{listing}");
    assert_eq!(listing.lines().count(), 5);
}

#[test]
fn a_new_recipe_takes_the_jobs_of_staged_recipes() {
    let pinning = PINNING.replace("  - 2.17\n  - 2.17", "  - 2.17").replace("  - 12.9\n", "");
    for place in ["", "recipe/", "recipes/ops/"] {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.write(&format!("{place}meta.yaml"), META);
        folder.write("recipes/example-v1/recipe.yaml", V1);
        folder.refuses(Request::default(), "must come from --pinning");
        let request = || Request {
            pinning: Some(folder.write("global.yaml", &pinning)),
            ..Request::default()
        };
        folder.gives(
            request(),
            &["2.10 15 3.12 2.17", "2.10 12.9 14 3.12 2.17", "2.10 13.0 14 3.12 2.28"],
        );
        let builds = folder.plan(&request()).unwrap().builds;
        assert_eq!(names(&builds[2]), ["linux64_cuda130"]);
        assert_eq!(builds[2].output.packaging.overlinking, Some(Vec::new()));
        let migrated =
            Request { pinning: request().pinning, ..folder.migration("pytorch: [2.11]") };
        assert_eq!(folder.plan(&migrated).unwrap().builds.len(), 3);
        if place != "recipes/ops/" {
            continue;
        }
        // A checkout has the jobs of its day.
        folder.write(".ci_support/linux64.yaml", "cuda_compiler_version: [None]");
        folder.write(".ci_support/linux64_cuda126.yaml", "cuda_compiler_version: [12.6]");
        folder.write("recipes/ops/conda_build_config.yaml", "pytorch: [2.6]");
        folder.gives(request(), &["2.6 15 3.12 2.17", "2.6 12.6 15 3.12 2.17"]);
        folder.write("recipes/second/meta.yaml", META);
        folder.refuses(request(), "has several recipes");
    }
}

#[test]
fn flags_override_pins_and_keep_what_is_zipped_with_them() {
    let [folder, _] = both_formats();
    folder.gives(
        flags("torch = '2.6,2.10'\ncuda = 'none'"),
        &["2.6 14 3.12 2.17", "2.10 14 3.12 2.17"],
    );
    folder.gives(flags("cuda = '13.0'\ngcc = 13"), &["2.1 13.0 13 3.12 2.28"]);
    folder.variant("new", "'13.0'", "cxx_compiler_version: ['15']\nc_stdlib_version: ['2.28']\n");
    folder.gives(
        flags("cuda = '12.6,13.0'\npython = '3.13'"),
        &["2.1 12.6 14 3.13 2.17", "2.1 13.0 15 3.13 2.28"],
    );
    let overridden = |toml| folder.plan(&flags(toml)).unwrap().builds[0].overridden;
    assert!(overridden("cuda = '12.6'") && !overridden("cuda = '12.9'"));
    folder.refuses(flags("cuda = '/usr/local/cuda'"), "neither --rocm nor a path");
}

#[test]
fn a_migration_raises_a_pin_or_adds_a_zipped_variant() {
    let [folder, _] = both_formats();
    folder.gives(
        folder.migration("pytorch: [2.10]"),
        &["2.10 14 3.12 2.17", "2.10 12.9 14 3.12 2.17"],
    );
    folder.variant("cpu", "None", "docker_image: [a]");
    folder.variant("gpu", "'12.9'", "docker_image: [a]");
    folder.variant("twin", "'12.9'", "docker_image: [b]");
    let builds = folder.plan(&folder.migration("pytorch: [2.10]")).unwrap().builds;
    assert_eq!(names(&builds[1]), ["gpu+pytorch2.10", "twin+pytorch2.10"]);
    assert_eq!(builds[1].variants[0].original_pin(Axis::Torch), "2.1".parse().ok());

    folder.gives(
        folder.migration(CUDA_13),
        &["2.1 14 3.12 2.17", "2.1 12.9 14 3.12 2.17", "2.1 13.0 15 3.12 2.28"],
    );
    let removal = "__migrator: {operation: key_remove, primary_key: cuda_compiler_version}\ncuda_compiler_version: [12.9]";
    folder.gives(folder.migration(removal), &["2.1 14 3.12 2.17"]);
    let ordered = "__migrator: {ordering: {cuda_compiler_version: [12.9, None, 12.6]}}\ncuda_compiler_version: [None, 12.6]";
    folder.gives(folder.migration(ordered), &["2.1 14 3.12 2.17", "2.1 12.6 14 3.12 2.17"]);

    let notes = folder.plan(&folder.migration("pytorch: [2.0]\nother: [1]")).unwrap().notes;
    assert_eq!(notes, ["the pinning and migrations move no pin of this feedstock"]);
    folder.refuses(folder.migration("cxx_compiler_version: [15, 14]"), "only with --pinning");
    folder.refuses(folder.migration("pytorch:"), "migration.yaml: it pins nothing");
}

#[test]
fn a_pinning_is_read_with_its_zip_keys_and_the_feedstocks_own_files() {
    let [_, folder] = both_formats();
    let pinning = |text: &str| Request {
        pinning: Some(folder.write("pinning/global.yaml", text)),
        ..Request::default()
    };
    let today = ["2.10 15 3.12 2.17", "2.10 12.9 14 3.12 2.17"];
    folder.gives(pinning(PINNING), &today);
    folder.refuses(
        pinning(&PINNING.replace("  - 2.17\n  - 2.17", "  - 2.17")),
        "one group of zip_keys",
    );

    folder.write(".ci_support/migrations/cuda130.yaml", &CUDA_13.replace("[15]", "[14]"));
    folder.gives(pinning(PINNING), &[today[0], today[1], "2.10 13.0 14 3.12 2.28"]);
    // Beside the pinning, a migration that is not listed is over, and one that is has its say.
    folder.write("pinning/migrations/other.yaml", "migrator_ts: 3\npython: [3.13]");
    folder.gives(pinning(PINNING), &today);
    folder.write("pinning/migrations/cuda130.yaml", CUDA_13);
    folder.write("recipe/conda_build_config.yaml", "pytorch: [2.6]\ncuda_compiler_version: [12.9]");
    folder.gives(pinning(PINNING), &["2.6 12.9 14 3.12 2.17", "2.6 13.0 15 3.12 2.28"]);
    // With another migration_number, the feedstock's copy holds.
    folder
        .write("pinning/migrations/cuda130.yaml", &CUDA_13.replace("{", "{migration_number: 2, "));
    folder.write("recipe/variants.yaml", "pytorch:\n  - if: linux\n    then: 2.10\n    else: 2.1");
    folder.gives(pinning(PINNING), &["2.10 12.9 14 3.12 2.17", "2.10 13.0 14 3.12 2.28"]);
}

#[test]
fn a_requirement_with_a_range_keeps_the_pin_that_meets_it() {
    for (range, torch) in [(">=2.1.1", "2.1"), (">=2.5,<2.7", "2.6")] {
        let folder = Folder::with(
            "meta.yaml",
            &META.replace("- pytorch\n", &format!("- pytorch {range}\n")),
        );
        folder.gives(flags("cuda = 'none'"), &[&format!("{torch} 14 3.12 2.17")]);
    }
}

#[test]
fn a_pin_that_cannot_be_had_is_an_obstacle_and_never_another_release() {
    for (more, cause) in [
        ("cuda_compiler_version: ['11.8']", "no cuda release that can be set up"),
        ("pytorch: ['2.0']", "no torch release that can be set up"),
        ("pytorch: [nightly]", "no torch release that can be set up"),
        ("python: ['3.12.* *_73_pypy']", "only CPython"),
    ] {
        let [folder, _] = both_formats();
        folder.variant("gpu", "'12.9'", more);
        let obstacle = folder.builds()[1].output.obstacle.clone();
        assert!(obstacle.as_ref().is_some_and(|text| text.contains(cause)), "{more}: {obstacle:?}");
    }
}
