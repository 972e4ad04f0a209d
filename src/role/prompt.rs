use std::path::Path;

use super::Role;

/// A system prompt that remembers where each part came from.
#[derive(Default)]
pub struct SystemPrompt {
    pub parts: Vec<Part>,
}

pub struct Part {
    pub label: String,
    pub text: String,
}

impl SystemPrompt {
    /// Empty when there is nothing to say.
    pub fn text(&self) -> String {
        self.parts.iter().map(|part| part.text.as_str()).collect::<Vec<_>>().join("\n\n")
    }

    /// Appends a request's own `system`, which comes last so that it overrides the role's.
    pub fn and_request(mut self, system: Option<&str>) -> Self {
        self.add("request".to_owned(), system.unwrap_or_default());
        self
    }

    fn add(&mut self, label: String, text: &str) {
        if !text.trim().is_empty() {
            self.parts.push(Part { label, text: text.trim_end().to_owned() });
        }
    }
}

/// The host's prompt, the persona, each skill, then each context file as `(name, path, text)`.
pub fn assemble(
    role: Option<&Role>,
    host_system: Option<&str>,
    context_files: &[(&str, &Path, &str)],
) -> SystemPrompt {
    let mut prompt = SystemPrompt::default();
    prompt.add("host".to_owned(), host_system.unwrap_or_default());
    if let Some(role) = role {
        prompt.add("persona".to_owned(), &role.persona);
        for skill in &role.skills {
            prompt.add(format!("skill {}", skill.name), &skill.render());
        }
    }
    for (name, path, text) in context_files {
        let text = format!("# Project instructions from {}\n\n{text}", path.display());
        prompt.add((*name).to_owned(), &text);
    }
    prompt
}
