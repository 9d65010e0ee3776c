//! Turns a `[[case]]` into the bytes of its buffers and its parameters.

use std::{fs, path::Path};

use kernel_matrix_cells::{
    Argument, Contents, Dtype, Form, KernelCase, Role, limits::MOST_CASE_ELEMENTS,
};
use kernel_matrix_kernels::{Random, hash};
use kernel_matrix_tensors::{Tensor, Value};

use super::npy;

/// A snapshot is text that people review, and the PTX executor is far slower than a GPU.
const MOST_ELEMENTS: usize = 1 << 22;
/// The widest elements, and room for a header.
const MOST_NPY_BYTES: u64 = 8 * MOST_ELEMENTS as u64 + (1 << 16);
const POINTER: usize = 8;

pub struct Inputs {
    pub(super) buffers: Vec<Buffer>,
    pub(super) parameters: Vec<Parameter>,
}

pub(super) struct Buffer {
    /// It has no bytes if it starts unwritten.
    pub(super) tensor: Tensor,
    pub(super) role: Role,
    pub(super) argument: Argument,
}

/// The bytes of one of the kernel's parameters, laid out as C lays them out.
pub(super) struct Parameter {
    pub(super) kind: Kind,
    bytes: Vec<u8>,
    align: usize,
    /// Where in `bytes` the address of which buffer goes.
    pointers: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Scalar(Dtype),
    /// With no dtype, a null pointer.
    Pointer(Option<Dtype>),
    Struct,
}

impl Inputs {
    /// `folder` is where the paths of `.npy` files start.
    pub fn of(case: &KernelCase, folder: &Path) -> Result<Self, String> {
        let mut inputs = Self { buffers: Vec::new(), parameters: Vec::new() };
        for (index, argument) in case.args.iter().enumerate() {
            let parameter = inputs.lay_out(argument, folder);
            inputs
                .parameters
                .push(parameter.map_err(|why| format!("argument {}: {why}", index + 1))?);
        }
        Ok(inputs)
    }

    /// What a snapshot says of them. It leaves out the kernel and its grid, so that a kernel can be
    /// renamed or tuned and still be held to the same numbers.
    pub(super) fn heading(&self, case: &KernelCase) -> Vec<String> {
        let given =
            || self.buffers.iter().map(|b| &b.tensor).filter(|tensor| !tensor.bytes.is_empty());
        let titles: Vec<_> = given().map(Tensor::title).collect();
        let bytes =
            given().map(|tensor| &tensor.bytes).chain(self.parameters.iter().map(|p| &p.bytes));
        vec![
            format!("case: {}", case.name),
            format!(
                "inputs: {}",
                if titles.is_empty() { "none".into() } else { titles.join(", ") }
            ),
            format!("fingerprint: {:016x}", hash(bytes.flatten().copied())),
        ]
    }

    fn lay_out(&mut self, argument: &Argument, folder: &Path) -> Result<Parameter, String> {
        match argument.form()? {
            Form::Scalar(dtype, numbers) => {
                Parameter::scalars(dtype, numbers.iter().map(|&n| n.into()))
            }
            Form::Null => Ok(Parameter::pointer(None)),
            Form::Struct(fields) => {
                let fields = fields.iter().map(|field| self.lay_out(field, folder));
                Ok(Parameter::of_fields(fields.collect::<Result<_, _>>()?))
            }
            Form::Buffer { name, role, contents } => {
                let tensor = fill(name, argument, contents, folder)?;
                let others: usize = self.buffers.iter().map(|other| other.tensor.capacity()).sum();
                if others + tensor.capacity() > MOST_CASE_ELEMENTS {
                    return Err(format!(
                        "the case is over the limit of {MOST_CASE_ELEMENTS} elements"
                    ));
                }
                let pointer = Parameter::pointer(Some((self.buffers.len(), tensor.dtype)));
                let parameter = match argument.accessor {
                    Some(32) => pointer.with_extents(Dtype::I32, &tensor.shape)?,
                    Some(_) => pointer.with_extents(Dtype::I64, &tensor.shape)?,
                    None => pointer,
                };
                self.buffers.push(Buffer { tensor, role, argument: argument.clone() });
                Ok(parameter)
            }
        }
    }
}

impl Parameter {
    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Its bytes, given each buffer's address.
    pub(super) fn with_addresses(&self, addresses: &[u64]) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for &(offset, buffer) in &self.pointers {
            bytes[offset..][..POINTER].copy_from_slice(&addresses[buffer].to_le_bytes());
        }
        bytes
    }

    fn scalars(dtype: Dtype, mut values: impl Iterator<Item = Value>) -> Result<Self, String> {
        let mut bytes = Vec::new();
        values.try_for_each(|value| value.encode(dtype, &mut bytes))?;
        let kind = if bytes.len() == dtype.size() { Kind::Scalar(dtype) } else { Kind::Struct };
        Ok(Self { kind, bytes, align: dtype.size(), pointers: Vec::new() })
    }

    fn pointer(to: Option<(usize, Dtype)>) -> Self {
        let kind = Kind::Pointer(to.map(|(_, dtype)| dtype));
        let pointers = to.iter().map(|&(buffer, _)| (0, buffer)).collect();
        Self { kind, bytes: vec![0; POINTER], align: POINTER, pointers }
    }

    fn of_fields(fields: Vec<Self>) -> Self {
        let mut whole =
            Self { kind: Kind::Struct, bytes: Vec::new(), align: 1, pointers: Vec::new() };
        for field in fields {
            let offset = whole.bytes.len().next_multiple_of(field.align);
            whole.bytes.resize(offset, 0);
            whole.bytes.extend(field.bytes);
            whole.pointers.extend(field.pointers.iter().map(|(at, buffer)| (offset + at, *buffer)));
            whole.align = whole.align.max(field.align);
        }
        // An empty struct, such as a functor, has one byte.
        whole.bytes.resize(whole.bytes.len().max(1).next_multiple_of(whole.align), 0);
        whole
    }

    /// A packed accessor: the pointer, the sizes and the strides of a contiguous tensor.
    fn with_extents(self, index: Dtype, shape: &[usize]) -> Result<Self, String> {
        let stride = |axis: usize| shape[axis + 1..].iter().product();
        let extents = shape.iter().copied().chain((0..shape.len()).map(stride));
        let extents = Self::scalars(index, extents.map(|extent| Value::Int(extent as i128)))?;
        Ok(Self::of_fields(vec![self, extents]))
    }
}

fn fill(
    name: &str,
    argument: &Argument,
    contents: Option<Contents<'_>>,
    folder: &Path,
) -> Result<Tensor, String> {
    let mut file = None;
    if let Some(Contents::Npy(path)) = contents {
        if fs::metadata(folder.join(path)).is_ok_and(|file| file.len() > MOST_NPY_BYTES) {
            return Err(format!(
                "{} is over the limit of {MOST_ELEMENTS} elements",
                path.display()
            ));
        }
        let bytes = fs::read(folder.join(path)).map_err(|error| error.to_string());
        let tensor = bytes.and_then(|bytes| npy::parse(name, &bytes));
        file = Some(tensor.map_err(|why| format!("{}: {why}", path.display()))?);
    }
    let dtype = argument.dtype.or(file.as_ref().map(|file| file.dtype));
    let shape = match (&argument.shape, &file, &contents) {
        (Some(shape), ..) => shape.as_slice().to_vec(),
        (_, Some(file), _) => file.shape.clone(),
        (.., Some(Contents::Values(values))) => vec![values.len()],
        _ => return Err("it needs a `shape`".to_owned()),
    };
    let dtype = dtype.ok_or("it needs a `dtype`")?;
    let mut tensor = Tensor::unfilled(name, dtype, &shape);
    let count = tensor.capacity();
    if count > MOST_ELEMENTS || tensor.shape.iter().any(|&size| size > MOST_ELEMENTS) {
        return Err(format!("{} is over the limit of {MOST_ELEMENTS} elements", tensor.title()));
    }

    let values: Vec<Value> = match contents {
        None => return Ok(tensor),
        Some(Contents::Values(numbers)) => numbers.iter().map(|&number| number.into()).collect(),
        Some(Contents::Fill(number)) => vec![number.into(); count],
        Some(Contents::Npy(_)) => file.iter().flat_map(Tensor::values).collect(),
        Some(Contents::Uniform { bounds, seed }) => {
            let random = Random::named(&format!("{name}/{seed}"));
            uniform(dtype, bounds.map(Value::from), random, count)?
        }
    };
    if values.len() != count {
        return Err(format!("{} values do not fill {}", values.len(), tensor.title()));
    }
    values.into_iter().try_for_each(|value| value.encode(dtype, &mut tensor.bytes))?;
    Ok(tensor)
}

/// Values from one bound to the other, both included.
fn uniform(
    dtype: Dtype,
    bounds: [Value; 2],
    mut random: Random,
    count: usize,
) -> Result<Vec<Value>, String> {
    bounds.iter().try_for_each(|bound| bound.encode(dtype, &mut Vec::new()))?;
    let [low, high] = bounds.map(Value::as_f64);
    if !(0.0..f64::INFINITY).contains(&(high - low)) {
        return Err("`uniform` takes two finite bounds, the lower first".to_owned());
    }
    let [first, last] = bounds.map(|bound| match bound {
        Value::Int(whole) => whole,
        Value::Float(whole) => whole as i128,
    });
    let draw = |bits: u64| {
        if dtype.is_float() {
            Value::Float(low + (high - low) * ((bits >> 11) as f64 / (1u64 << 53) as f64))
        } else {
            Value::Int(first + i128::from(bits) % ((last - first).abs() + 1))
        }
    };
    Ok((0..count).map(|_| draw(random.bits())).collect())
}

#[cfg(test)]
mod tests {
    use kernel_matrix_cells::Config;

    use super::*;

    fn inputs(argument: &str) -> Result<(Inputs, Vec<String>), String> {
        let text = format!(
            "[[case]]\nname = 'a'\nkernel = 'k'\ngrid = 1\nblock = 1\n\
             args = [{argument}, {{ name = 'y', dtype = 'f32', shape = 1 }}]"
        );
        let case = Config::parse(&text).unwrap().cases().remove(0);
        let inputs = Inputs::of(&case, "/".as_ref())?;
        let heading = inputs.heading(&case);
        Ok((inputs, heading))
    }

    #[test]
    fn structs_are_padded_as_in_c() {
        let fields = "{ fields = [{ dtype = 'u8', value = 1 }, \
            { name = 'x', dtype = 'f32', shape = [2, 3], fill = 0, accessor = 32 }, \
            { dtype = 'i16', value = -2 }] }";
        let words: [u32; 10] = [1, 0, 0xabc, 0, 2, 3, 3, 1, 0xfffe, 0];
        let bound = inputs(fields).unwrap().0.parameters[0].with_addresses(&[0xabc, 0]);
        assert_eq!(bound, words.map(u32::to_le_bytes).concat());
    }

    /// Users' snapshots hold these fingerprints, so no release may draw other numbers.
    #[test]
    fn seeded_buffers_never_change() {
        let drawn = |rest: &str| inputs(&format!("{{ name = 'x', shape = 64, {rest} }}")).unwrap();
        let (dice, heading) = drawn("dtype = 'i8', uniform = [-1, 2]");
        let faces: std::collections::BTreeSet<_> = dice.buffers[0].tensor.bytes.iter().collect();
        assert_eq!(Vec::from_iter(faces), [&0, &1, &2, &255]);
        assert_eq!(heading[2], "fingerprint: e1d9af602d071d88");
        assert_eq!(
            drawn("dtype = 'bf16', uniform = [-1, 1], seed = 7").1[2],
            "fingerprint: bedc57f396d5e4cc"
        );
    }

    #[test]
    fn contents_that_do_not_fit_are_refused() {
        for (argument, error) in [
            ("{ dtype = 'i32', value = 2.5 }", "argument 1: i32 cannot hold 2.5"),
            (
                "{ name = 'x', dtype = 'u8', shape = 3, values = [1, 2] }",
                "2 values do not fill x u8 [3]",
            ),
            ("{ name = 'x', dtype = 'f32', shape = 3, uniform = [1, 0] }", "the lower first"),
            ("{ name = 'x', dtype = 'f32', shape = [4096, 4096] }", "over the limit"),
            ("{ name = 'x', npy = 'absent.npy' }", "absent.npy: No such file"),
        ] {
            let message = inputs(argument).err().unwrap();
            assert!(message.contains(error), "{message}");
        }
    }
}
