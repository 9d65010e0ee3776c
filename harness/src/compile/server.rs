//! Answers the shims for as long as one program of a build runs.

use std::{
    io::{BufReader, Read, Write},
    os::{
        fd::AsRawFd,
        unix::net::{UnixListener, UnixStream},
    },
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags};

use super::shim::{self, Reply, Request};
use crate::sys::{files, panics::contain};

/// Does `work`, while each shim of the cell's `folder` is given its `answer` on a thread of its own.
pub(super) fn serve<T>(
    folder: &Path,
    answer: &(dyn Fn(Request) -> Reply + Sync),
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let (socket, _folder) = shim::socket_path(folder)?;
    files::remove(&socket)?;
    let listener = UnixListener::bind(&socket).context("cannot make the shims' socket")?;
    // Whoever can connect can have a command run.
    files::set_mode(&socket, 0o600)?;
    let mut password = [0; 16];
    fs_err::File::open("/dev/urandom")?.read_exact(&mut password)?;
    files::write_atomically(&folder.join(shim::PASSWORD), password)?;
    let is_over = AtomicBool::new(false);
    // The socket stays within reach by this name, even if the build deletes its file.
    let second_name = rustix::fs::open(&socket, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    thread::scope(|scope| {
        scope.spawn(|| {
            let streams = listener.incoming().take_while(|_| !is_over.load(Ordering::SeqCst));
            for stream in streams.flatten() {
                // A shim that has gone needs no answer.
                scope.spawn(move || drop(respond(&stream, &password, answer)));
            }
        });
        let done = contain(work);
        is_over.store(true, Ordering::SeqCst);
        // This ends the wait for a connection.
        UnixStream::connect(format!("/proc/self/fd/{}", second_name.as_raw_fd()))?;
        done?
    })
}

fn respond(
    mut stream: &UnixStream,
    password: &[u8],
    answer: &dyn Fn(Request) -> Reply,
) -> Result<()> {
    let (given, request): (Vec<u8>, _) = rmp_serde::from_read(BufReader::new(stream))?;
    ensure!(given == password, "it is no shim of this cell");
    Ok(stream.write_all(&rmp_serde::to_vec(&answer(request))?)?)
}
