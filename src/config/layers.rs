//! Which folders hold configuration. Later ones win.

use std::path::{Path, PathBuf};

use super::{Environment, Layer, LayerKind};
use crate::store::StateFolder;
use crate::workspace::is_checkout;

/// From the lowest to the highest.
#[derive(Clone, Debug)]
pub struct Layers {
    layers: Vec<Layer>,
    project_folders: Vec<PathBuf>,
}

impl Layers {
    pub const PROJECT_FOLDER: &str = ".relay";

    /// The project is found from relay's own working directory, never from a request's.
    pub fn discover(environment: &Environment, explicit: Option<&Path>) -> Self {
        let project_folders = std::env::current_dir().map(|cwd| up_to_git_root(&cwd));
        let project_folders = project_folders.unwrap_or_default();
        let mut projects = project_folders.iter().map(|folder| folder.join(Self::PROJECT_FOLDER));
        let explicit = explicit.filter(|path| !path.as_os_str().is_empty());
        let explicit = explicit.and_then(|path| std::path::absolute(environment.expand(path)).ok());

        let user = environment.user_folder().map(|root| Layer::at(LayerKind::User, root));
        let project = projects.find(|root| root.is_dir()).map(|root| {
            let project = Layer::at(LayerKind::Project, root);
            match StateFolder::from_env() {
                Ok(state) => project.with_trust_from(&state),
                Err(_) => project,
            }
        });
        let explicit = explicit.map(|root| Layer::at(LayerKind::Explicit, root));

        let mut layers = Self { layers: vec![Layer::bundled()], project_folders };
        for layer in [user, project, explicit].into_iter().flatten() {
            layers.raise(layer);
        }
        layers
    }

    /// Puts a layer on top. If it is here already, by whatever path, it stays where it is, or it
    /// would patch itself.
    pub fn raise(&mut self, layer: Layer) -> &Layer {
        let real = layer.root.canonicalize().ok();
        let is_same = |known: &Layer| {
            real.is_some() && known.layout == layer.layout && known.root.canonicalize().ok() == real
        };
        let index = self.layers.iter().position(is_same).unwrap_or_else(|| {
            self.layers.push(layer.clone());
            self.layers.len() - 1
        });
        self.layers[index].trusted |= layer.trusted;
        &self.layers[index]
    }

    /// Only for checking, never for running.
    pub fn trust_all(&mut self) {
        self.layers.iter_mut().for_each(|layer| layer.trusted = true);
    }

    /// The bundled layer under the given ones.
    pub fn of(layers: impl IntoIterator<Item = Layer>) -> Self {
        let layers = std::iter::once(Layer::bundled()).chain(layers).collect();
        Self { layers, project_folders: Vec::new() }
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Layer> {
        self.layers.iter()
    }

    /// The layers whose settings and providers count.
    pub fn trusted(&self) -> impl Iterator<Item = &Layer> {
        self.iter().filter(|layer| layer.trusted)
    }

    pub fn project(&self) -> Option<&Layer> {
        self.iter().find(|layer| layer.kind == LayerKind::Project)
    }

    /// The working directory and the folders above it in its repository, nearest first.
    pub fn project_folders(&self) -> &[PathBuf] {
        &self.project_folders
    }
}

fn up_to_git_root(start: &Path) -> Vec<PathBuf> {
    let above = start.ancestors().position(is_checkout).unwrap_or(0);
    start.ancestors().take(above + 1).map(Path::to_owned).collect()
}
