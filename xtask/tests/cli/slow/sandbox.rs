//! What a subject's code can reach: the network, and with `--sandbox` the user's files.

use std::{env, fs, io::ErrorKind, net::TcpListener, path::PathBuf};

use crate::project::{Project, Run};

const MODULE: &str = "#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, \"m\"};
PyMODINIT_FUNC PyInit_m(void) { return PyModule_Create(&module); }
";
const SETUP: &str = "from setuptools import Extension, setup
setup(name='m', ext_modules=[Extension('m', ['m.c'])])
";

/// A package with one module, whose `setup.py` does something `first`.
fn check(project: &Project, first: &str, flags: &str) -> Run {
    project.write("setup.py", &format!("import os, socket, subprocess\n{first}\n{SETUP}"));
    let cache = env::var("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.unwrap_or_else(|_| env::home_dir().unwrap().join(".cache"));
    let home = project.top.path().join("home");
    let variables = [("HOME", home.to_str().unwrap()), ("XDG_CACHE_HOME", cache.to_str().unwrap())];
    let is_sandboxed = flags.contains("--sandbox");
    let arguments = format!("matrix --torch none --cuda none --gcc 13 {flags}");
    project.run_with(&arguments, if is_sandboxed { &variables } else { &[] })
}

#[test]
fn a_build_connects_only_where_that_is_allowed() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let connect = format!("socket.create_connection(('127.0.0.1', {port}))");
    let project = Project::new(&[("m.c", MODULE)]);

    check(&project, &connect, "").outcomes(&["error:setup"]).says("--allow-network");
    // A build that does without is judged as any other.
    let tries = format!("try: {connect}\nexcept OSError as why: print(why)");
    project.write("m.c", "int broken = ;");
    check(&project, &tries, "").outcomes(&["fail:compile"]);
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    project.write("m.c", MODULE);
    check(&project, &connect, "--allow-network").outcomes(&["pass"]);
    listener.accept().unwrap();
}

#[test]
fn a_sandboxed_build_keeps_to_its_own_folder() {
    let project = Project::new(&[("m.c", MODULE), ("../home/private.h", ""), ("../mine", "mine")]);
    let (private, mine) = (project.root.join("../home/private.h"), project.root.join("../mine"));
    // Fetched first, as the mock home has none of the user's settings for that.
    check(&project, &format!("open({private:?})"), "").outcomes(&["pass"]);

    // The second compile and the third are answered from the cache, by the harness itself.
    let tries = format!(
        "open('a.c', 'w').write('int a;')\n\
         def compiles(*more): return subprocess.call(['gcc', '-c', 'a.c', *more]) == 0\n\
         assert compiles('-o', 'a.o')\n\
         assert not compiles('-o', {mine:?})\n\
         assert not compiles('-o', 'a.o', '-MD', '-MF', {mine:?})\n\
         assert not compiles('-include', {private:?})\n\
         os.system('echo written >{}')\n\
         open('/dev/null', 'w'), open('/dev/stderr', 'a'), open('/etc/passwd')",
        mine.display()
    );
    let run = check(&project, &tries, "--sandbox").outcomes(&["pass"]);
    assert!(run.cells()[0]["reproduce"].as_str().unwrap().contains("--sandbox"));

    for first in
        [format!("open({private:?})"), format!("os.system('rm {}') and exit(1)", mine.display())]
    {
        check(&project, &first, "--sandbox").outcomes(&["error:setup"]).says("without --sandbox");
    }
    project.write("m.c", &format!("#include {private:?}\n"));
    check(&project, "", "--sandbox").outcomes(&["error:compile"]).says("without --sandbox");
    assert_eq!(fs::read_to_string(mine).unwrap(), "mine");
}
