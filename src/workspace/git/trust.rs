//! Tells the user's filters from those that a run may have written.
//!
//! A filter consists of its setting and the scripts that the setting names. Each part is judged
//! when it is first seen: it is the user's unless it was written while a run could write there.
//! The verdict is kept as an empty file, so that a later write to the same file changes nothing.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{env, fs};

use parking_lot::{Mutex, MutexGuard};

use super::settings::{Setting, Settings};
use super::writes::{WriteLog, Writing, digest};
use crate::run::text::shell_word;
use crate::sys;

/// A larger file is known by its timestamps, as reading it for each command would be slow.
const MAX_SCRIPT_BYTES: u64 = 256 << 10;

/// One run's view of which filters are the user's.
pub struct FilterTrust {
    /// Where verdicts are kept. Without it, they last as long as the run.
    folder: Option<PathBuf>,
    /// Whether nothing but refusals may be written down.
    is_off_record: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    allowed: HashSet<String>,
    /// Once the run has begun to write, nothing more is allowed, whatever the disk says.
    sealed: bool,
    warnings: BTreeSet<String>,
}

/// A setting or a script.
struct Part {
    id: String,
    file: PathBuf,
    /// The files whose times of change say when it came to be.
    sources: BTreeSet<PathBuf>,
}

impl FilterTrust {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, is_off_record: false, state: Mutex::default() }
    }

    /// Saves no verdicts, for a run that is to leave no trace. A later run then knows only what
    /// this one saw planted.
    pub fn off_record(self) -> Self {
        Self { is_off_record: true, ..self }
    }

    /// Returns a warning for each filter that was refused.
    pub fn warnings(&self) -> Vec<String> {
        self.state().warnings.iter().cloned().collect()
    }

    pub(super) fn begin_writing(&self, tree: &Path) -> Option<Writing> {
        self.state().sealed = true;
        if self.is_off_record {
            return None;
        }
        let begun = WriteLog::at(self.folder.as_ref()?).begin(tree);
        begun.inspect_err(|error| tracing::debug!("cannot note that a run writes: {error}")).ok()
    }

    pub(super) fn allows(&self, settings: &Settings, setting: &Setting) -> bool {
        let file = setting.file.canonicalize().unwrap_or_else(|_| setting.file.clone());
        let id = digest(&[sys::os_bytes(&file), &setting.key, &setting.value]);
        let named = named_files(&setting.value, &settings.root);
        let mut parts = [Part { id, file, sources: settings.sources(setting) }]
            .into_iter()
            .chain(named.into_iter().filter_map(|file| script(file, &settings.root)));
        let mut state = self.state();
        let Some(refused) = parts.find(|part| !self.judge(part, &settings.root, &mut state)) else {
            return true;
        };
        let remedy = self.verdict_file(&refused, true).map(|file| {
            let file = file.to_string_lossy();
            format!("; if that is yours, `touch {}`", shell_word(&file))
        });
        state.warnings.insert(format!(
            "relay did not run git's `{}`, as a run may have written {}. Your own git will run it{}",
            String::from_utf8_lossy(&setting.key),
            refused.file.display(),
            remedy.unwrap_or_default()
        ));
        false
    }

    fn judge(&self, part: &Part, root: &Path, state: &mut State) -> bool {
        if state.allowed.contains(&part.id) {
            return true;
        }
        let is_kept = |verdict| self.verdict_file(part, verdict).is_some_and(|file| file.exists());
        let kept = [true, false].into_iter().find(|verdict| is_kept(*verdict));
        let is_users = kept.unwrap_or_else(|| self.judge_afresh(part, root, state.sealed));
        is_users && !state.sealed && state.allowed.insert(part.id.clone())
    }

    fn judge_afresh(&self, part: &Part, root: &Path, sealed: bool) -> bool {
        let log = self.folder.as_deref().map(WriteLog::at);
        let is_planted = (sealed && self.is_off_record)
            || log.is_some_and(|log| log.covers_any(&part.sources, root));
        let is_worth_keeping = is_planted || !(sealed || self.is_off_record);
        if is_worth_keeping
            && let Some(file) = self.verdict_file(part, !is_planted)
            && let Err(error) = sys::append_private(&file)
        {
            tracing::debug!("cannot write {}: {error}", file.display());
        }
        !is_planted
    }

    fn verdict_file(&self, part: &Part, is_users: bool) -> Option<PathBuf> {
        let verdict = if is_users { "allowed" } else { "refused" };
        Some(self.folder.as_ref()?.join(format!("{}.{verdict}", part.id)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

/// Returns `None` for what cannot be a program of the filter's, such as a log that it keeps
/// elsewhere.
fn script(named: PathBuf, root: &Path) -> Option<Part> {
    let found = named.metadata().ok().filter(|found| found.is_file() && found.len() > 0)?;
    let file = named.canonicalize().ok()?;
    if !sys::Mode::of(&found).is_executable_by_anyone() && !named.starts_with(root) {
        return None;
    }
    let content = (found.len() <= MAX_SCRIPT_BYTES).then(|| fs::read(&file).ok()).flatten();
    let stamp = || {
        let time = sys::status_changed(&found).duration_since(UNIX_EPOCH).unwrap_or_default();
        format!("{} {} {}", sys::file_id(&found), time.as_secs(), time.subsec_nanos()).into_bytes()
    };
    let id = digest(&[sys::os_bytes(&file), &content.unwrap_or_else(stamp)]);
    Some(Part { id, sources: [named, file.clone()].into(), file })
}

/// Lists every path that a word of the shell command may stand for when it runs in `root`.
fn named_files(command: &[u8], root: &Path) -> BTreeSet<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let mut files = BTreeSet::new();
    for word in words(command) {
        files.insert(root.join(&word));
        if sys::os_bytes(&word).contains(&b'/') {
            // The start may be a variable or a command that stands for one of these folders.
            let bases = [root.to_owned(), root.join(".git")].into_iter().chain(env::home_dir());
            let rest: PathBuf = word.iter().skip(1).collect();
            files.extend(bases.map(|base| base.join(&rest)));
        } else {
            files.extend(env::split_paths(&search_path).map(|dir| root.join(dir).join(&word)));
        }
    }
    files
}

/// Lists the command's words, both with and without regard to quotes, but for where its output
/// goes.
fn words(command: &[u8]) -> BTreeSet<PathBuf> {
    let mut words = BTreeSet::new();
    for (place, part) in command.split(|&byte| byte == b'>').enumerate() {
        let is_redirected = usize::from(place > 0);
        let pieces = part.split(|byte| b" \t\n'\"`;&|()<={}".contains(byte));
        let pieces = pieces.filter(|piece| !piece.is_empty()).skip(is_redirected);
        let quoted: Vec<_> = shlex::bytes::Shlex::new(part).skip(is_redirected).collect();
        let all = pieces.chain(quoted.iter().map(Vec::as_slice));
        words.extend(all.map(|word| PathBuf::from(sys::os_str(word))));
    }
    words
}
