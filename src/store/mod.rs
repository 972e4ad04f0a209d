//! The state folder: database, run logs and events.

pub mod database;
mod error;
pub mod folder;
pub mod liveness;

pub use error::StoreError;
pub use folder::StateFolder;
