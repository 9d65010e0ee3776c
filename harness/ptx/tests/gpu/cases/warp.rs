//! Instructions in which the lanes of a warp work together.

use kernel_matrix_ptx::{Form, Type};

use super::edges::{Format, Noise};
use super::{BLOCK, Case, Check, has, register};

pub(super) fn collective(form: &Form) -> Case {
    let (opcode, mut noise, mut input) = (&*form.opcode, Noise(3), Vec::new());
    for thread in 0..1024u64 {
        let (warp, lane) = (thread / 32, thread % 32);
        let value =
            [0, u64::MAX, noise.next() % 2, (noise.next() % 3) << 32, lane / 16, noise.next()];
        // Segments as CUDA makes them, and then any.
        let segments = (32 - (1 << (warp / 2 % 6))) << 8 | (warp % 2 * 31);
        let limits = if warp < 24 { segments } else { noise.next() & 0x1f1f };
        let teams = [
            0xffff_ffff,
            0xffff << (lane & 16),
            0x5555_5555 << (lane % 2),
            0xf << (lane & 28),
            1 << lane,
        ];
        let mask = if has(opcode, "shfl") { teams[0] } else { teams[warp as usize % 5] };
        let value = if has(opcode, "shfl") { value[5] } else { value[warp as usize % 6] };
        input.extend([value, noise.next() % 40, limits, mask]);
    }
    let mask = if has(opcode, "sync") { ", %r4" } else { "" };
    let value = if has(opcode, "b64") { "%d1" } else { "%r1" };
    let instruction = match opcode.split('.').next().unwrap() {
        "shfl" => format!("{opcode} %r0|%p0, %r1, %r2, %r3{mask};"),
        "vote" if has(opcode, "pred") => format!("{opcode} %p0, !%p1{mask};"),
        "vote" => format!("{opcode} %r0, %p1{mask};"),
        "match" if has(opcode, "all") => format!("{opcode} %r0|%p0, {value}, %r4;"),
        "elect" => format!("{opcode} %r0|%p0, %r4;"),
        "activemask" => format!("@%p1 exit; {opcode} %r0;"),
        "bar" => format!(
            ".shared .b32 all[{BLOCK}]; mov.u32 %r5, all; mad.lo.u32 %r6, %t, 4, %r5; st.shared.b32 [%r6], %r2;\n\
             {opcode} %r4; bfind.u32 %r6, %r4; and.b32 %r7, %t, 32; add.u32 %r6, %r6, %r7;\n\
             mad.lo.u32 %r6, %r6, 4, %r5; ld.shared.b32 %r0, [%r6];"
        ),
        _ => format!("{opcode} %r0, {value}, %r4;"),
    };
    let body = format!(
        "ld.global.b64 %d1, [%in]; ld.global.b32 %r1, [%in]; ld.global.b32 %r2, [%in+8];\n\
         ld.global.b32 %r3, [%in+16]; ld.global.b32 %r4, [%in+24];\n\
         setp.ne.b32 %p1, %r1, 0; mov.b32 %r0, 0; mov.pred %p0, 0;\n{instruction}\n\
         selp.b32 %r1, 1, 0, %p0; st.global.v2.b32 [%out], {{%r0, %r1}};"
    );
    let mut case = Case::new(opcode, input, [4, 1], &body);
    if mask.is_empty() {
        case.ptx = case.ptx.replace("sm_90", "sm_60");
    }
    case
}

fn list(ty: Type, numbers: std::ops::Range<usize>) -> String {
    format!("{{{}}}", numbers.map(|at| register(ty, at)).collect::<Vec<_>>().join(", "))
}

pub(super) fn matrix(form: &Form) -> Vec<Case> {
    let opcode = &*form.opcode;
    if has(opcode, "mma") {
        return vec![product(form, false), product(form, true)];
    }
    let fragments =
        list(Type::B32, 0..[2, 4].into_iter().find(|n| has(opcode, &format!("x{n}"))).unwrap_or(1));
    let (all, address) = (list(Type::B32, 0..4), if has(opcode, "shared") { "%d1" } else { "%d2" });
    let instruction = match opcode.split('.').next().unwrap() {
        "ldmatrix" => format!("{opcode} {fragments}, [{address}];"),
        "stmatrix" => {
            format!("{opcode} [{address}], {fragments}; bar.sync 0; ld.shared.v4.b32 {all}, [%d0];")
        }
        _ => format!("{opcode} %r0, %r1;"),
    };
    let body = format!(
        ".shared .align 16 .b8 rows[{}]; ld.global.v4.b32 {all}, [%in];\n\
         mov.u64 %d1, rows; mad.wide.u32 %d0, %t, 16, %d1; st.shared.v4.b32 [%d0], {all}; bar.sync 0;\n\
         xor.b32 %r9, %t, 37; mad.wide.u32 %d1, %r9, 16, %d1; cvta.shared.u64 %d2, %d1;\n\
         {instruction}\nst.global.v4.b32 [%out], {all};",
        16 * BLOCK
    );
    vec![Case::new(opcode, Noise::words(2 * BLOCK), [2, 2], &body)]
}

/// With small whole numbers and some edges the sums are exact. Those of `inexact` inputs are
/// rounded in a way that PTX leaves open.
fn product(form: &Form, inexact: bool) -> Case {
    let (opcode, [sum, input, ..]) = (&*form.opcode, <[Type; 4]>::try_from(form.types()).unwrap());
    let m = if has(opcode, "m8n8k4") { 8 } else { 16 };
    let k = [8, 16].into_iter().find(|k| opcode.contains(&format!("k{k}."))).unwrap_or(4);
    let (held, bits) = if sum == Type::F64 { (Type::B64, 64) } else { (Type::B32, 32) };
    let registers = |ty: Type, elements: usize| elements * ty.bytes() as usize / 4 / bits;
    let parts = [
        (input, registers(input, m * k)),
        (input, registers(input, 8 * k)),
        (sum, registers(sum, 8 * m)),
    ];
    let (mut noise, mut words) = (Noise(4), Vec::new());
    for thread in 0..if inexact { 32 } else { 256 } {
        for (ty, _) in parts.into_iter().flat_map(|part| vec![part; part.1]) {
            let format = Format::of(ty).unwrap();
            let mut element = || match noise.next() % 64 {
                _ if inexact => format.encode(noise.next() as i64 as f64 / i64::MAX as f64),
                0 if thread >= 192 => {
                    format.infinity() + noise.next() % 2 * (1 << (format.fraction - 1))
                }
                // What tf32 ignores.
                _ if ty == Type::Tf32 => {
                    format.encode((noise.next() % 3 + 1) as f64) | (noise.next() % 0x2000)
                }
                _ => format.encode((noise.next() % 7) as f64 - 3.0),
            };
            words.push(if ty.bytes() == 2 { element() | element() << 16 } else { element() });
        }
    }
    let [a, b, c] = [1, 2, 3].map(|end| parts[..end].iter().map(|part| part.1).sum::<usize>());
    let mut body: String = (0..c)
        .map(|at| format!("ld.global.b{bits} {}, [%in+{}];\n", register(held, at), 8 * at))
        .collect();
    let sums = list(held, b..c);
    body += &format!("{opcode} {sums}, {}, {}, {sums};\n", list(held, 0..a), list(held, a..b));
    body.extend(
        (b..c).map(|at| {
            format!("st.global.b{bits} [%out+{}], {};\n", 8 * (at - b), register(held, at))
        }),
    );
    let format = Format::of(sum).unwrap();
    // The terms are below 1, and each addition may lose one unit in the last place of a sum below 4.
    let tolerance = (k + 1) as f64 * 2.0 / (1u64 << format.fraction) as f64;
    let near = move |_, ours: u64, theirs: u64| {
        let differs = |at| (format.decode(ours >> at) - format.decode(theirs >> at)).abs();
        (0..bits).step_by(format.bits as usize).all(|at| differs(at) <= tolerance)
    };
    let name = if inexact { format!("{opcode}/inexact") } else { opcode.to_owned() };
    let check = if inexact { Check::Near(Box::new(near)) } else { Check::Exact(sum) };
    Case { check, ..Case::new(&name, words, [c, c - b], &body) }
}
