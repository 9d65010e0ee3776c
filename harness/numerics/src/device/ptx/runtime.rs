//! The functions that `stand_in.c` calls.
//!
//! Each trusts its pointers as the CUDA runtime would. A launcher that passes a bad one crashes
//! the child process that runs the cases, which fails its case.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr, slice,
    sync::Mutex,
};

use kernel_matrix_ptx::{Launch, Limits, Module};

use super::state::{self, State, Symbol};
use crate::{library::Library, verdict::Stop};

type Context = &'static Mutex<State>;
type Address = *mut c_void;
type Dim3 = [u32; 3];

const DEFAULT_SHARED: usize = 48 * 1024;

/// `Executor` in `stand_in.c`.
#[repr(C)]
struct Executor {
    context: Context,
    capability: c_int,
    shared_per_block: c_int,
    shared_per_multiprocessor: c_int,
    registered: unsafe extern "C" fn(Context, Address, Address, *const c_char, c_int),
    unsupported: unsafe extern "C" fn(Context, *const c_char) -> c_int,
    wait: extern "C" fn(Context) -> c_int,
    describe: extern "C" fn(Context, Address, &mut usize, &mut usize, &mut c_int) -> c_int,
    allow_shared: extern "C" fn(Context, Address, usize) -> c_int,
    launch: unsafe extern "C" fn(
        Context,
        Address,
        &Dim3,
        &Dim3,
        usize,
        *const *const u8,
        Address,
    ) -> c_int,
    copy: unsafe extern "C" fn(Context, Address, Address, usize, Address) -> c_int,
    fill: extern "C" fn(Context, Address, c_int, usize, Address) -> c_int,
    allocate: extern "C" fn(Context, &mut u64, usize) -> c_int,
    release: extern "C" fn(Context, Address) -> c_int,
    locate: extern "C" fn(Context, Address, &mut u64) -> c_int,
}

/// Makes the library's launchers run `modules`, on a device of their architecture.
pub(super) fn connect(
    library: &Library,
    context: Context,
    modules: Vec<Module>,
) -> Result<(), String> {
    let target = modules.first().ok_or("nvcc left no PTX")?.target();
    let limits = Limits::of(target);
    let digits: String = target.chars().filter(char::is_ascii_digit).collect();
    let executor = Executor {
        context,
        capability: digits.parse().map_err(|_| format!("`{target}` is no architecture"))?,
        shared_per_block: limits.max_shared_optin as c_int,
        shared_per_multiprocessor: limits.shared_per_multiprocessor as c_int,
        registered,
        unsupported,
        wait,
        describe,
        allow_shared,
        launch,
        copy,
        fill,
        allocate,
        release,
        locate,
    };
    // SAFETY: this is the function's type in `stand_in.c`, and it copies the struct.
    unsafe { library.symbol::<unsafe extern "C" fn(&Executor)>("km_ptx_connect")?(&executor) };
    let mut state = state::lock(context);
    state.modules = modules;
    state.match_modules();
    Ok(())
}

/// Does `work` unless the case has been stopped, and says whether it is stopped now.
fn call(context: Context, work: impl FnOnce(&mut State) -> Result<(), Stop>) -> c_int {
    let mut state = state::lock(context);
    if state.stopped.is_none() {
        state.stopped = work(&mut state).err();
    }
    state.stopped.is_some().into()
}

unsafe extern "C" fn registered(
    context: Context,
    unit: Address,
    host: Address,
    name: *const c_char,
    is_kernel: c_int,
) {
    // SAFETY: nvcc registers each symbol with a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned();
    let (unit, is_kernel) = (unit.addr(), is_kernel != 0);
    let symbol = Symbol { unit, name, is_kernel, module: None, max_dynamic_shared: None };
    state::lock(context).symbols.insert(host.addr(), symbol);
}

unsafe extern "C" fn unsupported(context: Context, what: *const c_char) -> c_int {
    // SAFETY: the stand-in passes a C string.
    let what = unsafe { CStr::from_ptr(what) }.to_string_lossy();
    call(context, |_| Err(Stop::Unsupported(format!("the stand-in CUDA runtime has no `{what}`"))))
}

extern "C" fn wait(context: Context) -> c_int {
    call(context, |_| Ok(()))
}

extern "C" fn describe(
    context: Context,
    kernel: Address,
    shared: &mut usize,
    dynamic: &mut usize,
    threads: &mut c_int,
) -> c_int {
    call(context, |state| {
        let (module, symbol) = state.symbol(kernel)?;
        let kernel = module.kernel(&symbol.name).ok_or_else(|| no_kernel(symbol))?;
        (*shared, *threads) = (kernel.static_shared(), kernel.max_threads() as c_int);
        *dynamic = symbol.max_dynamic_shared.unwrap_or(DEFAULT_SHARED.saturating_sub(*shared));
        Ok(())
    })
}

extern "C" fn allow_shared(context: Context, kernel: Address, bytes: usize) -> c_int {
    call(context, |state| {
        let (module, symbol) = state.symbol(kernel)?;
        let fixed = module.kernel(&symbol.name).ok_or_else(|| no_kernel(symbol))?.static_shared();
        let (arch, most) = (module.target(), Limits::of(module.target()).max_shared_optin);
        if bytes.saturating_add(fixed) > most {
            return Err(Stop::Wrong(format!(
                "it asked for {bytes} bytes of shared memory beside {fixed}, and {arch} has {most}"
            )));
        }
        symbol.max_dynamic_shared = Some(bytes);
        Ok(())
    })
}

unsafe extern "C" fn launch(
    context: Context,
    kernel: Address,
    &grid: &Dim3,
    &block: &Dim3,
    dynamic_shared: usize,
    arguments: *const *const u8,
    stream: Address,
) -> c_int {
    call(context, |state| {
        state::require_given_stream(stream)?;
        let (module, symbol) = state.symbol(kernel)?;
        let kernel = module.kernel(&symbol.name).ok_or_else(|| no_kernel(symbol))?;
        let arguments = kernel.parameters().iter().enumerate().map(|(index, parameter)| {
            // SAFETY: a launch has one pointer a parameter, to as many bytes as the PTX declares.
            unsafe { slice::from_raw_parts(*arguments.add(index), parameter.size) }.to_vec()
        });
        let (arguments, max_dynamic_shared) = (arguments.collect(), symbol.max_dynamic_shared);
        let launch = Launch { grid, block, dynamic_shared, max_dynamic_shared, arguments };
        state.execute(&module, kernel.name(), &launch)
    })
}

unsafe extern "C" fn copy(
    context: Context,
    to: Address,
    from: Address,
    count: usize,
    stream: Address,
) -> c_int {
    call(context, |State { memory, .. }| {
        state::require_given_stream(stream)?;
        let [target, source] = [to, from].map(|address| address.addr() as u64);
        // SAFETY: the caller guarantees `count` bytes at each address that is not the device's.
        unsafe {
            match (memory.owns(target), memory.owns(source)) {
                _ if count == 0 => Ok(()),
                (true, true) => memory.copy(target, source, count),
                (true, false) => memory.write(target, slice::from_raw_parts(from.cast(), count)),
                (false, true) if memory.first_unwritten(source, count).is_some() => {
                    return Err(Stop::Wrong("it copied unwritten memory to the host".to_owned()));
                }
                (false, true) => memory.read(source, slice::from_raw_parts_mut(to.cast(), count)),
                (false, false) => {
                    ptr::copy(from.cast::<u8>(), to.cast(), count);
                    Ok(())
                }
            }
        }
        .map_err(Stop::Caught)
    })
}

extern "C" fn fill(
    context: Context,
    to: Address,
    byte: c_int,
    count: usize,
    stream: Address,
) -> c_int {
    call(context, |state| {
        state::require_given_stream(stream)?;
        if count > 0 {
            state.memory.fill(to.addr() as u64, byte as u8, count).map_err(Stop::Caught)?;
        }
        Ok(())
    })
}

extern "C" fn allocate(context: Context, address: &mut u64, bytes: usize) -> c_int {
    call(context, |state| {
        if bytes > 1 << 30 {
            return Err(Stop::Unsupported(format!("it allocates {bytes} bytes")));
        }
        *address = state.memory.allocate("cudaMallocAsync", bytes, 0);
        Ok(())
    })
}

extern "C" fn release(context: Context, address: Address) -> c_int {
    call(context, |state| match address.addr() {
        0 => Ok(()),
        address => state.memory.free(address as u64).map_err(Stop::Caught),
    })
}

extern "C" fn locate(context: Context, variable: Address, address: &mut u64) -> c_int {
    call(context, |state| {
        let (module, symbol) = state.symbol(variable)?;
        let name = symbol.name.clone();
        let found = state.memory.symbol(&module, &name);
        *address = found.ok_or_else(|| Stop::Unsupported(format!("the PTX has no {name}")))?.0;
        Ok(())
    })
}

fn no_kernel(symbol: &Symbol) -> Stop {
    Stop::Wrong(format!("{} is no kernel", symbol.name))
}
