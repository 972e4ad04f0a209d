use std::fs;
use std::io::{self, Write};
use std::path::Path;

use uuid::Uuid;

use crate::store::folder::create_parent;
use crate::sys;

pub const TOKEN_VARIABLE: &str = "RELAY_TOKEN";

/// The token in `file`, which is made on first use and readable only by its owner.
pub fn kept_token(file: &Path) -> io::Result<String> {
    if !file.exists() {
        create_parent(file)?;
        // Another server may be starting at this moment.
        sys::create_atomically(file, |new| writeln!(new, "relay-{}", Uuid::new_v4().simple()))?;
    }
    let token = fs::read_to_string(file)?.trim().to_owned();
    if token.is_empty() || !sys::Mode::of(&fs::metadata(file)?).is_private() {
        return Err(io::Error::other(
            "it is empty, or others can read it; delete it to get a new token",
        ));
    }
    Ok(token)
}
