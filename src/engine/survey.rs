//! Looks at a run's folder. A server's runs come in bursts, and those of one burst share the look.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Instant;

use crate::catalog::Catalog;
use crate::run::{ErrorCode, Failure};
use crate::workspace::{Context, Workdir};

#[derive(Clone)]
pub struct Survey {
    pub workdir: Workdir,
    pub context: Context,
}

/// What a request wants to know.
#[derive(PartialEq)]
pub struct Question {
    /// Absent for relay's own working directory.
    pub folder: Option<PathBuf>,
    pub reads_context: bool,
}

pub struct Surveyor {
    /// Stands in for `allowed_roots` where the settings have none.
    default_root: Option<PathBuf>,
    latest: Mutex<Option<Taken>>,
}

struct Taken {
    began: Instant,
    catalog: Weak<Catalog>,
    question: Question,
    survey: Survey,
}

impl Surveyor {
    pub fn new(default_root: Option<PathBuf>) -> Self {
        Self { default_root, latest: Mutex::default() }
    }

    pub fn allowed_roots<'a>(&'a self, catalog: &'a Catalog) -> &'a [PathBuf] {
        let own = &catalog.settings.allowed_roots;
        if own.is_empty() { self.default_root.as_slice() } else { own }
    }

    /// A survey that began after the request arrived has seen all that the sender had done by then,
    /// so a shared one is never stale.
    pub fn survey(
        &self,
        question: Question,
        catalog: &Arc<Catalog>,
        arrived: Instant,
    ) -> Result<Survey, Failure> {
        let latest = || self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let catalog_id = Arc::downgrade(catalog);
        if let Some(taken) = &*latest()
            && taken.began > arrived
            && taken.catalog.ptr_eq(&catalog_id)
            && taken.question == question
        {
            return Ok(taken.survey.clone());
        }
        let began = Instant::now();
        let survey = self.look(&question, catalog)?;
        *latest() = Some(Taken { began, catalog: catalog_id, question, survey: survey.clone() });
        Ok(survey)
    }

    fn look(&self, question: &Question, catalog: &Catalog) -> Result<Survey, Failure> {
        let (settings, roots) = (&catalog.settings, self.allowed_roots(catalog));
        let workdir = Workdir::open(question.folder.as_deref().unwrap_or(Path::new(".")), roots)?;
        if question.folder.is_none() && workdir.path() == Path::new("/") {
            let message = "`workdir` is required, as relay was started in /";
            return Err(Failure::new(ErrorCode::InvalidArgs, message)
                .with_hint("give the absolute path of the folder to work in"));
        }
        let names = if question.reads_context { &settings.context_files[..] } else { &[] };
        let context = workdir.context(names, settings.limits.input_bytes as u64)?;
        Ok(Survey { workdir, context })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_survey_serves_only_the_same_question_if_that_arrived_before_it() {
        let (folder, surveyor) = (tempfile::tempdir().unwrap(), Surveyor::new(None));
        let catalog = Arc::new(Catalog::bundled());
        let write = |text| std::fs::write(folder.path().join("AGENTS.md"), text).unwrap();
        let read = |reads_context, catalog, arrived| {
            let question = Question { folder: Some(folder.path().into()), reads_context };
            let files = surveyor.survey(question, catalog, arrived).unwrap().context.files;
            files.into_iter().map(|file| file.text).collect::<String>()
        };
        let early = Instant::now();
        write("one");
        assert_eq!(read(true, &catalog, early), "one");
        write("two");
        assert_eq!(read(true, &catalog, early), "one");
        assert_eq!(read(true, &catalog, Instant::now()), "two");
        write("three");
        let reloaded = Arc::new(Catalog::bundled());
        assert_eq!(read(true, &reloaded, early), "three");
        assert_eq!(read(false, &reloaded, early), "");
    }
}
