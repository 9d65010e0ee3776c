//! Loads, stores and atomics in every state space.

use kernel_matrix_ptx::{Form, Type};

use super::edges::{self, Noise};
use super::{BLOCK, Case, Check, has, register, register_bits, vector};

fn length(opcode: &str) -> usize {
    [2, 4, 8].into_iter().find(|length| has(opcode, &format!("v{length}"))).unwrap_or(1)
}

/// Points `%d9` at 32 bytes of the thread's own in the opcode's space, and `%d8` at the same as a
/// generic address. A generic opcode gets the first `mixed` of global, shared and local in turn.
fn slot(opcode: &str, mixed: u32) -> String {
    let choose =
        match ["global", "shared", "local"].into_iter().position(|space| has(opcode, space)) {
            Some(index) => format!("mov.u32 %r9, {index};"),
            None => format!("rem.u32 %r9, %t, {mixed};"),
        };
    let own = ["shared", "local"].into_iter().find(|space| has(opcode, space));
    let own = own
        .map_or("mov.u64 %d9, %d8;".to_owned(), |space| format!("cvta.to.{space}.u64 %d9, %d8;"));
    let local = "mov.u64 %d10, private; cvta.local.u64 %d10, %d10; setp.eq.u32 %p1, %r9, 2; @%p1 mov.u64 %d8, %d10;";
    format!(
        ".shared .align 16 .b8 common[{}]; .local .align 16 .b8 private[32];\n{choose} mov.u64 %d8, %out;\n\
         mov.u64 %d10, common; mad.wide.u32 %d10, %t, 32, %d10; cvta.shared.u64 %d10, %d10;\n\
         setp.eq.u32 %p1, %r9, 1; @%p1 mov.u64 %d8, %d10;\n{}\n{own}\n",
        32 * BLOCK,
        if mixed > 2 { local } else { "" },
    )
}

fn copy(to: &str, from: &str, bytes: usize) -> String {
    let word = |at| format!("ld.b64 %d10, [{from}+{at}]; st.b64 [{to}+{at}], %d10;\n");
    (0..bytes).step_by(8).map(word).collect()
}

pub(super) fn transfer(form: &Form) -> Case {
    let (opcode, ty, length) = (&*form.opcode, form.types()[0], length(&form.opcode));
    // Narrow integers go to wide registers, to show how they are extended.
    let held = if ty.bytes() < 4 { Type::B32 } else { ty };
    let (size, bits) = (length * ty.bytes() as usize, register_bits(held));
    let data = vector((0..length).map(|at| register(held, at)));
    let each = |line: &dyn Fn(usize, String) -> String| -> String {
        (0..length).map(|at| line(8 * at, register(held, at))).collect()
    };
    let fetch = each(&|at, to| format!("ld.global.b{bits} {to}, [%in+{at}];\n"));
    let show = each(&|at, from| format!("st.global.b{bits} [%out+{at}], {from};\n"));
    let case = |body: String| Case::new(opcode, Noise::words(4 * BLOCK), [4, 4], &body);
    let bytes: Vec<_> = (0..32u8).map(|index| index.wrapping_mul(149) ^ 0x5a).collect();
    match (opcode.starts_with("st"), has(opcode, "param")) {
        (false, true) => {
            let mut case = case(format!("{opcode} {data}, [blob+{size}];\n{show}"));
            case.ptx = case.ptx.replace(".u64 out)", ".u64 out, .param .align 16 .b8 blob[32])");
            case.launch.arguments.push(bytes);
            case
        }
        (true, true) => {
            let byte = |at| format!("ld.param.b8 %r, [value+{at}]; st.global.b8 [%to+{at}], %r;\n");
            let call = format!(
                "{fetch}{{ .param .align 16 .b8 a[{size}]; .param .b64 b; {opcode} [a], {data};\n\
                 st.param.b64 [b], %out; call show, (a, b); }}"
            );
            case(call).with(&format!(
                ".func show(.param .align 16 .b8 value[{size}], .param .b64 to) {{\n\
                 .reg .b32 %r; .reg .b64 %to; ld.param.b64 %to, [to];\n{}ret; }}",
                (0..size).map(byte).collect::<String>()
            ))
        }
        _ if has(opcode, "const") => {
            let index = format!(
                "rem.u32 %r9, %t, {}; mov.u64 %d9, table; mad.wide.u32 %d9, %r9, {size}, %d9;",
                32 / size
            );
            let values = format!("{bytes:?}").replace('[', "{").replace(']', "}");
            case(format!("{index}\n{opcode} {data}, [%d9];\n{show}"))
                .with(&format!(".const .align 16 .b8 table[32] = {values};"))
        }
        _ if has(opcode, "ldu") => {
            case(format!("ld.param.u64 %d9, [in]; {opcode} {data}, [%d9+{size}];\n{show}"))
        }
        (false, _) => {
            let fill = slot(opcode, 3) + &copy("%d8", "%in", 32);
            case(format!("{fill}{opcode} {data}, [%d9+{size}];\n{show}"))
        }
        (true, _) => {
            let fill = slot(opcode, 3) + &copy("%d8", "%in", 32);
            case(format!(
                "{fill}{fetch}{opcode} [%d9+{size}], {data};\n{}",
                copy("%out", "%d8", 32)
            ))
        }
    }
}

/// Each thread updates its own place. Its output is what is there afterwards, and what was before.
pub(super) fn atomic(form: &Form) -> Case {
    let (opcode, ty, length) = (&*form.opcode, form.types()[0], length(&form.opcode));
    let (bytes, bits) = (ty.bytes() as usize, register_bits(ty));
    let rows = edges::rows(&[ty; 2], 1024);
    let mut input = Vec::new();
    for elements in rows.chunks(length) {
        for operand in [0, 1] {
            let values = elements.iter().map(|row| u128::from(row[operand]) % (1 << bits));
            let packed = values.rev().fold(0, |packed, value| packed << bits | value);
            input.extend([packed as u64, (packed >> 64) as u64]);
        }
    }
    let mut body = slot(opcode, if length == 1 { 2 } else { 1 }) + &copy("%d8", "%in", 16);
    for at in 0..length {
        body +=
            &format!("ld.global.b{bits} {}, [%in+{}];\n", register(ty, 12 + at), 16 + at * bytes);
    }
    let [old, values] =
        [20, 12].map(|first| vector((first..first + length).map(|at| register(ty, at))));
    if opcode.starts_with("red") {
        body += &format!("{opcode} [%d9], {values};\n");
    } else {
        body += &format!(
            "{opcode} {old}, [%d9], {values}{};\n",
            if has(opcode, "cas") { ", 77" } else { "" }
        );
        for at in 0..length {
            body += &format!(
                "st.global.b{bits} [%out+{}], {};\n",
                16 + at * bytes,
                register(ty, 20 + at)
            );
        }
    }
    body += &format!("membar.gl;\n{}", copy("%out", "%d8", 16));
    Case { check: Check::Exact(ty), ..Case::new(opcode, input, [4, 4], &body) }
}
