//! Tells a misspelt provider or route from a model that relay has not heard of. The second goes to
//! the default provider, which must not happen to a task that was meant for another.

use strum::VariantNames;

use super::{Routes, id_of_display_name};
use crate::run::Thinking;

/// A shorter name is within one edit of too many others.
const SHORTEST_NAME: usize = 4;
/// From this length on, a name may have two slips.
const LONG_NAME: usize = 8;

impl Routes {
    /// What `model` was most likely meant to be, given that it names no route or provider.
    pub fn correct(&self, model: &str, providers: &[&str]) -> Option<String> {
        let model = model.trim();
        // Without a space it may be the default provider's own id for that model.
        if let Some(id) = model.contains(' ').then(|| id_of_display_name(model)).flatten() {
            return Some(id);
        }
        let (head, tail) = model.split_at(model.find(['/', ':']).unwrap_or(model.len()));
        let head = head.to_lowercase();
        let routes = || self.iter().filter(|route| !route.is_glob()).map(|it| it.name.as_str());
        if let Some(suffix) = tail.strip_prefix(':') {
            let is_provider = providers.contains(&head.as_str());
            let is_known = is_provider || self.0.contains_key(&head);
            return match nearest(suffix, Thinking::VARIANTS.iter().copied()) {
                Some(level) if is_known => Some(format!("{head}:{level}")),
                _ => is_provider.then(|| format!("{head}/{suffix}")),
            };
        }
        let provider = nearest(&head, providers.iter().copied()).map(|id| format!("{id}{tail}"));
        provider.or_else(|| nearest(model, routes()).map(String::from))
    }
}

fn nearest<'a>(written: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let written = written.to_lowercase();
    let distances = names.filter_map(|name| Some((slips(&written, &name.to_lowercase())?, name)));
    distances.min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
}

/// The edit distance, if it looks like a slip of the finger. Real names differ from each other in
/// a version number, and short ones in their first letter or in one letter of a few.
fn slips(written: &str, name: &str) -> Option<usize> {
    let without_version = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let is_another_version = without_version(written).trim_end_matches(['-', '.'])
        == without_version(name).trim_end_matches(['-', '.']);
    let is_another_word = name.len() == SHORTEST_NAME && strsim::hamming(written, name) == Ok(1);
    let starts_alike = written.chars().next() == name.chars().next();
    let is_comparable = name.len() >= if starts_alike { SHORTEST_NAME } else { LONG_NAME };
    if !is_comparable || is_another_version || is_another_word {
        return None;
    }
    let allowed = if name.len() < LONG_NAME { 1 } else { 2 };
    Some(strsim::osa_distance(written, name)).filter(|distance| *distance <= allowed)
}
