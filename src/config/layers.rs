//! Which folders hold configuration. Later ones win.

use std::path::{Path, PathBuf};

use super::{Environment, Layer, LayerKind, Layout};
use crate::store::StateFolder;
use crate::workspace::is_checkout;

/// The layers are in order from the lowest to the highest.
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
            layers.add(layer);
        }
        for layer in layers.layers.iter_mut().filter(|layer| !layer.trusted) {
            layer.fence = layer.root.parent().map(Path::to_owned);
        }
        layers
    }

    /// Finds where the layer in this folder is, by whatever path it was reached.
    pub fn position(&self, root: &Path, layout: Layout) -> Option<usize> {
        let real = root.canonicalize().ok()?;
        self.iter()
            .position(|it| it.layout == layout && it.root.canonicalize().is_ok_and(|it| it == real))
    }

    /// A layer that is here already stays where it is, or it would patch itself.
    fn add(&mut self, layer: Layer) -> usize {
        match self.position(&layer.root, layer.layout) {
            Some(index) => {
                self.layers[index].trusted |= layer.trusted;
                index
            }
            None => {
                self.layers.push(layer);
                self.layers.len() - 1
            }
        }
    }

    /// Makes this layer the highest, by adding it or by dropping those above it.
    pub fn end_with(&mut self, layer: Layer) -> &Layer {
        let index = self.add(layer);
        self.layers.truncate(index + 1);
        &self.layers[index]
    }

    /// This is only for checking, never for running. Fences stay, since a diagnostic quotes its
    /// file.
    pub fn trust_all(&mut self) {
        self.layers.iter_mut().for_each(|layer| layer.trusted = true);
    }

    /// Puts the bundled layer under the given ones.
    pub fn of(layers: impl IntoIterator<Item = Layer>) -> Self {
        let layers = std::iter::once(Layer::bundled()).chain(layers).collect();
        Self { layers, project_folders: Vec::new() }
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Layer> {
        self.layers.iter()
    }

    /// Returns the layers whose settings and providers count.
    pub fn trusted(&self) -> impl Iterator<Item = &Layer> {
        self.iter().filter(|layer| layer.trusted)
    }

    pub fn project(&self) -> Option<&Layer> {
        self.iter().find(|layer| layer.kind == LayerKind::Project)
    }

    /// Returns the working directory and the folders above it in its repository, nearest first.
    pub fn project_folders(&self) -> &[PathBuf] {
        &self.project_folders
    }
}

fn up_to_git_root(start: &Path) -> Vec<PathBuf> {
    let above = start.ancestors().position(is_checkout).unwrap_or(0);
    start.ancestors().take(above + 1).map(Path::to_owned).collect()
}
