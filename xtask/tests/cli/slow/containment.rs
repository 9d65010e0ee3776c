//! Limits, and what a subject can neither reach nor learn.

use crate::{
    mock::{Fault, MATRIX, Mock},
    project::Project,
};

const SECRET: &str = "s3cr3t-value";

/// The refusal of a subject, under a cap on memory and on processor time.
#[track_caller]
pub(crate) fn refused(mock: &Mock, subject: &str, words: &str) {
    let printed = mock.shell(&format!(
        "(ulimit -d 1500000; ulimit -t 60; $KM {MATRIX} {subject} --out ../out) || echo exit $?"
    ));
    assert!(printed.ends_with("exit 2") && printed.contains(words), "{subject}: {printed}");
}

/// Runs Python in the folder above the project, with the archive modules at hand.
pub(crate) fn python(mock: &Mock, script: &str) {
    mock.run("toolchains install --python 3.12").exits(0);
    let start = "import gzip, tarfile, zipfile\n\
        def header(name, **fields):\n  \
          entry = tarfile.TarInfo(name)\n  \
          for field in fields: setattr(entry, field, fields[field])\n  \
          return entry.tobuf(tarfile.GNU_FORMAT)\n\
        def tar(name, *parts): open(name, 'wb').write(gzip.compress(b''.join(parts) + bytes(1024)))\n";
    mock.project.write("../make.py", &format!("{start}{script}"));
    mock.shell("cd ..; $KERNEL_MATRIX_HOME/toolchains/python-*/bin/python make.py");
}

#[test]
fn what_is_too_large_or_too_deep_is_refused_before_it_is_written() {
    let mock = Mock::new();
    python(
        &mock,
        "tar('large.tgz', header('a', size=5 << 30))\n\
         tar('deep.tgz', header('a/' * 65 + 'b'))\n\
         tar('header.tgz', header('a'), header('b', type=tarfile.XHDTYPE, size=7 << 30))\n\
         open('short.tar', 'wb').write(header('a'))\n\
         with zipfile.ZipFile('many.zip', 'w') as many:\n  \
           many.writestr('a', '')\n  \
           many.filelist *= 100_001\n",
    );
    refused(&mock, "../large.tgz", "more than 4 GiB");
    refused(&mock, "../deep.tgz", "more than 64 levels");
    refused(&mock, "../header.tgz", "of memory");
    refused(&mock, "../short.tar", "cut short");
    refused(&mock, "../many.zip", "more than 100000 entries");

    for (make, words) in [
        ("truncate -s 5G weights", "more than 4 GiB, reached at extra/weights"),
        ("mkdir -p $(seq -s / 64)", "more than 64 levels"),
        ("seq 100000 | xargs touch", "more than 100000 files"),
    ] {
        mock.shell(&format!("rm -rf extra; mkdir extra; cd extra; {make}"));
        refused(&mock, ".", words);
    }
    assert_eq!(mock.requests("gxx_impl"), 0);
    mock.project.write("extra/CACHEDIR.TAG", "");
    mock.run(MATRIX).exits(0);
}

#[test]
fn an_archive_or_a_repository_neither_writes_nor_reads_outside_its_folder() {
    let mock = Mock::new();
    let top = mock.project.top.path().display();
    mock.project.write("../private.h", SECRET);
    python(
        &mock,
        &format!(
            "link = lambda name, to, type=tarfile.SYMTYPE: header(name, type=type, linkname=to)\n\
             tar('absolute.tgz', header('{top}/escaped'))\n\
             tar('through.tgz', link('a', '{top}'), header('a/escaped'))\n\
             tar('hard.tgz', link('a', '../../../../../../private.h', tarfile.LNKTYPE))\n\
             tar('above.tgz', link('k/a', '..'))\n\
             with zipfile.ZipFile('up.zip', 'w') as up: up.writestr('../escaped', '')\n"
        ),
    );
    for archive in ["absolute.tgz", "hard.tgz", "up.zip"] {
        refused(&mock, &format!("../{archive}"), "outside the destination");
    }
    refused(&mock, "../through.tgz", "absolute path");
    refused(&mock, "../above.tgz", "the link a leads outside");
    assert_eq!(mock.shell("find .. -name escaped"), "");

    let commit = "git add .; git -c user.name=test -c user.email=test@example.com commit -qm step";
    let url = format!("file://{}", mock.project.root.display());
    mock.shell(&format!(
        "git init -q; mkdir real; mv k.cpp real; ln -s real/k.cpp; ln -s /nowhere/at/all; {commit}"
    ));
    mock.run(&format!("{MATRIX} {url} --offline")).outcomes(&["error:setup"]).says("gcc-13");
    mock.run(&format!("{MATRIX} {url}")).exits(0);
    mock.shell(&format!("ln -sf '{top}/private.h' k.cpp; {commit}"));
    refused(&mock, &url, "the link k.cpp leads outside");
}

#[test]
fn a_recipe_sees_no_secret_and_its_patches_stay_in_the_sources() {
    let project = Project::copy_of("tests/feedstocks/fill");
    let (top, patch) = (project.top.path().display(), "recipe/0001-count.patch");
    let check = || project.run_with("feedstock . --cuda none --out ../out", &[("HIDDEN", SECRET)]);
    project.write("../private.h", SECRET);
    let original = project.read(patch);
    for name in [format!("{top}/escaped"), format!("b/{}{top}/escaped", "../".repeat(20))] {
        project.write(patch, &format!("--- /dev/null\n+++ {name}\n@@ -0,0 +1 @@\n+text\n"));
        project.write("recipe/build.sh", "exit 1");
        check().outcomes(&["fail:setup"]);
        assert!(!project.root.join("../escaped").exists());
    }
    let link = format!(
        "diff --git a/k.h b/k.h\nnew file mode 120000\n--- /dev/null\n+++ b/k.h\n@@ -0,0 +1 @@\n\
         +{top}/private.h\n\\ No newline at end of file\n"
    );
    project.write(patch, &link);
    check().outcomes(&["error:setup"]).says("the link k.h leads outside");

    project.write(patch, &original);
    let jinja = "      SEEN: ${{ env.get('HIDDEN', default='nothing') }}\n    file:";
    project.replace("recipe/recipe.yaml", "    file:", jinja);
    project.write("recipe/build.sh", "env; kill -9 $$");
    check().outcomes(&["error:setup"]).says("ended abruptly");
    assert!(project.shell("cat ../out/cells/*/log.txt").contains("SEEN=nothing"));
    assert_eq!(project.shell(&format!("grep -rl {SECRET} ../out || true")), "");
}

#[test]
fn no_secret_reaches_a_compiler_or_a_requirements_setup_py() {
    let mock = Mock::new();
    // The tool is the parent of the compiler or of its shell. Root could read it with a capability.
    mock.before_compiling(
        r#"env >"$top/seen"; for id in $PPID $(cut -d' ' -f4 /proc/$PPID/stat); do
        if [ "$(cat /proc/$id/comm)" = kernel-matrix ]; then cat /proc/$id/environ >>"$top/seen" 2>&1 || true; fi; done"#,
    );
    mock.shell(&format!(
        "if [ $(id -u) = 0 ]; then KM=\"setpriv --bounding-set -sys_ptrace,-sys_admin,-perfmon $KM\"; fi
        HIDDEN={SECRET} $KM {MATRIX} --out ../out"
    ));
    let seen = mock.project.read("../seen");
    assert!(seen.contains("Permission denied") && !seen.contains(SECRET), "{seen}");

    let top = mock.project.top.path().display();
    mock.project.write("../helper/setup.py", &format!("open('{top}/ran', 'w')"));
    let requires = format!("build.requires = ['helper @ file://{top}/helper']");
    mock.project.write("kernel-matrix.toml", &requires);
    mock.run(MATRIX).outcomes(&["error:setup"]).says("only wheels are taken");
    assert!(!mock.project.root.join("../ran").exists());
}

#[test]
fn credentials_in_an_address_are_used_and_never_shown() {
    let mock = Mock::new();
    let address = format!("http://me:{SECRET}@{}", mock.address);
    let index = format!("{address}/simple");
    let variables = [("CONDA_CHANNEL_ALIAS", address.as_str()), ("PIP_INDEX_URL", &index)];
    let check = |arguments: &str, code| {
        let run = mock.run_with(&format!("{MATRIX} {arguments}"), &variables).exits(code);
        let shown = run.stdout + &run.stderr;
        assert!(!shown.contains(SECRET), "{shown}");
        let search =
            format!("grep -rl {SECRET} . ../out ../caché/toolchains ../caché/builds || true");
        assert_eq!(mock.project.shell(&format!("mkdir -p ../out ../caché/builds; {search}")), "");
    };
    mock.shell("mv ../site/conda-forge ../site/away");
    check("", 3);
    mock.shell("mv ../site/away ../site/conda-forge");
    check("", 0);
    check(&format!("--requires k@{address}/k-1-py3-none-any.whl"), 3);

    // git's plain protocol needs only files.
    mock.shell(
        "git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm step
        git update-server-info; mv .git ../site/k.git; cd ../site/k.git/info
        cp refs 'refs?service=git-upload-pack'",
    );
    let commit = mock.shell("git -C ../site/k.git rev-parse HEAD");
    check(&format!("{address}/k.git@{commit}"), 0);
    mock.set(Fault::Down);
    check(&format!("{address}/k.git@{commit}"), 0);
    check(&format!("{address}/k.git"), 3);
    check("pypi:k==1.0", 3);
}
