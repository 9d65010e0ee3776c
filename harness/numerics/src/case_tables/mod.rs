//! Runs a subject's `[[case]]` tables: each launches one `__global__` function.

mod check;
mod code;
mod function;
mod inputs;
mod npy;

use std::{fs, io::ErrorKind, path::Path};

use kernel_matrix_cells::{
    Argument, CONFIG_FILE, Config, KernelCase, Role,
    results::{CaseStatus, Executor},
};
use kernel_matrix_tensors::{
    Tensor,
    snapshot::{self, Snapshot},
};

use self::inputs::Buffer;
pub use self::{
    code::{Code, Image},
    function::Function,
    inputs::Inputs,
};
use crate::{
    Error, Outcome,
    device::{Device, Launch},
    guarded::Guarded,
    verdict::{Runner, Stop, Verdict},
};

/// The cases that `code` has kernels for, in their order, from the configuration in `folder`.
pub fn read(code: &Path, folder: &Path) -> Result<(Code, Vec<KernelCase>), Error> {
    let text = |path: &Path| fs::read_to_string(path).map_err(|error| error.to_string());
    let code = text(code).and_then(|text| Code::parse(&text)).map_err(Error::loading(code))?;
    let file = folder.join(CONFIG_FILE);
    let cases = text(&file).and_then(|text| {
        let all = Config::parse(&text).map_err(|error| error.0)?.cases();
        let find = |name| all.iter().find(|case| case.name == name).cloned();
        code.cases().map(|name| find(name).ok_or(format!("it has no case `{name}`"))).collect()
    });
    Ok((code, cases.map_err(Error::loading(&file))?))
}

/// Runs the cases of [`read`]. `folder` holds their `.npy` files and their snapshots too.
pub fn run(
    executor: Executor,
    code: &Path,
    folder: &Path,
    emit: &mut dyn FnMut(Outcome),
) -> Result<(), Error> {
    let (code, cases) = read(code, folder)?;
    let mut runner = Runner::open(executor);
    for case in cases {
        let inputs = Inputs::of(&case, folder).map_err(Error::loading(folder))?;
        let verdict = runner.attempt(&case.name, |device| {
            let got = Snapshot {
                heading: inputs.heading(&case),
                tensors: launch_case(device, &case, &code, &inputs)?,
            };
            Ok(check_against_snapshot(&got, &inputs, &folder.join(format!("{}.snap", case.name))))
        })?;
        emit(runner.outcome(&case.kernel, &case.name, verdict));
    }
    Ok(())
}

/// Whether two runs of a case gave the same outputs, within its tolerances.
pub fn agree(inputs: &Inputs, expected: &Snapshot, got: &Snapshot) -> bool {
    is_comparable(expected, got)
        && check::outputs(&got.tensors, &expected.tensors, &output_arguments(inputs)).status
            == CaseStatus::Pass
}

fn is_comparable(a: &Snapshot, b: &Snapshot) -> bool {
    a.heading == b.heading
        && a.tensors.iter().map(Tensor::title).eq(b.tensors.iter().map(Tensor::title))
}

fn output_arguments(inputs: &Inputs) -> Vec<&Argument> {
    inputs.buffers.iter().filter(|b| b.role == Role::Output).map(|b| &b.argument).collect()
}

fn launch_case(
    device: &mut dyn Device,
    case: &KernelCase,
    code: &Code,
    inputs: &Inputs,
) -> Result<Vec<Tensor>, Stop> {
    let guarded: Vec<_> = inputs.buffers.iter().map(guard).collect();
    let mut addresses = Vec::new();
    for buffer in &guarded {
        addresses.push(buffer.address(device.upload(buffer).map_err(Stop::Machine)?) as u64);
    }
    let (image, symbol) = code.kernel(&case.name).ok_or(Stop::Machine("no code".to_owned()))?;
    let launched = device.launch(&Launch {
        image,
        symbol,
        grid: case.grid(),
        block: case.block(),
        shared: case.shared,
        arguments: inputs
            .parameters
            .iter()
            .map(|parameter| parameter.with_addresses(&addresses))
            .collect(),
    });
    let after = device.finish()?;
    launched?;

    let mut tensors = Vec::new();
    for ((buffer, guarded), after) in inputs.buffers.iter().zip(&guarded).zip(&after) {
        let bytes = guarded.inspect(after).map_err(Stop::Wrong)?.to_vec();
        if buffer.role == Role::Output {
            let tensor = Tensor { bytes, ..buffer.tensor.clone() };
            if let Some(nan) = check::unwanted_nan(&tensor, &buffer.argument) {
                return Err(Stop::Wrong(nan));
            }
            tensors.push(tensor);
        }
    }
    Ok(tensors)
}

fn guard(Buffer { tensor, role, .. }: &Buffer) -> Guarded {
    let size = tensor.capacity() * tensor.dtype.size();
    match role {
        Role::Input => Guarded::read_only(&tensor.name, &tensor.bytes, 0),
        _ if !tensor.bytes.is_empty() => Guarded::writable(&tensor.name, &tensor.bytes, 0),
        Role::Output => Guarded::output(&tensor.name, size, 0),
        Role::Scratch => Guarded::workspace(&tensor.name, size),
    }
}

/// Outputs that do not match are proposed as the new snapshot.
fn check_against_snapshot(got: &Snapshot, inputs: &Inputs, file: &Path) -> Verdict {
    let unreviewed = |why: &str| Verdict { unreviewed: true, ..Verdict::fail(why.to_owned()) };
    let stored = match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.to_string()),
        Ok(bytes) => Snapshot::parse(&String::from_utf8_lossy(&bytes)).map(Some),
    };
    let verdict = match stored {
        Err(why) => unreviewed(&format!("its snapshot cannot be read: {why}")),
        Ok(None) => unreviewed("it has no snapshot"),
        Ok(Some(stored)) if !is_comparable(&stored, got) => {
            unreviewed("its snapshot is of other arguments")
        }
        Ok(Some(stored)) => {
            check::outputs(&got.tensors, &stored.tensors, &output_arguments(inputs))
        }
    };
    if verdict.status == CaseStatus::Pass {
        return verdict;
    }
    let proposal = snapshot::file_text(CONFIG_FILE, &got.render(Tensor::title));
    Verdict { proposal: Some(proposal), ..verdict }
}
