//! What stands for a compiler in a build: it hands the command to the harness, and returns the
//! true output and exit code.

use std::{
    env,
    ffi::OsString,
    fs::File,
    io::{self, BufReader, Write},
    os::{
        fd::AsRawFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    sys::{
        files::{self, text},
        process::shell_line,
    },
    toolchain::Environment,
};

/// The first argument with which this program acts as a shim.
pub const SHIM_COMMAND: &str = "compiler-shim";
/// Set for a real compiler, whose own calls of another go straight through.
pub(super) const IN_COMPILER: &str = "KERNEL_MATRIX_IN_COMPILER";
pub(super) const SOCKET: &str = "shims.sock";
/// The file beside it with what a shim sends first. The sandbox of another cell hides it.
pub(super) const PASSWORD: &str = "shims.password";

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) argv: Vec<String>,
    pub(super) cwd: String,
    pub(super) env: Environment,
    /// Whether the arguments and the folder are UTF-8, and so have arrived whole.
    pub(super) is_text: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// The shim is to become this command, which needs its streams or does next to nothing.
    Exec(Vec<String>),
    Done {
        code: i32,
        stdout: Vec<u8>,
        stderr: String,
    },
}

/// Makes `path` a shim for the compiler `real`, served from the cell's `folder`.
pub(crate) fn install(path: &Path, real: &Path, folder: &Path) -> Result<()> {
    let program = text(&env::current_exe()?);
    let ask = shell_line([&program, SHIM_COMMAND, &text(folder)]);
    let real = shell_line([text(real)]);
    let script = format!(
        "#!/bin/sh\n[ -z \"${IN_COMPILER}\" ] || exec {real} \"$@\"\nexec {ask} {real} \"$@\"\n"
    );
    files::remove(path)?;
    files::create(path, script)?;
    files::set_mode(path, 0o755)
}

/// A name for the socket in `folder` that is short enough for any folder, while the file is open.
pub(super) fn socket_path(folder: &Path) -> Result<(PathBuf, File)> {
    let folder = fs_err::File::open(folder)?.into_parts().0;
    Ok((format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into(), folder))
}

/// Acts as a shim, and gives the compiler's exit code. The arguments are the cell's folder, the
/// real compiler, and that one's own.
pub fn run_shim(arguments: &[OsString]) -> Result<i32> {
    let (folder, argv) = arguments.split_first().context("a shim needs a folder and a compiler")?;
    let (socket, _folder) = socket_path(folder.as_ref())?;
    let stream = UnixStream::connect(socket).context("the run that made this shim has ended")?;
    let (cwd, lossy) = (env::current_dir()?, |word: &OsString| word.to_string_lossy().into_owned());
    let request = Request {
        argv: argv.iter().map(lossy).collect(),
        cwd: text(&cwd),
        env: env::vars_os().map(|(name, value)| (lossy(&name), lossy(&value))).collect(),
        is_text: cwd.to_str().is_some() && argv.iter().all(|word| word.to_str().is_some()),
    };
    let password = fs_err::read(Path::new(folder).join(PASSWORD))?;
    (&stream).write_all(&rmp_serde::to_vec(&(password, request))?)?;
    match rmp_serde::from_read(BufReader::new(&stream))? {
        Reply::Exec(argv) => {
            let error = Command::new(&argv[0]).args(&argv[1..]).env(IN_COMPILER, "1").exec();
            Err(error).with_context(|| format!("cannot start {}", argv[0]))
        }
        Reply::Done { code, stdout, stderr } => {
            io::stdout().write_all(&stdout)?;
            io::stdout().flush()?;
            io::stderr().write_all(stderr.as_bytes())?;
            Ok(code)
        }
    }
}
