use std::fs;
use std::io;
use std::sync::Arc;

use anyhow::Context;
use clap::Args;

use super::confirm::confirm;
use super::packs::Packs;
use super::{Exit, terminal};
use crate::config::{Environment, Layer, LayerKind, Layers, Lock, Owner, Settings, Trust};
use crate::diagnostic::Source;
use crate::pack;
use crate::store::StateFolder;

#[derive(Args)]
#[command(after_help = "Example:\n  relay trust")]
pub struct TrustProject {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Withdraw trust
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

impl TrustProject {
    pub fn execute(self) -> anyhow::Result<Exit> {
        let environment = Environment::load(&mut Vec::new());
        let layers = Layers::discover(&environment, None);
        let project = layers.project().cloned().or_else(|| beside_agents(&layers, &environment));
        let project = &project.context(
            "there is no .relay folder, agent or skill here, or above here in this repository; \
             `relay new provider NAME --project` starts one",
        )?;
        let trust = Trust::new(project, &StateFolder::from_env()?);
        let root = project.root.display();
        let unwritable = || format!("cannot write {}", trust.record().display());
        if self.revoke {
            let state = if trust.revoke().with_context(unwritable)? { "no longer" } else { "not" };
            terminal::print(&format!("{root} is {state} trusted."))?;
            return Ok(Exit::Success);
        }
        let files = trust.files()?;
        // Only these very bytes are pinned, so the packs that are shown come from them.
        let lock_file = files.iter().find(|file| file.path == project.root.join(Lock::FILE));
        let packs = lock_file.map(|file| {
            let packs = Packs::new(Owner::Project, layers.clone(), environment.clone())?;
            let pinned = packs.lock.parse(file)?;
            anyhow::Ok((packs, pinned))
        });
        let packs = packs.transpose()?;
        let is_whole =
            packs.iter().all(|(packs, all)| all.iter().all(|it| packs.lock.is_installed(it)));
        if project.trusted && is_whole {
            // Trust that was carried over would otherwise end with the worktree that it came from.
            if files.iter().all(|file| project.check_pinned(file).is_ok()) {
                let _ = trust.grant(&files);
            }
            terminal::print(&format!("{root} is trusted already."))?;
            return Ok(Exit::Success);
        }
        let mut fetched = Vec::new();
        if let Some((packs, pinned)) = &packs {
            fetched = packs.fetch_missing(pinned)?;
            for pack in pinned {
                packs.show(pack, pinned, &fetched)?;
            }
            packs.warn_of_breakage(&[], pinned, &fetched)?;
        }
        show(project, &files)?;
        if !self.yes && !confirm("Trust this project?")? {
            terminal::note("Nothing was trusted.");
            return Ok(Exit::Failure);
        }
        if let Some((packs, _)) = &packs {
            pack::install(&packs.lock, &fetched)?;
        }
        trust.grant(&files).with_context(unwritable)?;
        // A project is found by this folder.
        fs::create_dir_all(&project.root).with_context(|| format!("cannot create {root}"))?;
        terminal::print(&format!(
            "{root} is trusted until its manifests, packs, flows, checks or settings change."
        ))?;
        Ok(Exit::Success)
    }
}

/// The layer, yet to be made, of a project that has only other hosts' agents or skills.
fn beside_agents(layers: &Layers, environment: &Environment) -> Option<Layer> {
    let settings = Settings::load(layers, environment, &mut Vec::new());
    let dirs = settings.agent_dirs.iter().chain(&settings.skill_dirs);
    let home = environment.home().and_then(|home| home.canonicalize().ok());
    let mut folders = layers.project_folders().iter().filter(|it| Some(*it) != home.as_ref());
    let folder = folders
        .find(|folder| dirs.clone().any(|dir| dir.is_relative() && folder.join(dir).is_dir()))?;
    Some(Layer::at(LayerKind::Project, folder.join(Layers::PROJECT_FOLDER)))
}

/// Prints each file in full, since any line of a manifest can change what runs. A link out of the
/// project could print a private file, so only its target is named.
fn show(project: &Layer, files: &[Arc<Source>]) -> io::Result<()> {
    if files.is_empty() {
        let folder = project.root.parent().unwrap_or(&project.root).display();
        return terminal::print(&format!(
            "{folder} has no manifests, flows, checks or settings.\nOnce trusted, its roles and skills can \
             replace yours and read outside it, however they are edited."
        ));
    }
    for file in files {
        let lines: String = match project.confine(&file.path) {
            Ok(()) => file.text.lines().map(|line| format!("  | {line}\n")).collect(),
            Err(_) => {
                format!("  links to {}; read it there\n", file.path.canonicalize()?.display())
            }
        };
        terminal::print(&terminal::printable(&format!("{}\n{lines}\n", file.path.display())))?;
    }
    terminal::print(
        "Once trusted, this project's manifests, flows and checks can run programs as you and send \
         your keys to any server,\nits settings override yours, and its roles can replace yours.",
    )
}
