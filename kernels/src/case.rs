//! One call through the C ABI, described so that an executor needs to know no kernel.

use std::any::Any;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr;

use crate::Dtype;

/// One operation on one problem's inputs, in one choice of dtypes.
pub struct Case {
    /// `problem/direction/dtypes`, and then any variation.
    pub name: String,
    /// The GPU entry point. The host's has `_cpu` added.
    pub operation: &'static str,
    /// The type that the operation computes in.
    pub arithmetic: Dtype,
    pub arrays: Vec<Array>,
    /// Whether `<operation>_workspace_size` says how much scratch memory to pass.
    pub takes_workspace: bool,
    /// Whether each array starts one element past an aligned address, which rules out wide loads.
    pub unaligned: bool,
    /// The `km_code` to expect. Where it is not `KM_OK`, the call must write nothing.
    pub code: i32,
    fill_args: Box<FillArgs>,
}

type FillArgs = dyn Fn(&Addresses) -> Box<dyn Any> + Send + Sync;

impl Case {
    /// `fill_args` makes the operation's argument struct, which may point into its captures.
    pub(crate) fn new<A: 'static>(
        name: String,
        operation: &'static str,
        dtype: Dtype,
        arrays: Vec<Array>,
        fill_args: impl Fn(&Addresses) -> A + Send + Sync + 'static,
    ) -> Self {
        Self {
            name,
            operation,
            arithmetic: if dtype == Dtype::F64 { Dtype::F64 } else { Dtype::F32 },
            arrays,
            takes_workspace: false,
            unaligned: false,
            code: crate::KM_OK as i32,
            fill_args: Box::new(move |addresses| Box::new(fill_args(addresses))),
        }
    }

    pub(crate) fn with_workspace(self) -> Self {
        Self { takes_workspace: true, ..self }
    }

    pub(crate) fn unaligned(self) -> Self {
        Self { name: self.name + "/unaligned", unaligned: true, ..self }
    }

    pub(crate) fn refused(self, code: u32) -> Self {
        Self { code: code as i32, ..self }
    }

    /// The operation's argument struct, for arrays at these addresses.
    pub fn args(&self, addresses: &Addresses) -> Args<'_> {
        Args((self.fill_args)(addresses), PhantomData)
    }
}

/// An argument struct of the C ABI.
pub struct Args<'case>(Box<dyn Any>, PhantomData<&'case Case>);

impl Args<'_> {
    pub fn as_ptr(&self) -> *const c_void {
        ptr::from_ref(&*self.0).cast()
    }
}

/// An array that an executor puts in the device's memory.
#[derive(Clone, Copy, Debug)]
pub struct Array {
    /// That of one of the problem's inputs or outputs.
    pub name: &'static str,
    pub dtype: Dtype,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Input,
    Output,
    /// An output that holds the named input when the call starts.
    InPlace(&'static str),
}

impl Array {
    pub(crate) fn input(name: &'static str, dtype: Dtype) -> Self {
        Self { name, dtype, role: Role::Input }
    }

    pub(crate) fn output(name: &'static str, dtype: Dtype) -> Self {
        Self { name, dtype, role: Role::Output }
    }
}

/// Where an executor put a case's arrays. One that is not listed is passed as NULL.
#[derive(Debug, Default)]
pub struct Addresses {
    pub arrays: Vec<(&'static str, *mut c_void)>,
    pub workspace_bytes: usize,
}

impl Addresses {
    /// The name to list the scratch memory under.
    pub const WORKSPACE: &str = "workspace";

    pub(crate) fn of<T>(&self, name: &str) -> *mut T {
        let found = self.arrays.iter().find(|(listed, _)| *listed == name);
        found.map_or(ptr::null_mut(), |(_, address)| address.cast())
    }
}
