use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use regex::Regex;
use tokio_util::sync::CancellationToken;

use super::Engine;
use crate::job::{Flow, Plan, ProcessPlan};
use crate::transport::{self, Limits, Sink};

const PATIENCE: Duration = Duration::from_secs(20);
const MOST_READ: usize = 16 << 10;

static VERSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[0-9]+(\.[0-9]+)+").expect("a valid pattern"));

/// What each program said, for as long as its file stays the same.
#[derive(Default)]
pub struct Versions(Mutex<HashMap<(PathBuf, SystemTime), String>>);

impl Engine {
    /// The first dotted number that `program` prints when given `args`.
    pub async fn version_of(&self, program: &Path, args: &[String]) -> Option<String> {
        let key = (program.canonicalize().ok()?, program.metadata().ok()?.modified().ok()?);
        let known = || self.versions.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(version) = known().get(&key) {
            return Some(version.clone());
        }
        let version = probe(program, args, &self.stopping).await?;
        known().insert(key, version.clone());
        Some(version)
    }
}

async fn probe(program: &Path, args: &[String], cancel: &CancellationToken) -> Option<String> {
    let plan = Plan::Cli(ProcessPlan {
        program: program.to_str()?.to_owned(),
        args: args.to_vec(),
        workdir: "/".into(),
        ..ProcessPlan::default()
    });
    let mut printed = Printed::default();
    transport::run(&plan, Limits { wall: Some(PATIENCE), idle: PATIENCE }, cancel, &mut printed)
        .await
        .ok()?;
    let find =
        |bytes: &[u8]| Some(VERSION.find(&String::from_utf8_lossy(bytes))?.as_str().to_owned());
    find(&printed.stdout).or_else(|| find(&printed.stderr))
}

#[derive(Default)]
struct Printed {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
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
