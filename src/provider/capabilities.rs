//! What a backend can do. No manifest declares it: it follows from what the manifest reads.

use super::Provider;
use super::plan::Launch;
use crate::run::Tools;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// relay starts it on this machine, so it has a path, a version, an exit code and a scratch folder.
    pub starts_program: bool,
    /// It works in the run's folder with tools of its own.
    pub uses_tools: bool,
    pub edits_files: bool,
    /// It can be kept from editing.
    pub can_be_read_only: bool,
    /// It keeps a session that a later run can go on with.
    pub resumes: bool,
    pub takes_images: bool,
    /// It can be told not to read context files by itself.
    pub skips_context: bool,
}

impl Provider {
    pub fn capabilities(&self) -> Capabilities {
        let (starts_program, edits_files) = match &self.launch {
            Launch::Cli(cli) => (true, cli.writes),
            Launch::Http(_) => (false, false),
        };
        let drops_writers = || self.tools.kept_despite(Tools::read_only()).is_empty();
        Capabilities {
            starts_program,
            uses_tools: starts_program,
            edits_files,
            can_be_read_only: !edits_files
                || self.reads.mentions("read_only")
                || self.reads.mentions("tools") && drops_writers(),
            resumes: self.reads.uses("session"),
            takes_images: self.reads.uses("images"),
            skips_context: self.reads.mentions("skip_context"),
        }
    }
}
