//! Standard output and standard error that are full, or whose reader has gone.

use std::{fs::File, io::pipe, process::Command};

use crate::{
    mock::{MATRIX, Mock, PROGRAM, statuses},
    slow::containment::python,
};

#[test]
fn a_run_saves_its_report_wherever_its_output_goes() {
    let mock = Mock::new();
    let check = |is_full: bool| {
        let mut command = Command::new(PROGRAM);
        command.args(MATRIX.split(' ')).args(["--out", "../out"]).envs(mock.variables());
        command.current_dir(&mock.project.root).env_remove("GITHUB_ACTIONS");
        let full = || File::options().write(true).open("/dev/full").unwrap();
        match is_full {
            true => command.stdout(full()).stderr(full()),
            false => command.stdout(pipe().unwrap().1).stderr(pipe().unwrap().1),
        };
        (command.status().unwrap().code(), statuses(&mock.project, "out").concat())
    };
    assert_eq!(check(false), (Some(0), "pass".into()));
    assert_eq!(check(true), (Some(3), "pass".into()));
    mock.project.write("k.cpp", "broken");
    assert_eq!(check(false), (Some(1), "fail".into()));
    assert_eq!(check(true), (Some(1), "fail".into()));
}

#[test]
fn a_terminal_that_hangs_up_ends_a_run_with_a_report() {
    let mock = Mock::new();
    mock.before_compiling("touch \"$top/compiling\"; sleep 1000");
    let script = format!(
        "import os, pty, select, signal\n\
         child, terminal = pty.fork()\n\
         if not child:\n  \
           signal.signal(signal.SIGHUP, signal.SIG_DFL); os.environ['TERM'] = 'xterm'\n  \
           os.execv('{PROGRAM}', 'km {MATRIX} project --out out'.split())\n\
         while not os.path.exists('compiling'):\n  \
           if select.select([terminal], [], [], 0.02)[0]: os.read(terminal, 1 << 16)\n\
         os.close(terminal)\n\
         open('code', 'w').write(str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))\n"
    );
    python(&mock, &script);
    assert_eq!(mock.project.read("../code"), "129");
    assert_eq!(statuses(&mock.project, "out"), ["error"]);
}
