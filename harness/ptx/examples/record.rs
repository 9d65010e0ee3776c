//! Records a GPU's answers for the tests, and shows where the executor differs from them.
//!
//! It needs a device of compute capability 9.0, and `ptxas` and `nvlink` on PATH. Options:
//!
//! - `--to FILE`: write there, and not to `tests/gpu/answers.txt`.
//! - `--only TEXT`: take only the cases whose names start so, and keep the other answers.
//! - `--keep FILE`: also write every output in full.
//! - `--from FILE`: take the outputs from such a file, on a machine with no GPU.

#[path = "../tests/gpu/answers.rs"]
mod answers;
#[path = "../tests/gpu/cases/mod.rs"]
mod cases;

use std::collections::HashMap;
use std::error::Error;
use std::fs;
use std::mem::{MaybeUninit, transmute};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;

use cudarc::driver::{CudaContext, DevicePtr, result, sys};
use kernel_matrix_ptx::{TensorMap, Texture, Type};
use rayon::prelude::*;

use self::cases::{Case, Check, Extra, TRAPPED, same_nan};

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

const OPTIONS: [&str; 4] = ["--only", "--to", "--keep", "--from"];
const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu/answers.txt");

fn main() -> Fallible<ExitCode> {
    let mut options = HashMap::new();
    let mut arguments = std::env::args().skip(1);
    while let Some(name) = arguments.next() {
        let value = arguments.next().filter(|_| OPTIONS.contains(&&*name));
        options.insert(
            name,
            value.ok_or("usage: record [--only TEXT] [--to FILE] [--keep FILE | --from FILE]")?,
        );
    }
    let all = cases::all();
    let is_chosen =
        |case: &Case| options.get("--only").is_none_or(|start| case.name.starts_with(start));
    let cases: Vec<_> = all.iter().filter(|case| is_chosen(case)).collect();
    let full = match options.get("--from") {
        Some(path) => fs::read_to_string(path)?,
        None => ask_the_gpu(&cases)?,
    };
    if let Some(path) = options.get("--keep") {
        fs::write(path, &full)?;
    }
    let (outputs, mut failures) = (answers::parse(&full), 0);
    let mut text: String = full.split_inclusive('\n').take(2).collect();
    let earlier = fs::read_to_string(RECORDED).unwrap_or(answers::VERSION.to_owned());
    let earlier = answers::parse(&earlier);
    for case in &all {
        if !is_chosen(case) {
            let known =
                earlier.get(&*case.name).filter(|words| words[0] == answers::question(case));
            text.extend(known.map(|words| line(case, &words[1..])));
            continue;
        }
        let found = outputs.get(&*case.name).filter(|words| words[0] == answers::question(case));
        let problem = found.map_or(Some("no answer".to_owned()), |words| {
            text += &line(case, &answers::kept(case, &words[1..]));
            compare(case, &words[1..])
        });
        if let Some(problem) = problem {
            println!("{}: {problem}", case.name);
            failures += 1;
        }
    }
    fs::write(options.get("--to").map_or(RECORDED, String::as_str), text)?;
    println!("{} cases, of which {failures} differ or have no answer", cases.len());
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn line(case: &Case, words: &[u64]) -> String {
    let words: Vec<_> = words.iter().map(|word| format!("{word:x}")).collect();
    format!("{} {:x} {}\n", case.name, answers::question(case), words.join(" "))
}

fn compare(case: &Case, theirs: &[u64]) -> Option<String> {
    let ours = match case.execute() {
        Ok(ours) => ours,
        Err(error) => return Some(error.to_string()),
    };
    let [ours, theirs]: [Vec<_>; 2] = [&ours, theirs].map(|words| match case.check {
        Check::Exact(ty) => words.iter().map(|&word| same_nan(word, ty)).collect(),
        Check::Near(_) => words.to_vec(),
    });
    let differences = answers::differences(case, &ours, &theirs);
    let threads = case.launch.grid.iter().chain(&case.launch.block).product::<u32>() as usize;
    let example = |&at: &usize| {
        let each = case.outputs.div_ceil(threads);
        let (thread, word) = (at / each, at % each);
        let input =
            case.input.chunks(case.input.len().div_ceil(threads)).nth(thread).unwrap_or_default();
        let [ours, theirs] =
            [&ours, &theirs].map(|words| words.get(at).copied().unwrap_or(TRAPPED));
        format!(
            "\n  thread {thread} word {word}: from {input:x?} ours {ours:x}, the GPU's {theirs:x}"
        )
    };
    let examples: String = differences.iter().take(4).map(example).collect();
    (!differences.is_empty()).then(|| format!("{} words differ{examples}", differences.len()))
}

fn ask_the_gpu(cases: &[&Case]) -> Fallible<String> {
    // SAFETY: this only loads the driver's library, without which any other call panics.
    if !unsafe { sys::is_culib_present() } {
        return Err("no NVIDIA driver: libcuda.so cannot be loaded".into());
    }
    let (context, folder) = (CudaContext::new(0)?, tempfile::tempdir()?);
    let cubin = |index: usize| folder.path().join(format!("{index}.cubin"));
    let assembled: Vec<_> =
        cases.par_iter().enumerate().map(|(index, case)| assemble(case, &cubin(index))).collect();
    let version = String::from_utf8(Command::new("ptxas").arg("--version").output()?.stdout)?;
    let version =
        version.split(", ").last().and_then(|rest| rest.lines().next()).unwrap_or_default();
    let mut text = format!("{}\n{}, ptxas {version}\n", answers::VERSION, context.name()?);
    for (index, (case, assembled)) in cases.iter().zip(assembled).enumerate() {
        let (output, printed) =
            capture(|| assembled.and_then(|()| run(&context, case, &cubin(index))))?;
        match output {
            Ok(mut output) => {
                if matches!(case.extra, Extra::Prints) {
                    output.extend(printed.into_iter().map(u64::from));
                }
                text += &line(case, &output);
            }
            Err(error) => eprintln!("{}: {error}", case.name),
        }
    }
    Ok(text)
}

fn assemble(case: &Case, cubin: &Path) -> Fallible<()> {
    let source = cubin.with_extension("ptx");
    fs::write(&source, &case.ptx)?;
    let Extra::Library(library) = case.extra else {
        let target =
            if case.ptx.contains(".target sm_90a") { "-arch=sm_90a" } else { "-arch=sm_90" };
        return succeed(
            Command::new("ptxas").args([target, "-e", case.kernel, "-o"]).args([cubin, &source]),
        );
    };
    let sources = [source, cubin.with_extension("library.ptx")];
    fs::write(&sources[1], library)?;
    let objects = ["0.cubin", "1.cubin"].map(|end| cubin.with_extension(end));
    for (source, object) in sources.iter().zip(&objects) {
        succeed(Command::new("ptxas").args(["-arch=sm_90", "-c", "-o"]).args([object, source]))?;
    }
    succeed(Command::new("nvlink").args(["-arch=sm_90", "-o"]).arg(cubin).args(objects))
}

fn succeed(command: &mut Command) -> Fallible<()> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run {program}: {error}"))?;
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

/// The driver's own bytes for a tensor map.
fn encode(map: &TensorMap, address: u64) -> Fallible<Vec<u8>> {
    let mut encoded = MaybeUninit::<sys::CUtensorMap>::zeroed();
    // SAFETY: the arrays are long enough for any rank, and the numbers are those of the enums.
    unsafe {
        sys::cuTensorMapEncodeTiled(
            encoded.as_mut_ptr(),
            transmute::<u32, sys::CUtensorMapDataType>(map.data_type),
            map.rank as u32,
            address as *mut _,
            map.sizes.as_ptr(),
            map.strides.as_ptr(),
            map.tile.as_ptr(),
            [1; 5].as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            transmute::<u32, sys::CUtensorMapSwizzle>(map.swizzle),
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
            sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        .result()?;
        Ok(encoded.assume_init().opaque.iter().flat_map(|word| word.to_le_bytes()).collect())
    }
}

/// A texture object of the texels at an address, or of an array with a copy of them.
fn create_texture(texture: &Texture, address: u64) -> Fallible<u64> {
    use Type::{F16, F32, S8, S16, S32, U8, U16, U32};
    let formats = [(U8, 1), (U16, 2), (U32, 3), (S8, 8), (S16, 9), (S32, 10), (F16, 16), (F32, 32)];
    let (_, format) = formats.into_iter().find(|it| it.0 == texture.element).ok_or("no format")?;
    let [width, height, depth] = texture.size.map(|size| size as usize);
    let (channels, bytes) = (texture.channels, width * texture.texel_bytes() as usize);
    let mut object = 0;
    // SAFETY: these are the driver's plain structures and the numbers of its enums, and the texels
    // are within the input.
    unsafe {
        let format = transmute::<u32, sys::CUarray_format>(format);
        let mut resource = MaybeUninit::<sys::CUDA_RESOURCE_DESC>::zeroed().assume_init();
        if texture.pitch == 0 {
            resource.resType = sys::CUresourcetype::CU_RESOURCE_TYPE_LINEAR;
            let linear = &mut resource.res.linear;
            (linear.devPtr, linear.format) = (address, format);
            (linear.numChannels, linear.sizeInBytes) = (channels, bytes);
        } else {
            let shape = sys::CUDA_ARRAY3D_DESCRIPTOR {
                Width: width,
                Height: height,
                Depth: depth,
                Format: format,
                NumChannels: channels,
                Flags: texture.layered.into(),
            };
            sys::cuArray3DCreate_v2(&raw mut resource.res.array.hArray, &shape).result()?;
            let mut copy = MaybeUninit::<sys::CUDA_MEMCPY3D>::zeroed();
            (*copy.as_mut_ptr()).srcMemoryType = sys::CUmemorytype::CU_MEMORYTYPE_DEVICE;
            (*copy.as_mut_ptr()).dstMemoryType = sys::CUmemorytype::CU_MEMORYTYPE_ARRAY;
            let copy = sys::CUDA_MEMCPY3D {
                srcDevice: address,
                srcPitch: texture.pitch as usize,
                srcHeight: height.max(1),
                dstArray: resource.res.array.hArray,
                WidthInBytes: bytes,
                Height: height.max(1),
                Depth: depth.max(1),
                ..copy.assume_init()
            };
            sys::cuMemcpy3D_v2(&copy).result()?;
        }
        let sampler = sys::CUDA_TEXTURE_DESC {
            addressMode: texture
                .addressing
                .map(|mode| transmute::<u32, sys::CUaddress_mode>(mode as u32)),
            filterMode: transmute::<u32, sys::CUfilter_mode>(texture.interpolates.into()),
            flags: u32::from(!texture.scales_values) | u32::from(texture.scales_coordinates) << 1,
            borderColor: texture.border.map(f32::from_bits),
            ..MaybeUninit::zeroed().assume_init()
        };
        sys::cuTexObjectCreate(&mut object, &resource, &sampler, std::ptr::null()).result()?;
    }
    Ok(object)
}

/// The result of `work`, and what the C library printed meanwhile.
fn capture<T>(work: impl FnOnce() -> T) -> Fallible<(T, Vec<u8>)> {
    unsafe extern "C" {
        safe fn dup2(from: i32, to: i32) -> i32;
        fn fflush(stream: *mut u8) -> i32;
    }
    let file = tempfile::NamedTempFile::new()?;
    let saved = std::io::stdout().as_fd().try_clone_to_owned()?;
    dup2(file.as_raw_fd(), 1);
    let result = work();
    // SAFETY: null stands for all streams.
    unsafe { fflush(std::ptr::null_mut()) };
    dup2(saved.as_raw_fd(), 1);
    Ok((result, fs::read(file)?))
}

fn run(context: &Arc<CudaContext>, case: &Case, cubin: &Path) -> Fallible<Vec<u64>> {
    let stream = context.default_stream();
    let buffers = [stream.clone_htod(&case.input)?, stream.alloc_zeros(case.outputs)?];
    let addresses =
        buffers.iter().map(|buffer| buffer.device_ptr(&stream).0.to_le_bytes().to_vec());
    let mut arguments: Vec<_> = addresses.chain(case.launch.arguments.clone()).collect();
    if let Extra::Map(map) = &case.extra {
        arguments.push(encode(map, buffers[map.address as usize].device_ptr(&stream).0)?);
    }
    if let Extra::Texture(texture) = &case.extra {
        let object = create_texture(texture, buffers[0].device_ptr(&stream).0)?;
        arguments.push(object.to_le_bytes().into());
    }
    let mut pointers: Vec<_> =
        arguments.iter_mut().map(|bytes| bytes.as_mut_ptr().cast()).collect();
    let (image, name) = (fs::read(cubin)?, std::ffi::CString::new(case.kernel)?);
    let (grid, block) = (case.launch.grid.into(), case.launch.block.into());
    let shared = case.launch.dynamic_shared as u32;
    // SAFETY: the image is a cubin, and the executor finds that the arguments fit its kernel and
    // that it stays within its buffers.
    unsafe {
        let module = result::module::load_data(image.as_ptr().cast())?;
        let kernel = result::module::get_function(module, name)?;
        let launch = if case.launch.cooperative {
            result::launch_cooperative_kernel
        } else {
            result::launch_kernel
        };
        launch(kernel, grid, block, shared, stream.cu_stream(), &mut pointers)?;
        match stream.synchronize() {
            Err(error) if error.0 == sys::CUresult::CUDA_ERROR_LAUNCH_FAILED => {
                return Ok(vec![TRAPPED]);
            }
            other => other?,
        }
        result::module::unload(module)?;
    }
    Ok(stream.clone_dtoh(&buffers[1])?)
}
