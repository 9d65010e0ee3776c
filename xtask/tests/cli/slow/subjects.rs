//! Subjects that are not a plain folder.

use crate::project::{CELL, KERNEL, Project, setup_py};

#[test]
fn an_archive_is_unpacked_and_a_broken_one_is_refused() {
    let project = Project::new(&[("k-1.0/k.cu", KERNEL), ("k-1.0/setup.py", &setup_py(""))]);
    project.shell(
        "tar czf k.tar.gz k-1.0; echo text > bad.zip; tar czf out.tgz --transform 's,^,../,' k-1.0",
    );
    let run = project.run(&format!("matrix k.tar.gz {CELL}")).outcomes(&["pass"]);
    assert_eq!(run.cells()[0]["subject"], "k-1.0");
    project.run("matrix bad.zip").exits(2).says("neither a tar nor a zip");
    project.run("matrix out.tgz").exits(2).says("outside the destination");
}

#[test]
fn a_git_url_takes_a_revision_and_a_subfolder() {
    let setup =
        setup_py("import os; extensions[0].include_dirs.append(os.path.abspath('../shared'))");
    let project = Project::new(&[
        ("ops/k.cu", "#include <k.h>\n"),
        ("shared/k.h", KERNEL),
        ("ops/setup.py", &setup),
    ]);
    let commit = "git add .; git -c user.name=test -c user.email=test@example.com commit -qm step; git rev-parse --short HEAD";
    let good = project.shell(&format!("git init -q; {commit}"));
    project.write("shared/k.h", "broken");
    project.shell(commit);

    let url = format!("git+file://{}", project.root.display());
    project.run(&format!("matrix {url}@{good}#subdirectory=ops {CELL}")).outcomes(&["pass"]);
    project
        .run(&format!("matrix {url}#subdirectory=ops {CELL}"))
        .outcomes(&["fail:compile"])
        .says("shared/k.h:1");
    project.run(&format!("matrix {url}@nope")).exits(2).says("no revision `nope`");
    project.run(&format!("matrix ops {CELL}")).outcomes(&["error:setup"]).says("#subdirectory=");
}

#[test]
fn a_source_distribution_comes_from_the_index() {
    let project = Project::new(&[]);
    let run = project.run(&format!("matrix pypi:six==1.16.0 {CELL}")).says("builds no extension");
    assert_eq!(run.outcomes(&["error:setup"]).report["subject"], "six-1.16.0");
    project.run("matrix pypi:six==0.0.7").exits(2).says("1.16.0");
}
