//! Bulk copies, of bytes and of a tensor's tiles, by a cluster of two blocks.

use kernel_matrix_ptx::{Form, TensorMap, Type};

use super::cluster::SYNC;
use super::edges::{Format, Noise};
use super::{Case, Extra, has};

/// The bytes of each block's shared memory, and of the input and the output.
const STAGED: usize = 8 << 10;
const BUFFER: usize = 64 << 10;

pub(super) fn cases(form: &Form) -> Vec<Case> {
    let opcode = &*form.opcode;
    let rank = (1..=5).find(|rank| has(opcode, &format!("{rank}d")));
    let Some(rank) = rank.or(has(opcode, "tensormap").then_some(2)) else {
        return vec![bytes(form)];
    };
    let choice =
        rank + usize::from(has(opcode, "tile")) + 2 * usize::from(opcode.contains("multicast"));
    let types = if has(opcode, "reduce") { [2, 6, 7, 9] } else { [0, 6, 7, 8] };
    let swizzle = choice as u32 % 4;
    let mut cases =
        vec![tensor(opcode, opcode, map(rank, types[(choice + rank / 2) % 4], swizzle))];
    if rank == 2 && has(opcode, "tile") && !has(opcode, "prefetch") && !opcode.contains("multicast")
    {
        // Every type of element, but for those that are flushed to zero or cannot be added.
        let all: &[u32] = if has(opcode, "reduce") {
            &[2, 3, 4, 6, 7, 9]
        } else {
            &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11]
        };
        for &data_type in all {
            cases.push(tensor(
                &format!("{opcode}/type{data_type}"),
                opcode,
                map(2, data_type, data_type % 4),
            ));
        }
        let mut narrow = map(2, 2, 3);
        narrow.tile[0] = 8;
        cases.push(tensor(&format!("{opcode}/narrow"), opcode, narrow));
    }
    cases
}

/// A tensor whose rows are padded, and a tile that is as wide as the swizzle.
fn map(rank: usize, data_type: u32, swizzle: u32) -> TensorMap {
    let element = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4][data_type as usize];
    let width = [48, 32, 64, 128][swizzle as usize] / element;
    let (sizes, strides) =
        ([u64::from(width + 16 / element) + 1, 9, 3, 2, 2], [176, 1760, 5280, 10560]);
    TensorMap { address: 0, data_type, rank, sizes, strides, tile: [width, 7, 2, 2, 2], swizzle }
}

fn tensor(name: &str, opcode: &str, mut map: TensorMap) -> Case {
    let element = map.element().unwrap();
    let is_store = has(opcode, "bulk_group");
    map.address = is_store.into();
    // One block's tile goes past the end. The other's starts before the start, where a load may.
    let step = 16 / element.bytes() as i32;
    let first = if is_store { [0; 5] } else { [-step, -2, 0, -1, 0] };
    let second =
        [if is_store && map.rank == 1 { map.tile[0] as i32 } else { 2 * step }, 7, 2, 0, 1];
    let choose =
        |axis: usize| format!("selp.s32 %r1{axis}, {}, {}, %p2;\n", first[axis], second[axis]);
    let coordinates: Vec<_> = (0..map.rank).map(|axis| format!("%r1{axis}")).collect();
    let tile = format!("[%d1, {{{}}}]", coordinates.join(", "));
    let size = map.tile[..map.rank].iter().product::<u32>() * element.bytes();
    let start: String = (0..map.rank).map(choose).collect();
    let start = start + "mov.u64 %d1, map; cvta.param.u64 %d1, %d1;\n";
    let code = match opcode {
        "prefetch.tensormap" => format!("{opcode} [%d1];"),
        _ if has(opcode, "prefetch") => format!("@%p1 {opcode} {tile};"),
        _ if is_store => store(opcode, &format!("{tile}, [%r0]")),
        _ => load(opcode, &format!("[%r0], {tile}, [%r1]"), size),
    };
    let mut case = kernel(name, element, is_store, &(start + &code));
    case.ptx = case.ptx.replace(".u64 out)", ".u64 out, .param .align 64 .b8 map[128])");
    Case { extra: Extra::Map(map), ..case }
}

fn bytes(form: &Form) -> Case {
    let opcode = &*form.opcode;
    let is_store = opcode.contains("_group");
    let code = if has(opcode, "prefetch") {
        format!("@%p1 {opcode} [%in], 64;")
    } else if opcode.contains("shared.shared") {
        let start = "xor.b32 %r5, %r4, 1; mapa.shared::cluster.u32 %r6, %r0, %r5; mapa.shared::cluster.u32 %r7, %r1, %r5;\n";
        start.to_owned() + &load(opcode, "[%r6+16], [%r0+2048], 1040, [%r7]", 1040)
    } else if has(opcode, "bulk_group") {
        store(opcode, "[%d6+32], [%r0+16], 1040")
    } else if is_store {
        store("cp.async.bulk.global.shared.bulk_group", "[%d6], [%r0], 16")
    } else {
        load(opcode, "[%r0+16], [%d5+20000], 1040, [%r1]", 1040)
    };
    kernel(opcode, form.types().pop().unwrap_or(Type::U32), is_store, &code)
}

fn load(opcode: &str, operands: &str, size: u32) -> String {
    let opcode =
        opcode.replacen(".shared.", ".shared::cluster.", 1).replace(".shared.", ".shared::cta.");
    let copy = match opcode.contains("multicast") {
        true => format!("and.pred %p3, %p1, %p2; mov.b16 %h0, 3; @%p3 {opcode} {operands}, %h0;"),
        false => format!("@%p1 {opcode} {operands};"),
    };
    format!(
        "@%p1 mbarrier.arrive.expect_tx.shared.b64 _, [%r1], {size};\n{copy}\n\
         again: mbarrier.try_wait.parity.shared.b64 %p3, [%r1], 0; @!%p3 bra again;"
    )
}

/// A reduction is done twice, so that it has something to add to.
fn store(opcode: &str, operands: &str) -> String {
    let copy = format!(
        "@%p1 {} {operands}; cp.async.bulk.commit_group;\n\
         cp.async.bulk.wait_group.read 0; cp.async.bulk.wait_group 0;\n",
        opcode.replace(".shared.", ".shared::cta.")
    );
    copy.repeat(if has(opcode, "reduce") { 2 } else { 1 })
}

/// Fills the shared memory at `%r0` from the input, runs `code`, and shows that memory unless it
/// `is_store`. `%r1` is an mbarrier, `%p1` holds in the first thread, and `%p2` in the first block.
fn kernel(name: &str, ty: Type, is_store: bool, code: &str) -> Case {
    let copy = |label: &str, from: &str, to: &str| {
        format!(
            "mul.wide.u32 %d2, %t, 8; {label}: add.u64 %d3, {from}, %d2; ld.b64 %d4, [%d3];\n\
             add.u64 %d3, {to}, %d2; st.b64 [%d3], %d4; add.u64 %d2, %d2, 256;\n\
             setp.lt.u64 %p0, %d2, {STAGED}; @%p0 bra {label};\n"
        )
    };
    let body = format!(
        ".shared .align 1024 .b8 staged[{STAGED}]; .shared .align 8 .b64 full;\n\
         mov.u32 %r0, staged; mov.u32 %r1, full; cvta.shared.u64 %d7, staged; mov.u32 %r4, %ctaid.x;\n\
         mad.wide.u32 %d5, %r4, {STAGED}, %in; mad.wide.u32 %d6, %r4, {STAGED}, %out;\n\
         setp.eq.u32 %p1, %t, 0; setp.eq.u32 %p2, %r4, 0; @%p1 mbarrier.init.shared.b64 [%r1], 1;\n\
         {}fence.proxy.async; {SYNC}{code}\n{SYNC}{}",
        copy("fill", "%d5", "%d7"),
        if is_store { String::new() } else { copy("drain", "%d7", "%d6") },
    );
    // No sum of these is a NaN.
    let finite = |word: u64| match Format::of(ty) {
        Some(format) if has(name, "reduce") => (0..64)
            .step_by(format.bits as usize)
            .fold(word, |word, at| word & !(1 << (at + format.bits - 2))),
        _ => word,
    };
    let input = Noise::words(BUFFER / 8).into_iter().map(finite).collect();
    let mut case = Case::of_block(name, 32, input, 3 * STAGED / 8, &body).newest();
    case.launch.grid[0] = 2;
    case.directed(".reqnctapercluster 2")
}
