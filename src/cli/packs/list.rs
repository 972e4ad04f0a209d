//! `relay packs`

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use strum::Display;

use super::{Packs, unknown};
use crate::cli::format::UNKNOWN;
use crate::cli::{Exit, Global, terminal};
use crate::config::{Environment, Layers, Lock, Owner, Pack};
use crate::diagnostic::suggest;

#[derive(Args)]
#[command(after_help = "Example:\n  relay packs\n  relay packs relay-pack")]
pub struct List {
    /// Show what this pack starts, calls and replaces
    name: Option<String>,
    /// Print JSON
    #[arg(long, conflicts_with = "name")]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    pack: Pack,
    owner: Owner,
    state: State,
    folder: String,
    lock_file: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum State {
    Active,
    /// The project is not trusted.
    Untrusted,
    /// It has not been fetched.
    Missing,
    /// The project pins the same repository.
    Replaced,
}

impl List {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let environment = Environment::load(&mut Vec::new());
        let layers = Layers::discover(&environment, global.config_dir.as_deref());
        let (mut rows, mut is_readable) = (Vec::new(), true);
        for lock in Owner::ALL.into_iter().filter_map(|owner| layers.lock(owner)) {
            match lock.read() {
                Ok(packs) => rows.extend(packs.into_iter().map(|it| Row::of(it, &lock, &layers))),
                Err(problem) => {
                    terminal::report_diagnostic(&problem);
                    is_readable = false;
                }
            }
        }
        if let Some(name) = &self.name {
            let row = rows.iter().rfind(|row| row.pack.name.eq_ignore_ascii_case(name));
            let names = rows.iter().map(|row| &row.pack.name);
            let row = row.ok_or_else(|| unknown(name, suggest(name, names)))?;
            let packs = Packs::new(row.owner, layers, environment)?;
            let command = row.owner.fetch_command();
            anyhow::ensure!(
                packs.lock.is_installed(&row.pack),
                "run `{command}` to fetch it first"
            );
            packs.show(&row.pack, &packs.lock.read()?, &[])?;
        } else if self.json {
            terminal::print_json(&rows)?;
        } else if rows.is_empty() && is_readable {
            terminal::note("There is no pack. `relay add GIT_URL` installs one.");
        } else if !rows.is_empty() {
            let heading = ["PACK", "OWNER", "STATE", "REF", "COMMIT", "URL"];
            terminal::print_table(heading, rows.iter().map(Row::cells))?;
            for row in
                rows.iter().filter(|row| matches!(row.state, State::Missing | State::Untrusted))
            {
                let (name, command) = (&row.pack.name, row.owner.fetch_command());
                terminal::warn(&format!("pack `{name}` is not loaded until you run `{command}`"));
            }
        }
        Ok(Exit::success_if(is_readable))
    }
}

impl Row {
    fn of(pack: Pack, lock: &Lock, layers: &Layers) -> Self {
        let folder = lock.folder_of(&pack);
        let is_loaded = layers.iter().any(|layer| layer.root == folder);
        let state = match lock.owner {
            Owner::Project if !is_loaded => State::Untrusted,
            Owner::User if !is_loaded => State::Replaced,
            _ if lock.is_installed(&pack) => State::Active,
            _ => State::Missing,
        };
        let [folder, lock_file] = [folder, lock.path()].map(|it: PathBuf| it.display().to_string());
        Self { pack, owner: lock.owner, state, folder, lock_file }
    }

    fn cells(&self) -> [String; 6] {
        let Self { pack, owner, state, .. } = self;
        [
            pack.name.clone(),
            owner.to_string(),
            state.to_string(),
            pack.reference.clone().unwrap_or_else(|| UNKNOWN.to_owned()),
            pack.short_commit().to_owned(),
            pack.url.clone(),
        ]
    }
}
