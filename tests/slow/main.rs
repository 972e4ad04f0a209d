//! Long loops, large inputs and costly edge cases: `cargo test --test slow`.

#[path = "../support/mod.rs"]
pub mod support;

mod acp;
mod agents_table;
mod bad_files;
mod changes;
mod checks;
mod connections;
mod detach;
mod finding_runs;
mod floods;
mod flows;
mod git_limits;
mod git_programs;
mod large_file;
mod launchers;
mod limits;
mod links;
mod load;
mod locked_database;
mod model_names;
mod nested;
mod packs;
mod parallel;
mod processes;
mod queues;
mod races;
mod roles;
#[cfg(target_os = "linux")]
mod sandbox;
mod sends;
mod sigkill;
mod soak;
mod state_folder;
mod stopping;
mod transcript;
mod undo;
mod workers;
