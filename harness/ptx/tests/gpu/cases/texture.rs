//! Lookups in textures of every shape, type and way of addressing.

use kernel_matrix_ptx::{Addressing, Form, Texture, Type};

use super::edges::{Format, Noise};
use super::{Case, Check, Extra, has};

const TEXEL_WORDS: usize = 512;

pub(super) fn cases(form: &Form) -> Vec<Case> {
    let elements: &[Type] = match form.types()[0] {
        Type::F32 => &[Type::F32, Type::F16, Type::U8, Type::S8, Type::U16, Type::S16],
        Type::S32 => &[Type::S8, Type::S16, Type::S32],
        _ => &[Type::U8, Type::U16, Type::U32],
    };
    let mut cases: Vec<_> =
        (0..8).map(|at| case(form, elements[at % elements.len()], at, false)).collect();
    if form.types() == [Type::F32; 2] {
        cases.extend(
            [(Type::F32, 3), (Type::F32, 4), (Type::U8, 6)]
                .map(|(ty, at)| case(form, ty, at, true)),
        );
    }
    cases
}

fn case(form: &Form, element: Type, choice: usize, interpolates: bool) -> Case {
    let (opcode, mut noise) = (&*form.opcode, Noise(8));
    let shapes = [
        ("1d", [13, 0, 0]),
        ("2d", [7, 5, 0]),
        ("3d", [7, 5, 3]),
        ("a1d", [13, 0, 3]),
        ("a2d", [7, 5, 3]),
    ];
    let (shape, size) = shapes.into_iter().find(|(shape, _)| has(opcode, shape)).unwrap();
    let (by_index, layered) = (form.types()[1] == Type::S32, shape.starts_with('a'));
    let texture = Texture {
        address: 0,
        element,
        channels: [1, 2, 4][(choice + choice / 3) % 3],
        size,
        pitch: if by_index {
            0
        } else if size[1] == 0 {
            256
        } else {
            128
        },
        layered,
        addressing: [0, 1, 2].map(|axis| Addressing::ALL[(choice + axis) % 4]),
        border: if element == Type::F32 {
            [0.5, 0.25, -1.0, 0.75].map(f32::to_bits)
        } else {
            [0; 4]
        },
        interpolates,
        scales_coordinates: choice >= 4 && !by_index,
        scales_values: form.types()[0] == Type::F32 && !element.is_float(),
    };
    let mut texels = || match Format::of(element) {
        Some(format) => (0..64)
            .step_by(format.bits as usize)
            .map(|at| format.encode(noise.next() as i64 as f64 / i64::MAX as f64) << at)
            .sum(),
        None => noise.next(),
    };
    let mut input: Vec<_> = (0..TEXEL_WORDS).map(|_| texels()).collect();
    let threads = if interpolates { 24 } else { 256 };
    for _ in 0..threads {
        let mut words = vec![noise.next() % 5; layered.into()];
        words.extend(size.map(|size| {
            // From half its size before the start to as far past the end, and never on an edge.
            let share = (2 * (noise.next() % 2048) + 1) as f32 / 2048.0 - 0.5;
            let coordinate = if texture.scales_coordinates { share } else { share * size as f32 };
            u64::from(if by_index { coordinate as i32 as u32 } else { coordinate.to_bits() })
        }));
        words.resize(4, 0);
        input.extend([words[0] | words[1] << 32, words[2] | words[3] << 32]);
    }
    let coordinates = match shape {
        "1d" => "%r0",
        "2d" | "a1d" => "%r0, %r1",
        _ => "%r0, %r1, %r2, %r2",
    };
    let body = format!(
        "ld.param.u64 %d0, [object]; mad.wide.u32 %in, %t, 16, %in; mad.wide.u32 %out, %t, 16, %out;\n\
         ld.global.v4.b32 {{%r0, %r1, %r2, %r3}}, [%in+{}];\n\
         {opcode} {{%r4, %r5, %r6, %r7}}, [%d0, {{{coordinates}}}];\n\
         st.global.v4.b32 [%out], {{%r4, %r5, %r6, %r7}};",
        8 * TEXEL_WORDS
    );
    let name = format!("{opcode}/{}{choice}", if interpolates { "linear" } else { "" });
    let mut case = Case::of_block(&name, threads, input, 2 * threads as usize, &body);
    case.ptx = case.ptx.replace(".u64 out)", ".u64 out, .param .u64 object)");
    if interpolates {
        // A card keeps 8 bits of each texel's share, and the texels are within 1 of zero.
        let texels = if has(opcode, "3d") {
            8.0
        } else if shape.ends_with("2d") {
            4.0
        } else {
            2.0
        };
        case.check = Check::Near(Box::new(move |_, ours, theirs| {
            let value = |word: u64, at: u32| f32::from_bits((word >> at) as u32);
            [0, 32]
                .into_iter()
                .all(|at| (value(ours, at) - value(theirs, at)).abs() <= texels / 512.0)
        }));
    }
    Case { extra: Extra::Texture(texture), ..case }
}
