//! Small kernels that run both on a GPU and here: one or more for every form of every instruction.

mod arithmetic;
mod bulk;
mod cluster;
mod control;
mod edges;
mod mbarrier;
mod memory;
mod programs;
mod tensor_cores;
mod texture;
mod warp;

use kernel_matrix_ptx::{
    Device, Family, FaultKind, Launch, Module, QUALIFIERS, Stop, TensorMap, Texture, Type, forms,
};

/// The answer of a kernel that traps.
pub(crate) const TRAPPED: u64 = 0xdead;

pub(crate) struct Case {
    /// It starts with the opcode or the qualifier that it covers.
    pub(crate) name: String,
    pub(crate) ptx: String,
    pub(crate) kernel: &'static str,
    /// Its arguments follow the addresses of the input and of the output, which starts as zeros.
    pub(crate) launch: Launch,
    pub(crate) input: Vec<u64>,
    pub(crate) outputs: usize,
    pub(crate) check: Check,
    pub(crate) extra: Extra,
}

/// What a case needs beside its kernel and its two buffers.
#[derive(Debug)]
pub(crate) enum Extra {
    Nothing,
    /// Each byte that it prints is a further word of its output.
    Prints,
    /// More PTX to link it with.
    Library(&'static str),
    /// A last argument. Its address is 0 for the input, and 1 for the output.
    Map(TensorMap),
    /// A last argument, whose texels are at the start of the input.
    Texture(Texture),
}

pub(crate) enum Check {
    /// Bit for bit, but that PTX leaves open which NaN of this type a result is.
    Exact(Type),
    /// Takes the index of an output, our word and the GPU's, and tells whether they agree.
    Near(Box<dyn Fn(usize, u64, u64) -> bool + Send + Sync>),
}

pub(crate) fn all() -> Vec<Case> {
    let mut cases = programs::all();
    cases.push(cluster::registers());
    cases.extend(QUALIFIERS.iter().filter_map(|qualifier| control::qualifier(qualifier)));
    for form in forms() {
        match form.family {
            Family::Integer | Family::Float | Family::Compare | Family::Convert => {
                cases.extend(arithmetic::cases(form));
            }
            Family::Memory => cases.push(memory::transfer(form)),
            Family::Atomic => cases.push(memory::atomic(form)),
            Family::Warp => cases.push(warp::collective(form)),
            Family::Matrix if form.types().iter().any(|ty| ty.bytes() == 1) => {
                cases.push(tensor_cores::narrow_mma(form));
            }
            Family::Matrix => cases.extend(warp::matrix(form)),
            Family::Wmma => cases.push(tensor_cores::wmma(form)),
            Family::Wgmma => cases.extend(tensor_cores::wgmma(form)),
            Family::Mbarrier => cases.push(mbarrier::case(form)),
            Family::Bulk => cases.extend(bulk::cases(form)),
            Family::Cluster => cases.push(cluster::case(form)),
            Family::Texture => cases.extend(texture::cases(form)),
            Family::Address | Family::Control => cases.extend(control::case(form)),
        }
    }
    // A GPU runs nothing more after a trap.
    cases.sort_by_key(|case| case.name == "trap");
    cases
}

/// The threads of a block, unless a case has fewer.
const BLOCK: usize = 64;

impl Case {
    /// A kernel in which `%in` and `%out` point to the thread's own words, of which there are
    /// `inputs` and `outputs`. `%t` is its index in the block.
    fn new(name: &str, input: Vec<u64>, [inputs, outputs]: [usize; 2], body: &str) -> Self {
        let threads = input.len() / inputs;
        let block = threads.min(BLOCK);
        assert!(threads.is_multiple_of(block), "{name} has {threads} threads");
        let ptx = format!(
            ".version 8.3\n.target sm_90\n.address_size 64\n\
             .entry k(.param .u64 in, .param .u64 out) {{\n\
             .reg .pred %p<8>; .reg .b16 %h<32>; .reg .b32 %r<32>, %t, %i; .reg .b64 %d<32>, %in, %out;\n\
             mov.u32 %t, %tid.x; mov.u32 %i, %ctaid.x; mad.lo.u32 %i, %i, {block}, %t;\n\
             ld.param.u64 %in, [in]; mad.wide.u32 %in, %i, {}, %in;\n\
             ld.param.u64 %out, [out]; mad.wide.u32 %out, %i, {}, %out;\n\
             {body}\nret;\n}}\n",
            8 * inputs,
            8 * outputs,
        );
        let (grid, block) = ([(threads / block) as u32, 1, 1], [block as u32, 1, 1]);
        let launch = Launch { grid, block, ..Launch::default() };
        let (outputs, check) = (threads * outputs, Check::Exact(Type::B64));
        let extra = Extra::Nothing;
        Self { name: name.to_owned(), ptx, kernel: "k", launch, input, outputs, check, extra }
    }

    /// A kernel of one block, in which `%in` and `%out` point to the start of the buffers.
    fn of_block(name: &str, threads: u32, input: Vec<u64>, outputs: usize, body: &str) -> Self {
        let body = format!("ld.param.u64 %in, [in]; ld.param.u64 %out, [out];\n{body}");
        let mut case = Self { input, outputs, ..Self::new(name, vec![0], [1, 1], &body) };
        case.launch.block[0] = threads;
        case
    }

    /// Puts a directive before the kernel's body.
    fn directed(self, directive: &str) -> Self {
        Self { ptx: self.ptx.replacen(") {\n", &format!(") {directive} {{\n"), 1), ..self }
    }

    /// Allows every instruction of a Hopper card.
    fn newest(self) -> Self {
        Self { ptx: self.ptx.replace("8.3\n.target sm_90", "8.7\n.target sm_90a"), ..self }
    }

    /// Adds variables or functions to the module.
    fn with(self, declarations: &str) -> Self {
        Self { ptx: self.ptx.replace(".entry", &format!("{declarations}\n.entry")), ..self }
    }

    /// The executor's answer.
    pub(crate) fn execute(&self) -> Result<Vec<u64>, Box<dyn std::error::Error>> {
        let input: Vec<_> = self.input.iter().flat_map(|word| word.to_le_bytes()).collect();
        let (mut device, mut output) = (Device::new(), vec![0; 8 * self.outputs]);
        let mut launch = self.launch.clone();
        let mut addresses = [0; 2];
        for (index, (name, bytes)) in [("in", &input), ("out", &output)].into_iter().enumerate() {
            addresses[index] = device.allocate(name.to_owned(), bytes.len(), 0);
            device.write(addresses[index], bytes)?;
            launch.arguments.insert(index, addresses[index].to_le_bytes().into());
        }
        let mut sources = vec![&*self.ptx];
        match &self.extra {
            Extra::Library(library) => sources.push(library),
            Extra::Map(map) => {
                let map = TensorMap { address: addresses[map.address as usize], ..*map };
                launch.arguments.push(map.encode()?.into());
            }
            Extra::Texture(texture) => {
                let bytes = Texture { address: addresses[0], ..*texture }.encode();
                let object = device.allocate("texture", bytes.len(), 0);
                device.write(object, &bytes)?;
                launch.arguments.push(object.to_le_bytes().into());
            }
            Extra::Nothing | Extra::Prints => {}
        }
        match device.launch(&Module::link(&sources)?, self.kernel, &launch) {
            Err(Stop::Fault(fault)) if fault.kind == FaultKind::Trap => return Ok(vec![TRAPPED]),
            other => other?,
        };
        device.read(addresses[1], &mut output)?;
        let words = output.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        Ok(words.chain(device.take_printed().into_iter().map(u64::from)).collect())
    }
}

/// A word of numbers of a type, with every NaN made the same.
pub(crate) fn same_nan(word: u64, ty: Type) -> u64 {
    let Some(format) = edges::Format::of(ty) else { return word };
    let magnitude = u64::MAX >> (65 - format.bits);
    (0..64).step_by(format.bits as usize).fold(word, |word, at| {
        let nan = word >> at & magnitude > format.infinity();
        if nan { word | (2 * magnitude + 1) << at } else { word }
    })
}

/// The name of a register that holds a type. Those of 8 bits are held in 32.
fn register(ty: Type, number: usize) -> String {
    let prefix = match ty.bytes() {
        _ if ty == Type::Pred => 'p',
        2 => 'h',
        8 => 'd',
        _ => 'r',
    };
    format!("%{prefix}{number}")
}

fn register_bits(ty: Type) -> u32 {
    if ty.bytes() == 1 { 32 } else { 8 * ty.bytes() }
}

/// `{a, b}`, or `a` alone.
fn vector(registers: impl IntoIterator<Item = String>) -> String {
    let registers: Vec<_> = registers.into_iter().collect();
    if let [single] = &*registers {
        single.clone()
    } else {
        format!("{{{}}}", registers.join(", "))
    }
}

fn has(opcode: &str, part: &str) -> bool {
    opcode.split('.').any(|found| found == part)
}
