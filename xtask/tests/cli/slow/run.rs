//! `run`: a command in one built cell.

use crate::project::{PLAIN_CELL, Project, TARGET};

const PROGRAM: &str = r#"#include <cstdio>
#include <cstdlib>
__global__ void fill(int* out) {
  out[threadIdx.x] = 7;
}
int main(int, char** argv) {
  int *out, first = 0;
  cudaMalloc(&out, 4 * sizeof(int));
  fill<<<1, atoi(argv[1])>>>(out);
  cudaMemcpy(&first, out, sizeof(int), cudaMemcpyDeviceToHost);
  printf("first: %d\n", first);
}
"#;

/// Types at a shell on a terminal, and waits for each answer.
const TYPIST: &str = r#"
import os, pty, signal, sys
signal.alarm(300)
child, terminal = pty.fork()
if child == 0:
    os.execv(sys.argv[1], sys.argv[1:])
for awaited, typed in [
    (b"(kernel-matrix) $ ", b"sh -c 'echo $((40 + 2)); exec sleep 600'\n"),
    (b"42\r\n", b"\x03"),
    (b"(kernel-matrix) $ ", b"exit 5\n"),
    (b"0 faults", b""),
]:
    seen = b""
    while awaited not in seen:
        seen += os.read(terminal, 4096)
    os.write(terminal, typed)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"#;

fn project() -> Project {
    Project::new(&[("kernel-matrix.toml", TARGET), ("k.cu", PROGRAM)])
}

#[test]
fn a_command_compiles_and_launches_and_a_fault_outweighs_its_exit_code() {
    let project = project();
    project.write("try.sh", "nvcc -arch=sm_80 k.cu -o fill && ./fill $1 && exit $2");
    let run = |arguments| project.run(&format!("run {PLAIN_CELL} -- sh try.sh {arguments}"));

    let good = run("4 9").exits(9).says("on the emulated sm_80").says("1 kernel launch, 0 faults");
    assert_eq!(good.stdout, "first: 7\n");
    run("5 0").exits(1).says("error: k.cu:4: ").says("4 |   out[threadIdx.x] = 7;");
    assert_eq!(project.shell("ls"), "k.cu\nkernel-matrix.toml\ntry.sh");
}

#[test]
fn a_command_runs_only_in_one_cell_that_was_built() {
    let project = project();
    project.run("run --cuda 12.9,13.0 -- true").exits(2).says("cuda 12.9.86, 13.0.88");
    project.run(&format!("run {PLAIN_CELL} -- no-such-program")).exits(127).says("not found");
    project.write("k.cu", "int broken = ;");
    let run = project.run(&format!("run {PLAIN_CELL} -- echo ran")).exits(1).says("k.cu:1");
    assert_eq!(run.says("the command did not run").stdout, "");
}

#[test]
fn ctrl_c_goes_to_the_command_and_leaves_the_shell_open() {
    let project = project();
    let program = format!("'{}' run {PLAIN_CELL}", env!("CARGO_BIN_EXE_kernel-matrix"));
    project.write("../typist.py", TYPIST);
    assert_eq!(project.shell(&format!("python3 ../typist.py {program}")), "5");

    // A terminal signals its whole foreground group.
    project.write("trap.sh", "trap 'sleep 0.2; echo caught; exit 0' INT; kill -INT 0");
    assert_eq!(project.shell(&format!("setsid --wait {program} -- sh trap.sh")), "caught");
}
