//! Files such as `AGENTS.md`, which a project keeps for every agent to read.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Workdir, confine};
use crate::job::{ErrorCode, Failure, text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContextFile {
    pub name: String,
    pub path: PathBuf,
    pub text: String,
}

impl Workdir {
    /// For each name, the nearest file with text in it, from this folder up to the git root.
    pub fn context_files(
        &self,
        names: &[String],
        max_bytes: u64,
    ) -> Result<Vec<ContextFile>, Failure> {
        names.iter().filter_map(|name| self.nearest(name, max_bytes).transpose()).collect()
    }

    fn nearest(&self, name: &str, max_bytes: u64) -> Result<Option<ContextFile>, Failure> {
        let folders = self.path.ancestors().take_while(|folder| folder.starts_with(self.root()));
        let paths =
            folders.flat_map(|folder| [folder.join(name), folder.join(name.to_lowercase())]);
        for path in paths.filter(|path| path.is_file()) {
            // A link must not send a file to a model that no request could have named.
            if !confine(&path, &[])?.starts_with(self.root()) {
                confine(&path, &self.allowed_roots)?;
            }
            let text = text::decode(&read(&path, max_bytes)?).replace("\r\n", "\n");
            if !text.trim().is_empty() {
                return Ok(Some(ContextFile { name: name.to_owned(), path, text }));
            }
        }
        Ok(None)
    }
}

fn read(path: &Path, max_bytes: u64) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes))
        .map_err(|error| {
            Failure::new(ErrorCode::ConfigError, format!("cannot read {}: {error}", path.display()))
                .with_hint("make the file readable, or remove it")
        })?;
    if bytes.len() as u64 > max_bytes {
        let message = format!("{} is over the limit of {max_bytes} bytes", path.display());
        return Err(Failure::new(ErrorCode::InputTooLarge, message)
            .with_hint("shorten the file: all of it is sent with every task"));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::fixture::Tree;

    fn texts(workdir: &Workdir) -> Result<Vec<String>, ErrorCode> {
        let files = workdir.context_files(&["AGENTS.md".into(), "ART.md".into()], 16);
        Ok(files.map_err(|failure| failure.code)?.into_iter().map(|file| file.text).collect())
    }

    #[test]
    fn the_nearest_file_with_text_wins_and_the_search_ends_at_the_git_root() {
        let tree = Tree::plain(
            "mkdir -p repo/a/b plain; git init -q repo; echo outer > ART.md
             echo root > repo/AGENTS.md; echo near > repo/a/agents.md; echo > repo/a/b/AGENTS.md",
        );
        assert_eq!(texts(&tree.workdir("repo/a/b")).unwrap(), ["near\n"]);
        assert_eq!(texts(&tree.workdir("repo")).unwrap(), ["root\n"]);
        assert_eq!(texts(&tree.workdir("plain")), Ok(vec![]));
        assert_eq!(texts(&tree.workdir(".")).unwrap(), ["outer\n"]);
    }

    #[test]
    fn a_file_saved_on_windows_reads_as_any_other() {
        let tree = Tree::plain(r"printf '\377\376a\0\r\0\n\0' > AGENTS.md");
        assert_eq!(texts(&tree.workdir(".")).unwrap(), ["a\n"]);
    }

    #[test]
    fn a_long_file_is_refused() {
        let tree = Tree::plain("echo 0123456789abcdef > AGENTS.md");
        assert_eq!(texts(&tree.workdir(".")), Err(ErrorCode::InputTooLarge));
    }

    #[test]
    fn a_link_is_followed_only_within_the_allowed_roots() {
        let tree = Tree::plain("mkdir work; echo far > far; ln -s ../far work/AGENTS.md");
        assert_eq!(texts(&tree.workdir("work")).unwrap(), ["far\n"]);
        let confined = Workdir::open(&tree.join("work"), &[tree.join("work")]).unwrap();
        assert_eq!(texts(&confined), Err(ErrorCode::WorkdirOutsideAllowedRoots));
    }
}
