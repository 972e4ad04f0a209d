//! A command that has its input in an argument leaves stdin to whoever reads it next, such as a
//! shell's loop. Whoever piped something in must not think that the model saw it.

use std::io::{self, IsTerminal};

use super::terminal;
use crate::sys;

/// Warns once if stdin holds data: at the start, or else at the end, since its writer may be slow.
pub struct UnreadStdin {
    hint: Option<&'static str>,
}

impl UnreadStdin {
    pub fn watch(hint: &'static str) -> Self {
        let mut watch = Self { hint: Some(hint) };
        watch.check();
        watch
    }

    fn check(&mut self) {
        if let Some(hint) = self.hint.take_if(|_| holds_data()) {
            terminal::warn(&format!("stdin holds data, which was not read; {hint}"));
        }
    }
}

impl Drop for UnreadStdin {
    fn drop(&mut self) {
        self.check();
    }
}

/// What is typed ahead at a terminal is for the shell.
fn holds_data() -> bool {
    sys::stdin_has_data() && !io::stdin().is_terminal()
}
