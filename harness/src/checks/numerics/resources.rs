//! The registers and memory that each kernel uses, as ptxas and clang state them.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use kernel_matrix_cells::results::KernelResources;
use kernel_matrix_numerics::case_tables::Function;
use lazy_regex::{regex, regex_captures};

use super::device_code::Unit;

const AMD_REGISTER_BYTES: u64 = 4;

pub(super) fn of(units: &[Unit]) -> Result<Vec<KernelResources>> {
    let mut all = Vec::new();
    for unit in units {
        let amd = unit.bundle.iter().flat_map(|bundle| &bundle.kernels);
        let amd = amd.map(|(arch, kernel)| KernelResources {
            unit: String::new(),
            function: kernel.symbol.clone(),
            arch: arch.clone(),
            registers: kernel.registers,
            spills: kernel.spilled_registers * AMD_REGISTER_BYTES,
            shared: kernel.shared,
            scratch: kernel.scratch,
        });
        let kernels = from_ptxas(&unit.printed)?.into_iter().chain(amd);
        all.extend(kernels.map(|kernel| KernelResources { unit: unit.name.clone(), ..kernel }));
    }
    ensure!(!all.is_empty(), "[codegen] is set, and the build made machine code for no kernel");
    name_functions(&mut all);
    all.sort();
    Ok(all)
}

/// Replaces each symbol by the shortest name that tells it from the others of its file.
fn name_functions(kernels: &mut [KernelResources]) {
    let functions: Vec<_> = kernels.iter().map(|kernel| Function::new(&kernel.function)).collect();
    let key = |kernel: &KernelResources, name: &str| {
        (kernel.unit.clone(), kernel.arch.clone(), name.to_owned())
    };
    let (mut namesakes, mut copies) = (HashMap::new(), HashMap::new());
    for (kernel, function) in kernels.iter().zip(&functions) {
        *namesakes.entry(key(kernel, &function.name)).or_insert(0) += 1;
    }
    for (kernel, function) in kernels.iter_mut().zip(functions) {
        let is_alone = namesakes[&key(kernel, &function.name)] == 1;
        let name = if is_alone { function.name } else { function.signature() };
        // A file that is compiled twice has each kernel twice.
        let copy = *copies.entry(key(kernel, &name)).and_modify(|n| *n += 1).or_insert(1);
        kernel.function = if copy == 1 { name } else { format!("{name} #{copy}") };
    }
}

/// Each kernel by its symbol. The functions that it calls are listed after it, and count towards it.
fn from_ptxas(printed: &str) -> Result<Vec<KernelResources>> {
    let mut kernels: Vec<KernelResources> = Vec::new();
    for line in printed.lines() {
        if let Some((_, symbol, arch)) =
            regex_captures!(r"^ptxas info +: Compiling entry function '(.*)' for '(\w+)'", line)
        {
            let (function, arch) = (symbol.to_owned(), arch.to_owned());
            kernels.push(KernelResources { function, arch, ..KernelResources::default() });
        } else if let Some(kernel) = kernels.last_mut().filter(|_| is_info(line)) {
            for figure in regex!(r"\b(\d+) (registers|bytes (?:smem|stack frame|spill stores))")
                .captures_iter(line)
            {
                *match &figure[2] {
                    "registers" => &mut kernel.registers,
                    "bytes smem" => &mut kernel.shared,
                    "bytes stack frame" => &mut kernel.scratch,
                    _ => &mut kernel.spills,
                } += figure[1].parse::<u64>()?;
            }
        }
    }
    let unread = kernels.iter().find(|kernel| kernel.registers == 0).map(|kernel| &kernel.function);
    ensure!(unread.is_none(), "ptxas did not say what {} uses", unread.map_or("", |name| name));
    Ok(kernels)
}

/// A warning may repeat the figures.
fn is_info(line: &str) -> bool {
    line.starts_with("ptxas info") || line.starts_with("    ") && line.ends_with("spill loads")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_gets_its_own_figures_and_its_callees() {
        let printed = "\
ptxas info    : Compiling entry function '_Z1kPf' for 'sm_80'
ptxas info    : Function properties for _Z1kPf
    48 bytes stack frame, 8 bytes spill stores, 12 bytes spill loads
ptxas warning : Registers are spilled to local memory in function '_Z1kPf', 8 bytes spill stores
ptxas info    : Used 28 registers, used 1 barriers, 48 bytes cumulative stack size, 256 bytes smem, 377 bytes cmem[0]
ptxas info    : Function properties for helper
    0 bytes stack frame, 4 bytes spill stores, 4 bytes spill loads
ptxas info    : Compiling entry function '_Z1kPd' for 'sm_80'
ptxas info    : Used 8 registers
ptxas info    : Compiling entry function '_Z1kPd' for 'sm_90'
ptxas info    : Used 10 registers
";
        let mut kernels = from_ptxas(printed).unwrap();
        name_functions(&mut kernels);
        let rows =
            kernels.iter().map(|k| (&*k.function, [k.registers, k.spills, k.shared, k.scratch]));
        let expected =
            [("k(float*)", [28, 12, 256, 48]), ("k(double*)", [8, 0, 0, 0]), ("k", [10, 0, 0, 0])];
        assert_eq!(Vec::from_iter(rows), expected);
        assert!(from_ptxas(printed.lines().next().unwrap()).is_err());
    }
}
