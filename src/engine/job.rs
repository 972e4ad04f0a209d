//! A request with its role applied and its files read: all that does not depend on the target.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use url::Url;

use super::resume::Resumed;
use super::survey::{Question, Survey};
use super::targets::Targets;
use super::{Engine, images, nested};
use crate::catalog::Catalog;
use crate::provider::Image;
use crate::role::{self, OutputSchema, Role};
use crate::run::{Conversation, ErrorCode, Failure, Request, Tools};
use crate::transport::Limits;
use crate::workspace::{ContextFile, Workdir};

/// Names are quoted in results, which must stay small.
const LONGEST_NAME: usize = 1000;

pub struct Job {
    /// The run keeps this snapshot whatever is reloaded meanwhile.
    pub catalog: Arc<Catalog>,
    pub request: Request,
    pub role: Option<Arc<Role>>,
    pub resumed: Option<Resumed>,
    pub workdir: Workdir,
    pub tools: Tools,
    pub prompt: String,
    pub context_files: Vec<ContextFile>,
    /// The names of the context files that are stray links.
    pub skipped_context: Vec<String>,
    pub images: Vec<Image>,
    pub schema: Option<OutputSchema>,
    pub limits: Limits,
    pub targets: Targets,
    pub warnings: Vec<String>,
    /// Set, as is `workdir`, once the job has moved into a copy of its tree.
    pub lease: Option<PathBuf>,
}

impl Job {
    pub fn can_write(&self) -> bool {
        !self.tools.is_read_only() && self.has_agent()
    }

    /// Whether any target works on files, which a model behind an API does not.
    pub fn has_agent(&self) -> bool {
        let providers = self.targets.list.iter().map(|it| self.catalog.provider(&it.provider));
        providers.flatten().any(|provider| provider.capabilities().edits_files)
    }
}

impl Engine {
    pub(super) fn accept(
        &self,
        catalog: Arc<Catalog>,
        request: Request,
        arrived: Instant,
    ) -> Result<Job, Failure> {
        catalog.check_settings()?;
        let settings = &catalog.settings;
        nested::check_depth(settings.limits.depth)?;
        check_request(&request)?;
        let context_bytes = request.context.as_ref().map_or(0, String::len);
        check_input_size(request.task.len() + context_bytes, settings.limits.input_bytes)?;

        let find = |name| Resumed::find(&self.store, &catalog, name);
        let mut resumed = request.resume.as_deref().map(find).transpose()?;
        let request = match &resumed {
            Some(resumed) => resumed.inherit(request, &catalog)?,
            None => request,
        };
        let role = request.role.as_deref().map(|name| catalog.role(name)).transpose()?.cloned();
        let (mut request, mut warnings) = match &role {
            Some(role) => role.apply(request)?,
            None => (request, Vec::new()),
        };

        let question = Question {
            folder: request.workdir.as_deref().map(|path| catalog.environment.expand(path)),
            // A host that owns the system prompt decides what is in it, unless a role adds to that.
            reads_context: !request.conversation.owns_system_prompt || role.is_some(),
        };
        let Survey { workdir, context } = self.surveyor.survey(question, &catalog, arrived)?;
        let (skipped_context, why): (Vec<_>, Vec<_>) =
            context.skipped.into_iter().map(|file| (file.name, file.warning)).unzip();
        warnings.extend(why);
        let mut context_files = context.files;
        leave_out_known(&mut context_files, &request.conversation);
        if let Some(resumed) = &mut resumed {
            warnings.extend(resumed.confine(&mut request, &workdir, &catalog)?);
        }
        warnings.extend(nested::confine(&mut request));
        let roots = self.surveyor.allowed_roots(&catalog);
        let load_image = |image: &String| {
            images::load(image, workdir.path(), roots, settings.limits.image_bytes)
        };
        let wall = Duration::from_millis(request.timeout_ms.unwrap_or(settings.timeout_ms));
        Ok(Job {
            tools: request.tools.unwrap_or_else(Tools::standard),
            prompt: role::lay_out(role.as_deref(), &request.task, request.context.as_deref())?,
            images: request.images.iter().map(load_image).collect::<Result<_, _>>()?,
            schema: request.output_schema.as_ref().map(OutputSchema::compile).transpose()?,
            limits: Limits {
                wall: (!request.conversation.no_wall_limit).then_some(wall),
                idle: Duration::from_millis(
                    request.idle_timeout_ms.unwrap_or(settings.idle_timeout_ms),
                ),
            },
            targets: Targets::choose(&catalog, &request)?,
            catalog,
            request,
            role,
            resumed,
            workdir,
            context_files,
            skipped_context,
            warnings,
            lease: None,
        })
    }
}

/// A host's own system prompt may hold some of the files already.
fn leave_out_known(files: &mut Vec<ContextFile>, conversation: &Conversation) {
    if let Some(prompt) = conversation.system.as_ref().filter(|_| conversation.owns_system_prompt) {
        let prompt = prompt.replace("\r\n", "\n");
        files.retain(|file| !prompt.contains(file.text.trim()));
    }
}

fn check_request(request: &Request) -> Result<(), Failure> {
    let is_web_url =
        |url: &&String| Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    let names = [&request.provider, &request.model, &request.role, &request.resume];
    let (message, hint) = if request.task.trim().is_empty() {
        ("the task is empty".to_owned(), "say what the task is")
    } else if names.into_iter().flatten().any(|name| name.len() > LONGEST_NAME) {
        let message =
            format!("a provider, model, role or run has at most {LONGEST_NAME} bytes in its name");
        (message, "text for the model belongs in `task` or `context`")
    } else if request.timeout_ms == Some(0) || request.idle_timeout_ms == Some(0) {
        (
            "a time limit of 0 would end the run at once".to_owned(),
            "leave it out to get the default",
        )
    } else if let Some(url) = request.mcps.iter().find(|url| !is_web_url(url)) {
        (
            format!("`{url}` in `mcps` is not an http or https URL"),
            "give the address of a Streamable HTTP server",
        )
    } else {
        return Ok(());
    };
    Err(Failure::new(ErrorCode::InvalidArgs, message).with_hint(hint))
}

pub fn check_input_size(bytes: usize, limit: usize) -> Result<(), Failure> {
    if bytes <= limit {
        return Ok(());
    }
    let message = format!(
        "the task, context and system prompt are larger than `limits.input_bytes` ({limit})"
    );
    Err(Failure::new(ErrorCode::InputTooLarge, message)
        .with_hint("put the bulk in a file, and name that in the task"))
}
