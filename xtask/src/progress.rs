//! Progress on standard error: bars on a terminal, and plain lines elsewhere.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use kernel_matrix_harness::{Event, Observer};
use kernel_matrix_reports::{Status, text};

const DOWNLOAD: &str = "{spinner} fetching {prefix:32} {bar:24} {bytes}/{total_bytes}";
const WAIT: &str = "{spinner} {prefix} {wide_msg}";

pub(crate) fn observer() -> Observer {
    let display = Mutex::new(Display::default());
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
    planned: usize,
    finished: usize,
}

impl Display {
    fn show(&mut self, event: Event<'_>) {
        match event {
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
            Event::Notice(notice) => self.line(notice),
            Event::Planned(cells) => self.planned += cells,
            Event::Entered { cell, stage } => self.bar(cell).set_message(stage.to_string()),
            Event::Finished(cell) => {
                self.close(&cell.id);
                self.finished += 1;
                if cell.status != Status::Unsupported {
                    self.line(&format!(
                        "[{}/{}] {}",
                        self.finished,
                        self.planned,
                        text::cell_line(cell)
                    ));
                }
            }
        }
    }

    fn bar(&mut self, name: &str) -> &ProgressBar {
        self.running.entry(name.to_owned()).or_insert_with(|| {
            let bar = self.bars.add(ProgressBar::no_length()).with_style(style(WAIT));
            bar.set_prefix(name.to_owned());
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
        self.bars.suspend(|| eprintln!("{text}"));
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are valid")
}
