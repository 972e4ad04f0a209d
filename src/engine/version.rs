use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::printed::Printed;
use super::{Engine, blocking};
use crate::run::{Plan, ProcessPlan};
use crate::transport::Control;

/// What each program said, for as long as its file stays the same. Runs that ask at once share
/// one answer.
#[derive(Default)]
pub struct Versions(Mutex<HashMap<ProgramFile, Arc<OnceCell<Option<String>>>>>);

type ProgramFile = (PathBuf, SystemTime);

impl Engine {
    /// The first dotted number that `program` prints when given `args`.
    pub(super) async fn version_of(&self, program: &Path, args: &[String]) -> Option<String> {
        let path = program.to_owned();
        let identify =
            move || Some((path.canonicalize().ok()?, path.metadata().ok()?.modified().ok()?));
        let (file, known) = (blocking(identify).await?, &self.0.versions.0);
        let answer = Arc::clone(known.lock().entry(file.clone()).or_default());
        let version = answer.get_or_init(|| probe(program, args, &self.0.stopping)).await.clone();
        if version.is_none() {
            known.lock().remove(&file);
        }
        version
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
