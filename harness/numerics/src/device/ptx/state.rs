//! What the stand-in CUDA runtime knows, and what its calls do.

use std::{
    collections::HashMap,
    ffi::c_void,
    panic::{self, AssertUnwindSafe},
    sync::{Mutex, MutexGuard, PoisonError},
};

use kernel_matrix_ptx as ptx;

use super::STREAM;
use crate::verdict::Stop;

pub(super) struct State {
    pub(super) memory: ptx::Device,
    /// The first thing that went wrong in this case. As on a GPU, every later call then fails.
    pub(super) stopped: Option<Stop>,
    /// By the address that stands for each on the host.
    pub(super) symbols: HashMap<usize, Symbol>,
    pub(super) modules: Vec<ptx::Module>,
}

/// A kernel or a variable that a library has registered.
pub(super) struct Symbol {
    /// Tells its source file from the others.
    pub(super) unit: usize,
    pub(super) name: String,
    pub(super) is_kernel: bool,
    pub(super) module: Option<ptx::Module>,
    pub(super) max_dynamic_shared: Option<usize>,
}

impl Default for State {
    fn default() -> Self {
        Self {
            memory: ptx::Device::new(),
            stopped: None,
            symbols: HashMap::new(),
            modules: Vec::new(),
        }
    }
}

pub(super) fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    /// Gives each source file the PTX that has just its kernels, if only one has.
    pub(super) fn match_modules(&mut self) {
        let mut units: HashMap<usize, Vec<String>> = HashMap::new();
        for symbol in self.symbols.values().filter(|symbol| symbol.is_kernel) {
            units.entry(symbol.unit).or_default().push(symbol.name.clone());
        }
        for (unit, names) in units {
            let has_all = |module: &&ptx::Module| names.iter().all(|n| module.kernel(n).is_some());
            let mut candidates: Vec<_> = self.modules.iter().filter(has_all).collect();
            let fewest = candidates.iter().map(|module| module.kernels().count()).min();
            candidates.retain(|module| Some(module.kernels().count()) == fewest);
            if let [module] = candidates[..] {
                let of_unit = self.symbols.values_mut().filter(|symbol| symbol.unit == unit);
                of_unit.for_each(|symbol| symbol.module = Some(module.clone()));
            }
        }
    }

    pub(super) fn symbol(
        &mut self,
        host: *const c_void,
    ) -> Result<(ptx::Module, &mut Symbol), Stop> {
        let symbol = self.symbols.get_mut(&host.addr());
        let symbol =
            symbol.ok_or_else(|| Stop::Wrong("it names no kernel or device variable".into()))?;
        let unmatched = || format!("the PTX of {} cannot be told from another file's", symbol.name);
        Ok((symbol.module.clone().ok_or_else(|| Stop::Unsupported(unmatched()))?, symbol))
    }

    pub(super) fn execute(
        &mut self,
        module: &ptx::Module,
        kernel: &str,
        launch: &ptx::Launch,
    ) -> Result<(), Stop> {
        // A panic is the executor's fault, and must not pass for a crash of the kernel.
        match panic::catch_unwind(AssertUnwindSafe(|| self.memory.launch(module, kernel, launch))) {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(ptx::Stop::Fault(fault))) => Err(Stop::Caught(fault)),
            Ok(Err(ptx::Stop::Unsupported(what))) => Err(Stop::Unsupported(what)),
            Err(_) => Err(Stop::Machine(format!("it panicked in {kernel}"))),
        }
    }
}

/// Work on any other stream would race with the caller's.
pub(super) fn require_given_stream(stream: *mut c_void) -> Result<(), Stop> {
    if stream != STREAM {
        return Err(Stop::Wrong(
            "it used another stream than the one that it was given".to_owned(),
        ));
    }
    Ok(())
}
