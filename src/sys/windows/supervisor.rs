//! There is no supervisor yet, so no program is started: its children could outlive the run.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;

use super::pipe::{Pipes, Streams};
use super::unsupported;
use crate::run::{ProcessPlan, Tools};
use crate::sys::supervisor::{ExitReport, ProgramSpec};

pub(super) fn no_supervisor<T>() -> io::Result<T> {
    unsupported("start and supervise programs")
}

pub fn check_supported() -> io::Result<()> {
    no_supervisor()
}

pub fn supervise() -> io::Result<()> {
    no_supervisor()
}

// These only prepare for a launch, which is refused.

pub fn keep_warm() {}

pub fn warm_up(_tools: Tools) {}

pub fn add_variables(_variables: BTreeMap<String, String>) {}

pub fn through_gate(plan: ProcessPlan) -> ProcessPlan {
    plan
}

pub struct Handle(Infallible);

impl Handle {
    pub async fn launch(
        _spec: &ProgramSpec<'_>,
        _tools: Option<Tools>,
    ) -> io::Result<(Self, Pipes)> {
        no_supervisor()
    }

    pub async fn launch_server(_spec: &ProgramSpec<'_>, _streams: Streams) -> io::Result<Self> {
        no_supervisor()
    }

    pub async fn stop(&mut self) {
        match self.0 {}
    }

    pub async fn report(&mut self) -> Option<ExitReport> {
        match self.0 {}
    }

    pub fn release(self, _report: &ExitReport) {
        match self.0 {}
    }

    pub async fn take_over(self, _spec: &ProgramSpec<'_>) {
        match self.0 {}
    }
}

pub struct Enclosing(Infallible);

impl Enclosing {
    pub fn all() -> Vec<Self> {
        Vec::new()
    }

    pub fn environment(&self) -> Option<Vec<String>> {
        match self.0 {}
    }
}
