//! Instructions that are a function of registers alone.

use kernel_matrix_ptx::{Family, Form, Type};

use super::edges::{self, Format};
use super::{Case, Check, has, register, register_bits};

pub(super) fn cases(form: &Form) -> Vec<Case> {
    match &*form.opcode {
        // Its table must be a literal.
        "lop3.b32" => ["0xca", "0x1e", "0x96", "0x01"].map(|table| case(form, Some(table))).into(),
        _ => vec![case(form, None)],
    }
}

fn case(form: &Form, literal: Option<&str>) -> Case {
    let (opcode, result) = (&*form.opcode, form.operands[0]);
    let mut types = form.operands[1..form.operands.len() - usize::from(literal.is_some())].to_vec();
    let mut operands: Vec<_> = (1..).zip(&types).map(|(at, &ty)| register(ty, at)).collect();
    operands.extend(literal.map(str::to_owned));
    let name = opcode.split('.').next().unwrap();
    let carries = has(opcode, "cc") || ["addc", "subc", "madc"].contains(&name);
    types.extend(carries.then_some(Type::Pred));

    let mut body = String::new();
    for (index, &ty) in types.iter().enumerate() {
        let (to, offset) = (register(ty, index + 1), 8 * index);
        body += &match ty {
            Type::Pred => format!(
                "ld.global.b32 %r9, [%in+{offset}]; and.b32 %r9, %r9, 1; setp.ne.b32 {to}, %r9, 0;\n"
            ),
            _ => format!("ld.global.b{} {to}, [%in+{offset}];\n", register_bits(ty)),
        };
    }
    let chain = if name.starts_with("sub") { "sub" } else { "add" };
    if carries {
        body += &format!("{chain}.cc.u32 %r8, {}, %r9;\n", if chain == "sub" { 0 } else { -1 });
    }
    let paired = name == "setp" && !matches!(types[0], Type::F16 | Type::Bf16);
    let target = if paired { "%p0|%p7".to_owned() } else { register(result, 0) };
    body += &format!("{opcode} {target}, {};\n", operands.join(", "));
    if carries {
        body += &format!("{chain}c.u32 %r8, 0, 0; st.global.b32 [%out+8], %r8;\n");
    }
    if paired {
        body += "selp.b32 %r8, 1, 0, %p7; st.global.b32 [%out+4], %r8;\n";
    }
    body += &match result {
        Type::Pred => "selp.b32 %r0, 1, 0, %p0; st.global.b32 [%out], %r0;".to_owned(),
        _ => format!("st.global.b{} [%out], {};", register_bits(result), register(result, 0)),
    };

    let approximate = has(opcode, "approx") || has(opcode, "full");
    let count = match (form.family, types.len()) {
        _ if approximate => 192 * types.len(),
        (Family::Compare, _) | (_, 1) => 1024,
        _ => 4096,
    };
    let mut rows = edges::rows(&types, count);
    rows.iter_mut().for_each(|row| keep_defined(name, row));
    let name = literal.map_or(opcode.to_owned(), |literal| format!("{opcode}/{literal}"));
    let case = Case::new(&name, rows.concat(), [types.len(), 1 + usize::from(carries)], &body);
    let check = match form.family {
        _ if approximate => near(form, rows),
        Family::Float | Family::Convert => Check::Exact(result),
        _ => Check::Exact(Type::B64),
    };
    Case { check, ..case }
}

/// Moves inputs into the range for which PTX defines a result.
fn keep_defined(name: &str, row: &mut [u64]) {
    match name {
        "fns" => (row[1], row[2]) = (row[1] % 32, (row[2] as i32 % 34) as u64),
        "bfe" | "bfi" => row.iter_mut().rev().take(2).for_each(|count| *count &= 0xff),
        _ => {}
    }
}

/// The error that the PTX ISA states. The executor's own result is correctly rounded, or nearly.
fn near(form: &Form, rows: Vec<Vec<u64>>) -> Check {
    let (opcode, ty) = (form.opcode.clone(), form.operands[0]);
    let format = Format::of(ty).unwrap();
    let agree = move |x: f64, ours: u64, theirs: u64| {
        let (a, b) = (format.decode(ours), format.decode(theirs));
        if a.is_nan() || b.is_nan() {
            return a.is_nan() && b.is_nan();
        }
        let (ulps, error) = ((ours ^ theirs) >> (format.bits - 1) == 0, (a - b).abs());
        let within = |count: u64| ulps && ours.abs_diff(theirs) <= count;
        let relative =
            |exponent: f64| within(1) || error <= exponent.exp2() * a.abs().min(f64::MAX);
        match (opcode.split('.').next().unwrap(), ty.element()) {
            ("div" | "ex2", Type::F32) => within(2),
            ("rcp" | "sqrt", Type::F32) => within(1),
            ("rsqrt", Type::F32) => relative(-22.9),
            ("lg2", _) => relative(-22.0) || (0.5..2.0).contains(&x) && error <= (-22f64).exp2(),
            // Outside of this range it promises nothing.
            ("sin" | "cos", _) if x.abs() > 100.0 * std::f64::consts::PI => b.abs() <= 1.0,
            ("sin" | "cos", _) if x.abs() > 2.0 * std::f64::consts::PI => {
                error <= (-14.7f64).exp2()
            }
            ("sin" | "cos", _) => error <= (-20.5f64).exp2(),
            ("tanh", Type::F32) => relative(-11.0),
            ("tanh" | "ex2", _) => within(1),
            // One unit of the upper 32 bits.
            _ if has(&opcode, "ftz") => within(1 << 32),
            _ => within(2),
        }
    };
    Check::Near(Box::new(move |index, ours, theirs| {
        (0..8 * ty.bytes()).step_by(format.bits as usize).all(|at| {
            let element = |word: u64| word >> at & u64::MAX >> (64 - format.bits);
            agree(format.decode(element(rows[index][0])), element(ours), element(theirs))
        })
    }))
}
