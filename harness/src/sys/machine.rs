//! How much work this machine takes at once.

use std::{fs, num::NonZero, path::Path, thread};

use kernel_matrix_scan::contains;
use procfs_core::{FromRead, process::Stat};
use rustix::process::Pid;

/// What one compiler is expected to need: nvcc on a file that includes all of PyTorch peaks near this.
const BYTES_A_JOB: u64 = 3 << 30;

/// One job a core, or fewer where memory is short.
pub(crate) fn jobs() -> usize {
    jobs_within(memory())
}

pub(crate) fn jobs_within(memory: Option<u64>) -> usize {
    within(thread::available_parallelism().map_or(1, NonZero::get), memory)
}

/// The bytes that a process group holds in memory, and those that this process holds.
pub(crate) fn resident(group: Pid) -> (u64, u64) {
    let read = |process: &Path| fs::read(process.join("stat")).ok();
    let parse = |stat: Vec<u8>| Stat::from_read(stat.as_slice()).ok();
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = processes.filter(|entry| entry.file_name().as_encoded_bytes()[0] <= b'9');
    // Parsing every process's record ten times a second would take a share of a core.
    let number = format!(" {} ", group.as_raw_nonzero());
    let records = processes.filter_map(|entry| read(&entry.path()));
    let stats = records.filter(|record| contains(record, number.as_bytes())).filter_map(parse);
    // Theirs is no `Pid`: it is 0 for a kernel thread and -1 for a process that is being reaped.
    let members = stats.filter(|stat| stat.pgrp == group.as_raw_nonzero().get());
    let held: u64 = members.map(|stat| stat.rss).sum();
    let own = read("/proc/self".as_ref()).and_then(parse).map_or(0, |stat| stat.rss);
    let page = rustix::param::page_size() as u64;
    (held * page, own * page)
}

/// What `-march=native` goes by.
pub(crate) fn processor() -> String {
    let all = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let first = all.lines().take_while(|line| !line.is_empty());
    first.filter(|line| line.starts_with("model") || line.starts_with("flags")).collect()
}

/// The bytes that builds may take.
pub(crate) fn memory() -> Option<u64> {
    free_memory(Path::new("/"))
}

fn within(cores: usize, memory: Option<u64>) -> usize {
    let by_memory = memory.and_then(|bytes| usize::try_from(bytes / BYTES_A_JOB).ok());
    cores.min(by_memory.unwrap_or(cores)).max(1)
}

/// The least of the available memory and the limits of this process's control groups.
fn free_memory(root: &Path) -> Option<u64> {
    let read = |path: &Path| fs::read_to_string(root.join(path)).unwrap_or_default();
    let meminfo = read("proc/meminfo".as_ref());
    let available = meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:"));
    let available = available.and_then(|text| text.split_whitespace().next()?.parse::<u64>().ok());

    let membership = read("proc/self/cgroup".as_ref());
    let limits =
        membership.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => Some(("sys/fs/cgroup", group, "memory.max")),
            [_, "memory", group] => Some(("sys/fs/cgroup/memory", group, "memory.limit_in_bytes")),
            _ => None,
        });
    let limits = limits.flat_map(|(mount, group, file)| {
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups.filter_map(move |g| read(&Path::new(mount).join(g).join(file)).trim().parse().ok())
    });
    limits.chain(available.map(|kib| kib << 10)).min()
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        os::unix::process::CommandExt,
        process::{Command, Stdio},
    };

    use super::*;
    use crate::sys::files::create;

    #[test]
    fn a_process_that_is_being_reaped_is_in_no_group() {
        let start = "2573 (true) X 0 -1 -1 0 -1 4227084 49 0 0 0 0 0 0 0 20 0 0 0 9428";
        let stat = Stat::from_read(format!("{start}{}\n", " 0".repeat(30)).as_bytes()).unwrap();
        assert_eq!((stat.pgrp, stat.rss), (-1, 0));
        assert!(Stat::from_read(&b""[..]).is_err());
    }

    #[test]
    fn a_process_is_counted_whatever_its_name() {
        let script = r"printf 'a) 1 2 \303' > /proc/$$/comm && echo renamed && read line";
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child = shell.spawn().unwrap();
        let said = BufReader::new(child.stdout.take().unwrap()).lines().next();
        assert_eq!(said.unwrap().unwrap(), "renamed");
        let group = Pid::from_child(&child);
        let (held, own) = resident(group);
        child.wait().unwrap();
        assert!(held > 0 && own > 0, "{held} and {own}");
        assert_eq!(resident(group).0, 0);
    }

    #[test]
    fn a_parent_control_group_limits_the_jobs() {
        let root = tempfile::tempdir().unwrap();
        let put = |path, text| create(&root.path().join(path), text).unwrap();
        put("proc/meminfo", "MemTotal: 1 kB\nMemAvailable:   67108864 kB\n");
        assert_eq!(within(16, free_memory(root.path())), 16);
        put("proc/self/cgroup", "0::/ci/job\n");
        put("sys/fs/cgroup/ci/job/memory.max", "max\n");
        put("sys/fs/cgroup/ci/memory.max", "7516192768\n");
        assert_eq!(within(16, free_memory(root.path())), 2);
        assert_eq!(within(16, Some(1 << 20)), 1);
    }
}
