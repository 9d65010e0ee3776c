//! Subjects written to fool each shortcut.
