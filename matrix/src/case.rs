//! `[[case]]`: one launch of one of the subject's own kernels.

use std::{collections::BTreeSet, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Dtype, Number, OneOrMore,
    limits::{MOST_ARGUMENTS, MOST_CASE_ELEMENTS},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KernelCase {
    /// Also the name of its snapshot.
    pub name: String,
    /// A `__global__` function, with its template arguments.
    pub kernel: String,
    /// The file that is compiled to give it, where several have a kernel of that name.
    pub source: Option<PathBuf>,
    grid: OneOrMore<u32>,
    block: OneOrMore<u32>,
    /// Bytes of dynamic shared memory.
    #[serde(default)]
    pub shared: u32,
    executors: Option<Vec<CaseExecutor>>,
    pub args: Vec<Argument>,
}

/// What can run a `__global__` function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CaseExecutor {
    Ptx,
    Cuda,
    Hip,
}

/// One entry of `args`, as it is written. [`Argument::form`] says what it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Argument {
    pub name: Option<String>,
    pub dtype: Option<Dtype>,
    value: Option<OneOrMore<Number>>,
    fields: Option<Vec<Argument>>,
    null: Option<bool>,
    pub shape: Option<OneOrMore<usize>>,
    values: Option<Vec<Number>>,
    fill: Option<Number>,
    uniform: Option<[Number; 2]>,
    npy: Option<PathBuf>,
    seed: Option<u64>,
    role: Option<Role>,
    /// Passes the buffer as PyTorch's `PackedTensorAccessor32` or `64`.
    pub accessor: Option<u32>,
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    /// Whether an output may hold NaN.
    pub nan: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The kernel must not change it.
    Input,
    /// It is compared with the snapshot.
    Output,
    Scratch,
}

pub enum Form<'a> {
    /// A number, or an array of them inside a struct.
    Scalar(Dtype, &'a [Number]),
    Struct(&'a [Argument]),
    Null,
    Buffer {
        name: &'a str,
        role: Role,
        contents: Option<Contents<'a>>,
    },
}

/// What a buffer holds when the kernel starts.
pub enum Contents<'a> {
    Values(&'a [Number]),
    Fill(Number),
    Uniform { bounds: [Number; 2], seed: u64 },
    Npy(&'a PathBuf),
}

impl KernelCase {
    pub fn grid(&self) -> [u32; 3] {
        extent(&self.grid)
    }

    pub fn block(&self) -> [u32; 3] {
        extent(&self.block)
    }

    pub fn runs_on(&self, executor: CaseExecutor) -> bool {
        self.executors.as_ref().is_none_or(|executors| executors.contains(&executor))
    }

    /// Calls `visit` with the path of each `.npy` file, which it may change.
    pub fn visit_files(&mut self, visit: &mut dyn FnMut(&mut PathBuf)) {
        fn walk(arguments: &mut [Argument], visit: &mut dyn FnMut(&mut PathBuf)) {
            for argument in arguments {
                argument.npy.iter_mut().for_each(&mut *visit);
                walk(argument.fields.as_deref_mut().unwrap_or_default(), visit);
            }
        }
        walk(&mut self.args, visit);
    }

    /// Refuses what can be refused without reading a file.
    pub(crate) fn check(&self) -> Result<(), String> {
        require_plain(&self.name)?;
        for (key, sizes) in [("grid", &self.grid), ("block", &self.block)] {
            if !(1..=3).contains(&sizes.as_slice().len()) {
                return Err(format!("`{key}` takes one to three sizes"));
            }
        }
        if self.executors.as_ref().is_some_and(Vec::is_empty) {
            return Err("`executors` is empty, so it would never run".to_owned());
        }
        let (mut names, mut has_output) = (BTreeSet::new(), false);
        let (mut arguments, mut elements) = (0, 0usize);
        for (index, argument) in self.args.iter().enumerate() {
            let mut pending = vec![argument];
            while let Some(argument) = pending.pop() {
                (arguments, elements) =
                    (arguments + 1, elements.saturating_add(argument.elements()));
                if arguments > MOST_ARGUMENTS {
                    return Err(format!("it is over the limit of {MOST_ARGUMENTS} arguments"));
                } else if elements > MOST_CASE_ELEMENTS {
                    return Err(format!("it is over the limit of {MOST_CASE_ELEMENTS} elements"));
                }
                match argument.form().map_err(|why| format!("argument {}: {why}", index + 1))? {
                    Form::Struct(fields) => pending.extend(fields),
                    Form::Buffer { name, .. } if !names.insert(name) => {
                        return Err(format!("two buffers are named `{name}`"));
                    }
                    Form::Buffer { role, .. } => has_output |= role == Role::Output,
                    Form::Scalar(..) | Form::Null => {}
                }
            }
        }
        if !has_output {
            return Err("it has no output to check; give a buffer `role = \"output\"`".to_owned());
        }
        Ok(())
    }
}

impl Argument {
    pub fn form(&self) -> Result<Form<'_>, String> {
        if let Some(value) = &self.value {
            self.allow("a scalar", &["dtype", "value"])?;
            let dtype = self.dtype.ok_or("a scalar needs a `dtype`")?;
            Ok(Form::Scalar(dtype, value.as_slice()))
        } else if let Some(fields) = &self.fields {
            self.allow("a struct", &["fields"])?;
            Ok(Form::Struct(fields))
        } else if self.null == Some(true) {
            self.allow("a null pointer", &["null"])?;
            Ok(Form::Null)
        } else {
            self.buffer()
        }
    }

    /// As far as the configuration tells.
    fn elements(&self) -> usize {
        match &self.shape {
            Some(shape) => shape.as_slice().iter().copied().fold(1, usize::saturating_mul),
            None => self.values.as_ref().map_or(0, Vec::len),
        }
    }

    fn buffer(&self) -> Result<Form<'_>, String> {
        let name = self.name.as_deref().ok_or("a scalar needs a `value`, and a buffer a `name`")?;
        require_plain(name)?;
        let seed = self.seed.unwrap_or(0);
        let mut given = [
            self.values.as_deref().map(Contents::Values),
            self.fill.map(Contents::Fill),
            self.uniform.map(|bounds| Contents::Uniform { bounds, seed }),
            self.npy.as_ref().map(Contents::Npy),
        ]
        .into_iter()
        .flatten();
        let contents = given.next();
        let role = self.role.unwrap_or(if contents.is_some() { Role::Input } else { Role::Output });
        let is_compared = self.rtol.is_some() || self.atol.is_some() || self.nan.is_some();
        let is_tolerance = |bound: &f64| (0.0..f64::INFINITY).contains(bound);
        let faults = [
            (given.next().is_some(), "takes only one of `values`, `fill`, `uniform` and `npy`"),
            (self.dtype.is_none() && self.npy.is_none(), "needs a `dtype`"),
            (
                self.shape.is_none() && self.npy.is_none() && self.values.is_none(),
                "needs a `shape`",
            ),
            (self.seed.is_some() && self.uniform.is_none(), "has a `seed` and no `uniform`"),
            (role == Role::Input && contents.is_none(), "is an input with no contents"),
            (
                is_compared && role != Role::Output,
                "is no output, so it takes no `rtol`, `atol` or `nan`",
            ),
            (
                !self.rtol.iter().chain(&self.atol).all(is_tolerance),
                "has a negative or infinite tolerance",
            ),
            (
                !matches!(self.accessor, None | Some(32 | 64)),
                "has an `accessor` that is not 32 or 64",
            ),
        ];
        match faults.into_iter().find(|(found, _)| *found) {
            Some((_, fault)) => Err(format!("the buffer `{name}` {fault}")),
            None => Ok(Form::Buffer { name, role, contents }),
        }
    }

    /// Refuses any key but `name` and these.
    fn allow(&self, what: &str, keys: &[&str]) -> Result<(), String> {
        let given = toml::Table::try_from(self).map_err(|error| error.to_string())?;
        match given.keys().find(|key| *key != "name" && !keys.contains(&key.as_str())) {
            Some(key) => Err(format!("{what} takes no `{key}`")),
            None => Ok(()),
        }
    }
}

fn extent(sizes: &OneOrMore<u32>) -> [u32; 3] {
    [0, 1, 2].map(|axis| sizes.as_slice().get(axis).copied().unwrap_or(1))
}

/// A name becomes that of a file, or a word of a snapshot.
fn require_plain(name: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if !name.is_empty() && !name.starts_with('.') && name.chars().all(is_plain) {
        return Ok(());
    }
    Err(format!("`{name}` is not a name of letters, digits, `-`, `_` and `.`"))
}

#[cfg(test)]
mod tests {
    use crate::Config;

    const OUTPUT: &str = "{ name = 'y', dtype = 'f32', shape = 4 }";

    fn table(args: &str) -> String {
        format!("[[case]]\nname = 'a'\nkernel = 'k'\ngrid = 2\nblock = [4, 8]\nargs = [{args}]\n")
    }

    #[test]
    fn cases_are_written_as_they_were_read() {
        let struct_of =
            "{ fields = [{ dtype = 'i64', value = [9007199254740993, 2] }, { null = true }] }";
        let filled = "{ name = 'x', dtype = 'f16', shape = [2, 2], fill = -inf }";
        let cases =
            Config::parse(&table(&format!("{OUTPUT}, {struct_of}, {filled}"))).unwrap().cases();
        assert_eq!((cases[0].grid(), cases[0].block()), ([2, 1, 1], [4, 8, 1]));
        assert_eq!(Config::parse(&Config::of_cases(&cases).unwrap()).unwrap().cases(), cases);
    }

    #[test]
    fn a_case_that_cannot_mean_what_it_says_is_refused_with_its_line() {
        let with = |argument: &str| table(&format!("{OUTPUT}, {argument}"));
        for (text, message) in [
            (
                table("{ dtype = 'i32', value = 1 }"),
                "line 1: this [[case]] cannot be used: it has no output",
            ),
            (
                table(OUTPUT) + &table(OUTPUT),
                "line 7: this [[case]] cannot be used: another is named `a`",
            ),
            (table(OUTPUT).replace("'a'", "'../a'"), "`../a` is not a name"),
            (table(OUTPUT).replace("grid = 2", "grid = []"), "`grid` takes one to three"),
            (table(OUTPUT).replace("grid = 2", "grid = -2"), "expected a number"),
            (table(OUTPUT) + "executors = []", "would never run"),
            (with(OUTPUT), "two buffers are named `y`"),
            (with("{ value = 1 }"), "argument 2: a scalar needs a `dtype`"),
            (with("{ dtype = 'f32', value = 1, shape = 3 }"), "a scalar takes no `shape`"),
            (with("{ fields = [{ dtype = 'f32' }] }"), "a scalar needs a `value`"),
            (with("{ name = 'x', dtype = 'f32', fill = 0 }"), "needs a `shape`"),
            (with("{ name = 'x', npy = 'x.npy', fill = 0 }"), "takes only one of"),
            (with("{ name = 'x', npy = 'x.npy', rtol = 0.1 }"), "is no output"),
            (with("{ name = 'x', dtype = 'f32', shape = 1, atol = nan }"), "infinite tolerance"),
            (with("{ name = 'x', dtype = 'f32', shap = 1 }"), "Did you mean `shape`?"),
            (with("{ name = 'x', dtype = 'float', shape = 1 }"), "`f32`"),
        ] {
            let error = Config::parse(&text).unwrap_err().to_string();
            assert!(error.contains(message), "{text}\n{error}");
        }
    }
}
