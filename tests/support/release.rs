//! What a released relay stored, moved into a sandbox. `tests/releases/write` makes the archives.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;

use rusqlite::Connection;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::{RELAY, REPOSITORY, Run, Sandbox};

/// Oldest first.
pub const RELEASES: &[&str] = &["3bbe441"];

/// Where the releases ran.
const OLD_ROOT: &str = "/mnt/release";

/// The files that the releases installed into, under the home.
pub const HOST_FILES: [(&str, &str); 5] = [
    ("claude", ".claude.json"),
    ("codex", ".codex/config.toml"),
    ("gemini", ".gemini/settings.json"),
    ("opencode", ".config/opencode/opencode.json"),
    ("pi", ".pi/agent/extensions/relay.js"),
];

impl Sandbox {
    /// Makes this the machine of someone who has just upgraded from `release`. Only paths change,
    /// and the end of cooldowns, which last a day at most.
    pub fn upgrade_from(&self, release: &str) {
        let archive = format!("{REPOSITORY}/tests/releases/{release}.tar.gz");
        let mut tar = Command::new("tar");
        tar.args(["--no-same-owner", "-xzf", &archive, "-C"]).arg(self.root()).run().success();

        let root = self.root().to_str().unwrap();
        for entry in WalkDir::new(root).into_iter().map(Result::unwrap) {
            if entry.file_type().is_file() {
                relocate_text(entry.path(), root);
            }
        }
        relocate_database(&self.state_dir().join("relay.db"), root);
        self.rename_hashed("trusted", "work/.relay", 32);
        for (_, file) in HOST_FILES {
            self.rename_hashed("installs", &format!("home/{file}"), 16);
        }
        self.link_program(RELAY);
    }

    /// Renames a file of the state folder that is named by the first `bytes` of a path's hash.
    fn rename_hashed(&self, folder: &str, path: &str, bytes: usize) {
        let [old, new] = [Path::new(OLD_ROOT), self.root()].map(|root| {
            let hash = Sha256::digest(root.join(path).to_str().unwrap());
            let name: String = hash[..bytes].iter().map(|byte| format!("{byte:02x}")).collect();
            self.state_dir().join(folder).join(name + ".json")
        });
        fs::rename(old, new).unwrap();
    }
}

fn relocate_text(path: &Path, root: &str) {
    let Ok(text) = fs::read_to_string(path) else { return };
    if text.contains(OLD_ROOT) {
        // An interrupted run ended when its log was last written.
        let modified = path.metadata().unwrap().modified().unwrap();
        let mut file = File::create(path).unwrap();
        file.write_all(text.replace(OLD_ROOT, root).as_bytes()).unwrap();
        file.set_modified(modified).unwrap();
    }
}

fn relocate_database(path: &Path, root: &str) {
    let db = Connection::open(path).unwrap();
    let text_columns = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND c.type = 'TEXT'";
    let mut query = db.prepare(text_columns).unwrap();
    let rows = query.query_map([], |row| row.try_into()).unwrap();
    let columns: Vec<(String, String)> = rows.map(Result::unwrap).collect();
    for (table, column) in columns {
        let update = format!("UPDATE {table} SET {column} = replace({column}, ?, ?)");
        db.execute(&update, [OLD_ROOT, root]).unwrap();
    }
    let age = "unixepoch() * 1000 - (SELECT max(started_ms) FROM runs)";
    db.execute(&format!("UPDATE cooldowns SET until_ms = until_ms + {age}"), []).unwrap();
}
