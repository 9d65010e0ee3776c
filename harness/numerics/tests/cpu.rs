//! The real host code passes, and nothing passes without a sound library and snapshot.

mod common;

use std::fs;

use common::{KERNELS, Subject, assert_all, named};
use kernel_matrix_cells::results::{
    CaseStatus::{Fail, NotRun, Pass},
    Executor::{Cpu, Cuda, Hip},
};
use kernel_matrix_numerics::{Error, builtin::run, probe};

#[test]
fn the_host_code_passes_every_case() {
    for optimisation in [&["-O0"][..], &["-O3", "-march=native"]] {
        let subject = Subject::new();
        let results = subject.run(Cpu, &subject.host_library(KERNELS, optimisation));
        assert_all(&results, Pass, "");
        assert!(results.iter().all(|result| result.device.is_none()));
    }
}

#[test]
fn a_bad_snapshot_fails_its_own_cases_only() {
    let subject = Subject::new();
    let file = |problem| format!("snapshots/normalize__{problem}.snap");
    let halve = |path| {
        let text = fs::read_to_string(&path).unwrap();
        fs::write(&path, &text[..text.len() / 2]).unwrap();
    };
    fs::remove_file(subject.path(&file("empty-batch"))).unwrap();
    halve(subject.path(&file("batch-20")));
    subject.edit(&file("one-mean"), "format: 1", "format: 2");
    subject.edit(&file("one-stddev"), "fingerprint: ", "fingerprint: 1");
    subject.edit(&file("infinities"), " inf", " 1.0");

    let results = subject.run(Cpu, &subject.host_library(&["normalize"], &[]));
    for (problem, words) in [
        ("normalize/empty-batch/", "normalize__empty-batch.snap cannot be read"),
        ("normalize/batch-20/", "is malformed"),
        ("normalize/one-mean/", "is in another format"),
        ("normalize/one-stddev/", "is stale: it has `fingerprint"),
        ("normalize/infinities/", "= 1.0 where the reference gives inf"),
    ] {
        assert_all(named(&results, problem), Fail, words);
    }
    assert_all(named(&results, "normalize/one-of-each/"), Pass, "");
}

#[test]
fn a_missing_symbol_fails() {
    let subject = Subject::new();
    let results = subject.run(Cpu, &subject.host_library(&["normalize"], &[]));
    assert_all(named(&results, "deform_attn/"), Fail, "does not export `km_deform_attn_");
    assert_all(named(&results, "sinkhorn/"), Fail, "does not export `km_sinkhorn_");
}

#[test]
fn an_undefined_symbol_fails() {
    let subject = Subject::new();
    fs::write(subject.path("extra.cpp"), "void absent(); void present() { absent(); }").unwrap();
    let results = subject.run(Cpu, &subject.host_library(&[], &["extra.cpp"]));
    assert_all(&results, Fail, "undefined symbol");
}

#[test]
fn a_library_that_is_not_there_is_the_machines_fault() {
    let subject = Subject::new();
    let mut emit = |result| panic!("{result:?} was emitted");
    let error = run(Cpu, &subject.path("absent.so"), &[], &subject.path("snapshots"), &mut emit);
    let error @ Error::Load { .. } = error.unwrap_err() else { panic!("not a load error") };
    assert!(error.to_string().contains("No such file"), "{error}");
}

#[test]
fn a_gpu_executor_never_passes_host_code() {
    let subject = Subject::new();
    let library = subject.host_library(&["normalize"], &[]);
    for executor in [Cuda, Hip] {
        let results = subject.run(executor, &library);
        match probe(executor) {
            Ok(_) => assert_all(&results, Fail, "does not export"),
            Err(reason) => assert_all(&results, NotRun, &reason),
        }
    }
}
