//! Clusters of two blocks, each of which reaches the other's shared memory.

use kernel_matrix_ptx::{Form, Type};

use super::control::around;
use super::edges::Noise;
use super::{Case, has, register, vector};

pub(super) const SYNC: &str = "barrier.cluster.arrive; barrier.cluster.wait;\n";

pub(super) fn case(form: &Form) -> Case {
    let opcode = &*form.opcode;
    let part = |part| has(opcode, part);
    let spelled = opcode.replace(".shared.", ".shared::cluster.");
    // An address in this block and one in the other, as the form takes them.
    let (own, other) = match (part("shared"), part("u32")) {
        (true, true) => ("%r2", "%r6"),
        (true, false) => ("%d2", "%d6"),
        _ => ("%d3", "%d7"),
    };
    let code = match opcode.split('.').next().unwrap() {
        "barrier" => {
            let aligned = if part("aligned") { ".aligned" } else { "" };
            format!(
                "st.shared::cluster.b32 [%r6+4], %r0; barrier.cluster.arrive{aligned};\n\
                 add.u32 %r0, %r0, 1; barrier.cluster.wait{aligned};\n\
                 ld.shared.b32 %r4, [%r1+4]; atom.shared::cluster.add.u32 %r7, [%r6], %r4; add.u32 %r0, %r0, %r7;"
            )
        }
        "mapa" => {
            let space = if part("shared") { ".shared::cluster" } else { "" };
            format!(
                "and.b32 %r5, %t, 1; {spelled} {other}, {own}, %r5; ld{space}.b32 %r0, [{other}];"
            )
        }
        "getctarank" => {
            format!("{spelled} %r0, {own}; {spelled} %r4, {other}; mad.lo.u32 %r0, %r0, 16, %r4;")
        }
        "isspacep" => ["%d3", "%d7", "%in"]
            .into_iter()
            .flat_map(|address| {
                [opcode, "isspacep.shared"].map(|test| format!("{test} %p1, {address};"))
            })
            .map(|test| test + " selp.b32 %r4, 1, 0, %p1; mad.lo.u32 %r0, %r0, 2, %r4;\n")
            .collect(),
        _ => store(&spelled, form.types()[0]),
    };
    let code = format!(
        "st.shared.v4.b32 [%r1], {{%r0, 1, 2, 3}}; mov.u32 %r5, %cluster_ctarank; xor.b32 %r5, %r5, 1;\n\
         mapa.shared::cluster.u32 %r6, %r2, %r5; cvt.u64.u32 %d2, %r2; cvt.u64.u32 %d6, %r6;\n\
         cvta.shared.u64 %d3, %d2; cvta.shared::cluster.u64 %d7, %d6; {SYNC}{code}\n{SYNC}"
    );
    around(opcode, &code).directed(".reqnctapercluster 2")
}

fn store(opcode: &str, ty: Type) -> String {
    let length = [2, 4].into_iter().find(|length| has(opcode, &format!("v{length}"))).unwrap_or(1);
    let values = vector((10..10 + length).map(|number| register(ty, number)));
    format!(
        ".shared .align 8 .b64 full; mov.u32 %r7, full; setp.eq.u32 %p1, %t, 0;\n\
         @%p1 mbarrier.init.shared.b64 [full], 64; {SYNC}mapa.shared::cluster.u32 %r7, %r7, %r5;\n\
         ld.global.v4.b32 {{%r10, %r11, %r12, %r13}}, [%in]; ld.global.v2.b64 {{%d10, %d11}}, [%in];\n\
         mbarrier.arrive.expect_tx.release.cluster.shared::cluster.b64 _, [%r7], {};\n\
         {opcode} [%r6], {values}, [%r7];\n\
         again: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p1, [full], 0; @!%p1 bra again;\n\
         ld.shared.v2.b64 {{%d10, %d11}}, [%r1]; st.global.v2.b64 [%out+16], {{%d10, %d11}};",
        length * ty.bytes() as usize
    )
}

/// What each block of a grid of clusters is told about its place.
pub(super) fn registers() -> Case {
    let vectors = ["ctaid", "clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid"];
    let axes =
        vectors.into_iter().flat_map(|name| ['x', 'y', 'z'].map(|axis| format!("{name}.{axis}")));
    let names = axes.chain(["cluster_ctarank", "cluster_nctarank"].map(String::from));
    let mut body = "mov.u32 %r0, %ctaid.z; mov.u32 %r1, %ctaid.y; mad.lo.u32 %r0, %r0, 6, %r1;\n\
        mov.u32 %r1, %ctaid.x; mad.lo.u32 %r0, %r0, 4, %r1; mad.wide.u32 %out, %r0, 72, %out;\n"
        .to_owned();
    for (index, name) in names.enumerate() {
        body += &format!("mov.u32 %r0, %{name}; st.global.b32 [%out+{}], %r0;\n", 4 * index);
    }
    let mut case = Case::of_block("cluster/registers", 1, Noise::words(1), 9 * 48, &body);
    case.launch.grid = [4, 6, 2];
    case.directed(".reqnctapercluster 2, 3, 1")
}
