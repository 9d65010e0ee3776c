//! A cell builds a copy of the subject, and its verdict is that of a build of the original.

use crate::project::{Project, Run};

const CELL: &str = "--torch none --cuda none --gcc 13";
const CONFIG: &str = "kernel-matrix.toml";

fn target(sources: &str, more: &str) -> String {
    format!("[[target]]\nname = 'k'\nsources = ['{sources}']\n{more}")
}

fn setup_py(first: &str, sources: &str) -> String {
    format!(
        "import glob, pathlib, setuptools\n{first}\n\
         setuptools.setup(name='k', ext_modules=[setuptools.Extension('k', {sources})])\n"
    )
}

fn matrix(project: &Project, arguments: &str) -> Run {
    project.run(&format!("matrix {CELL} {arguments}"))
}

#[test]
fn no_source_is_left_out_for_where_it_lies() {
    let project = Project::new(&[(CONFIG, &target("**/*.cpp", "")), ("a.cpp", "int a;\n")]);
    project.write("._a.cpp", "what macOS keeps");
    project.write("build/temp.linux-x86_64-cpython-312/a.cpp", "an earlier build");
    matrix(&project, "--out ci").exits(0);
    matrix(&project, "--out ci").exits(0).says("compiled 0 files");
    assert!(project.shell("cat ci/cells/*/log.txt").contains("Nothing has changed"));
    for file in ["ci/b.cpp", "build/lib.core/b.cpp"] {
        project.write(file, "broken\n");
        matrix(&project, "--out ci").exits(1).says(&format!("--> {file}:1"));
        project.shell(&format!("rm {file}"));
    }
}

#[test]
fn a_link_that_leads_nowhere_is_still_a_source() {
    let project = Project::new(&[("setup.py", &setup_py("", "glob.glob('*.c')")), ("a.c", "")]);
    project.shell("tar czf ../without.tgz .; ln -s module/b.c; tar czf ../with.tgz .");
    matrix(&project, "../without.tgz").exits(0);
    for subject in [".", "../with.tgz"] {
        matrix(&project, subject).outcomes(&["fail:compile"]).says("b.c: No such file");
    }
    let makes = "pathlib.Path('module').mkdir(exist_ok=True); pathlib.Path('module/b.c').touch()";
    project.write("setup.py", &setup_py(makes, "glob.glob('*.c')"));
    matrix(&project, "").exits(0);

    project.shell(&format!("rm setup.py; ln -s nowhere {CONFIG}"));
    matrix(&project, "").exits(2).says("the link leads nowhere");
    project.shell(&format!("rm {CONFIG}"));
    project.write(CONFIG, &target("*.c", ""));
    matrix(&project, "").outcomes(&["fail:compile"]).says("b.c: No such file");
}

#[test]
fn links_within_a_subject_stay_links() {
    let includes = "#include <own/d/once.h>\n#include \"../e/once.h\"\n\
        #if __has_include(\"../e/new.h\")\n#error retargeted\n#endif\n";
    let project = Project::new(&[
        (CONFIG, &target("*.cpp", "include-dirs = ['include']")),
        ("d/once.h", "#pragma once\nstruct Once {};\n"),
        ("d/all.h", includes),
        ("a.cpp", "#include \"d/all.h\"\n"),
        ("other/once.h", "#pragma once\n"),
        ("other/new.h", ""),
    ]);
    project.shell("mkdir include; ln -s .. include/own; ln -s d e");
    matrix(&project, "").exits(0);
    project.shell("ln -sfn other e");
    matrix(&project, "").exits(1).says("retargeted");

    // A message and a patch name the file, and not a link to it.
    project.shell("ln -sfn d e");
    project.write("d/once.h", "#pragma once\nstd::uint8_t small;\n");
    matrix(&project, "").exits(1).says("--> d/once.h:2");
    project.run(&format!("fix {CELL}")).exits(0).says("+++ b/d/once.h");
}

#[test]
fn the_folder_above_a_linked_one_is_that_of_its_target() {
    let project = Project::new(&[
        ("ext/kernel-matrix.toml", &target("csrc/*.cpp", "")),
        ("ext/common/h.h", ""),
        ("lib/common/h.h", "#error the real one\n"),
        ("lib/csrc/a.cpp", "#include \"../common/h.h\"\n"),
    ]);
    project.shell("ln -s ../lib/csrc ext");
    matrix(&project, ".#subdirectory=ext").exits(1).says("--> lib/common/h.h:1");
    let outside = "uses ../lib/common/h.h, which is outside the subject";
    matrix(&project, "ext").outcomes(&["error:compile"]).says(outside);

    project.write("lib/csrc/a.cpp", "#include \"b.h\"\n");
    project.write("lib/csrc/b.h", "#include \"c.h\"\n");
    matrix(&project, "ext").exits(1).says("--> csrc/b.h:1");
    project.write("lib/csrc/b.h", "int b;\n");
    matrix(&project, "ext").exits(0);
}

#[test]
fn a_file_that_only_the_copy_lacks_is_no_failure() {
    let project = Project::new(&[(CONFIG, &target("a.c", "")), ("a.c", "#include \"../a.h\"\n")]);
    matrix(&project, "").outcomes(&["fail:compile"]);
    project.write("../a.h", "");
    matrix(&project, "").outcomes(&["error:compile"]).says("uses ../a.h, which is outside");
    project.write(CONFIG, &target("../**/*.c", ""));
    matrix(&project, "").outcomes(&["error:setup"]).says("#subdirectory=");

    project.write("a.c", "#include <made.h>\n");
    project.write(CONFIG, &target("a.c", "include-dirs = ['made']"));
    project
        .shell("mkdir made .git ../src; touch made/made.h made/CACHEDIR.TAG .git/HEAD ../src/b.c");
    matrix(&project, "").outcomes(&["error:compile"]).says("made/made.h, which is left out");

    project.shell(&format!("rm {CONFIG}; : >a.c"));
    for (first, sources, outcome, words) in [
        ("open('../a.h')", "[]", "error:setup", "uses ../a.h"),
        ("open('.git/HEAD')", "[]", "error:setup", ".git/HEAD, which is left out"),
        ("open('../absent')", "[]", "fail:setup", "FileNotFoundError"),
        ("", "glob.glob('../src/*.c')", "error:setup", "uses ../src,"),
        ("", "[str(f) for f in pathlib.Path('../src').glob('*.c')]", "error:setup", "uses ../src,"),
    ] {
        project.write("setup.py", &setup_py(first, &format!("['a.c'] + {sources}")));
        matrix(&project, "--exact").outcomes(&[outcome]).says(words);
    }
    project.shell("mv ../src ../later");
    matrix(&project, "").exits(0);
    project.shell("mv ../later ../src");
    matrix(&project, "").outcomes(&["error:setup"]);
}

#[test]
fn sources_that_a_pattern_finds_above_the_subject_are_not_lost() {
    let project = Project::new(&[
        ("repository/python/setup.py", &setup_py("", "['a.c'] + glob.glob('../*.c')")),
        ("repository/python/a.c", ""),
    ]);
    matrix(&project, "repository/python").exits(0);
    project.write("repository/b.c", "broken\n");
    matrix(&project, "repository/python").outcomes(&["error:setup"]).says("uses ../b.c,");
    matrix(&project, "repository#subdirectory=python").exits(1).says("--> b.c:1");

    project.write("repository/python/setup.py", &setup_py("", "glob.glob('*.c')"));
    matrix(&project, "repository/python").exits(0);
}
