use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;
use uuid::Uuid;

use crate::store::folder::create_parent;

pub const TOKEN_VARIABLE: &str = "RELAY_TOKEN";

/// The token in `file`, which is made on first use and readable only by its owner.
pub fn kept_token(file: &Path) -> io::Result<String> {
    if !file.exists() {
        create_parent(file)?;
        // Whole or not at all, since another server may be starting at this moment.
        let mut draft = NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        writeln!(draft, "relay-{}", Uuid::new_v4().simple())?;
        if let Err(lost) = draft.persist_noclobber(file)
            && lost.error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(lost.error);
        }
    }
    let token = fs::read_to_string(file)?.trim().to_owned();
    if token.is_empty() || fs::metadata(file)?.permissions().mode() & 0o077 != 0 {
        return Err(io::Error::other(
            "it is empty, or others can read it; delete it to get a new token",
        ));
    }
    Ok(token)
}
