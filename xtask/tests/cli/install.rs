//! Completions and `doctor`. The examples of `--help` are tested in `src/help.rs`.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use crate::project::{Project, Run};

#[test]
fn bash_completes_commands_flags_and_values_but_no_hidden_command() {
    let project = Project::new(&[]);
    project.write("script", &project.run("completions bash").exits(0).stdout);
    project.write(
        "complete",
        r#"source ./script
        read -ra registered < <(complete -p kernel-matrix)
        COMP_WORDS=(kernel-matrix "$@") COMP_CWORD=$#
        "${registered[-2]}" kernel-matrix "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#,
    );
    for (typed, offered) in [
        ("do", "doctor"),
        ("matrix --tor", "--torch"),
        ("toolchains av", "available"),
        ("toolchains install --cu", "--cuda"),
        ("completions z", "zsh"),
        ("matrix --cover p", "pairwise"),
        ("report --fail-on r", "regression"),
        ("merge --deny d", "deprecated"),
        ("run-", ""),
        ("help time-", ""),
    ] {
        assert_eq!(project.shell(&format!("bash complete {typed}")), offered, "{typed}");
    }
    for shell in ["elvish", "fish", "powershell", "zsh"] {
        let script = project.run(&format!("completions {shell}")).exits(0).says("feedstock").stdout;
        assert!(!script.contains("run-cases") && !script.contains("time-kernels"), "{shell}");
    }
    project.run("completions csh").exits(2).says("possible values");
}

#[test]
fn codegen_refuses_outside_a_checkout() {
    Project::new(&[]).run("codegen").exits(2).says("only inside a checkout");
}

/// A registry on loopback that gives every request one answer. Its address has credentials.
fn registry(status: &'static str, body: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://me:hunter2@{}/t/hunter3", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            lines.take_while(|line| !line.is_empty()).for_each(drop);
            let head = "Content-Type: text/html\r\nConnection: close";
            if !status.is_empty() {
                let _ = write!(stream, "HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}");
            }
        }
    });
    address
}

/// Runs `doctor` with the cache in `../home`.
fn doctor(project: &Project, flags: &str, variables: &[(&str, &str)]) -> Run {
    let own = [
        ("KERNEL_MATRIX_HOME", "../home"),
        ("NO_PROXY", "127.0.0.1"),
        ("no_proxy", "127.0.0.1"),
        ("PIP_CONFIG_FILE", "/dev/null"),
        ("PIP_EXTRA_INDEX_URL", ""),
        ("PIP_FIND_LINKS", ""),
    ];
    let run = project.run_with(&format!("doctor {flags}"), &[&own, variables].concat());
    let said = format!("{}{}", run.stdout, run.stderr);
    assert!(!said.contains("hunter") && !said.contains("/nowhere"), "{said}");
    run
}

/// A `PATH` that has a pip, from the shared cache, whatever the system has.
fn path_with_pip(project: &Project) -> String {
    let python = project.run("toolchains install --python 3.12").exits(0).stdout;
    format!("{}/bin:/usr/bin:/bin", python.trim())
}

/// Puts the manifests of a cell's toolchains into `../home`.
fn stock(project: &Project) {
    project.write("../home/index/releases.json", r#"{"offered": {}}"#);
    for name in ["gcc-13.4.0", "python-3.12.1"] {
        let manifest = format!(r#"{{"name": "{name}", "basis": "", "packages": []}}"#);
        project.write(&format!("../home/toolchains/{name}-0/toolchain.json"), &manifest);
    }
}

#[track_caller]
fn level<'a>(run: &'a Run, topic: &str) -> &'a str {
    let about = |line: &&str| line.get(9..21).is_some_and(|column| column.trim() == topic);
    let line = run.stdout.lines().rfind(about);
    line.unwrap_or_else(|| panic!("no {topic} in:\n{}", run.stdout))[..9].trim()
}

#[test]
fn doctor_asks_both_registries_and_installs_nothing() {
    let project = Project::new(&[]);
    let conda = registry("200 OK", "{}");
    let pypi = registry("200 OK", r#"<a href="nvidia_cuda_nvcc-13.0.88-py3-none-any.whl">a</a>"#);
    let path = path_with_pip(&project);
    let run = doctor(
        &project,
        "",
        &[("CONDA_CHANNEL_ALIAS", &conda), ("PIP_INDEX_URL", &pypi), ("PATH", &path)],
    );
    assert_eq!([level(&run, "conda-forge"), level(&run, "PyPI")], ["ok", "ok"], "{}", run.stdout);
    run.exits(0).says("builds ignore").says("CUDA_HOME").says("matrix builtin");
    assert_eq!(fs::read_dir(project.top.path().join("home")).unwrap().count(), 0);
}

#[test]
fn a_registry_that_is_down_blocks_only_an_empty_cache() {
    let project = Project::new(&[]);
    let (silent, path) = (registry("", ""), path_with_pip(&project));
    let run = doctor(
        &project,
        "",
        &[("CONDA_CHANNEL_ALIAS", &silent), ("PIP_INDEX_URL", &silent), ("PATH", &path)],
    );
    run.exits(3).says("Mend: conda-forge, PyPI.");
    doctor(&project, "--offline", &[]).exits(3).says("run once without --offline");

    stock(&project);
    doctor(&project, "--offline", &[]).exits(0).says("gcc-13.4.0, python-3.12.1");
    for (status, body, why) in [("403 Forbidden", "", "403"), ("200 OK", "<html>", "no index")] {
        let conda = registry(status, body);
        let run = doctor(&project, "", &[("CONDA_CHANNEL_ALIAS", &conda), ("PATH", "")]);
        let levels = ["conda-forge", "PyPI", "git", "patch"].map(|topic| level(&run, topic));
        assert_eq!(levels, ["limited", "note", "limited", "note"], "{}", run.stdout);
        run.exits(0).says(why).says("mend: install git");
    }
}

#[test]
fn doctor_names_a_folder_that_cannot_be_used() {
    let project = Project::new(&[("file", "")]);
    stock(&project);
    for (name, value, why) in [
        ("KERNEL_MATRIX_HOME", "file/home", "cannot make the cache"),
        ("KERNEL_MATRIX_HOME", "../a:b", "has ':' in it"),
        ("TMPDIR", "file", "Mend: TMPDIR."),
    ] {
        doctor(&project, "--offline", &[(name, value)]).exits(3).says(why);
    }
    project.write("../home/builds", "");
    doctor(&project, "--offline", &[]).exits(3).says("cannot write in").says("Mend: cache.");
}

#[test]
fn doctor_reads_the_configuration_in_the_current_folder() {
    let project = Project::case("softmax");
    stock(&project);
    doctor(&project, "--offline", &[]).exits(0).says("kernel-matrix.toml is valid");
    project.replace("kernel-matrix.toml", "sources", "soruces");
    doctor(&project, "--offline", &[]).exits(3).says("soruces").says("Mend: project.");
}
