//! Subjects written to fool each shortcut. Each gets the verdict of its exact build.
//!
//! Their PyTorch is a real one with `library.h` for its headers, which compiles in no time.

use std::collections::BTreeSet;

use serde_json::json;

use crate::project::{Project, Run};

const INCLUDE: &str = "#include <library.h>\n";
const HEADER: &str = "../torch/include/library.h";
const PLAIN: &str = "int length(at::Tensor t) { return t.size(); }";

/// Each compiles if the declarations that it does not name are left out, and `#` is the include.
const AGAINST_TRIMMING: [(&str, &str); 13] = [
    ("argument", "#int size = sizeof(at::Box<float[3]>);"),
    ("global", "#void tag(Global, int) {}"),
    ("macro", "#define N 3\n#"),
    ("earlier_name", "namespace at { int unnamed; }\n#"),
    ("ambiguous", "#using namespace at; int lerp(int); int use() { return lerp(1); }"),
    ("pasted", "##define JOIN(a, b) a##b\nnamespace at { int JOIN(un, named); }"),
    ("method", "#int at::Tensor::rarely() const { return 3; }"),
    ("namespace", "#namespace at { int nn; }"),
    ("specialization", "#template <> struct at::Traits<long> {};"),
    ("reopened", "#namespace at { template <> struct Traits<long> {}; }"),
    ("overload", "#namespace at { int show(Shape, int) = delete; }"),
    ("instantiation", "#template struct at::Box<int>;"),
    (
        "operator",
        "#struct Mine { Mine(at::Shape); }; int operator+(Mine, Mine); int sum() { return at::Shape() + at::Shape(); }",
    ),
];

/// Each compiles at `-O0`.
const AGAINST_NO_OPTIMISATION: [(&str, &str); 2] = [
    (
        "constant",
        "#__attribute__((error(\"known\"))) void no(); static inline void f(int n) { if (__builtin_constant_p(n)) no(); } void g() { f(1); }",
    ),
    ("label", "#static inline void f() { asm volatile(\"once: nop\"); } void g() { f(); f(); }"),
];

/// A subject whose compiler has accepted the library under these flags.
fn acquainted(suffix: &str, flags: &str) -> Project {
    let target =
        format!("[[target]]\nname = 't'\ntorch = true\nsources = ['*.{suffix}']\n{flags}\n");
    let project = Project::new(&[("kernel-matrix.toml", &target)]);
    let real = project.run("toolchains install --torch 2.10.0").exits(0).stdout;
    project
        .shell(&format!("mkdir ../torch; ln -s {}/* ../torch; rm ../torch/include", real.trim()));
    // The name is new to every compiler.
    let name = format!("const char* const library = {:?};\n", project.root);
    project.write(HEADER, &(include_str!("library.h").to_owned() + &name));
    project.write(&format!("plain.{suffix}"), &format!("{INCLUDE}{PLAIN}"));
    assert_eq!(matrix(&project, "").exits(0).cells()[0]["work"]["shortcuts"], json!([]));
    project.make_new(&format!("plain.{suffix}"));
    project
}

fn matrix(project: &Project, flags: &str) -> Run {
    let cuda = if project.root.join("plain.cu").exists() { "12.9" } else { "none" };
    project.run(&format!("matrix --torch ../torch --cuda {cuda} --gcc 13 {flags}"))
}

fn add(project: &Project, name: &str, source: &str) {
    let at = if source.starts_with("#define") { source.rfind('#') } else { source.find('#') };
    let (before, after) = source.split_at(at.unwrap());
    project.write(name, &format!("{before}{INCLUDE}{}\n", &after[1..]));
}

/// Exactly these sources fail, with the same messages in both builds.
#[track_caller]
fn both_refuse(project: &Project, expected: BTreeSet<String>) -> Run {
    let errors = |run: &Run| {
        let all = run.cells()[0]["diagnostics"].as_array().unwrap().iter();
        all.filter(|found| found["severity"] == "error").cloned().collect::<Vec<_>>()
    };
    let (default, exact) = (matrix(project, "").exits(1), matrix(project, "--exact").exits(1));
    let units = errors(&default).into_iter().map(|e| e["unit"].as_str().unwrap().to_owned());
    assert_eq!(units.collect::<BTreeSet<_>>(), expected);
    assert_eq!(errors(&default), errors(&exact));
    default
}

#[test]
fn no_source_passes_for_what_was_left_out() {
    let project = acquainted("cpp", "");
    let sources = AGAINST_TRIMMING.iter().chain(&AGAINST_NO_OPTIMISATION);
    let names = sources.map(|(name, source)| {
        add(&project, &format!("{name}.cpp"), source);
        format!("{name}.cpp")
    });
    let run = both_refuse(&project, names.collect());
    let work = &run.cells()[0]["work"];
    assert_eq!(work["shortcuts"], json!(["trimmed-headers", "unoptimised-host-code"]));
    assert!(work["confirmed"].as_u64() > Some(0));
}

#[test]
fn each_of_nvccs_passes_still_has_its_say() {
    let project = acquainted("cu", "");
    let sources = [
        ("device.cu", "#__global__ void k(int* n) { *n = at::lerp(1); }"),
        ("assembler.cu", "#__global__ void k() { asm(\"no.such.instruction;\"); }"),
        ("host.cu", "#void h() { asm(\"no_such_instruction\"); }"),
    ];
    sources.iter().for_each(|(name, source)| add(&project, name, source));
    let run = matrix(&project, "").exits(1);
    let all = run.cells()[0]["diagnostics"].as_array().unwrap().iter();
    let units: BTreeSet<_> = all.filter_map(|found| found["unit"].as_str()).collect();
    assert_eq!(units, sources.map(|(name, _)| name).into());
    let work =
        json!({"compiled": 4, "reused": 0, "confirmed": 3, "shortcuts": ["trimmed-headers"]});
    assert_eq!(run.cells()[0]["work"], work);
}

#[test]
fn a_library_that_is_broken_where_nothing_looks_fails() {
    let project = acquainted("cpp", "");
    project.replace_unseen(HEADER, "N + 1", "M + 1");
    both_refuse(&project, ["plain.cpp".to_owned()].into());
}

#[test]
fn warnings_that_are_errors_turn_the_shortcuts_off() {
    let bounds = "#extern int a[2]; int beyond() { int i = 5; return a[i]; } int a[2];";
    let project = acquainted("cpp", "cxx-flags = ['-Werror=array-bounds']");
    add(&project, "bounds.cpp", bounds);
    both_refuse(&project, ["bounds.cpp".to_owned()].into());

    let project = acquainted("cpp", "");
    add(
        &project,
        "bounds.cpp",
        &format!("##pragma GCC diagnostic error \"-Warray-bounds\"\n{}", &bounds[1..]),
    );
    both_refuse(&project, ["bounds.cpp".to_owned()].into());
}

#[test]
fn the_symbols_that_count_are_those_of_the_optimised_build() {
    let project = acquainted("cpp", "");
    let dead = "#void absent(); static void f(bool b) { if (b) absent(); } void g() { f(false); }";
    add(&project, "symbol.cpp", dead);
    let run = matrix(&project, "").outcomes(&["pass"]);
    assert_eq!(run.cells()[0]["work"]["confirmed"], 2);
    assert_eq!(run.cells()[0]["diagnostics"], json!([]));

    let known = dead.replace("if (b)", "if (__builtin_constant_p(b))");
    add(&project, "symbol.cpp", &known);
    matrix(&project, "").outcomes(&["fail:import"]);
}

#[test]
fn a_template_that_only_an_unoptimised_build_would_export_is_missed() {
    let project = acquainted("cpp", "");
    add(
        &project,
        "one.cpp",
        "#template <class T> T twice(T n) { return 2 * n; } int a() { return twice(1); }",
    );
    project.write("other.cpp", "template <class T> T twice(T); int b() { return twice(2); }");
    for flags in ["", "--exact"] {
        matrix(&project, flags).outcomes(&["fail:import"]).says("twice<int>");
    }
}

#[test]
fn a_later_header_that_breaks_an_earlier_one_fails() {
    let project = acquainted("cpp", "");
    project.write("../torch/include/late.h", "template <> struct at::Traits<long> {};\n");
    add(&project, "late.cpp", "##include <late.h>");
    both_refuse(&project, ["late.cpp".to_owned()].into());
}
