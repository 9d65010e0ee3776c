//! The terminal that bars are drawn on. indicatif panics when one fails, as after a hang-up.

use std::io::Result;

use console::Term;
use indicatif::{MultiProgress, ProgressDrawTarget, TermLike};

/// Bars on standard error, which are hidden unless that is a terminal.
pub(super) fn bars() -> MultiProgress {
    MultiProgress::with_draw_target(match ProgressDrawTarget::stderr() {
        hidden if hidden.is_hidden() => hidden,
        _ => ProgressDrawTarget::term_like_with_hz(Box::new(Screen(Term::buffered_stderr())), 20),
    })
}

/// All but `flush` only fill its buffer.
#[derive(Debug)]
struct Screen(Term);

impl TermLike for Screen {
    fn width(&self) -> u16 {
        self.0.width()
    }

    fn height(&self) -> u16 {
        self.0.height()
    }

    fn move_cursor_up(&self, lines: usize) -> Result<()> {
        self.0.move_cursor_up(lines)
    }

    fn move_cursor_down(&self, lines: usize) -> Result<()> {
        self.0.move_cursor_down(lines)
    }

    fn move_cursor_right(&self, columns: usize) -> Result<()> {
        self.0.move_cursor_right(columns)
    }

    fn move_cursor_left(&self, columns: usize) -> Result<()> {
        self.0.move_cursor_left(columns)
    }

    fn write_line(&self, text: &str) -> Result<()> {
        self.0.write_line(text)
    }

    fn write_str(&self, text: &str) -> Result<()> {
        self.0.write_str(text)
    }

    fn clear_line(&self) -> Result<()> {
        self.0.clear_line()
    }

    fn flush(&self) -> Result<()> {
        self.0.flush().or(Ok(()))
    }
}
