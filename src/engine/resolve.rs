//! From a request to its spec. It blocks for as long as it takes to read what the request names.

use std::mem::take;
use std::path::{Path, PathBuf};

use super::attachments::{Attached, Attachments, Reader};
use super::checks::missing_folders;
use super::isolation::CopyOrder;
use super::merge::{Inherited, Merged};
use super::race::judge_request;
use super::resume::Resumed;
use super::spec::{self, RunSpec};
use super::targets::Targets;
use super::{Engine, images, nested};
use crate::catalog::Catalog;
use crate::role::{self, Role};
use crate::run::{Calling, Conversation, ErrorCode, Failure, Request};
use crate::workspace::patch::Patch;
use crate::workspace::{ContextFile, Git, Workdir};

impl Engine {
    pub(super) fn resolve(
        &self,
        git: &Git,
        catalog: &Catalog,
        request: Request,
        inherited: &Inherited,
    ) -> Result<RunSpec, Failure> {
        let merged = self.merge(catalog, request, inherited)?;
        self.check_race(catalog, &merged)?;
        let Merged {
            mut request,
            workdir,
            limits,
            mut entrants,
            limits_cost,
            resumed,
            role,
            attachments,
            mut warnings,
        } = merged;
        let (settings, role) = (&catalog.settings, role.as_deref());
        let mut conversation = take(&mut request.conversation);
        if !entrants.is_empty() {
            warnings.extend(withhold_functions(&mut conversation.calling)?);
        }
        let added_system = request.system.take();

        // A host that owns the system prompt decides what is in it, unless a role adds to that.
        let reads_context = (!conversation.owns_system_prompt || role.is_some())
            && !conversation.omits_context_files;
        let names = if reads_context { &settings.context_files[..] } else { &[] };
        let context = workdir.context(names, settings.limits.input_bytes as u64)?;
        warnings.extend(context.skipped.iter().map(|file| file.warning.clone()));

        let prompt = role::lay_out(role, &request)?;
        let allowed_roots = self.allowed_roots(catalog);
        let load_image = |image: &String| {
            images::load(image, workdir.path(), allowed_roots, settings.limits.image_bytes)
        };
        let images = request.images.iter().map(load_image).collect::<Result<_, _>>()?;
        let targets = Targets::choose(catalog, &request)?;

        let base = inherited.base.clone().filter(|patch| is_for(git, patch, &workdir));
        let max_bytes = settings.limits.input_bytes.saturating_sub(prompt.len());
        let reader = Reader { catalog, git, workdir: &workdir, allowed_roots, max_bytes };
        let attached = match base.as_deref().filter(|_| !attachments.is_empty()) {
            Some(base) => self.read_on_base(reader, &attachments, base)?,
            None => reader.read(&attachments, request.stdin.take().as_deref())?,
        };
        warnings.extend(attached.warnings);
        warnings.extend(idle_retries(&request).into_iter().chain(nested::sandbox_warning()));
        // An earlier step may have made the folder.
        warnings.extend(
            missing_folders(&request.protect, &workdir).into_iter().filter(|_| base.is_none()),
        );

        let has_own_history = !conversation.history.is_empty();
        // A worker may have lost the session, and has no history of its own to read.
        let is_sent = catalog.placement(&request)?.worker().is_some();
        let continuation = resumed
            .as_ref()
            .map(|it| it.continuation(&request, &workdir, has_own_history || is_sent, catalog));
        let session = continuation.as_ref().and_then(|it| it.session.as_ref());
        let all_have_session = session
            .is_some_and(|session| targets.list.iter().all(|it| it.provider == session.provider));
        let history = match &resumed {
            Some(resumed) if !has_own_history && (is_sent || !all_have_session) => {
                resumed.turns(&self.0.store, catalog)?
            }
            _ => conversation.history.clone(),
        };

        let copy = |targets: &Targets| {
            let is_needed = needs_copy(&request, targets, resumed.as_ref())
                || (is_sent || base.is_some()) && (targets.edit_files || request.check.is_some());
            is_needed.then(|| resumed.as_ref().map(|it| it.lineage(catalog)).unwrap_or_default())
        };
        entrants.iter_mut().for_each(|entrant| entrant.copy = copy(&entrant.targets));
        Ok(RunSpec {
            version: spec::VERSION,
            folder: workdir.path().to_owned(),
            project: workdir.root().to_owned(),
            attached_text: attached.text,
            laid_out: Some(prompt).filter(|prompt| *prompt != request.task),
            system: role::assemble(role, conversation.system.as_deref(), &[])
                .and_request(added_system.as_deref())
                .text(),
            added_system,
            replaces_system: conversation.owns_system_prompt
                || role.is_some_and(Role::replaces_system),
            context_files: without_known(context.files, &conversation),
            skipped_context: context.skipped.into_iter().map(|file| file.name).collect(),
            history,
            calling: conversation.calling,
            attachments: images,
            servers: catalog.named_servers(&request.mcps)?,
            sampling: conversation.sampling,
            tools_are_a_limit: conversation.tools_are_a_limit,
            limits,
            limits_cost,
            copy: copy(&targets),
            base,
            known_as: None,
            targets,
            entrants,
            continuation,
            stand_in: role.and_then(Role::stand_in),
            warnings,
            request,
        })
    }

    /// Refuses a race that could not keep its budget, or whose judge could not be asked.
    pub(super) fn check_race(&self, catalog: &Catalog, race: &Merged) -> Result<(), Failure> {
        for entrant in race.entrants.iter().filter(|_| race.limits_cost) {
            entrant.targets.check_costs(catalog)?;
        }
        let Some(role) = &race.request.judge else { return Ok(()) };
        let inherited = Inherited::of_race(&race.request, race.limits_cost);
        let judge = self.merge(catalog, judge_request(role, race.workdir.path()), &inherited)?;
        if !judge.entrants.is_empty() {
            let message = format!("the judge `{role}` has several models itself");
            return Err(Failure::new(ErrorCode::InvalidArgs, message).with_hint("give it one"));
        }
        let targets = Targets::choose(catalog, &judge.request)?;
        if judge.limits_cost { targets.check_costs(catalog) } else { Ok(()) }
    }

    /// A step's attachments are read as the steps before it have left them.
    fn read_on_base(
        &self,
        reader: Reader,
        wanted: &Attachments,
        base: &Path,
    ) -> Result<Attached, Failure> {
        let order = CopyOrder::on_base(reader.catalog, reader.workdir, Some(base));
        let copy = order.trial(reader.git, self.history(), false)?;
        let (workdir, mut roots) = (copy.workdir(), Vec::<PathBuf>::from(reader.allowed_roots));
        roots.extend(roots.first().map(|_| workdir.root().to_owned()));
        let attached = Reader { workdir, allowed_roots: &roots, ..reader }.read(wanted, None);
        copy.remove();
        attached
    }
}

/// Only an agent that can write needs one, or a check, or a session that was begun in one.
fn needs_copy(request: &Request, targets: &Targets, resumed: Option<&Resumed>) -> bool {
    let writes = !request.granted().is_read_only() || resumed.is_some_and(Resumed::wrote_in_copy);
    request.is_isolated() && (targets.edit_files && writes || request.check.is_some())
}

/// A step may read in another project than the one that its flow changes.
fn is_for(git: &Git, patch: &Path, workdir: &Workdir) -> bool {
    let tree = workdir.tracking_root(git).unwrap_or(workdir.path());
    // One that cannot be read must fail the step, and not be left out.
    Patch::open(patch).ok().is_none_or(|patch| *patch.facts().tree == *tree)
}

/// A client cannot answer the calls of several models in one chat.
fn withhold_functions(calling: &mut Calling) -> Result<Option<String>, Failure> {
    let why = "several models cannot share the client's tools";
    if calling.choice.demands_a_call() {
        return Err(Failure::new(ErrorCode::InvalidArgs, why).with_hint("name one model"));
    }
    Ok((!take(&mut calling.functions).is_empty()).then(|| format!("{why}, so they were not used")))
}

fn idle_retries(request: &Request) -> Option<String> {
    let has_criteria =
        request.check.is_some() || request.output_schema.is_some() || !request.protect.is_empty();
    (request.retries > Some(0) && !has_criteria)
        .then(|| "`retries` does nothing here: there is no `check` to fail".to_owned())
}

/// A host's own system prompt may hold some of the files already.
fn without_known(mut files: Vec<ContextFile>, conversation: &Conversation) -> Vec<ContextFile> {
    if let Some(prompt) = conversation.system.as_ref().filter(|_| conversation.owns_system_prompt) {
        let prompt = prompt.replace("\r\n", "\n");
        files.retain(|file| !prompt.contains(file.text.trim()));
    }
    files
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
