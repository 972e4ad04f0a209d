//! A command that has its input in an argument leaves stdin to whoever reads it next, such as a
//! shell's loop. Whoever piped something in must not think that the model saw it.

use std::io::{self, IsTerminal};

use super::terminal;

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

/// Neither waits nor takes anything. What is typed ahead at a terminal is for the shell.
fn holds_data() -> bool {
    let mut waiting: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int, and the pointer is to one.
    let asked = unsafe { libc::ioctl(libc::STDIN_FILENO, libc::FIONREAD, &raw mut waiting) };
    asked == 0 && waiting != 0 && !io::stdin().is_terminal()
}
