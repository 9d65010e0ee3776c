//! `mma` on 8 and 4 bits, `wmma` and `wgmma`.

use kernel_matrix_ptx::{Form, Type};

use super::edges::{Format, Noise};
use super::{Case, Check, has};

/// Words full of numbers whose sums of products are exact, or else of any below 1.
fn numbers(ty: Type, bytes: usize, inexact: bool, noise: &mut Noise) -> Vec<u64> {
    let mut element = || {
        let (any, choice) = (noise.next(), noise.next());
        match ty {
            Type::E4m3 | Type::E5m2 if inexact => any & 0x80 | (0x20 + choice % 0x18),
            // From 0 to 3, with either sign.
            Type::E4m3 => any & 0x80 | [0, 0x38, 0x40, 0x44][choice as usize % 4],
            Type::E5m2 => any & 0x80 | [0, 0x3c, 0x40, 0x42][choice as usize % 4],
            // Close to overflowing.
            Type::S32 if choice % 4 == 0 => (1 << 31) - 500 + any % 1000,
            _ => match Format::of(ty) {
                Some(format) if inexact => format.encode(any as i64 as f64 / i64::MAX as f64),
                Some(format) => format.encode((any % 7) as f64 - 3.0),
                None => any >> (64 - ty.bits()),
            },
        }
    };
    let mut word = |_| (0..64).step_by(ty.bits() as usize).map(|at| element() << at).sum();
    (0..bytes / 8).map(&mut word).collect()
}

/// Registers of one operand.
struct Registers {
    name: char,
    count: usize,
    bits: usize,
}

impl Registers {
    /// Those that hold a warp's matrix of this many elements.
    fn of(name: char, ty: Type, elements: usize) -> Self {
        let bits = ty.bits().max(32) as usize;
        Self { name, count: elements * ty.bits() as usize / 32 / bits, bits }
    }

    fn declare(&self) -> String {
        format!(".reg .b{} {}<{}>;\n", self.bits, self.name, self.count)
    }

    fn list(&self) -> String {
        let names: Vec<_> = (0..self.count).map(|at| format!("{}{at}", self.name)).collect();
        format!("{{{}}}", names.join(", "))
    }

    fn bytes(&self) -> usize {
        self.count * self.bits / 8
    }

    /// Each thread loads its own, from `start` bytes into the input on.
    fn load(&self, start: usize) -> String {
        let Self { name, bits, .. } = *self;
        let load = |at| format!("ld.global.b{bits} {name}{at}, [%d9+{}];\n", start + at * bits / 8);
        let loads: String = (0..self.count).map(load).collect();
        format!("mad.wide.u32 %d9, %t, {}, %in;\n{loads}", self.bytes())
    }

    fn store(&self) -> String {
        let Self { name, bits, .. } = *self;
        let store = |at| format!("st.global.b{bits} [%d9+{}], {name}{at};\n", at * bits / 8);
        let stores: String = (0..self.count).map(store).collect();
        format!("mad.wide.u32 %d9, %t, {}, %out;\n{stores}", self.bytes())
    }
}

pub(super) fn narrow_mma(form: &Form) -> Case {
    const THREADS: usize = 128;
    let ([m, n, k], types) = (form.shape().unwrap(), form.types());
    let (mut noise, mut input, mut body) = (Noise(5), Vec::new(), String::new());
    let [a, b, c] = [('a', 1, m * k), ('b', 2, k * n), ('c', 0, m * n)].map(|(name, at, count)| {
        let registers = Registers::of(name, types[at], count);
        body += &(registers.declare() + &registers.load(8 * input.len()));
        input.extend(numbers(types[at], THREADS * registers.bytes(), false, &mut noise));
        registers
    });
    body += &format!(
        "{} {2}, {}, {3}, {2};\n{4}",
        form.opcode,
        a.list(),
        c.list(),
        b.list(),
        c.store()
    );
    Case::of_block(&form.opcode, THREADS as u32, input, THREADS * c.bytes() / 8, &body).newest()
}

/// A matrix has at most this many rows or columns, and each starts this many elements after the last.
const STRIDE: usize = 32;

fn fragment(form: &Form, name: char, ty: Type) -> Registers {
    let [m, n, k] = form.shape().unwrap();
    let elements = match name {
        // Smaller ones are held several times over.
        'a' | 'b' if ty == Type::F16 => 512,
        'a' => m * k,
        'b' => k * n,
        _ => m * n,
    };
    Registers::of(name, ty, elements)
}

/// A load or a store shows where each element is held.
pub(super) fn wmma(form: &Form) -> Case {
    let opcode = &*form.opcode;
    if has(opcode, "mma") {
        return wmma_product(form);
    }
    let (name, ty) = (opcode.split('.').nth(2).unwrap().parse().unwrap(), form.types()[0]);
    let (registers, bytes) = (fragment(form, name, ty), STRIDE * STRIDE * ty.bytes() as usize);
    let copy = |label: &str, from: &str, to: &str| {
        format!(
            "mul.wide.u32 %d2, %t, 8; {label}: add.u64 %d3, {from}, %d2; ld.b64 %d4, [%d3];\n\
             add.u64 %d3, {to}, %d2; st.b64 [%d3], %d4; add.u64 %d2, %d2, 256;\n\
             setp.lt.u64 %p0, %d2, {bytes}; @%p0 bra {label}; bar.sync 0;\n"
        )
    };
    let mut body = format!(
        ".shared .align 128 .b8 staged[{bytes}]; {}mov.u32 %r0, staged; cvta.shared.u64 %d1, staged;\n{}",
        registers.declare(),
        copy("fill", "%in", "%d1")
    );
    let (list, is_shared) = (registers.list(), has(opcode, "shared"));
    // A generic address is given no stride.
    let stride =
        if is_shared || has(opcode, "global") { format!(", {STRIDE}") } else { String::new() };
    if name == 'd' {
        let address = if is_shared { "%r0" } else { "%out" };
        body +=
            &format!("{}{opcode} [{address}], {list}{stride}; bar.sync 0;\n", registers.load(0));
        body.extend(is_shared.then(|| copy("drain", "%d1", "%out")));
    } else {
        let address = if is_shared { "%r0" } else { "%in" };
        body += &format!("{opcode} {list}, [{address}]{stride};\n{}", registers.store());
    }
    Case::of_block(opcode, 32, Noise::words(bytes / 8), bytes / 8, &body)
}

fn wmma_product(form: &Form) -> Case {
    let (opcode, types) = (&*form.opcode, form.types());
    let parts: Vec<_> = opcode.split('.').collect();
    let (factor, shape) = (if types.len() == 2 { Type::F16 } else { types[1] }, parts[6]);
    let (mut noise, mut input, mut body) = (Noise(6), Vec::new(), String::new());
    let operands =
        [('a', parts[4], factor), ('b', parts[5], factor), ('c', "row", types[types.len() - 1])];
    let [a, b, c] = operands.map(|(name, layout, ty)| {
        let registers = fragment(form, name, ty);
        body += &format!(
            "{}wmma.load.{name}.sync.aligned.{layout}.{shape}.global.{} {}, [%in+{}], {STRIDE};\n",
            registers.declare(),
            ty.name(),
            registers.list(),
            8 * input.len()
        );
        input.extend(numbers(ty, STRIDE * STRIDE * ty.bytes() as usize, false, &mut noise));
        registers.list()
    });
    let d = fragment(form, 'd', types[0]);
    body += &format!("{}{opcode} {}, {a}, {b}, {c};\n{}", d.declare(), d.list(), d.store());
    Case::of_block(opcode, 32, input, 4 * d.bytes(), &body)
}

pub(super) fn wgmma(form: &Form) -> Vec<Case> {
    let Some([_, n, _]) = form.shape() else {
        // Every product uses it.
        let product = kernel_matrix_ptx::forms().iter().find(|form| has(&form.opcode, "mma_async"));
        return vec![Case { name: form.opcode.clone(), ..group_product(product.unwrap(), false) }];
    };
    let mut cases = vec![group_product(form, false)];
    if n == 8 && matches!(*form.types(), [Type::F32, a, b] if a == b) {
        cases.push(group_product(form, true));
    }
    cases
}

/// The number of columns chooses the swizzle, the transposes, the signs and where A is.
fn group_product(form: &Form, inexact: bool) -> Case {
    const A_BYTES: usize = 8 << 10;
    const BYTES: usize = 40 << 10;
    let (opcode, [_, n, k]) = (&*form.opcode, form.shape().unwrap());
    let [sum, left, right] = <[Type; 3]>::try_from(form.types()).unwrap();
    let (choice, mut noise) = (n / 8 - 1, Noise(7));
    let (a, d) = (Registers::of('a', left, 16 * k), Registers::of('d', sum, 16 * n));
    let parts = [(left, A_BYTES), (right, BYTES - A_BYTES), (sum, 128 * d.bytes())];
    let input = parts.into_iter().flat_map(|(ty, bytes)| numbers(ty, bytes, inexact, &mut noise));
    let in_registers = choice >= 16;
    let transposed = [4, 8].map(|bit| left.bytes() == 2 && choice & bit != 0);
    let describe = |register: &str, start: usize, swizzle: usize, transposed: bool| {
        let width = [16, 128, 64, 32][swizzle];
        let (leading, stride) = if swizzle == 0 { (384, 640) } else { (24 * width, 8 * width) };
        let phase = if choice >= 28 && swizzle != 0 { 3 } else { 0 };
        let start = start + if width >= 64 && !transposed { 32 } else { 0 };
        format!(
            "add.u32 %r1, %r0, {start}; bfe.u32 %r1, %r1, 4, 14; cvt.u64.u32 {register}, %r1;\n\
             or.b64 {register}, {register}, {:#x};\n",
            leading << 12 | stride << 28 | phase << 49 | swizzle << 62
        )
    };
    let mut options = String::new();
    if sum != Type::S32 {
        options += [", 1, 1", ", -1, 1", ", 1, -1"][choice % 3];
    }
    if left.bytes() == 2 {
        let given = &transposed[in_registers.into()..];
        options.extend(given.iter().map(|&transposed| format!(", {}", u8::from(transposed))));
    }
    let body = [
        format!(
            ".shared .b32 other; .shared .align 1024 .b8 tiles[{BYTES}]; st.shared.b32 [other], 1;\n"
        ),
        a.declare() + &d.declare() + &a.load(0) + &d.load(BYTES),
        format!(
            "mov.u32 %r0, tiles; shl.b32 %r2, %t, 4; fill: cvt.u64.u32 %d3, %r2; add.u64 %d3, %d3, %in;\n\
             ld.global.v2.b64 {{%d4, %d5}}, [%d3]; add.u32 %r3, %r0, %r2; st.shared.v2.b64 [%r3], {{%d4, %d5}};\n\
             add.u32 %r2, %r2, 2048; setp.lt.u32 %p0, %r2, {BYTES}; @%p0 bra fill;\n\
             fence.proxy.async; bar.sync 0;\n"
        ),
        describe("%d1", 0, (choice + choice / 4) % 4, transposed[0]),
        describe("%d2", A_BYTES, choice % 4, transposed[1]),
        format!(
            "setp.ne.u32 %p1, {}, 4; wgmma.fence.sync.aligned;\n{opcode} {}, {}, %d2, %p1{options};\n\
             wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;\n",
            choice % 5,
            d.list(),
            if in_registers { a.list() } else { "%d1".to_owned() },
        ),
        d.store(),
    ];
    let case =
        Case::of_block(opcode, 128, input.collect(), 16 * d.bytes(), &body.concat()).newest();
    if !inexact {
        return case;
    }
    // As for `mma`. A card keeps only 14 bits of a sum of 8-bit products.
    let tolerance = (k + 1) as f32 * 2.0 / (1 << if left.bytes() == 1 { 13 } else { 23 }) as f32;
    let near = move |_, ours: u64, theirs: u64| {
        let value = |word: u64, at: u32| f32::from_bits((word >> at) as u32);
        [0, 32].into_iter().all(|at| (value(ours, at) - value(theirs, at)).abs() <= tolerance)
    };
    Case { name: format!("{opcode}/inexact"), check: Check::Near(Box::new(near)), ..case }
}
