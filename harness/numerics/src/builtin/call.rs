//! Performs one case on a device: upload, call, wait, download, and look for stray writes.

use kernel_matrix_kernels::{Addresses, Array, Case, KM_DEVICE_ERROR, KM_OK, Problem, Role};

use crate::device::Device;
use crate::guarded::{Guarded, POISON};
use crate::library::{Library, Status};
use crate::verdict::Stop;

/// Far more than any case needs. A size query that leaves its answer unwritten exceeds it.
const MAX_WORKSPACE_BYTES: usize = 1 << 28;

/// Returns the bytes of each output. A case that must be refused has none.
pub(crate) fn perform(
    device: &mut dyn Device,
    library: &Library,
    problem: &Problem,
    case: &Case,
) -> Result<Vec<(Array, Vec<u8>)>, Stop> {
    let mut buffers: Vec<Guarded> =
        case.arrays.iter().map(|array| guard(problem, case, array)).collect();
    let mut addresses = Addresses::default();
    if case.takes_workspace {
        addresses.workspace_bytes = workspace_size(device, library, case)?;
        buffers.push(Guarded::workspace(Addresses::WORKSPACE, addresses.workspace_bytes));
    }
    let names = case.arrays.iter().map(|array| array.name).chain([Addresses::WORKSPACE]);
    for (buffer, name) in buffers.iter().zip(names) {
        let address = buffer.address(device.upload(buffer).map_err(Stop::Machine)?);
        addresses.arrays.push((name, address));
    }

    // SAFETY: a case makes the struct of its own operation, and its arrays were just uploaded at
    // the sizes that the struct states. They stay until `finish` has waited for the device.
    let status = unsafe { library.launch(case.operation, &case.args(&addresses), device.stream()) };
    let after = device.finish()?;
    require_code(device, status.map_err(Stop::Wrong)?, case.code)?;

    let mut contents = Vec::new();
    for (buffer, after) in buffers.iter().zip(&after) {
        contents.push(buffer.inspect(after).map_err(Stop::Wrong)?);
    }
    let outputs = case.arrays.iter().zip(contents).filter(|(array, _)| is_written(case, array));
    Ok(outputs.map(|(array, bytes)| (*array, bytes.to_vec())).collect())
}

fn is_written(case: &Case, array: &Array) -> bool {
    array.role != Role::Input && case.code == KM_OK as i32
}

fn guard(problem: &Problem, case: &Case, array: &Array) -> Guarded {
    let size = problem.size_in_bytes(array);
    let skew = if case.unaligned { array.dtype.size() } else { 0 };
    match (problem.contents(array), is_written(case, array)) {
        (None, true) => Guarded::output(array.name, size, skew),
        (Some(contents), true) => Guarded::writable(array.name, &contents, skew),
        (contents, false) => {
            Guarded::read_only(array.name, &contents.unwrap_or_else(|| vec![POISON; size]), skew)
        }
    }
}

fn workspace_size(device: &dyn Device, library: &Library, case: &Case) -> Result<usize, Stop> {
    let args = case.args(&Addresses::default());
    // SAFETY: a case makes the struct of its own operation.
    let answer = unsafe { library.workspace_size(case.operation, &args, device.stream()) };
    let (status, bytes) = answer.map_err(Stop::Wrong)?;
    require_code(device, status, KM_OK as i32)?;
    if bytes > MAX_WORKSPACE_BYTES {
        return Err(Stop::Wrong(format!("asked for a workspace of {bytes} bytes")));
    }
    Ok(bytes)
}

fn require_code(
    device: &dyn Device,
    Status { code, message }: Status,
    wanted: i32,
) -> Result<(), Stop> {
    let incompatible = || device.incompatibilities().iter().any(|phrase| message.contains(phrase));
    if code == wanted {
        Ok(())
    } else if code == KM_DEVICE_ERROR as i32 && incompatible() {
        Err(Stop::Incompatible(message))
    } else if code == KM_OK as i32 {
        Err(Stop::Wrong(format!("accepted arguments that it must refuse with status {wanted}")))
    } else {
        Err(Stop::Wrong(format!("returned status {code}, not {wanted}: {message}")))
    }
}
