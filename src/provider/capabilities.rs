//! What a backend can do. No manifest declares it: it follows from what the manifest reads.

use super::Provider;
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
    /// It is only asked not to write, so a read-only run gets a sandbox wherever there is one.
    pub may_write_unasked: bool,
    /// It keeps a session that a later run can go on with.
    pub resumes: bool,
    pub takes_images: bool,
    /// It can be told not to read context files by itself.
    pub skips_context: bool,
}

impl Provider {
    pub fn capabilities(&self) -> Capabilities {
        *self.capabilities.get_or_init(|| self.find_capabilities())
    }

    fn find_capabilities(&self) -> Capabilities {
        let starts_program = self.cli().is_some();
        let edits_files = self.cli().is_some_and(|cli| cli.writes);
        let drops_writers = || self.tools.kept_despite(Tools::read_only()).is_empty();
        Capabilities {
            starts_program,
            uses_tools: starts_program,
            edits_files,
            can_be_read_only: match self.acp() {
                _ if !edits_files => true,
                Some(acp) => acp.holds_read_only,
                None => {
                    self.reads.mentions("read_only")
                        || self.reads.mentions("tools") && drops_writers()
                }
            },
            may_write_unasked: edits_files && self.acp().is_some(),
            resumes: self.reads.uses("session"),
            takes_images: self.reads.uses("images"),
            skips_context: self.reads.mentions("skip_context"),
        }
    }
}
