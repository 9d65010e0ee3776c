//! What the tool says when a build gets nowhere, and what a build is given: git and setuptools.

use std::{env, net::TcpListener};

use crate::project::{Project, Run};

const CPU: &str = "--torch none --cuda none --gcc 12";
const MODULE: &str = "#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, \"m\"};
PyMODINIT_FUNC PyInit_m(void) { return PyModule_Create(&module); }\n";
const COMMIT: &str = "git -c user.name=test -c user.email=test@example.com commit -q";

/// A C extension whose `setup.py` runs `first`, which may change the `arguments` of `setup()`.
fn extension(first: &str) -> Project {
    let setup = format!(
        "import os, setuptools\n\
         module = setuptools.Extension('m', ['m.c'], include_dirs=['third/vectors'])\n\
         arguments = dict(ext_modules=[module])\n\
         {first}\n\
         setuptools.setup(name='m', packages=[], **arguments)\n"
    );
    Project::new(&[("setup.py", &setup), ("m.c", MODULE)])
}

fn requires(list: &str) -> String {
    format!("[build-system]\nrequires = [{list}]\n")
}

fn matrix(project: &Project, more: &str) -> Run {
    project.run(&format!("matrix {CPU} {more}"))
}

#[test]
fn a_build_of_nothing_names_its_switch_and_the_projects_below() {
    let project = extension("if os.getenv('M_BUILD_OPS', 'FALSE') != 'TRUE': arguments = {}");
    project.write("ops/setup.py", "");
    project.write("ops/k.cu", "");
    let run = matrix(&project, "").outcomes(&["error:setup"]);
    run.says("a variable that is not set, so try --env M_BUILD_OPS=TRUE").says("#subdirectory=ops");
    matrix(&project, "--env M_BUILD_OPS=TRUE").outcomes(&["pass"]);

    project.shell("rm setup.py");
    matrix(&project, "").exits(2).says("#subdirectory=ops");
}

#[test]
fn an_empty_submodule_excuses_only_the_failure_that_it_may_cause() {
    let project = extension("");
    project.write(".gitmodules", "[submodule \"v\"]\n\tpath = third/vectors\n\turl = ../v\n");
    project.shell("mkdir -p third/vectors");
    for (source, outcome) in [("#include <vec.h>", "error:compile"), ("int a = b;", "fail:compile")]
    {
        project.write("m.c", source);
        matrix(&project, "").outcomes(&[outcome]).says("the submodule third/vectors is empty");
    }
}

#[test]
fn a_build_gets_its_version_from_git_and_sees_a_new_tag() {
    let project = extension(
        "from setuptools_scm import get_version\nassert get_version() == '1.2', get_version()",
    );
    project.write("pyproject.toml", &requires("'setuptools', 'setuptools-scm==8.3.1'"));
    project.shell(&format!("git init -q; git add .; {COMMIT} -m one; git tag v1.2"));
    let url = format!("git+file://{}", project.root.display());
    let run = matrix(&project, "").outcomes(&["pass"]);
    assert_eq!(run.cells()[0]["notes"], serde_json::json!([]));
    matrix(&project, &url).outcomes(&["pass"]);
    // The sandbox hides this home, which has the objects of the worktree.
    project.shell("git worktree add -q ../worktree");
    let cache = env::var("XDG_CACHE_HOME").unwrap_or(env::var("HOME").unwrap() + "/.cache");
    let home = [("HOME", project.root.to_str().unwrap()), ("XDG_CACHE_HOME", &cache)];
    project.run_with(&format!("matrix {CPU} ../worktree --sandbox"), &home).outcomes(&["pass"]);

    project.shell(&format!("{COMMIT} --allow-empty -m two; git tag v1.3"));
    for subject in ["", &url] {
        matrix(&project, subject).outcomes(&["fail:setup"]).says("AssertionError: 1.3");
    }
}

#[test]
fn a_script_that_looks_for_a_ready_made_wheel_goes_on_to_compile() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let project = extension(&format!(
        "import urllib.error, urllib.request\n\
         try: urllib.request.urlopen('http://{address}/m.whl', timeout=5)\n\
         except urllib.error.HTTPError: pass"
    ));
    matrix(&project, "").outcomes(&["pass"]);
    project.replace("setup.py", "HTTPError: pass", "HTTPError: raise");
    matrix(&project, "").outcomes(&["error:setup"]).says("--allow-network");
}

#[test]
fn an_import_that_build_isolation_would_break_on_is_warned_of() {
    let project =
        extension("import filelock\ntry: import typing_extensions\nexcept ImportError: pass");
    let run = matrix(&project, "").outcomes(&["pass"]);
    run.says("setup.py imports filelock (line 4), which").says("build isolation");
}

#[test]
fn the_loss_of_pkg_resources_is_blamed_on_setuptools_and_a_pin_wins() {
    let project = extension("import pkg_resources");
    project.write("pyproject.toml", &requires("'setuptools>=80.9,<=82.0.0'"));
    let run = project.run(&format!("blame {CPU}")).exits(1).says("broken by setuptools 82.0.0");
    assert_eq!(run.report["causes"][0]["axes"][0]["last_good"], "81.0.0");
    let first = &run.cells()[0];
    assert_eq!(first["setuptools"], "82.0.0");
    assert!(!format!("{} {}", first["id"], first["reproduce"]).contains("setuptools"));

    let run = matrix(&project, "--setuptools 81.0.0,83").outcomes(&["pass", "fail:setup"]);
    assert!(run.cells()[0]["reproduce"].as_str().unwrap().contains("--setuptools 81.0.0"));
    assert_eq!(run.cells()[1]["setuptools"], "82.0.0");
    run.says("wins over setuptools 83").says("--setuptools 80 takes");
}
