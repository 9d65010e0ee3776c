//! One cell's shared library, and calls into its C ABI.

use std::error::Error as _;
use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::path::{self, Path};

use kernel_matrix_kernels::{Args, km_status};
use libloading::os::unix;

use crate::device::Stream;

/// Never unloaded: a GPU runtime that is linked into it keeps threads and exit handlers.
pub(crate) struct Library(ManuallyDrop<unix::Library>);

pub(crate) enum LoadError {
    /// The library's own code refers to this, which does not exist.
    UndefinedSymbol(String),
    Other(String),
}

/// A `km_status`.
pub(crate) struct Status {
    pub(crate) code: i32,
    pub(crate) message: String,
}

type OnHost = unsafe extern "C" fn(args: *const c_void) -> km_status;
type OnGpu = unsafe extern "C" fn(args: *const c_void, stream: *mut c_void) -> km_status;
type SizeQuery = unsafe extern "C" fn(args: *const c_void, bytes: *mut usize) -> km_status;
type SetNewHandler = unsafe extern "C" fn(handler: extern "C" fn()) -> Option<extern "C" fn()>;

impl Library {
    pub(crate) fn load(path: &Path) -> Result<Self, LoadError> {
        // Given a bare file name, the loader would search its own path.
        let path = path::absolute(path).map_err(|error| LoadError::Other(error.to_string()))?;
        // SAFETY: loading runs the subject's initialisers. Running its code is this crate's job,
        // and `run` tells its callers to give it a process of its own.
        let loaded = unsafe { unix::Library::open(Some(&path), unix::RTLD_NOW | unix::RTLD_LOCAL) };
        let library = loaded.map(|library| Self(ManuallyDrop::new(library))).map_err(|error| {
            let reason = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            match reason.split_once("undefined symbol: ") {
                Some((_, name)) => LoadError::UndefinedSymbol(name.to_owned()),
                None => LoadError::Other(reason),
            }
        })?;
        library.tell_of_refused_memory();
        Ok(library)
    }

    /// A `std::bad_alloc` that leaves the library aborts with no message, like a crash of its own.
    fn tell_of_refused_memory(&self) {
        extern "C" fn refused() {
            eprintln!("out of memory: the library's `operator new` was refused");
            std::process::abort();
        }
        // SAFETY: this is `std::set_new_handler`, which a library has if it uses `operator new`.
        unsafe {
            if let Ok(set) = self.symbol::<SetNewHandler>("_ZSt15set_new_handlerPFvvE") {
                set(refused);
            }
        }
    }

    /// Asks how many bytes of workspace an operation needs. `Err` names a missing symbol.
    ///
    /// # Safety
    ///
    /// `args` must be the struct that `operation` takes.
    pub(crate) unsafe fn workspace_size(
        &self,
        operation: &str,
        args: &Args,
        stream: Stream,
    ) -> Result<(Status, usize), String> {
        let suffix = if stream == Stream::Host { "_cpu" } else { "" };
        let mut bytes = usize::MAX;
        // SAFETY: the headers give every size query this signature, and it reads no array.
        unsafe {
            let query: SizeQuery = self.symbol(&format!("{operation}_workspace_size{suffix}"))?;
            Ok((Status::read(query(args.as_ptr(), &mut bytes)), bytes))
        }
    }

    /// Calls an operation. `Err` names a missing symbol.
    ///
    /// # Safety
    ///
    /// `args` must be the struct that `operation` takes. Its arrays must have the sizes that it
    /// states, on the device that owns `stream`, until that device has finished.
    pub(crate) unsafe fn launch(
        &self,
        operation: &str,
        args: &Args,
        stream: Stream,
    ) -> Result<Status, String> {
        // SAFETY: the headers give every operation these two signatures.
        unsafe {
            Ok(Status::read(match stream {
                Stream::Host => self.symbol::<OnHost>(&format!("{operation}_cpu"))?(args.as_ptr()),
                Stream::Gpu(stream) => self.symbol::<OnGpu>(operation)?(args.as_ptr(), stream),
            }))
        }
    }

    /// # Safety
    ///
    /// `F` must be the type of the function with this name.
    pub(crate) unsafe fn symbol<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller guarantees the type, and the library is never unloaded.
        let found = unsafe { self.0.get::<F>(name) };
        found.map(|symbol| *symbol).map_err(|_| format!("the library does not export `{name}`"))
    }
}

impl Status {
    /// # Safety
    ///
    /// The message must be NULL or a C string.
    unsafe fn read(status: km_status) -> Self {
        let message = if status.message.is_null() {
            c""
        } else {
            // SAFETY: the caller guarantees that a message that is not NULL is a C string.
            unsafe { CStr::from_ptr(status.message) }
        };
        Self { code: status.code, message: message.to_string_lossy().into_owned() }
    }
}
