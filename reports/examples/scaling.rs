//! Prints the CPU time of planning, merging and reporting at 200 and at 2,000 made-up cells.
//!
//! `cargo run -p kernel-matrix-reports --example scaling [FEW MANY]`

use std::{hint::black_box, time::Duration};

use kernel_matrix_cells::{
    Axes, Axis, Catalog, Cell, Choice, Config, Cover, Stage, plan,
    results::{CellReport, Diagnostic, FailOn, Part, Report, Severity, Status, join},
    shard::{self, Shard},
};
use kernel_matrix_reports::{Format, github, jobs::Plan, text};

/// As `plan` splits a run by default.
const CELLS_A_SHARD: usize = 8;

fn main() {
    let size = |n, usual| std::env::args().nth(n).map_or(usual, |s| s.parse().expect("a number"));
    let sizes = [size(1, 200), size(2, 2000)];
    let [few, many] = sizes.map(measure);
    println!("{:<20} {:>9} {:>9}  ratio", "CPU ms at cells:", sizes[0], sizes[1]);
    for ((name, few), (_, many)) in few.into_iter().zip(many) {
        println!("{name:<20} {few:>9.2} {many:>9.2}  {:>5.1}", many / few);
    }
}

fn measure(size: usize) -> Vec<(&'static str, f64)> {
    let (axes, catalog) = matrix(size);
    let planned = || plan(&axes, &Config::default(), &catalog).expect("all are on offer");
    let (cells, count) = (planned(), size.div_ceil(CELLS_A_SHARD));
    assert_eq!(cells.len(), size, "a size must be a multiple of 100");
    let results: Vec<_> = cells.iter().enumerate().map(result).collect();
    let report = Report::new("subject".into(), results.clone());
    let jobs = Plan { cells: &cells, left_out: 0, shards: count, arguments: Vec::new() };
    let write_shard = |(number, positions): (Shard, Vec<usize>)| {
        let own = positions.iter().map(|at| results[*at].clone());
        let mut report = Report::new("subject".into(), own.collect());
        let (run, left_out) = (String::new(), Vec::new());
        report.shard = Some(Part { number, run, total: size, positions, left_out });
        Format::Json.render(&report, &|_| None)
    };
    let numbers = Shard::new(1, count).expect("not too many").all();
    let shards: Vec<_> = numbers.zip(shard::split(&cells, count)).map(write_shard).collect();
    let read = |text: &String| (String::new(), Report::parse(text).map_err(|error| error.0));
    let log = "$ nvcc -c k.cu\n".repeat(20);

    let mut times = vec![
        ("cells", time(planned)),
        ("pairwise cover", time(|| Choice::new(&cells, Cover::Pairwise))),
        ("plan of shards", time(|| jobs.github())),
        ("merge", time(|| join(shards.iter().map(read).collect()).expect("they are one run"))),
        ("causes", time(|| Report::new("subject".into(), results.clone()))),
        ("baseline", time(|| report.clone().compare(&report, FailOn::Regression))),
        ("terminal", time(|| text::summary(&report))),
        ("annotations", time(|| github::annotations(&report))),
    ];
    let render = |format: Format| time(|| format.render(&report, &|_| Some(log.clone())));
    times.extend(Format::ALL.map(|format| (format.file(), render(format))));
    times
}

/// Ten toolkits, five compilers, two Pythons, and as many PyTorch releases as it takes.
fn matrix(size: usize) -> (Axes, Catalog) {
    let series = |count: usize, name: fn(usize) -> String| {
        (0..count).map(|n| name(n).parse().expect("it is a version")).collect()
    };
    let offered = [
        (Axis::Torch, series(size / 100, |n| format!("2.{}.0", n + 9))),
        (Axis::Cuda, series(10, |n| format!("13.{n}.0"))),
        (Axis::Gcc, series(5, |n| format!("{}.1.0", n + 10))),
        (Axis::Python, series(2, |n| format!("3.{}.0", n + 12))),
        (Axis::Glibc, series(1, |_| "2.28".into())),
    ];
    let all = || "..".parse().ok();
    let axes = Axes { torch: all(), cuda: all(), gcc: all(), python: all(), ..Axes::default() };
    (axes, Catalog { offered: offered.into(), ..Catalog::default() })
}

/// A third of the cells fail, every other one in a way of its own, so the causes grow as well.
fn result((n, cell): (usize, &Cell)) -> CellReport {
    let at = |severity, line: usize, message: String| Diagnostic {
        file: Some("k.cu".into()),
        line: Some(line as u32),
        ..Diagnostic::new(severity, message)
    };
    let mut report = CellReport {
        id: format!("cell-{n}"),
        status: Status::Pass,
        log: Some(format!("cells/cell-{n}/log.txt")),
        reproduce: Some(format!("kernel-matrix matrix cell-{n}")),
        notes: vec![format!("note {}", n / 10)],
        diagnostics: vec![at(Severity::Warning, n / 4, format!("f{} is deprecated", n / 4))],
        ..CellReport::default()
    };
    report.set_coordinates(&cell.coordinates());
    if n.is_multiple_of(3) {
        let way = if n.is_multiple_of(2) { n } else { 1 };
        (report.status, report.stage) = (Status::Fail, Some(Stage::Compile));
        report.diagnostics.push(at(Severity::Error, way, format!("g{way} is undefined")));
    }
    report
}

/// Milliseconds: the least of five runs.
fn time<T>(work: impl Fn() -> T) -> f64 {
    let once = |_| {
        let start = cpu_time();
        black_box(work());
        cpu_time() - start
    };
    (0..5).map(once).min().unwrap_or_default().as_secs_f64() * 1e3
}

fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only to `time`.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
    assert_eq!(status, 0, "this system has no clock of CPU time");
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
