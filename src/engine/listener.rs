use super::Observer;
use crate::provider::{Decoded, Decoder};
use crate::run::{Ending, Event, Failure, Flow, MaskedStream, Secrets};
use crate::store::RunRecord;
use crate::transport::Sink;

/// Takes a backend's output, hides the secrets in it, and passes it to the log and the decoder.
pub struct Listener<'a> {
    decoder: Decoder<'a>,
    record: Option<&'a mut RunRecord>,
    secrets: &'a Secrets,
    stdout: MaskedStream,
    stderr: MaskedStream,
    announcer: Announcer<'a>,
}

/// A secret that the model spells out token by token is whole only once it is decoded.
struct Announcer<'a> {
    observer: &'a Observer<'a>,
    text: MaskedStream,
    reasoning: MaskedStream,
}

impl<'a> Listener<'a> {
    pub fn new(
        decoder: Decoder<'a>,
        record: Option<&'a mut RunRecord>,
        secrets: &'a Secrets,
        observer: &'a Observer<'a>,
    ) -> Self {
        let announcer = Announcer { observer, text: secrets.stream(), reasoning: secrets.stream() };
        Self {
            decoder,
            record,
            secrets,
            stdout: secrets.stream(),
            stderr: secrets.stream(),
            announcer,
        }
    }

    pub fn finish(mut self, ending: &Ending, files_changed: bool) -> Decoded {
        let (stdout, stderr) = (self.stdout.finish(), self.stderr.finish());
        self.pass_stdout(&stdout);
        self.pass_stderr(&stderr);
        let mut decoded = self.decoder.finish(ending, files_changed);
        if let Some(record) = self.record {
            if let Some(session) = &decoded.session {
                record.session(&self.secrets.mask(session));
            }
            record.end_attempt(ending);
        }
        decoded.events.drain(..).for_each(|event| self.announcer.announce(event));
        self.announcer.finish();
        decoded
    }

    fn pass_stdout(&mut self, bytes: &[u8]) -> Flow {
        let flow = self.decoder.stdout(bytes);
        if let Some(record) = self.record.as_mut().filter(|_| !bytes.is_empty()) {
            record.stdout(bytes);
            if let Some(session) = self.decoder.session() {
                record.session(&self.secrets.mask(session));
            }
        }
        self.decoder.events().for_each(|event| self.announcer.announce(event));
        flow
    }

    fn pass_stderr(&mut self, bytes: &[u8]) -> Flow {
        if let Some(record) = self.record.as_mut().filter(|_| !bytes.is_empty()) {
            record.stderr(bytes);
        }
        self.decoder.stderr(bytes)
    }
}

impl Sink for Listener<'_> {
    fn status(&mut self, status: u16) {
        self.record.iter_mut().for_each(|record| record.http_status(status));
        self.decoder.status(status);
    }

    fn stdout(&mut self, bytes: &[u8]) -> Flow {
        let masked = self.stdout.push(bytes);
        self.pass_stdout(&masked)
    }

    fn stderr(&mut self, bytes: &[u8]) -> Flow {
        let masked = self.stderr.push(bytes);
        self.pass_stderr(&masked)
    }

    fn diagnose(&self, status: u16, body: &[u8]) -> Option<Failure> {
        self.decoder.diagnose(status, body)
    }

    fn leftovers(&mut self, names: &[String]) {
        self.decoder.leftovers(names);
    }
}

impl Announcer<'_> {
    fn announce(&mut self, event: Event) {
        match event {
            Event::Text { text } => {
                let held = self.reasoning.finish();
                self.say(&held, |text| Event::Reasoning { text });
                let masked = self.text.push(text.as_bytes());
                self.say(&masked, |text| Event::Text { text });
            }
            Event::Reasoning { text } => {
                let masked = self.reasoning.push(text.as_bytes());
                self.say(&masked, |text| Event::Reasoning { text });
            }
            // These can come between two halves of a secret.
            Event::Usage { .. } | Event::Model { .. } => (self.observer)(event),
            other => {
                self.finish();
                (self.observer)(other);
            }
        }
    }

    fn finish(&mut self) {
        let (reasoning, text) = (self.reasoning.finish(), self.text.finish());
        self.say(&reasoning, |text| Event::Reasoning { text });
        self.say(&text, |text| Event::Text { text });
    }

    fn say(&self, bytes: &[u8], event: fn(String) -> Event) {
        if !bytes.is_empty() {
            (self.observer)(event(String::from_utf8_lossy(bytes).into_owned()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn reasoning_that_ends_like_the_start_of_a_secret_is_whole_before_the_answer() {
        let (secrets, heard) = (Secrets::new(["sk-12345678".to_owned()]), Mutex::new(Vec::new()));
        let observer = |event| heard.lock().unwrap().push(event);
        let mut announcer =
            Announcer { observer: &observer, text: secrets.stream(), reasoning: secrets.stream() };
        let events = [Event::Reasoning { text: "s".into() }, Event::Text { text: "A".into() }];
        events.iter().for_each(|event| announcer.announce(event.clone()));
        announcer.finish();
        assert_eq!(*heard.lock().unwrap(), events);
    }
}
