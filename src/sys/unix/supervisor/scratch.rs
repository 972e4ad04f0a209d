//! A run's private folder.

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use globset::{GlobBuilder, GlobMatcher};
use walkdir::WalkDir;

use crate::run::{ErrorCode, Failure, FileAction, ScratchFile};
use crate::sys::unix::files::{
    create_new_private_folder, create_private_folders, remove_tree, symlink,
};

/// The folder is removed when this is dropped.
pub struct Scratch<'a>(&'a Path);

impl<'a> Scratch<'a> {
    /// Refuses a folder that exists already, since someone else could read or have filled it.
    pub fn create(folder: &'a Path, files: &[ScratchFile]) -> Result<Self, Failure> {
        let cannot_create = |path: &Path, error| {
            let message = format!("could not create {}: {error}", path.display());
            Failure::new(ErrorCode::ConfigError, message)
        };
        create_new_private_folder(folder).map_err(|error| {
            cannot_create(folder, error).with_hint("set TMPDIR to a folder that can be written to")
        })?;
        let scratch = Self(folder);
        for file in files {
            scratch.write(file).map_err(|error| cannot_create(&folder.join(&file.path), error))?;
        }
        Ok(scratch)
    }

    fn write(&self, file: &ScratchFile) -> io::Result<()> {
        let mut target = self.0.to_owned();
        for part in file.path.components() {
            match part {
                Component::Normal(name) if !target.is_symlink() => target.push(name),
                Component::CurDir => {}
                _ => return Err(io::Error::other("it is outside the scratch folder")),
            }
        }
        if target != self.0 {
            let _ = remove_tree(&target);
        }
        match &file.action {
            FileAction::Text(text) => fs::write(with_parent(&target)?, text),
            FileAction::Base64(data) => {
                let bytes = BASE64_STANDARD.decode(data).map_err(io::Error::other)?;
                fs::write(with_parent(&target)?, bytes)
            }
            FileAction::Link(folder) => {
                create_private_folders(folder)?;
                symlink(std::path::absolute(folder)?, with_parent(&target)?)
            }
            FileAction::Copy { from, globs, max_bytes } if from.is_dir() => {
                copy_folder(from, &target, globs, *max_bytes)
            }
            FileAction::Copy { from, max_bytes, .. } => copy_file(from, &target, *max_bytes),
        }
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        let _ = remove_tree(self.0);
    }
}

fn with_parent(path: &Path) -> io::Result<&Path> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(path)
}

fn copy_file(from: &Path, to: &Path, max_bytes: u64) -> io::Result<()> {
    // Asked before opening, because opening a named pipe would block.
    let fits = from.metadata().is_ok_and(|file| file.is_file() && file.len() <= max_bytes);
    if fits && File::open(from).is_ok() {
        fs::copy(from, with_parent(to)?)?;
    }
    Ok(())
}

fn copy_folder(from: &Path, to: &Path, globs: &[String], max_bytes: u64) -> io::Result<()> {
    let patterns = match globs {
        [] => vec![Pattern::new("**")?],
        globs => globs.iter().map(|glob| Pattern::new(glob)).collect::<io::Result<_>>()?,
    };
    let relative = |path: &Path| path.strip_prefix(from).unwrap_or(path).to_owned();
    fs::create_dir_all(to)?;
    let walk = WalkDir::new(from).min_depth(1).into_iter().filter_entry(|entry| {
        let path = relative(entry.path());
        if entry.file_type().is_dir() {
            patterns.iter().any(|pattern| pattern.may_match_inside(&path))
        } else {
            patterns.iter().any(|pattern| pattern.glob.is_match(&path))
        }
    });
    for file in walk.flatten().filter(|entry| entry.file_type().is_file()) {
        copy_file(file.path(), &to.join(relative(file.path())), max_bytes)?;
    }
    Ok(())
}

/// A glob that knows where it cannot match, since a CLI's folder may hold years of sessions.
struct Pattern {
    glob: GlobMatcher,
    /// The leading parts that hold no wildcard.
    base: PathBuf,
    most_parts: usize,
}

impl Pattern {
    fn new(text: &str) -> io::Result<Self> {
        let glob =
            GlobBuilder::new(text).literal_separator(true).build().map_err(io::Error::other)?;
        Ok(Self {
            glob: glob.compile_matcher(),
            base: text
                .split('/')
                .take_while(|part| !part.contains(['*', '?', '[', '{', '\\']))
                .collect(),
            most_parts: if text.contains("**") { usize::MAX } else { text.split('/').count() },
        })
    }

    fn may_match_inside(&self, folder: &Path) -> bool {
        folder.components().count() < self.most_parts
            && (folder.starts_with(&self.base) || self.base.starts_with(folder))
    }
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use tempfile::TempDir;

    use super::*;

    fn file(path: &str, action: FileAction) -> ScratchFile {
        ScratchFile { path: path.into(), action }
    }

    fn copy(from: PathBuf, globs: &[&str]) -> FileAction {
        let globs = globs.iter().map(ToString::to_string).collect();
        FileAction::Copy { from, globs, max_bytes: 10 }
    }

    fn listing(folder: &Path) -> Vec<String> {
        let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        files.map(|file| file.path().strip_prefix(folder).unwrap().display().to_string()).collect()
    }

    #[test]
    fn is_private_and_ends_with_the_run() {
        let temp = TempDir::new().unwrap();
        let folder = temp.path().join("scratch");
        let files = [
            file("a/b/old", FileAction::Text("old".into())),
            file("a/b", FileAction::Text("new".into())),
            file("image", FileAction::Base64("AP8=".into())),
        ];
        let scratch = Scratch::create(&folder, &files).unwrap();

        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        assert_eq!(fs::read(folder.join("a/b")).unwrap(), b"new");
        assert_eq!(fs::read(folder.join("image")).unwrap(), [0, 255]);
        fs::set_permissions(folder.join("a"), Permissions::from_mode(0o500)).unwrap();
        drop(scratch);
        assert!(!folder.exists());
    }

    #[test]
    fn copies_only_the_small_regular_files_that_match() {
        let temp = TempDir::new().unwrap();
        let (source, folder) = (temp.path().join("source"), temp.path().join("scratch"));
        for path in ["a.json", "b.txt", "deep/c.json", "skills/x/y.md", "logs/z.md"] {
            fs::write(with_parent(&source.join(path)).unwrap(), "small").unwrap();
        }
        fs::write(source.join("large.json"), "more than ten bytes").unwrap();
        symlink("a.json", source.join("link.json")).unwrap();
        symlink("../logs", source.join("skills/linked")).unwrap();
        let files = [
            file("home", copy(source.clone(), &["*.json", "skills/**"])),
            file("one", copy(source.join("link.json"), &[])),
            file("missing", copy(source.join("missing"), &[])),
        ];
        let _scratch = Scratch::create(&folder, &files).unwrap();

        assert_eq!(listing(&folder), ["home/a.json", "home/skills/x/y.md", "one"]);
        assert!(!folder.join("one").is_symlink());
    }

    #[test]
    fn writes_nothing_outside() {
        let temp = TempDir::new().unwrap();
        let folder = temp.path().join("scratch");
        for path in ["../escaped", temp.path().join("escaped").to_str().unwrap()] {
            let files = [file(path, FileAction::Text("x".into()))];
            let failure = Scratch::create(&folder, &files).err().unwrap();
            assert!(failure.message.ends_with("outside the scratch folder"), "{failure}");
            assert_eq!(fs::read_dir(&temp).unwrap().count(), 0);
        }
    }

    #[test]
    fn a_linked_folder_outlives_the_run_and_takes_none_of_its_files() {
        let temp = TempDir::new().unwrap();
        let (kept, folder) = (temp.path().join("kept"), temp.path().join("scratch"));
        let files = [
            file("link", FileAction::Link(kept.clone())),
            file("link/x", FileAction::Text("".into())),
        ];
        assert!(Scratch::create(&folder, &files).is_err());

        let scratch = Scratch::create(&folder, &files[..1]).unwrap();
        fs::write(folder.join("link/chat"), "").unwrap();
        drop(scratch);
        assert_eq!(listing(&kept), ["chat"]);
    }

    #[test]
    fn leaves_a_folder_that_it_did_not_make() {
        let temp = TempDir::new().unwrap();
        assert!(Scratch::create(temp.path(), &[]).is_err());
        assert!(temp.path().exists());
    }
}
