//! What both formats of recipe say, and their faults.

use super::*;

#[test]
fn both_formats_come_to_the_same_builds() {
    for folder in both_formats() {
        folder.variant("new", "'13.0'", "pytorch: ['2.10']\n");
        folder.variant("skipped", "None", "python: ['3.11.* *_cpython']\n");
        folder.variant("linux_64_by_name_only", "None", "target_platform: [osx-arm64]\n");
        folder.gives(
            Request::default(),
            &["2.1 14 3.12 2.17", "2.1 12.9 14 3.12 2.17", "2.10 13.0 14 3.12 2.17"],
        );

        let Builds { builds, notes, .. } = folder.plan(&Request::default()).unwrap();
        assert_eq!(
            notes,
            ["the recipe skips skipped", "the variants for osx-arm64 (1) were not built"]
        );
        let (old, new) = (&builds[1].output, &builds[2].output);
        assert_eq!(
            [&new.name, &new.version, &new.script],
            ["ops", "1.10", "/@PYTHON@ -m pip install ."]
        );
        assert_eq!(new.variables.last().unwrap(), &("FORCE_CUDA".to_owned(), "1".to_owned()));
        assert!(!builds[0].output.variables.contains(new.variables.last().unwrap()));
        assert_eq!(old.sources[0].patches, ["all.patch"]);
        assert_eq!(new.sources[0].patches, ["all.patch", "cuda13.patch"]);
        let mirrors = vec!["https://example.com/O/ops-1.10.tar.gz".to_owned()];
        assert_eq!(
            new.sources[0].origin,
            Origin::Url { mirrors, checksum: Some(("md5", "ab".repeat(16))), file: None }
        );
    }
}

#[test]
fn a_name_that_nothing_defines_is_false_in_a_condition_and_is_pointed_out() {
    for (file, text) in [
        ("meta.yaml", META.replace("[osx and", "[GPU and")),
        ("recipe.yaml", V1.replace("if: gpu and", "if: GPU and")),
    ] {
        let Builds { builds, notes, .. } =
            Folder::with(file, &text).plan(&Request::default()).unwrap();
        assert_eq!(builds[1].output.sources[0].patches, ["all.patch"]);
        assert!(matches!(&notes[..], [only] if only.contains("names `GPU`")), "{notes:?}");
        let refusal = builds[1].output.obstacle.clone().unwrap_or_default();
        assert_eq!(
            refusal.starts_with("rattler-build refuses the recipe: line 14: "),
            file == "recipe.yaml",
            "{refusal}"
        );
    }
}

#[test]
fn a_list_that_conda_build_takes_for_a_selector_is_pointed_out() {
    let notes = |test: &str| {
        let folder = Folder::with("meta.yaml", &format!("{META}test:\n  {test}\n"));
        folder.plan(&Request::default()).unwrap().notes
    };
    let of_list = notes("imports: [ops]");
    assert!(matches!(&of_list[..], [only] if only.contains("end line 34")), "{of_list:?}");
    for test in ["imports: []", "imports: [ops]  # [linux]", "commands: echo 'a[0]'"] {
        assert_eq!(notes(test), [""; 0], "{test}");
    }
}

#[test]
fn windows_line_ends_and_a_byte_order_mark_change_nothing() {
    for (file, text) in [("meta.yaml", META), ("recipe.yaml", V1)] {
        let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(
            Folder::with(file, &saved).builds()[1].output,
            Folder::with(file, text).builds()[1].output
        );
    }
}

#[test]
fn a_file_saved_as_rattler_build_cannot_take_it_is_pointed_out() {
    let notes = |file: &str, recipe: &str, script: &str| {
        let folder = Folder::with(file, recipe);
        folder.write("recipe/build.sh", script);
        folder.plan(&Request::default()).unwrap().notes.concat()
    };
    let of_mark = notes("recipe.yaml", &format!("\u{feff}{V1}"), "make\n");
    assert!(of_mark.contains("recipe.yaml has a byte-order mark"), "{of_mark}");
    assert!(notes("recipe.yaml", V1, "make\r\n").contains("build.sh has CRLF line ends"));
    assert_eq!(notes("recipe.yaml", &V1.replace('\n', "\r\n"), "make\n"), "");
    assert_eq!(notes("meta.yaml", META, "make\r\n"), "");
}

#[test]
fn variants_are_built_once_unless_the_build_reads_what_they_differ_in() {
    let folder = Folder::with("meta.yaml", META);
    folder.variant("gpu", "'12.9'", "docker_image: [a]\nnumpy: ['1.26']\nflavour: [x, y]\n");
    folder.variant("other", "'12.9'", "docker_image: [b]\nnumpy: ['2']\nflavour: [x]\n");
    assert_eq!(names(&folder.builds()[1]), ["gpu+flavourx", "gpu+flavoury", "other"]);

    folder.write("recipe/helper.sh", "echo $flavour\n");
    assert_eq!(
        folder.builds()[1..].iter().map(names).collect::<Vec<_>>(),
        [vec!["gpu+flavourx", "other"], vec!["gpu+flavoury"]]
    );
    folder
        .write("recipe/meta.yaml", &META.replace("    - python\n", "    - python\n    - numpy\n"));
    assert_eq!(folder.builds().len(), 4);
}

#[test]
fn each_output_that_compiles_is_a_build() {
    let meta = "package: {name: all, version: 1}\nsource: {path: ..}\noutputs:
  - name: ops
    script: ops.sh
    requirements:
      build:
        - {{ compiler('cxx') }}
  - name: ops-gpu
    build:
      skip: true  # [cuda_compiler_version == 'None']
      script: pip install gpu
    requirements:
      build:
        - {{ compiler('cxx') }}
  - name: docs
    requirements: [python]\n";
    let v1 = "recipe: {name: all, version: 1}\nsource: {path: ..}\noutputs:
  - package: {name: ops}
    build: {script: {file: ops}}
    requirements:
      build:
        - ${{ compiler('cxx') }}
  - if: cuda_compiler_version != 'None'
    then:
      package: {name: ops-gpu}
      build: {script: pip install gpu}
      requirements:
        build:
          - ${{ compiler('cxx') }}
  - package: {name: docs}\n";
    for folder in [Folder::with("meta.yaml", meta), Folder::with("recipe.yaml", v1)] {
        folder.write("recipe/ops.sh", "pip install ops");
        let Builds { builds, notes, .. } = folder.plan(&Request::default()).unwrap();
        let scripts: Vec<_> =
            builds.iter().map(|b| (&*b.output.script, b.output.sources.len())).collect();
        assert_eq!(
            scripts,
            [("pip install ops", 1), ("pip install ops", 1), ("pip install gpu", 1)]
        );
        assert!(notes.iter().any(|note| note.starts_with("docs compiles nothing")), "{notes:?}");
        let only = |name: &str| Request { outputs: vec![name.to_owned()], ..Request::default() };
        assert_eq!(folder.plan(&only("ops-gpu")).unwrap().builds.len(), 1);
        folder.refuses(only("ops-gpus"), "Did you mean `ops-gpu`?");
    }
}

#[test]
fn an_output_that_compiles_nothing_is_a_build_where_it_adds_a_check() {
    let v1 = r#"recipe: {name: all, version: 1}
source: {path: ..}
outputs:
  - staging: {name: all}
    requirements:
      build:
        - ${{ compiler('cxx') }}
        - if: cuda_compiler_version != "None"
          then: ${{ compiler('cuda') }}
  - {package: {name: lib}, inherit: all, build: {files: [lib]}}
  - {package: {name: headers}, inherit: all, build: {files: [include]}}
  - {package: {name: licensed}, inherit: all, about: {license_file: COPYING}}
  - package: {name: top}
    requirements: {run: [py]}
    tests: [{script: top --help}]
  - package: {name: py}
    build: {script: pip install .}
    requirements:
      host: [python, "${{ pin_subpackage('lib', exact=True) }}"]
"#;
    let meta = r#"package: {name: all, version: 1}
source: {path: ..}
requirements:
  build:
    - {{ compiler('cxx') }}
    - {{ compiler('cuda') }}  # [cuda_compiler_version != "None"]
outputs:
  - {name: lib, files: [lib]}
  - {name: headers, files: [include]}
  - {name: licensed, about: {license_file: COPYING}}
  - {name: top, requirements: [py], test: {commands: [top --help]}}
  - name: py
    build: {script: pip install .}
    requirements:
      host: [python, "{{ pin_subpackage('lib', exact=True) }}"]
"#;
    for folder in [Folder::with("recipe.yaml", v1), Folder::with("meta.yaml", meta)] {
        folder.write("recipe/build.sh", "make install");
        folder.variant("gpu", "'12.9'", "lib: ['7']");
        let gpu = || flags("cuda = '12.9'");
        let Builds { builds, notes, .. } = folder.plan(&gpu()).unwrap();
        let named = |outputs: Vec<&Output>| Vec::from_iter(outputs.iter().map(|o| o.name.clone()));
        assert_eq!(
            named(builds.iter().map(|b| &b.output).collect()),
            ["lib", "licensed", "top", "py"]
        );
        assert_eq!(notes[0], "headers compiles nothing: it has no script or test of its own");
        folder.gives(gpu(), &["12.9 14 3.12 2.28"; 4]);

        let (lib, top, py) = (&builds[0].output, &builds[2].output, &builds[3].output);
        let first = lib.inherits.as_ref().unwrap();
        assert_eq!([&first.script, &lib.script], ["make install", ""]);
        assert_eq!((&lib.sources, lib.packaging.omits_inherited), (&first.sources, false));
        assert_eq!(first.virtual_cuda.as_deref(), Some("12.9"));
        assert_eq!(named(top.siblings.iter().collect()), ["lib", "py"]);
        assert_eq!(texts(&py.host), ["python 3.12.* *_cpython", "lib"]);
        assert_eq!(py.packaging.omits_inherited, py.packaging.is_conda_build);
        let alone = folder.plan(&Request { outputs: vec!["all".into()], ..gpu() }).unwrap();
        assert_eq!(alone.builds[0].output, **first);
    }
}

#[test]
fn the_older_cache_section_is_read_but_cannot_pass() {
    let recipe = "recipe: {name: all, version: 1}
cache:
  build: {script: make}
  requirements: {build: [\"${{ compiler('cxx') }}\"]}
outputs:
  - package: {name: lib}\n";
    let output = &Folder::with("recipe.yaml", recipe).builds()[0].output;
    assert_eq!(output.inherits.as_ref().unwrap().script, "make");
    assert!(output.obstacle.as_ref().unwrap().contains("refuses `cache`"));
}

fn texts(list: &[Requirement]) -> Vec<String> {
    list.iter().map(Requirement::to_string).collect()
}

/// Each test's name, with its script or its kind.
fn tests_of(output: &Output) -> Vec<(&str, &str)> {
    let tests = output.packaging.tests.iter();
    Vec::from_iter(tests.map(|test| match &test.kind {
        TestKind::Script(script) => (&*test.name, &**script),
        TestKind::Contents { .. } => (&*test.name, "contents"),
        TestKind::NotRun(_) => (&*test.name, "not run"),
    }))
}

#[test]
fn a_recipe_yaml_says_how_it_is_packaged_and_tested() {
    let recipe = V1.replace("h${{ hash }}\n", "h${{ hash }}_${{ build_number }}\n  dynamic_linking: {overlinking_behavior: error, missing_dso_allowlist: [libcuda.so*]}\n")
        .replace("- win\n", "- is_windows(target_platform)\n")
        + "    - python
  run_exports: [\"${{ pin_subpackage('ops') }}\"]
  ignore_run_exports: {by_name: [libgcc], from_package: [\"${{ compiler('cxx') }}\"]}
tests:
  - python: {imports: [ops, ops.ext]}
  - script: [ops --version, 'test -d ${{ PREFIX }}']
    requirements: {run: [pytest >=8]}
    files: {source: [tests/], recipe: [data.txt]}
  - package_contents: {lib: [ops], site_packages: [ops.ext], files: {not_exists: [lib/*.a]}}
  - downstream: other
about: {license_file: [LICENSE]}\n";
    let output = Folder::with("recipe.yaml", &recipe).builds().remove(1).output;
    let packaging = &output.packaging;
    assert_eq!((packaging.build_number, &*packaging.build_string), (3, "py312h0000000_3"));
    assert_eq!(texts(&packaging.run), ["numpy", "python"]);
    assert_eq!(texts(&packaging.run_exports), ["ops"]);
    assert_eq!(
        [
            &packaging.compatible,
            &packaging.ignored_exports,
            &packaging.ignored_exporters,
            &packaging.license_files
        ],
        [&["numpy"], &["libgcc"], &["gxx_linux-64"], &["LICENSE"]]
    );
    assert_eq!(packaging.overlinking, Some(vec!["libcuda.so*".to_owned()]));
    assert_eq!(
        tests_of(&output),
        [
            ("import ops", "python -c 'import ops'"),
            ("import ops.ext", "python -c 'import ops.ext'"),
            ("pip check", "pip check"),
            ("script 2", "ops --version\ntest -d ${PREFIX}"),
            ("package contents 3", "contents"),
            ("downstream other", "not run"),
        ]
    );
    let [.., pip, script, contents, _] = &packaging.tests[..] else { panic!() };
    assert_eq!([texts(&pip.requires), texts(&script.requires)], [["pip"], ["pytest >=8"]]);
    assert_eq!([&script.source_files, &script.recipe_files], [&["tests/"], &["data.txt"]]);
    let present = [
        "lib/{libops.so,libops.so.*,ops.so,ops.so.*}",
        "lib/python*/site-packages/ops/ext{.py,/__init__.py}",
    ];
    let (present, absent) = (present.map(String::from).into(), vec!["lib/*.a".to_owned()]);
    assert_eq!(contents.kind, TestKind::Contents { present, absent, is_strict: false });
}

#[test]
fn a_meta_yaml_says_how_it_is_packaged_and_tested() {
    let build = "build:\n  number: 3\n  string: x{{ environ['cuda_compiler_version'] }}h{{ PKG_HASH }}_{{ PKG_BUILDNUM }}
  missing_dso_whitelist: ['*/libcuda.so*']\n  ignore_run_exports_from:\n    - {{ compiler('cxx') }}\n  skip";
    let recipe = META.replace("build:\n  skip", build)
        + "    - scipy 1.14
test:
  requires: [pytest]
  imports: [ops]
  commands:
    - {{ PYTHON }} -m pytest
  downstreams: [other]
about: {license_file: LICENSE}\n";
    let folder = Folder::with("meta.yaml", &recipe);
    folder.write("recipe/run_test.py", "");
    folder.write("recipe/run_test.sh", "ops --version");
    assert_eq!(folder.builds()[1].output.packaging.overlinking, None);
    folder.write("conda-forge.yml", "conda_build: {error_overlinking: true}");
    let output = folder.builds().remove(1).output;
    let packaging = &output.packaging;
    assert_eq!((packaging.build_number, &*packaging.build_string), (3, "x12.9h0000000_3"));
    assert_eq!(texts(&packaging.run), ["numpy", "scipy 1.14.*"]);
    assert_eq!(
        [&packaging.compatible, &packaging.ignored_exporters, &packaging.license_files],
        [&["numpy"], &["gxx_linux-64"], &["LICENSE"]]
    );
    assert_eq!(packaging.overlinking, Some(vec!["*/libcuda.so*".to_owned()]));
    assert_eq!(
        tests_of(&output),
        [
            ("run_test.py", "python -s 'run_test.py'"),
            ("import ops", "python -c 'import ops'"),
            ("commands", "ops --version\n${PYTHON} -m pytest"),
            ("downstream other", "not run"),
        ]
    );
    assert_eq!(texts(&packaging.tests[0].requires), ["pytest", "python"]);
    assert_eq!(packaging.tests[0].recipe_files, ["run_test.py"]);
}

#[test]
fn a_recipe_sees_no_variable_of_the_process() {
    let recipe = V1.replace("env.get(\"FORCE_CUDA\"", "env.get(\"PATH\"");
    let output = Folder::with("recipe.yaml", &recipe).builds().remove(0).output;
    assert_eq!(output.variables.last().unwrap().1, "0");
}

#[test]
fn environ_holds_the_pins_and_a_word_is_zero_as_an_int() {
    let major = r#"{{ environ.get("cuda_compiler_version", "11.8").split(".")[0]|int }}"#;
    let builds = Folder::with("meta.yaml", &META.replace("{{ version }}", major)).builds();
    assert_eq!([&builds[0].output.version, &builds[1].output.version], ["0", "12"]);
}

#[test]
fn the_output_that_is_named_as_the_recipe_shares_its_top_level() {
    let recipe = |own: &str| {
        let top =
            "package: {name: ops, version: 1}\nrequirements: {build: [\"{{ compiler('c') }}\"]}";
        let folder = Folder::with("meta.yaml", &format!("{top}\noutputs: [{{name: ops, {own}}}]"));
        folder.write("recipe/build.sh", "make");
        folder.write("recipe/own.sh", "own");
        let output = folder.builds().remove(0).output;
        assert_eq!(output.obstacle, None);
        (output.inherits.map(|first| first.script).unwrap_or_default(), output.script)
    };
    assert_eq!(recipe("version: 2"), (String::new(), "make".into()));
    assert_eq!(recipe("files: [lib]"), ("make".into(), String::new()));
    assert_eq!(recipe("script: own.sh"), ("make".into(), "own".into()));
    assert_eq!(recipe("build: {script: own}"), ("make".into(), "own".into()));
}

#[test]
fn nvcc_may_be_in_host_alone() {
    let line = "    - {{ compiler('cuda') }}  # [cuda_compiler_version != \"None\"]\n";
    let recipe = META.replace(line, "").replace("  host:\n", &format!("  host:\n{line}"));
    Folder::with("meta.yaml", &recipe)
        .gives(Request::default(), &["2.1 14 3.12 2.17", "2.1 12.9 14 3.12 2.17"]);
}

#[test]
fn clang_free_threading_and_a_python_that_the_catalog_lacks_are_builds() {
    for (file, text) in [
        ("meta.yaml", META.replace("py<312", "py<39")),
        ("recipe.yaml", V1.replace("<3.12", "<3.9")),
    ] {
        let folder = Folder::with(file, &text);
        let pythons = "python: [3.9.* *_cpython, 3.13.* *_cp313, 3.13.* *_cp313t]";
        folder.variant("gpu", "'12.9'", pythons);
        folder.variant("cpu", "None", "cxx_compiler: [clangxx]");
        assert!(folder.builds().iter().all(|build| build.output.obstacle.is_none()));
        folder.gives(flags("python = '3.9'"), &["2.1 12.9 14 3.9 2.17"]);
        folder.gives(flags("python = '3.13'"), &["2.1 12.9 14 3.13 2.17"; 2]);
        assert!(folder.plan(&Request::default()).unwrap().to_string().contains("python 3.13.1t"));
    }
}

#[test]
fn a_fault_in_a_file_is_named_with_its_place() {
    let refused =
        |file, text: String, cause| Folder::with(file, &text).refuses(Request::default(), cause);
    refused(
        "meta.yaml",
        META.replace("stdlib(", "sysroot("),
        "meta.yaml: line 26: unknown Jinja function: sysroot",
    );
    refused(
        "recipe.yaml",
        V1.replace("pin_compatible", "pin"),
        "recipe.yaml: line 42: unknown Jinja function: pin",
    );
    refused("meta.yaml", META.replace("{{ version }}", "{{ verison }}"), "line 6: undefined value");
    refused("meta.yaml", META.replace("Ops", "My Ops"), "`my ops` is no valid package name");
    refused("meta.yaml", META.replace("[win]", "[win and]"), "line 15: syntax error");
    refused("recipe.yaml", V1.replace("  - url:", "  - uri:"), "recipe.yaml: line 10: ");
    refused("meta.yaml", META.replace("  url:", "  uri:"), "a source has no url");
    refused("meta.yaml", META.replace("- python", "- python >=<3"), "is no requirement");
    let pinning = META.replace("pin_compatible('numpy'", "pin_subpackage(name");
    refused("meta.yaml", pinning, "line 32: invalid operation: the recipe has no output `Ops`");
    let exporting = "  - name: libops\n    run_exports:\n      - {{ pin_subpackage('ops') }}\n";
    let split = format!("{META}outputs:\n{exporting}");
    refused("meta.yaml", split, "the recipe has no output `ops`");
    refused("meta.yaml", META.replace("|lower", ""), "the name `Ops` in lower case");
    refused("recipe.yaml", V1.replace("PYTHON", "PYHTON"), "line 28: undefined value");
    refused(
        "recipe.yaml",
        V1.replace("    md5", "    target_directory: ../up\n    md5"),
        "outside the work folder",
    );

    let [folder, _] = both_formats();
    folder.refuses(
        Request { variants: vec!["osx".into()], ..Request::default() },
        "no variant has `osx`",
    );
    fs::remove_dir_all(folder.0.path().join(".ci_support")).unwrap();
    folder.refuses(Request::default(), "has no .ci_support folder");
    folder.variant("osx", "None", "target_platform: [osx-64]");
    folder.refuses(Request::default(), "has no variant for linux-64");
}

#[test]
fn a_setting_is_read_only_from_the_top_level() {
    let alias = |text| kernel_matrix_cells::feedstock::yaml_setting(text, "channel_alias");
    for text in
        ["channel_alias: m", "\u{feff}channel_alias: 'm' # ours\r\n", "{a: [b], channel_alias: m}"]
    {
        assert_eq!(alias(text).as_deref(), Some("m"), "{text}");
    }
    for text in [
        "",
        "channel_alias:",
        "channel_alias: [m]",
        "a:\n  channel_alias: m",
        "channel_alias: m\n[",
    ] {
        assert_eq!(alias(text), None, "{text}");
    }
}
