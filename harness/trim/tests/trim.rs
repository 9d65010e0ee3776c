//! What stays of a library, for each kind of declaration.

use kernel_matrix_trim::{Checkpoint, Origin, Source, included_files};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

fn preprocessed(library: &str, own: &str) -> String {
    format!("# 1 \"a.cpp\"\n# 1 \"lib.h\" 1\n{library}\n# 2 \"a.cpp\" 2\n{own}\n")
}

fn read(text: &str) -> Source<'_> {
    let origin = |file: &[u8]| if file == b"lib.h" { Origin::Library } else { Origin::Subject };
    Source::read(text.as_bytes(), &origin).unwrap()
}

fn end(library: &str, own: &str) -> Checkpoint {
    read(&preprocessed(library, own)).checkpoints()[0]
}

/// In `library`, what stands between « and » must go, and nothing else.
#[track_caller]
fn check(library: &str, own: &str) {
    let text = preprocessed(&library.replace(['«', '»'], ""), own);
    let source = read(&text);
    let trimmed = String::from_utf8(source.trimmed(&source.checkpoints()[0])).unwrap();
    let kept: String = library.split(['«', '»']).step_by(2).collect();
    let dense = |text: &str| text.split_whitespace().collect::<String>();
    assert_eq!(dense(&trimmed), dense(&preprocessed(&kept, own)));
    assert_eq!(trimmed.lines().count(), text.lines().count());
}

#[test]
fn what_is_named_stays_with_all_its_overloads_and_all_that_they_name() {
    check("using T = int; T f(T); long f(long); «int g(T);» «typedef T U;»", "int x = f(1);");
    check("namespace a { extern \"C\" int f(); }", "f");
    check("namespace a { int f(); namespace b { «int f();» } }", "int x = a::f();");
    check(
        "namespace a { inline namespace v1 { int f(); } } namespace a::v1 { int f(int); }",
        "a::f",
    );
    check(
        "template <class T = int, bool = (1 > 2)> struct S {}; template <> struct S<char> {};",
        "S<> s;",
    );
    check("«template <class T> enable_if_t<T::n == 1, T> f() { return {}; }» int g();", "g");
    check("«static_assert(sizeof(int) == 4, \"}\");» «constexpr auto text = R\"x(\n}\")x\";»", "");
}

#[test]
fn methods_go_unless_something_may_call_them() {
    check(
        "struct S { S() : a{1}, b(2) {} ~S(); int used() { return this->inner(); } int inner();
           «int other() const;» virtual void v(); int operator()(); int* begin(); int a, b; };
         inline int S::inner() { return 1; } «inline int S::other() const { return 2; }»
         inline S::~S() {} «int inner();»",
        "int x = S().used();",
    );
}

#[test]
fn a_class_template_keeps_every_method() {
    check("template <class T> struct Box { T last() const; };", "Box<int[3]> box;");
}

#[test]
fn an_overrider_needs_the_optimiser_with_or_without_a_keyword() {
    let depends =
        |own| read(&preprocessed("struct B { virtual int run(); };", own)).depends_on_optimiser();
    assert!(depends("struct D : B { int run() { return 1; } };"));
    assert!(!depends("struct D : B { int walk(); }; struct F { static int run(); };"));
}

#[test]
fn any_tokens_are_read_and_what_is_kept_keeps_its_lines() {
    let words = "template < > ( ) { } [ ] ; , :: = : struct enum class operator namespace extern \
        inline using typedef virtual a b \"C\" R\"( ' \n";
    let words =
        || vec(select(words.split(' ').collect::<Vec<_>>()), 0..12).prop_map(|w| w.join(" "));
    let config = Config {
        cases: 5000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    proptest!(config, |(library in words(), own in words())| {
        let text = preprocessed(&library, &own);
        if let Some(source) = Source::read(text.as_bytes(), &|_| Origin::Library) {
            source.subject_intrudes();
            source.depends_on_optimiser();
            for end in source.checkpoints() {
                let trimmed = String::from_utf8(source.trimmed(&end)).unwrap();
                prop_assert_eq!(trimmed.lines().count(), text.lines().count());
                prop_assert!(trimmed.trim_end().ends_with(own.trim_end()));
            }
        }
    });
}

#[test]
fn what_emits_code_or_is_not_understood_stays() {
    for library in [
        "static Registrar r(\"a\");",
        "int counter = next();",
        "int defined() { return 1; }",
        "struct S { static inline Registrar r; };",
        "__attribute__((constructor)) inline void start() {}",
        "template class Box<int>;",
        "constexpr int a = 1, b = 2;",
        "enum { A, B };",
        "struct S {} s;",
        "using namespace std;",
        "bool operator==(A, B);",
        "template <class T> requires C<T> void f(T) {}",
        "#pragma nv_exec_check_disable\ninline void f() {}",
    ] {
        check(library, "");
    }
}

#[test]
fn a_checkpoint_stands_for_the_tokens_before_it() {
    let digest = |library, own| end(library, own).digest;
    assert_eq!(digest("int  f();", "int a;"), digest("int f(\n);", "int b;"));
    assert_ne!(digest("int f();", ""), digest("int f(int);", ""));
    assert_ne!(digest("int f();", ""), digest("#pragma pack(1)\nint f();", ""));
    assert_ne!(digest("struct S;", ""), digest("struct S;", "# 1 \"lib.h\" 1\nstruct S {};"));
    assert!(read(&preprocessed("namespace a { int f();", "}")).checkpoints().is_empty());
}

#[test]
fn a_subject_intrudes_only_where_a_template_could_see_it() {
    let library = "struct Opaque; namespace at { template <class T> void f(T t) { show(t); } }";
    let intrudes = |own| read(&preprocessed(library, own)).subject_intrudes();
    assert!(intrudes("template <class T> void show(T) {}"));
    assert!(intrudes("struct Opaque {};"));
    assert!(intrudes("namespace mine { void show(int); } using mine::show;"));
    assert!(!intrudes("namespace mine { struct show; } using mine::show;"));
    assert!(intrudes("void show(float) {}") && intrudes("void show(Tensor, Opaque*) {}"));
    assert!(!intrudes("void show(const at::Tensor& t, int n) {}"));
    assert!(intrudes("namespace at { void operator-(Shape); }"));
    assert!(!intrudes(
        "namespace at::native { void mine() {} } namespace mine { void show(int); }"
    ));
    assert!(!intrudes(
        "template <class T> __attribute__((global)) void k() {} template void k<int>();"
    ));
    assert!(!intrudes("template <class T> struct Own; template <> struct Own<int> {};"));
}

#[test]
fn included_files_have_their_escapes_undone() {
    let text = br#"# 1 "<built-in>" 1
# 1 "caf\303\251 \"1\".h" 1 3
# 7 "renamed.h"
"#;
    assert_eq!(included_files(text), ["café \"1\".h".as_bytes()]);
}
