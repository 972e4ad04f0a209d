//! Files such as `AGENTS.md`, which a project keeps for every agent to read.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Workdir, confine, stray_link};
use crate::run::{ErrorCode, Failure, text};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextFile {
    pub name: String,
    pub path: PathBuf,
    pub text: String,
}

/// The context files of one folder.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub files: Vec<ContextFile>,
    pub skipped: Vec<Skipped>,
}

/// A context file that is a stray link.
#[derive(Clone, Debug)]
pub struct Skipped {
    pub name: String,
    pub warning: String,
}

impl Workdir {
    /// Reads, for each name, the nearest file with text in it, from this folder up to the git root.
    pub fn context(&self, names: &[String], max_bytes: u64) -> Result<Context, Failure> {
        let mut context = Context::default();
        for name in names {
            let mut nearest = None;
            // The search goes on to the root, since some CLIs read every file on the way.
            for path in self.candidates(name) {
                match stray_link(&path, self.root()) {
                    // Only the user's settings can give such a name, so the file is theirs to choose.
                    Some(_) if leads_outside(name.as_ref()) => {
                        _ = confine(&path, &self.allowed_roots)?
                    }
                    Some(why) => {
                        let warning = format!("{} is skipped, as it {why}", path.display());
                        context.skipped.push(Skipped { name: name.clone(), warning });
                        continue;
                    }
                    None => {}
                }
                if nearest.is_none() {
                    let text = text::decode(&read(&path, max_bytes)?).replace("\r\n", "\n");
                    let has_text = !text.trim().is_empty();
                    nearest = has_text.then(|| ContextFile { name: name.clone(), path, text });
                }
            }
            context.files.extend(nearest);
        }
        Ok(context)
    }

    /// Lists the places for a file, nearest first.
    fn candidates(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let folders = self.path.ancestors().take_while(|folder| folder.starts_with(self.root()));
        folders
            .flat_map(move |folder| [folder.join(name), folder.join(name.to_lowercase())])
            .filter(|path| path.is_file())
    }
}

/// Whether the path, as it is written, may lead out of the folder that it starts at.
pub fn leads_outside(name: &Path) -> bool {
    name.components().any(|it| matches!(it, Component::RootDir | Component::ParentDir))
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
        let context = workdir.context(&["AGENTS.md".into(), "ART.md".into()], 16);
        Ok(context
            .map_err(|failure| failure.code)?
            .files
            .into_iter()
            .map(|file| file.text)
            .collect())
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
    fn a_link_out_of_the_project_gives_way_to_the_next_file() {
        let tree = Tree::plain(
            "echo far > far.md; git init -q work; mkdir work/sub; echo root > work/AGENTS.md
             ln -s ../../far.md work/sub/AGENTS.md",
        );
        let context = tree.workdir("work/sub").context(&["AGENTS.md".into()], 16).unwrap();
        assert_eq!(context.files[0].text, "root\n");
        assert!(context.skipped[0].warning.contains("sub/AGENTS.md is skipped"), "{context:?}");
    }

    #[test]
    fn the_settings_can_name_any_file_within_the_allowed_roots() {
        let tree = Tree::plain("mkdir work; echo far > far");
        let confined = Workdir::open(&tree.join("work"), &[tree.join("work")]).unwrap();
        for name in ["../far".to_owned(), tree.join("far").display().to_string()] {
            let names = [name];
            assert_eq!(tree.workdir("work").context(&names, 16).unwrap().files[0].text, "far\n");
            let refusal = confined.context(&names, 16).unwrap_err();
            assert_eq!(refusal.code, ErrorCode::WorkdirOutsideAllowedRoots);
        }
    }
}
