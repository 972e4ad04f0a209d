//! Linux and macOS. Where the two differ, [`process_table`] has a file for each.

pub mod doorbell;
pub mod files;
pub mod pipe;
mod process_table;
pub mod signals;
pub mod spawn;
pub mod stdio;
pub mod supervisor;
pub mod user;
