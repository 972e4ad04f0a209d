//! Keeps a login file the same inside and outside a folder whose changes are thrown away.
//!
//! A file that is mounted alone cannot be replaced by a rename, which is how some CLIs save it. So
//! the supervisor opens the folder as the program sees it, and copies each change across. That goes
//! both ways, since a refresh by any run makes the old token useless to all the others.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::unistd::Pid;
use serde_json::Value;

use super::guard::refuse;
use crate::run::Login;
use crate::sys::unix::process_table::{OPEN_FILES, seen_by};
use crate::sys::{file_id, write_atomically};

const MAX_BYTES: u64 = 1 << 20;

pub struct KeptLogin<'a> {
    spec: &'a Login,
    /// What both sides last had.
    agreed: Vec<u8>,
    /// The program's own folder, unless that is the real one. It stays readable after the program.
    inside: Option<File>,
}

impl<'a> KeptLogin<'a> {
    /// Returns `None` if there is no login to refresh.
    pub fn new(spec: &'a Login) -> Option<Self> {
        Some(Self { spec, agreed: read(&spec.real)?, inside: None })
    }

    /// The error is a warning.
    pub fn follow(&mut self, program: Pid) -> Result<(), String> {
        let Some(real) = self.spec.path.parent() else { return Ok(()) };
        let open = || {
            let inside = File::open(seen_by(program, real))?;
            let is_real = file_id(&inside.metadata()?) == file_id(&real.metadata()?);
            Ok((!is_real).then_some(inside))
        };
        self.inside = open().map_err(|error| self.not_kept(error))?;
        Ok(())
    }

    /// The error is a warning.
    pub fn synchronise(&mut self) -> Result<(), String> {
        match self.inside_path() {
            Some(inside) => self.copy_across(&inside),
            None => self.check_in_place(),
        }
        .map_err(|error| self.not_kept(error))
    }

    fn copy_across(&mut self, inside_path: &Path) -> io::Result<()> {
        let (inside, outside) = (self.changed(inside_path), self.changed(&self.spec.real));
        match (inside, outside) {
            (inside, Some(outside)) => {
                if inside.as_ref() != Some(&outside) {
                    write(inside_path, &outside)?;
                }
                self.agreed = outside;
            }
            // The user may have logged out meanwhile.
            (Some(inside), None) if self.spec.real.exists() => {
                if !self.is_refresh(&inside) {
                    return Err(io::Error::other("more than its tokens changed"));
                }
                write(&self.spec.real, &inside)?;
                self.agreed = inside;
            }
            _ => {}
        }
        Ok(())
    }

    /// The program writes the real file, so a change that is no refresh has to be taken back.
    fn check_in_place(&mut self) -> io::Result<()> {
        let path = &self.spec.real;
        match self.changed(path) {
            Some(content) if self.is_refresh(&content) => self.agreed = content,
            None if !path.is_symlink() => {}
            _ => {
                let moved = refuse(path)?;
                write(path, &self.agreed)?;
                return Err(io::Error::other(moved));
            }
        }
        Ok(())
    }

    fn inside_path(&self) -> Option<PathBuf> {
        let folder = Path::new(OPEN_FILES).join(self.inside.as_ref()?.as_raw_fd().to_string());
        Some(folder.join(self.spec.path.file_name()?))
    }

    /// Returns what the file holds if that is new, and is not still being written.
    fn changed(&self, path: &Path) -> Option<Vec<u8>> {
        let content = read(path).filter(|it| *it != self.agreed && !it.is_empty())?;
        (json(&content).is_some() || json(&self.agreed).is_none()).then_some(content)
    }

    fn is_refresh(&self, content: &[u8]) -> bool {
        let [old, new] = [&self.agreed[..], content].map(|it| json(it).unwrap_or_default());
        let mut fields = old.as_object().into_iter().flatten();
        let drops_one = fields.any(|(name, value)| !value.is_null() && new.get(name).is_none());
        !drops_one && keeps_fields(&old, &new, &self.spec.fixed_fields)
    }

    fn not_kept(&self, error: io::Error) -> String {
        format!("a change to the login {} was not kept: {error}", self.spec.path.display())
    }
}

fn keeps_fields(old: &Value, new: &Value, fixed: &[String]) -> bool {
    match new {
        Value::Object(fields) => fields.iter().all(|(name, value)| {
            if fixed.contains(name) {
                old[name] == *value
            } else {
                keeps_fields(&old[name], value, fixed)
            }
        }),
        Value::Array(items) => {
            items.iter().enumerate().all(|(index, item)| keeps_fields(&old[index], item, fixed))
        }
        _ => true,
    }
}

fn json(content: &[u8]) -> Option<Value> {
    serde_json::from_slice(content.strip_prefix(b"\xef\xbb\xbf").unwrap_or(content)).ok()
}

/// A link could name a hidden file, and a named pipe would block.
fn read(path: &Path) -> Option<Vec<u8>> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    file.metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_BYTES)?;
    let mut content = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut content).ok()?;
    Some(content)
}

fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    write_atomically(path, |file| file.write_all(content))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_refresh_changes_no_fixed_field_and_adds_none() {
        let old = json!({ "a": { "type": "oauth", "access": "1" }, "b": [{ "key": "k" }] });
        for (new, is_refresh) in [
            (json!({ "a": { "type": "oauth", "access": "2", "expires": 3 } }), true),
            (json!({ "b": [{ "key": "k" }] }), true),
            (json!({ "b": [{ "key": "!command" }] }), false),
            (json!({ "a": { "type": "other", "access": "1" } }), false),
            (json!({ "c": { "type": "oauth" } }), false),
        ] {
            let fixed = ["type", "key"].map(String::from);
            assert_eq!(keeps_fields(&old, &new, &fixed), is_refresh, "{new}");
        }
    }
}
