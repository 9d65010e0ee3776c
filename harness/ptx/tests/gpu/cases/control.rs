//! Instructions on addresses and on the flow of control, and the qualifiers.

use kernel_matrix_ptx::Form;

use super::edges::Noise;
use super::{BLOCK, Case, has};

/// Runs `code` with noise in `%r0`, which it leaves as the result. `%p0` is a random predicate,
/// and `%r1` and `%r2` address 16 shared bytes of this thread and of one in the other warp.
pub(super) fn around(name: &str, code: &str) -> Case {
    let body = format!(
        ".shared .align 16 .b8 common[{}]; .local .align 4 .b8 private[4];\n\
         ld.global.b32 %r0, [%in]; setp.lt.s32 %p0, %r0, 0; mov.u32 %r2, common;\n\
         mad.lo.u32 %r1, %t, 16, %r2; xor.b32 %r3, %t, 35; mad.lo.u32 %r2, %r3, 16, %r2;\n\
         {code}\nst.global.b32 [%out], %r0;",
        16 * BLOCK
    );
    Case::new(name, Noise::words(8 * BLOCK), [2, 4], &body)
}

pub(super) fn case(form: &Form) -> Option<Case> {
    let opcode = &*form.opcode;
    let part = |part| has(opcode, part);
    // What differs between threads, unless the form promises that it does not.
    let varying = if part("uni") { "mov.u32 %r4, %ctaid.x;" } else { "and.b32 %r4, %r0, 3;" };
    let code = match opcode.split('.').next()? {
        "bra" => format!(
            "{varying} again: mad.lo.u32 %r0, %r0, 3, 1; sub.s32 %r4, %r4, 1; setp.ge.s32 %p1, %r4, 0; @%p1 {opcode} again;"
        ),
        "brx" => format!(
            "{varying} table: .branchtargets two, one, none, one; {opcode} %r4, table;\n\
             two: add.u32 %r0, %r0, 100; one: mul.lo.u32 %r0, %r0, 3; none:"
        ),
        name @ ("call" | "ret") => {
            let (call, ret) = if name == "call" { (opcode, "ret") } else { ("call", opcode) };
            let code = format!(
                "{varying} setp.ne.u32 %p1, %r4, 1; {{ .param .b32 a; .param .b32 b; st.param.b32 [a], %r0;\n\
                 @!%p1 bra over; {call} (b), triple, (a); ld.param.b32 %r0, [b]; over: }}"
            );
            return Some(around(opcode, &code).with(&format!(
                ".func (.param .b32 y) triple(.param .b32 x) {{ .reg .b32 %r; ld.param.b32 %r, [x];\n\
                 mul.lo.u32 %r, %r, 3; st.param.b32 [y], %r; {ret}; }}"
            )));
        }
        "exit" | "trap" => format!("@%p0 {opcode};"),
        "bar" | "barrier" if part("popc") => format!(
            "{opcode} %r0, 0, %p0; {opcode} %r4, 1, 64, !%p0; mad.lo.u32 %r0, %r4, 256, %r0;"
        ),
        "bar" | "barrier" if part("red") => format!(
            "mov.u32 %r4, %ctaid.x; mad.lo.u32 %r4, %r4, 30, %t; setp.gt.u32 %p1, %r4, 70;\n\
             {opcode} %p2, 0, %p1; selp.b32 %r0, 1, 0, %p2;"
        ),
        "bar" | "barrier" if part("arrive") => format!(
            "setp.lt.u32 %p1, %t, 32; @%p1 bra give; barrier.sync 3, 64; ld.shared.b32 %r0, [%r2]; bra done;\n\
             give: st.shared.b32 [%r1], %r0; {opcode} 3, 64; done:"
        ),
        "bar" | "barrier" => {
            format!("st.shared.b32 [%r1], %r0; {opcode} 0; ld.shared.b32 %r0, [%r2];")
        }
        "fence" if part("mbarrier_init") => {
            return fenced(opcode, "fence.mbarrier_init.release.cluster");
        }
        "fence" if part("proxy") => {
            return fenced(opcode, &opcode.replace("shared", "shared::cta"));
        }
        "setmaxnreg" => {
            let code = "ld.global.b32 %r0, [%in]; setmaxnreg.dec.sync.aligned.u32 40; add.u32 %r0, %r0, %t;\n\
                setmaxnreg.inc.sync.aligned.u32 64; mad.wide.u32 %out, %t, 8, %out; st.global.b32 [%out], %r0;";
            return Some(
                Case::of_block(opcode, 128, vec![5], 128, code).directed(".maxnreg 64").newest(),
            );
        }
        "membar" | "fence" => {
            return fenced(opcode, if part("fence") { "fence.gpu" } else { "membar.gl" });
        }
        "nanosleep" => format!("{opcode} 20;"),
        "griddepcontrol" => format!("{opcode};"),
        "prefetch" => format!("{opcode} [%in];"),
        "createpolicy" => {
            return qualifier("L2::cache_hint")
                .map(|case| Case { name: opcode.to_owned(), ..case });
        }
        "isspacep" => format!(
            "cvt.u64.u32 %d1, %r1; cvta.shared.u64 %d1, %d1; mov.u64 %d2, private; cvta.local.u64 %d2, %d2;\n\
             selp.b64 %d1, %d1, %d2, %p0; setp.lt.u32 %p1, %t, 20; selp.b64 %d1, %in, %d1, %p1;\n\
             {opcode} %p1, %d1; selp.b32 %r0, 1, 0, %p1;"
        ),
        "cvta" => return Some(conversion(opcode)),
        "cp" => "and.b32 %r4, %t, 15; st.shared.v4.b32 [%r1], {1, 2, 3, 4};\n\
             cp.async.ca.shared.global [%r1], [%in+8], 8; cp.async.commit_group;\n\
             cp.async.ca.shared.global [%r1+12], [%in], 4, %p0; cp.async.commit_group;\n\
             cp.async.wait_group 1; ld.shared.b32 %r0, [%r1+4]; cp.async.wait_group 0;\n\
             ld.shared.b64 %d1, [%r1+8]; st.global.b64 [%out+8], %d1;\n\
             cp.async.cg.shared.global [%r1], [%in], 16, %r4; cp.async.wait_all; bar.sync 0;\n\
             ld.shared.v2.b64 {%d1, %d2}, [%r2]; st.global.v2.b64 [%out+16], {%d1, %d2};"
            .to_owned(),
        _ => return None,
    };
    Some(around(opcode, &code))
}

fn fenced(name: &str, fence: &str) -> Option<Case> {
    let code = format!("st.global.b32 [%out+8], %r0; {fence}; ld.global.b32 %r0, [%out+8];");
    Some(around(name, &code))
}

/// Reads a variable through its generic address, and again through the way back.
fn conversion(opcode: &str) -> Case {
    let space = opcode.split('.').rev().nth(1).unwrap();
    let start = match space {
        "shared" => "cvt.u64.u32 %d1, %r1; st.shared.b32 [%d1], %r0;",
        "local" => "mov.u64 %d1, private; st.local.b32 [%d1], %r0;",
        "const" => "mov.u64 %d1, table+4;",
        "param" => "mov.u64 %d1, blob;",
        _ => "mov.u64 %d1, %in;",
    };
    let back =
        if has(opcode, "to") { format!("{opcode} %d1, %d1; ld.{space}") } else { "ld".to_owned() };
    let code = format!("{start} cvta.{space}.u64 %d1, %d1; {back}.b32 %r0, [%d1];");
    let mut case = around(opcode, &code).with(".const .u32 table[2] = {11, 12};");
    case.ptx = case.ptx.replace(".u64 out)", ".u64 out, .param .align 4 .b8 blob[4])");
    case.launch.arguments.push(vec![1, 2, 3, 4]);
    case
}

pub(super) fn qualifier(name: &str) -> Option<Case> {
    let load = |modifiers: &str| format!("ld.{modifiers}.b32 %r0, [%in+8];");
    let store = |modifiers: &str| format!("st.{modifiers}.b32 [%out+8], %r0;");
    let policy = |priority: &str| {
        format!(
            "createpolicy.fractional.{priority}.b64 %d1, 1.0; ld.global.L2::cache_hint.b32 %r0, [%in+8], %d1;"
        )
    };
    let code = match name {
        "weak" | "volatile" => load(name) + &store(name),
        "relaxed" | "acquire" => load(&format!("{name}.gpu")),
        "release" => store("release.gpu"),
        "acq_rel" => "atom.acq_rel.gpu.add.u32 %r0, [%out+8], %r0;".to_owned(),
        "sc" => return fenced(name, "fence.sc.gpu"),
        "gl" => return fenced(name, "membar.gl"),
        "cta" | "cluster" | "gpu" | "sys" => load(&format!("relaxed.{name}")),
        "wb" | "wt" => store(&format!("global.{name}")),
        "L2::cache_hint" => policy("L2::evict_last"),
        _ if name.starts_with("L2::evict") => policy(name),
        "nc" | "ca" | "cg" | "cs" | "lu" | "cv" => load(&format!("global.{name}")),
        _ if name.starts_with("L1::") || name.ends_with('B') => load(&format!("global.{name}")),
        _ => return None,
    };
    Some(around(name, &code))
}
