use std::path::{Component, Path, PathBuf};

use globset::Glob;
use serde_json::{Map, Value};

use super::ReadFile;
use crate::diagnostic::Diagnostic;
use crate::manifest::Located;
use crate::provider::spec::FileSpec;
use crate::run::{ErrorCode, Failure, FileAction, ScratchFile};
use crate::shape::{Compiler, Policy, Repeat, Scope, Shape, Variable, Want};

const DEFAULT_MAX_BYTES: u64 = 5 << 20;

#[derive(Debug)]
pub struct File {
    path: PathBuf,
    when: Repeat,
    content: Content,
}

#[derive(Debug)]
enum Content {
    Text(Shape),
    Json(Shape),
    Copy { from: Shape, globs: Vec<String>, max_bytes: u64 },
    Merge(Shape),
    Link(Shape),
}

impl File {
    pub fn compile(
        path: &Located<String>,
        spec: &FileSpec,
        compiler: &mut Compiler<'_>,
    ) -> Option<Self> {
        let stays_inside =
            Path::new(&path.value).components().all(|part| matches!(part, Component::Normal(_)));
        if !stays_inside || path.is_empty() || path.contains("{{") {
            compiler.report(
                Diagnostic::error(
                    "outside-scratch",
                    &path.origin,
                    "a file must stay inside the scratch folder",
                )
                .with_hint(
                    "use a plain relative path with no `..`, and pass it as {{scratch}}/PATH",
                ),
            );
        }
        let (when, content) = compiler
            .repeat(None, None, spec.when.as_ref(), |compiler| Content::compile(spec, compiler));
        if content.is_none() {
            compiler.report(
                Diagnostic::error(
                    "bad-file",
                    &path.origin,
                    "a file needs exactly one of `text`, `json`, `copy`, `merge` and `link`",
                )
                .with_hint("write it like { text = \"{{prompt}}\" }"),
            );
        }
        Some(Self { path: PathBuf::from(&path.value), when, content: content? })
    }
}

impl Content {
    fn compile(spec: &FileSpec, compiler: &mut Compiler<'_>) -> Option<Self> {
        Some(match (&spec.text, &spec.json, &spec.copy, &spec.merge, &spec.link) {
            (Some(text), None, None, None, None) => {
                Self::Text(compiler.required(text, Want::Text, Policy::Ordinary))
            }
            (None, Some(json), None, None, None) => {
                Self::Json(compiler.required(json, Want::Anything, Policy::Ordinary))
            }
            (None, None, Some(from), None, None) => {
                for globs in spec.globs.iter() {
                    for error in globs.iter().filter_map(|glob| Glob::new(glob).err()) {
                        compiler.report(Diagnostic::bad_glob(&globs.origin, &error));
                    }
                }
                Self::Copy {
                    from: compiler.required(from, Want::Text, Policy::Ordinary),
                    globs: spec
                        .globs
                        .as_ref()
                        .map_or_else(|| vec!["*".into()], |globs| globs.value.clone()),
                    max_bytes: spec.max_bytes.unwrap_or(DEFAULT_MAX_BYTES),
                }
            }
            (None, None, None, Some(patch), None) => {
                Self::Merge(compiler.with_variable("base", Variable::FOREIGN, |compiler| {
                    compiler.required(patch, Want::Anything, Policy::Ordinary)
                }))
            }
            (None, None, None, None, Some(folder)) => {
                Self::Link(compiler.required(folder, Want::Text, Policy::NoRequestData))
            }
            _ => return None,
        })
    }
}

pub fn plan(
    files: &[File],
    scope: &Scope<'_>,
    read_file: ReadFile<'_>,
) -> Result<Vec<ScratchFile>, Failure> {
    let mut planned = Vec::new();
    for file in files.iter().filter(|file| file.when.applies(scope)) {
        let action = match &file.content {
            Content::Text(text) => FileAction::Text(text.text(scope).unwrap_or_default()),
            Content::Json(json) => {
                FileAction::Text(json.evaluate(scope).unwrap_or_default().to_string())
            }
            Content::Copy { from, globs, max_bytes } => FileAction::Copy {
                from: from.text(scope).unwrap_or_default().into(),
                globs: globs.clone(),
                max_bytes: *max_bytes,
            },
            Content::Link(folder) => {
                FileAction::Link(folder.text(scope).unwrap_or_default().into())
            }
            Content::Merge(patch) => {
                let base = base_of(&file.path, &planned, read_file)?;
                let patch = patch.evaluate(&scope.with("base", &base)).unwrap_or_default();
                FileAction::Text(merge(base, patch).to_string())
            }
        };
        planned.push(ScratchFile { path: file.path.clone(), action });
    }
    Ok(planned)
}

/// The JSON that an earlier copy brings to `path`. It may hold the user's own restrictions, so one
/// that cannot be read stops the run.
fn base_of(
    path: &Path,
    planned: &[ScratchFile],
    read_file: ReadFile<'_>,
) -> Result<Value, Failure> {
    let sources = planned.iter().rev().filter_map(|earlier| match &earlier.action {
        // Joining the empty rest of a copied file's path would add a slash to its name.
        FileAction::Copy { from, .. } => {
            Some(from.iter().chain(path.strip_prefix(&earlier.path).ok()?).collect::<PathBuf>())
        }
        _ => None,
    });
    for source in sources {
        if let Some(text) = read_file(&source)? {
            return parse_base(&text, &source);
        }
    }
    Ok(Map::new().into())
}

fn parse_base(text: &str, source: &Path) -> Result<Value, Failure> {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        Failure::new(
            ErrorCode::ConfigError,
            format!("{} is not valid JSON: {error}", source.display()),
        )
        .with_hint("mend the file, or move it away")
    })
}

fn merge(base: Value, patch: Value) -> Value {
    match (base, patch) {
        (Value::Object(mut fields), Value::Object(changes)) => {
            for (key, change) in changes {
                let field = fields.entry(key).or_insert(Value::Null);
                *field = merge(field.take(), change);
            }
            Value::Object(fields)
        }
        (_, patch) => patch,
    }
}
