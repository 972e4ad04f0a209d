/// The end of a stream.
pub struct Tail {
    bytes: Vec<u8>,
    kept: usize,
}

impl Tail {
    pub fn new(kept: usize) -> Self {
        Self { bytes: Vec::new(), kept }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(last(bytes, self.kept));
        // Trimming only at twice the size keeps the cost linear.
        if self.bytes.len() > 2 * self.kept {
            self.bytes.drain(..self.bytes.len() - self.kept);
        }
    }

    /// Strips the colours that some programs print even into a pipe.
    pub fn text(&self) -> String {
        let text = String::from_utf8_lossy(last(&self.bytes, self.kept));
        console::strip_ansi_codes(&text).trim().to_owned()
    }
}

fn last(bytes: &[u8], count: usize) -> &[u8] {
    &bytes[bytes.len().saturating_sub(count)..]
}
