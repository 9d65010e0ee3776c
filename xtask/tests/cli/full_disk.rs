//! Output that cannot be written.

use crate::{mock::PROGRAM, project::Project};

#[test]
fn output_that_is_lost_is_an_error() {
    let project = Project::new(&[]);
    for arguments in ["schema config", "completions bash", "--help"] {
        let printed = project.shell(&format!("'{PROGRAM}' {arguments} 2>&1 >/dev/full || echo $?"));
        let is_told = printed.contains("cannot write to standard output");
        assert!(is_told && printed.ends_with("\n3"), "{arguments}: {printed}");
    }
}

#[test]
fn init_leaves_nothing_on_a_full_disk() {
    let project = Project::new(&[]);
    let printed = project.shell(&format!("(ulimit -f 0; '{PROGRAM}' init 2>&1) || echo $?; ls -A"));
    assert!(printed.contains("cannot write") && printed.ends_with("\n3"), "{printed}");
    project.run("init").exits(0);
}
