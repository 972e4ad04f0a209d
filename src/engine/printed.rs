//! What a program prints when it is asked about itself rather than given a task.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use crate::run::{Ending, Failure, Flow, Plan};
use crate::transport::{Backend, Control, Limits, Native, Sink};

const TIMEOUT: Duration = Duration::from_secs(30);
const MOST_READ: usize = 1 << 20;

static VERSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[0-9]+(\.[0-9]+)+").expect("a valid pattern"));

#[derive(Default)]
pub struct Printed {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Printed {
    pub async fn by(plan: &Plan, cancel: &Control) -> Result<(Self, Ending), Failure> {
        let (limits, mut printed) =
            (Limits { wall: Some(TIMEOUT), idle: TIMEOUT }, Self::default());
        let ending = Native.run(plan, limits, cancel, &mut printed).await?;
        Ok((printed, ending))
    }

    /// The first dotted number.
    pub fn version(&self) -> Option<String> {
        let find =
            |bytes: &[u8]| Some(VERSION.find(&String::from_utf8_lossy(bytes))?.as_str().to_owned());
        find(&self.stdout).or_else(|| find(&self.stderr))
    }
}

fn keep(kept: &mut Vec<u8>, bytes: &[u8]) -> Flow {
    kept.extend_from_slice(bytes);
    if kept.len() > MOST_READ { Flow::Abort } else { Flow::Continue }
}

impl Sink for Printed {
    fn status(&mut self, _: u16) {}

    fn stdout(&mut self, bytes: &[u8]) -> Flow {
        keep(&mut self.stdout, bytes)
    }

    fn stderr(&mut self, bytes: &[u8]) -> Flow {
        keep(&mut self.stderr, bytes)
    }
}
