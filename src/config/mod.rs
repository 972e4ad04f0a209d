//! Where configuration comes from: the layers, their files, the environment and the settings.

mod environment;
mod file;
mod layers;
mod merge;
mod settings;

pub use environment::Environment;
pub use file::read_file;
pub use layers::{Layer, LayerKind, Layers};
pub use settings::{Client, Limits, ProviderSettings, RouteTable, Settings};
