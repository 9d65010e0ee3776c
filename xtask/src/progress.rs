//! Progress on standard error: bars on a terminal, and plain lines elsewhere.

mod screen;

use std::{
    collections::{HashMap, HashSet},
    env,
    io::{IsTerminal, stderr},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use kernel_matrix_cells::results::Status;
use kernel_matrix_harness::{Event, Observer, TestCounts};
use kernel_matrix_reports::text;

use crate::streams::tell;

const DOWNLOAD: &str = "{spinner} fetching {prefix:32} {bar:24} {bytes}/{total_bytes}";
const WAIT: &str = "{spinner} {prefix} {wide_msg}";
const TOTAL: &str = "{bar:24} {pos}/{len} cells in {elapsed}{wide_msg}";
const BETWEEN_TEST_LINES: Duration = Duration::from_secs(30);

/// `text` in colour if `stream` is a terminal, unless `NO_COLOR` is set.
pub(crate) fn styled(stream: &impl IsTerminal, text: &str) -> String {
    let refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || env::var_os("TERM").is_some_and(|name| name == "dumb");
    if stream.is_terminal() && !refused { text::coloured(text) } else { text.to_owned() }
}

pub(crate) fn observer() -> Observer {
    let display = Mutex::new(Display { bars: screen::bars(), ..Display::default() });
    Arc::new(move |event| {
        if let Ok(mut display) = display.lock() {
            display.show(event);
        }
    })
}

#[derive(Default)]
struct Display {
    bars: MultiProgress,
    running: HashMap<String, ProgressBar>,
    /// The bar of the whole run, which stands below the others while cells are left.
    total: Option<ProgressBar>,
    started: Option<Instant>,
    planned: usize,
    finished: usize,
    /// How many of the finished cells were supported, and so took time.
    built: usize,
    building: HashSet<String>,
    /// When a plain line last told of each cell's tests.
    tests_told: HashMap<String, Instant>,
    /// Whether the terminal is another command's, so that only notices are shown.
    has_handed_over: bool,
}

impl Display {
    fn show(&mut self, event: Event<'_>) {
        match event {
            Event::Notice(notice) => self.line(notice),
            _ if self.has_handed_over => {}
            Event::HandingOver => {
                self.has_handed_over = true;
                self.running.drain().map(|(_, bar)| bar).chain(self.total.take()).for_each(|bar| {
                    bar.finish_and_clear();
                    self.bars.remove(&bar);
                });
            }
            Event::Fetching { name, bytes, total } => {
                if self.bars.is_hidden() && !self.running.contains_key(name) {
                    self.line(&format!("fetching {name}"));
                }
                let bar = self.bar(name);
                if total > 0 {
                    bar.set_style(style(DOWNLOAD));
                    bar.set_length(total);
                    bar.set_position(bytes);
                }
            }
            Event::Fetched { name } => self.close(name),
            Event::Planned(cells) => {
                self.planned += cells;
                self.started.get_or_insert_with(Instant::now);
                self.show_total();
            }
            Event::Entered { cell, stage } => {
                self.building.insert(cell.to_owned());
                self.bar(cell).set_message(stage.to_string());
            }
            Event::Tested { cell, counts } => {
                let line = tests_line(counts);
                let told = self.tests_told.entry(cell.to_owned()).or_insert_with(Instant::now);
                if self.bars.is_hidden() && told.elapsed() >= BETWEEN_TEST_LINES {
                    *told = Instant::now();
                    self.line(&format!("{cell}: {line}"));
                }
                self.bar(cell).set_message(line);
            }
            Event::Finished(cell) => {
                self.tests_told.remove(&cell.id);
                self.close(&cell.id);
                self.building.remove(&cell.id);
                self.finished += 1;
                if cell.status != Status::Unsupported {
                    self.built += 1;
                    let left = if self.bars.is_hidden() { self.time_left() } else { String::new() };
                    let (finished, planned) = (self.finished, self.planned);
                    self.line(&format!("[{finished}/{planned}] {}{left}", text::cell_line(cell)));
                }
                self.show_total();
            }
        }
    }

    fn show_total(&mut self) {
        if self.finished >= self.planned {
            if let Some(total) = self.total.take() {
                total.finish_and_clear();
                self.bars.remove(&total);
            }
            return;
        }
        let left = self.time_left();
        let total = self.total.get_or_insert_with(|| {
            let bar = self.bars.add(ProgressBar::no_length()).with_style(style(TOTAL));
            bar.enable_steady_tick(Duration::from_millis(500));
            bar
        });
        total.set_length(self.planned as u64);
        total.set_position(self.finished as u64);
        total.set_message(left);
    }

    /// The end of a line of progress. It is empty until a cell has been built, and after the last.
    fn time_left(&self) -> String {
        let Some(started) = self.started else { return String::new() };
        if self.built == 0 || self.finished >= self.planned {
            return String::new();
        }
        estimate(started.elapsed(), self.finished, self.building.len(), self.planned)
    }

    fn bar(&mut self, name: &str) -> &ProgressBar {
        self.running.entry(name.to_owned()).or_insert_with(|| {
            let place = usize::from(self.total.is_some());
            let bar = self.bars.insert_from_back(place, ProgressBar::no_length());
            bar.set_style(style(WAIT));
            bar.set_prefix(text::printable(name));
            bar.enable_steady_tick(Duration::from_millis(200));
            bar
        })
    }

    fn close(&mut self, name: &str) {
        if let Some(bar) = self.running.remove(name) {
            bar.finish_and_clear();
            self.bars.remove(&bar);
        }
    }

    fn line(&self, text: &str) {
        self.bars.suspend(|| tell(&styled(&stderr(), &text::printable(text))));
    }
}

fn tests_line(TestCounts { expected, ended, failed, not_run }: TestCounts) -> String {
    let mut line = format!("test {ended}/{}", expected.max(ended));
    for (count, what) in [(failed, "failed"), (not_run, "not run")] {
        if count > 0 {
            line += &format!(", {count} {what}");
        }
    }
    line
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are valid")
}

/// Goes by the pace so far, and takes each running cell for half done.
fn estimate(elapsed: Duration, finished: usize, running: usize, planned: usize) -> String {
    let done = finished as f64 + running as f64 / 2.0;
    let seconds = (elapsed.as_secs_f64() * (planned as f64 - done) / done).ceil() as u64;
    let minutes = (seconds + 30) / 60;
    match seconds {
        ..90 => format!(", about {seconds} s left"),
        90..5400 => format!(", about {minutes} min left"),
        _ => format!(", about {} h {} min left", minutes / 60, minutes % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_counts_running_cells_as_half_done() {
        let after = |seconds, finished, running, planned| {
            estimate(Duration::from_secs(seconds), finished, running, planned)
        };
        assert_eq!(after(10, 1, 0, 4), ", about 30 s left");
        assert_eq!(after(60, 1, 2, 10), ", about 4 min left");
        assert_eq!(after(600, 10, 0, 110), ", about 1 h 40 min left");
    }
}
