//! What a worker is asked to do, and what it answers.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::catalog::{NamedServer, Portable};
use crate::engine::spec::RunSpec;
use crate::run::{Bytes, Call, Outcome, Request};
use crate::transport::Limits;
use crate::workspace::RawPath;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub run: Uuid,
    /// This is the same for a run and for those that resume it.
    pub first_run: Uuid,
    pub catalog: Portable,
    pub tree: Tree,
    pub task: Task,
}

/// What the files that follow are.
#[derive(Default, Serialize, Deserialize)]
pub struct Tree {
    /// Where the user has them, which is what the task's text may name.
    pub origin: RawPath,
    /// The path from there to the folder to work in.
    pub prefix: RawPath,
    /// The ignore rules that git keeps outside the tree.
    pub ignore_rules: Bytes,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Run(Box<RunSpec>),
    /// Only the request's check, on a tree with changes merged into it.
    Check {
        request: Box<Request>,
        limits: Limits,
    },
}

/// The outcome, with what its JSON leaves out.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub outcome: Outcome,
    #[serde(default)]
    pub calls: Vec<Call>,
    pub asked_model: Option<String>,
    pub was_streamed: bool,
    pub is_unexpected: bool,
    /// New files that the agent may have had git ignore, and that the check saw all the same.
    pub hidden: Vec<RawPath>,
}

impl Task {
    pub fn request(&self) -> &Request {
        match self {
            Self::Run(spec) => &spec.request,
            Self::Check { request, .. } => request,
        }
    }

    pub fn servers(&self) -> &[NamedServer] {
        match self {
            Self::Run(spec) => &spec.servers,
            Self::Check { .. } => &[],
        }
    }

    pub fn request_mut(&mut self) -> &mut Request {
        match self {
            Self::Run(spec) => &mut spec.request,
            Self::Check { request, .. } => request,
        }
    }
}
