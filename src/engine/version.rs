use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use crate::transport::Control;

use super::Engine;
use super::printed::Printed;
use crate::run::{Plan, ProcessPlan};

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

async fn probe(program: &Path, args: &[String], cancel: &Control) -> Option<String> {
    let plan = Plan::Cli(ProcessPlan {
        program: program.to_str()?.to_owned(),
        args: args.to_vec(),
        workdir: "/".into(),
        ..ProcessPlan::default()
    });
    Printed::by(&plan, cancel).await.ok()?.0.version()
}
