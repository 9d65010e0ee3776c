//! `mbarrier`. Each thread has one of its own, and notes in which steps its phase changes.

use kernel_matrix_ptx::Form;

use super::control::around;
use super::{Case, has};

const NOTE: &str = "selp.b32 %r4, 1, 0, %p1; mad.lo.u32 %r0, %r0, 2, %r4;\n";
const ARRIVE: &str = "mbarrier.arrive.shared.b64 _, [%r1];\n";

pub(super) fn case(form: &Form) -> Case {
    let opcode = &*form.opcode;
    let part = |part| has(opcode, part);
    let at = if part("shared") { "[%r1]" } else { "[%d1]" };
    let probe = format!("mbarrier.test_wait.parity.shared.b64 %p1, [%r1], 0; {NOTE}");
    let complete = format!("mbarrier.complete_tx.relaxed.cta.shared.b64 [%r1], 8; {probe}");
    let three = ARRIVE.repeat(3);
    let code = if part("init") || part("inval") {
        let (inval, init) = match part("init") {
            true => ("mbarrier.inval.shared.b64 [%r1]".to_owned(), format!("{opcode} {at}")),
            false => (format!("{opcode} {at}"), "mbarrier.init.shared.b64 [%r1]".to_owned()),
        };
        format!("{inval}; {init}, %r5;")
    } else if part("expect_tx") {
        let expect = match opcode.contains("arrive") {
            true => format!("{opcode} %d2, {at}, 16;"),
            false => format!("{opcode} {at}, 16; {ARRIVE}"),
        };
        format!("{expect} {three}{probe}{complete}{complete}")
    } else if part("complete_tx") {
        format!("mbarrier.expect_tx.shared.b64 [%r1], 8; {three}{ARRIVE}{probe}{opcode} {at}, 8;")
    } else if part("test_wait") || part("try_wait") {
        let phase = if part("parity") { "%r6" } else { "%d2" };
        let wait = format!("{opcode} %p1, {at}, {phase}; {NOTE}");
        format!("and.b32 %r6, %r5, 1; mbarrier.arrive.shared.b64 %d2, [%r1]; {wait}{three}{wait}")
    } else if part("pending_count") {
        format!("mbarrier.arrive.noComplete.shared.b64 %d2, [%r1], %r5; {opcode} %r0, %d2;")
    } else if part("async") {
        format!(
            "cp.async.ca.shared.global [%r1+8], [%in], 8; {opcode} {at}; {three}{}\
             again: mbarrier.try_wait.parity.shared.b64 %p1, [%r1], 0; @!%p1 bra again;\n\
             ld.shared.b32 %r0, [%r1+12];",
            if part("noinc") { "" } else { ARRIVE }
        )
    } else {
        format!("{opcode} %d2, {at}, %r5;")
    };
    let code = format!(
        "cvt.u64.u32 %d1, %r1; cvta.shared.u64 %d1, %d1; rem.u32 %r5, %t, 3; add.u32 %r5, %r5, 1;\n\
         mbarrier.init.shared.b64 [%r1], 4;\n{code}\n{}",
        format!("{probe}{ARRIVE}").repeat(9)
    );
    around(opcode, &code)
}
