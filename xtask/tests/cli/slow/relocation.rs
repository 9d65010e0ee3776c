//! A recipe's package is tested in another prefix than the one that it was built in.

use super::recipes::{RECIPE, SCRIPT, append, check, ending_in, tests, with_cmake, with_zlib};
use crate::project::Project;

const OPEN: &str = "echo $PREFIX/bin/z >$PREFIX/bin/open; chmod 555 $PREFIX/bin/open";

/// Builds a program that opens the file `name`, in which `TOP` is the prefix.
fn opening(name: &str) -> String {
    format!(
        "touch $PREFIX/data\ncat >o.cpp <<END\n#include <fstream>\n\
         int main() {{ return !std::ifstream({name}); }}\nEND\n\
         $CXX $CXXFLAGS -DTOP=\\\"$PREFIX\\\" -c o.cpp\n$CXX o.o $LDFLAGS -o $PREFIX/bin/open"
    )
}

/// The second output runs a program of the first, which has a path in the folder `kept`.
fn siblings(kept: &str) -> Project {
    let project = with_zlib();
    let needs = "build: [\"${{ compiler('cxx') }}\", \"${{ stdlib('c') }}\"]";
    let recipe = format!(
        "recipe: {{name: pair, version: '1'}}\nsource: {{path: ../src}}\noutputs:\n\
         - package: {{name: one}}\n  \
           build: {{script: 'mkdir -p $PREFIX/bin; echo ls {kept}/bin >$PREFIX/bin/one; $CXX one.cpp -o $PREFIX/bin/1'}}\n  \
           requirements: {{{needs}}}\n\
         - package: {{name: two}}\n  \
           build: {{script: 'sh $PREFIX/bin/one && $CXX $CXXFLAGS z.cpp $LDFLAGS -lz -o $PREFIX/bin/z'}}\n  \
           requirements: {{{needs}, host: [zlib, \"${{{{ pin_subpackage('one') }}}}\"]}}\n"
    );
    project.write(RECIPE, &recipe);
    project.write("src/one.cpp", "int main() {}\n");
    project
}

/// Each has whether it works.
pub(super) fn recipes() -> Vec<(Project, bool)> {
    let literal = opening(r#"TOP "/data""#);
    let edited = "post_process: [{files: ['*open'], regex: 'bin/y\\b', replacement: bin/z}]";
    let cases = [
        (literal.as_str(), "", true),
        (&literal, "prefix_detection: {ignore_binary_files: true}", false),
        // The compiler has counted the string's length, which then takes in the padding.
        (&opening(r#"std::string(TOP) + "/data""#), "", false),
        (&opening(r#"std::string(TOP "/data").c_str()"#), "", true),
        (OPEN, "prefix_detection: {ignore: [bin/z]}", true),
        (OPEN, "prefix_detection: {ignore: true}", false),
        (&OPEN.replace("bin/z", "bin/y"), edited, true),
        (&OPEN.replace("bin/z", "bin/y"), &edited.replace("*open", "bin/open"), false),
        ("ln -s $PREFIX/bin/z $PREFIX/bin/open", "prefix_detection: {ignore: true}", true),
    ];
    let with = |(script, rule, works): (&str, &str, bool)| {
        let project = ending_in(script, "[{script: [z, open]}]");
        project.replace(RECIPE, "  number", &format!("  {rule}\n  number"));
        (project, works)
    };
    let pairs = [(siblings("$PREFIX"), true), (siblings("$BUILD_PREFIX"), false)];
    cases.map(with).into_iter().chain(pairs).collect()
}

#[test]
fn a_package_works_only_if_its_paths_can_be_replaced() {
    for (project, works) in recipes() {
        check(&project).exits(i32::from(!works));
    }
}

#[test]
fn an_object_with_the_prefix_in_it_serves_no_other_folder() {
    for _ in 0..2 {
        check(&ending_in(&opening(r#"TOP "/data""#), "[{script: [open]}]")).exits(0);
    }
}

#[test]
fn conda_builds_lists_and_edits_hold() {
    let old = OPEN.replace("echo $PREFIX", "echo /opt/anaconda1anaconda2anaconda3");
    let shebang = "echo '#!/opt/bin/python' >$PREFIX/bin/open; chmod +x $PREFIX/bin/open\n\
                   cp $PREFIX/bin/z $PREFIX/bin/python";
    let with_other = format!("{OPEN}; echo $PREFIX >$PREFIX/other");
    for (script, rule, code) in [
        (old.as_str(), "", 0),
        (shebang, "", 0),
        (&with_other, "has_prefix_files: [bin/open]", 0),
        (&with_other, "has_prefix_files: [other]", 1),
        (&opening(r#"TOP "/data""#), "detect_binary_files_with_prefix: false", 1),
        (&opening(r#"TOP "/data""#), "binary_has_prefix_files: [bin/z]", 1),
        (&opening(r#"TOP "/data""#), "binary_has_prefix_files: [bin/gone]", 0),
        (OPEN, "ignore_prefix_files: bin/z", 2),
    ] {
        let project = ending_in(script, "[]");
        project.shell("rm recipe/recipe.yaml");
        let recipe = format!(
            "package: {{name: z, version: '1'}}\nsource: {{path: ../src}}\nbuild: {{{rule}}}\n\
             test:\n  commands: open\nrequirements:\n  host:\n    - zlib\n  \
             build:\n    - {{{{ compiler('cxx') }}}}\n    - {{{{ stdlib('c') }}}}\n"
        );
        project.write("recipe/meta.yaml", &recipe);
        check(&project).exits(code);
    }
}

#[test]
fn a_kernel_from_a_header_in_the_prefix_still_runs() {
    let project = with_cmake();
    project.shell("cd src; head -1 twice.cu >twice.cuh; sed -i '1c #include <twice.cuh>' twice.cu");
    let first = "install -Dt $PREFIX/include twice.cuh\nrm twice.cuh\n";
    let script = format!("{first}export CUDAFLAGS=-I$PREFIX/include\n{}", project.read(SCRIPT));
    project.write(SCRIPT, &script);
    append(&project, RECIPE, "tests: [{script: [check-tiny]}]\n");
    // An object from the cache would name the prefix of another run.
    let run = project.run("feedstock . --exact --out ../out").exits(0);
    assert_eq!(tests(&run), [("pass", 1)]);
}
