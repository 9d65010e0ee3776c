//! The build cache: what it reuses, and each change that must make it stale.

use crate::{
    mock::{MATRIX, Mock},
    project::{CELL, KERNEL, PLAIN_CELL, Project, setup_py},
};

const HOST: &str = "matrix --cuda none --gcc 13";
const TARGET: &str =
    "[[target]]\nname = 't'\nsources = ['*.cpp']\ninclude-dirs = ['first', 'second']\n";
const HOLDS: &str = "#include <value.h>\nstatic_assert(VALUE == 1);\n";

/// Two sources, of which `a.cpp` needs `second/value.h` to say 1. They have been built once.
fn built(a: &str) -> Project {
    let project = Project::new(&[
        ("kernel-matrix.toml", TARGET),
        ("a.cpp", a),
        ("b.cpp", "int b;\n"),
        ("second/value.h", "#define VALUE 1\n"),
    ]);
    project.make_new("*.cpp");
    project.run(HOST).exits(0).works(2, 0);
    project
}

#[test]
fn an_edit_rebuilds_what_it_reaches_even_at_the_same_size_and_time() {
    let project = built(HOLDS);
    project.run(HOST).exits(0).works(0, 2);
    project.replace_unseen("second/value.h", "1", "2");
    project.run(HOST).outcomes(&["fail:compile"]).works(1, 1);

    let again = project.run(HOST).outcomes(&["fail:compile"]).works(0, 2).says("--> a.cpp:2");
    let script = again.cells()[0]["diagnostics"][0]["script"].as_str().unwrap();
    assert!(project.shell(&format!("! {script} 2>&1")).contains("static assertion"));
    project.run(&format!("{HOST} --exact")).outcomes(&["fail:compile"]).works(2, 0);

    let elsewhere = Project::copy_of(project.root.to_str().unwrap());
    elsewhere.run(HOST).outcomes(&["fail:compile"]).works(0, 2).says("--> a.cpp:2");
    elsewhere.replace("second/value.h", "2", "1");
    elsewhere.run(HOST).exits(0).works(0, 2);
}

#[test]
fn a_new_file_can_shadow_a_header_or_supply_one() {
    let project = built(&format!("{HOLDS}#if __has_include(<extra.h>)\n#error extra\n#endif\n"));
    project.write("notes.txt", "");
    project.run(HOST).exits(0).works(0, 2);
    project.write("first/value.h", "#include <absent.h>\n");
    project.run(HOST).exits(1).works(1, 1).says("absent.h");
    project.write("first/absent.h", "#define VALUE 1\n");
    project.run(HOST).exits(0);
    project.write("first/extra.h", "");
    project.run(HOST).exits(1).says("#error extra");
}

#[test]
fn flags_and_variables_count() {
    let project = built("#include <stddef.h>\nint narrow() { int unused; return 0; }\n");
    project.write("../system/stddef.h", "#error from the variable\n");
    let variable = format!("CPATH={}", project.root.with_file_name("system").display());
    project.run(&format!("{HOST} --env {variable}")).exits(1).says("from the variable");
    project.replace("kernel-matrix.toml", "name", "cxx-flags = ['-Werror=unused-variable']\nname");
    project.run(HOST).exits(1);
}

#[test]
fn files_outside_the_subject_count() {
    let project = built(HOLDS);
    let outside = project.root.with_file_name("outside");
    project.replace(
        "kernel-matrix.toml",
        "name",
        &format!("cxx-flags = ['-I{}']\nname", outside.display()),
    );
    project.run(HOST).exits(0).works(0, 2);
    project.write("../outside/value.h", "#define VALUE 2\n");
    project.run(HOST).exits(1);
    project.replace_unseen("../outside/value.h", "2", "1");
    project.run(HOST).exits(0);
}

#[test]
fn files_that_no_preprocessor_names_count() {
    let project = built("");
    project.write("data.s", "nop\n");
    project.write("b.cpp", r#"asm(".include \"data.s\"");"#);
    project.run(HOST).exits(0);
    project.write("data.s", "nope\n");
    project.run(HOST).exits(1);

    project.write("b.cpp", "");
    project.write("flags", "-DVALUE=1");
    project.write("a.cpp", "static_assert(VALUE == 1);");
    project.replace("kernel-matrix.toml", "name", "cxx-flags = ['@flags']\nname");
    project.run(HOST).exits(0);
    project.write("flags", "-DVALUE=2");
    project.run(HOST).exits(1);
}

#[test]
fn what_a_links_response_file_names_counts() {
    let project = built("");
    project.shell("echo 'int c;' | cc -fPIC -c -x c - -o ../c.o; realpath ../c.o >objects");
    project.replace("kernel-matrix.toml", "name", "link-flags = ['@objects']\nname");
    project.run(HOST).exits(0);
    project.shell("rm ../c.o");
    project.run(HOST).outcomes(&["fail:link"]);
}

#[test]
fn a_cell_for_this_processor_is_not_kept_whole() {
    let project = built("");
    project.replace("kernel-matrix.toml", "name", "cxx-flags = ['-march=native']\nname");
    project.run(HOST).exits(0);
    let run = project.run(HOST).exits(0).works(0, 2);
    let log = project.read(&format!("../out/{}", run.cells()[0]["log"].as_str().unwrap()));
    assert!(!log.contains("Nothing has changed"), "{log}");
}

#[test]
fn what_setup_py_looks_at_outside_counts() {
    let project = Project::new(&[("k.cu", KERNEL)]);
    let switch = project.root.with_file_name("switch");
    let first = format!("import os\nassert not os.path.exists('{}')", switch.display());
    project.write("setup.py", &setup_py(&first));
    let matrix = format!("matrix {CELL}");
    project.run(&matrix).exits(0);
    let run = project.run(&matrix).exits(0);
    let log = project.read(&format!("../out/{}", run.cells()[0]["log"].as_str().unwrap()));
    assert!(log.starts_with("Nothing has changed"), "{log}");
    project.write("../switch", "");
    project.run(&matrix).outcomes(&["fail:setup"]);
}

#[test]
fn cells_share_a_compile_only_where_its_input_is_the_same() {
    let newer = "#include <cuda.h>\nstatic_assert(CUDA_VERSION < 13000);\n";
    let project = Project::new(&[
        ("kernel-matrix.toml", "[[target]]\nname = 't'\nsources = ['*.cpp']\n"),
        ("a.cpp", newer),
        ("b.cpp", "int b;\n"),
    ]);
    project.make_new("*.cpp");
    let run = project.run("matrix --cuda 12.9,13.0 --gcc 13");
    run.outcomes(&["pass", "fail:compile"]).works(3, 1);
}

#[test]
fn cells_do_not_share_code_that_has_a_path_in_their_folder() {
    let script = "g++ -DTOP=\\\"$PWD\\\" -c $PWD/$f.cpp\n";
    let project = Project::new(&[
        ("kernel-matrix.toml", "[build]\ncommand = 'sh -e build.sh'"),
        ("build.sh", &format!("for f in a b; do {script}done\ng++ a.o b.o -o a\n./a\n")),
        ("a.cpp", "#include <cstdio>\nint main() { return !fopen(TOP \"/b.cpp\", \"r\"); }\n"),
        ("b.cpp", "#include <cassert>\nvoid b(int x) { assert(x); }\n"),
    ]);
    project.make_new("*.cpp");
    project.run("matrix --cuda none --python 3.11,3.12 --gcc 13").exits(0).works(3, 1);
}

#[test]
fn a_header_that_only_a_device_pass_reads_counts() {
    let source = "#if __CUDA_ARCH__ == 900 || defined(__gfx942__)\n#include \"last.h\"\n#endif\n";
    let target = "[[target]]\nname = 't'\nsources = ['k.cu']\nback-ends = ['cuda', 'rocm']\n";
    let project =
        Project::new(&[("kernel-matrix.toml", target), ("k.cu", source), ("last.h", "int a;\n")]);
    project.make_new("k.cu");
    let matrix = format!("matrix {PLAIN_CELL} --rocm 7.1 --arch sm_80,sm_90,gfx90a,gfx942");
    project.run(&matrix).exits(0).works(2, 0);
    for cell in project.run(&matrix).exits(0).cells() {
        let log = project.read(&format!("../out/{}", cell["log"].as_str().unwrap()));
        assert!(log.starts_with("Nothing has changed"), "{log}");
    }
    project.write("notes.txt", "");
    project.run(&matrix).exits(0).works(0, 2);
    project.replace_unseen("last.h", "a;", "1;");
    project.run(&matrix).outcomes(&["fail:compile"; 2]);
}

#[test]
fn a_changed_compiler_counts() {
    let target = "[[target]]\nname = 't'\nsources = ['k.cu']\n";
    let project = Project::new(&[("kernel-matrix.toml", target), ("k.cu", KERNEL)]);
    let real = project.run("toolchains install --cuda 12.9").exits(0).stdout;
    let real = real.trim();
    project
        .write("../cuda/bin/nvcc", &format!("#!/bin/sh\nexec {real}/bin/nvcc -Dfull=1 \"$@\"\n"));
    project.shell(&format!("cd ../cuda; chmod +x bin/nvcc; ln -s {real}/include {real}/lib64 ."));
    let matrix = "matrix --cuda ../cuda --gcc 13";
    project.run(matrix).exits(0);
    project.replace_unseen("../cuda/bin/nvcc", "-Dfull", "-Dfill");
    project.run(matrix).outcomes(&["fail:compile"]);
}

#[test]
fn a_hit_only_preprocesses_and_a_damaged_entry_is_a_miss() {
    let mock = Mock::new();
    // This compiler is the machine's, and would read the machine's own headers.
    mock.project.replace("compile_commands.json", "g++", "g++ -nostdinc");
    mock.run(MATRIX).exits(0).works(1, 0);
    mock.before_compiling("case $* in *' -E '*) ;; *) echo >>\"$top/starts\" ;; esac");
    mock.run(MATRIX).exits(0).works(0, 1);
    assert!(!mock.project.root.with_file_name("starts").exists());

    mock.project.write("k.cpp", "int broken = ;\n");
    mock.run(MATRIX).exits(1).works(1, 0);
    for damage in [
        "for f in */*; do truncate -s -1 $f; done",
        "for f in */*; do printf x | dd of=$f bs=1 seek=70 conv=notrunc status=none; done",
        // The passing entry is the largest, and takes the place of every other.
        "cp $(ls -S */* | head -1) ../pass; for f in */*; do cp ../pass $f; done",
    ] {
        mock.shell(&format!("cd \"$KERNEL_MATRIX_HOME/builds/cache\"; {damage}"));
        mock.run(MATRIX).exits(1).works(1, 0);
    }
}

#[test]
fn a_fault_of_the_machine_is_not_kept() {
    let mock = Mock::new();
    for fault in ["kill -9 $$", "echo 'cc1plus: out of memory'; exit 1"] {
        mock.before_compiling(&format!("case $* in *' -E '*) ;; *) {fault} ;; esac"));
        mock.run(MATRIX).outcomes(&["error:compile"]);
    }
    mock.before_compiling("");
    mock.run(MATRIX).exits(0).works(1, 0);
}

#[test]
fn pruning_takes_the_oldest_and_leaves_the_toolchains_unless_asked() {
    let mock = Mock::new();
    mock.run(MATRIX).exits(0);
    mock.shell("find \"$KERNEL_MATRIX_HOME/builds\" -exec touch -d 2020-01-01 {} +");
    let one =
        mock.shell("cd \"$KERNEL_MATRIX_HOME/builds\"; du -cB1 cache/*/* | tail -1 | cut -f1");
    let old = mock.project.read("k.cpp");
    mock.project.write("k.cpp", "int newer = 1;\n");
    mock.run(MATRIX).exits(0);
    mock.run("cache").exits(0).says("results").says("toolchains").says("total");
    mock.run(&format!("cache prune --limit {one}B")).exits(0);
    mock.run(MATRIX).exits(0).works(0, 1);
    mock.project.write("k.cpp", &old);
    mock.run(MATRIX).exits(0).works(1, 0);

    mock.run("cache prune --limit 0").exits(0);
    mock.run(&format!("{MATRIX} --offline")).exits(0).works(1, 0);
    mock.run("cache prune --limit 0 --toolchains").exits(0);
    assert_eq!(mock.installed(), [""; 0]);
    mock.run("cache prune --limit 5").exits(2).says("with its unit");
}

#[test]
fn compilers_that_do_not_fit_together_take_turns() {
    let mock = Mock::new();
    // Each holds 150 MB until it has been alone for a second, so two at once would never end.
    let hog = "import glob, os, sys, time\n\
        held, alone = b'x' * 150_000_000, 0\n\
        open(f'{sys.argv[1]}/hog-{os.getpid()}', 'w')\n\
        def live(f):\n    try: return open(f'/proc/{f.split(\"-\")[-1]}/cmdline').read() != ''\n    except OSError: return False\n\
        while alone < 10:\n    time.sleep(0.1)\n    alone = alone + 1 if sum(map(live, glob.glob(f'{sys.argv[1]}/hog-*'))) == 1 else 0\n";
    mock.project.write("../hog.py", hog);
    let python = Project::new(&[]).run("toolchains install --python 3.12").exits(0).stdout;
    mock.before_compiling(&format!("{}/bin/python \"$top/hog.py\" \"$top\"", python.trim()));
    mock.project.write("kernel-matrix.toml", "[build]\ntimeout = 120\n");
    let both = "matrix --cuda none --gcc 12,13 --jobs 2 --exact";
    mock.run("toolchains install --gcc 12,13").exits(0);
    mock.run(&format!("{both} --memory 280M")).outcomes(&["pass", "pass"]);
    let run = mock.run(&format!("{both} --memory 120M")).exits(3);
    run.outcomes(&["error:compile"; 2]).says("more memory than the limit of 120.0 MiB");
}

#[test]
fn fail_fast_stops_the_other_cells_and_says_so() {
    let mock = Mock::new();
    mock.before_compiling("[ $version != 12.1.0 ] || { echo 'k.cpp:1:1: error: old'; exit 1; }");
    let both = "matrix --cuda none --gcc 12,13 --jobs 1 --exact";
    mock.run(both).outcomes(&["fail:compile", "pass"]);
    // The cell that would pass never ends by itself.
    mock.before_compiling(
        "[ $version = 12.1.0 ] || sleep 600; echo 'k.cpp:1:1: error: old'; exit 1",
    );
    let run = mock.run(&format!("{} --fail-fast", both.replace("--jobs 1", "--jobs 2"))).exits(1);
    run.outcomes(&["fail:compile", "error"]).says("--fail-fast");
    mock.run("blame --fail-fast").exits(2);
}

#[test]
fn arch_ends_names_what_it_left_unchecked() {
    let target = "[[target]]\nname = 't'\nsources = ['k.cu']\n";
    let source = format!("{KERNEL}#if __CUDA_ARCH__ == 800\n#error middle\n#endif\n");
    let project = Project::new(&[("kernel-matrix.toml", target), ("k.cu", &source)]);
    let matrix = format!("matrix {PLAIN_CELL} --arch sm_75,sm_80,sm_90");
    let run = project.run(&format!("{matrix} --arch-ends")).exits(0).says("left sm_80 unchecked");
    assert_eq!(run.cells()[0]["arch"], serde_json::json!(["sm_75", "sm_90"]));
    project.run(&matrix).exits(1);
}

#[test]
fn a_cells_log_has_a_limit() {
    let mock = Mock::new();
    let entry = r#"{"directory": ".", "file": "k.cpp", "command": "g++ -DN=# -c k.cpp"}"#;
    let entries: Vec<_> = (0..7).map(|n| entry.replace('#', &n.to_string())).collect();
    mock.project.write("compile_commands.json", &format!("[{}]", entries.join(",")));
    mock.before_compiling("head -c 8000000 /dev/zero | tr '\\0' ' '; echo");
    let run = mock.run(&format!("{MATRIX} --exact")).exits(0).works(7, 0);
    let log = mock.project.read(&format!("../out/{}", run.cells()[0]["log"].as_str().unwrap()));
    assert!(log.len() < 41_000_000 && log.contains("-DN=6"), "{}", log.len());
}

#[test]
fn a_cached_failure_ends_when_the_missing_header_appears() {
    let project = Project::new(&[("k.cpp", "#include <late.h>\n"), ("../headers/other.h", "")]);
    let outside = project.root.with_file_name("headers");
    let target = "[[target]]\nname = 'k'\nsources = ['k.cpp']";
    project.write("kernel-matrix.toml", target);
    let matrix = format!("matrix --cuda none --gcc 13 --env CPATH={}", outside.display());
    for _ in 0..2 {
        project.run(&matrix).outcomes(&["fail:compile"]).says("late.h");
    }
    project.write("../headers/late.h", "int late;");
    project.run(&matrix).outcomes(&["pass"]);
}

#[test]
fn a_run_that_builds_keeps_the_cache_under_its_limit_and_one_that_does_not_looks_at_nothing() {
    let mock = Mock::new();
    let check = |limit| mock.run_with(MATRIX, &[("KERNEL_MATRIX_CACHE_LIMIT", limit)]);
    check("1").exits(2).says("KERNEL_MATRIX_CACHE_LIMIT is `1`");
    mock.project.shell("head -c 2000000 /dev/urandom >data; cp k.cpp ../good; echo broken >k.cpp");
    check("none").outcomes(&["fail:compile"]);
    let kept = || mock.project.shell("find ../caché/builds -name data | wc -l");
    mock.project.shell("cp ../good k.cpp");
    mock.run("matrix --cuda none --gcc 12").outcomes(&["pass"]);

    let other =
        || mock.run_with("matrix --cuda none --gcc 12", &[("KERNEL_MATRIX_CACHE_LIMIT", "1M")]);
    other().works(0, 1);
    assert_eq!(kept(), "1");
    mock.project.make_new("k.cpp");
    other().works(1, 0).says("to keep the build cache under 1.0 MiB");
    assert_eq!(kept(), "0");
    other().works(0, 1);
}
