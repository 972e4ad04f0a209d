/// Longer lines lose their end, which a message could not quote anyway.
const LONGEST_LINE: usize = 4096;

/// Splits a program's stderr into lines, in bounded memory.
#[derive(Default)]
pub struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    /// Each line comes without its colours and the space round it.
    pub fn push(&mut self, bytes: &[u8], mut emit: impl FnMut(&str)) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = LONGEST_LINE - self.unfinished.len();
            self.unfinished.extend_from_slice(&part[..part.len().min(room)]);
            if part.ends_with(b"\n") {
                emit(console::strip_ansi_codes(&String::from_utf8_lossy(&self.unfinished)).trim());
                self.unfinished.clear();
            }
        }
    }
}
