use std::time::Duration;

use serde_json::Value;

use super::cli::Cli;
use super::fit::Fitted;
use super::scope::server_names;
use crate::diagnostic::Diagnostic;
use crate::manifest::{Located, Node};
use crate::provider::Image;
use crate::provider::spec::{AcpSpec, ToolKind};
use crate::run::{InlineImage, SessionPlan};
use crate::shape::{Compiler, Condition, Policy, Reads, Scope, Shape, Variable, Want, as_text};

/// Some agents take most of a minute on a busy machine.
const STARTUP: Duration = Duration::from_secs(120);

/// What the protocol carries, with no word from the manifest.
const CARRIED: [&str; 8] =
    ["prompt", "system", "model", "thinking", "session", "mcps", "images.mime", "images.base64"];

#[derive(Debug)]
pub struct Acp {
    pub cli: Cli,
    auth: Option<Shape>,
    mode: Option<Shape>,
    options: Option<Shape>,
    meta: Option<Shape>,
    kinds: Vec<(ToolKind, Condition)>,
    pub holds_read_only: bool,
    pub startup: Duration,
    /// What the manifest passes in a way of its own is not sent a second time.
    places_model: bool,
    places_thinking: bool,
    places_system: bool,
    places_mcps: bool,
    places_stdio_mcps: bool,
}

impl Acp {
    pub fn compile(
        Located { value: mut spec, origin }: Located<AcpSpec>,
        variables: Vec<(&'static str, Variable)>,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<(Self, Reads)> {
        let program = Located { value: spec.take_program(), origin };
        let program = Cli::compile("acp", &program, variables.clone(), problems);

        let mut compiler = Compiler::new([("call", Variable::FOREIGN)], problems);
        let kinds = spec.kinds.iter().map(|(kind, when)| (*kind, compiler.condition(when)));
        let kinds = kinds.collect();

        let mut compiler = Compiler::new(variables, problems);
        let mut optional = |node: &Option<Node>, want, policy| {
            Some(compiler.optional(node.as_ref()?, want, policy))
        };
        let auth = optional(&spec.auth, Want::Text, Policy::NoRequestData);
        let mode = optional(&spec.mode, Want::Text, Policy::NoRequestData);
        let options = optional(&spec.options, Want::NamedTexts, Policy::Ordinary);
        let meta = optional(&spec.meta, Want::Anything, Policy::Ordinary);

        let (cli, mut reads) = program?;
        reads.merge(compiler.into_reads());
        let acp = Self {
            cli,
            auth,
            mode,
            options,
            meta,
            kinds,
            holds_read_only: spec.holds_read_only,
            startup: spec.startup_timeout_ms.map_or(STARTUP, Duration::from_millis),
            places_model: reads.uses("model"),
            places_thinking: reads.uses("thinking"),
            places_system: reads.uses("system"),
            places_mcps: reads.uses("mcps.url") || reads.uses("mcp_servers.url"),
            places_stdio_mcps: reads.uses("mcp_servers.command"),
        };
        CARRIED.iter().for_each(|path| reads.assume(path));
        if !spec.ignores_stdio_mcps {
            reads.assume("mcp_servers.command");
        }
        Some((acp, reads))
    }

    /// The part of a session that comes straight from the request.
    pub fn request(&self, Fitted { input, thinking, tools, .. }: &Fitted<'_>) -> SessionPlan {
        let inline = |image: &Image| match image.clone() {
            Image::Local { mime, base64, .. } => Some(InlineImage { mime, base64 }),
            Image::Remote(_) => None,
        };
        SessionPlan {
            resume: input.session.clone(),
            model: input.model.clone().filter(|_| !self.places_model),
            thinking: thinking.filter(|_| !self.places_thinking).map(|it| as_text(it).into_owned()),
            system: input.system.clone().filter(|_| !self.places_system),
            replace_system: input.replace_system,
            mcps: server_names()
                .zip(input.mcps.iter().cloned())
                .filter(|_| !self.places_mcps)
                .collect(),
            stdio_mcps: if self.places_stdio_mcps { Vec::new() } else { input.server_commands() },
            prompt: input.prompt.clone(),
            images: input.images.iter().filter_map(inline).collect(),
            tools: *tools,
            workdir: input.workdir.clone(),
            ..SessionPlan::default()
        }
    }

    /// Adds what the manifest says to the `request`.
    pub fn plan(&self, request: SessionPlan, scope: &Scope<'_>) -> SessionPlan {
        let text = |shape: &Option<Shape>| shape.as_ref()?.text(scope);
        SessionPlan {
            auth: text(&self.auth),
            mode: text(&self.mode),
            options: self.options.as_ref().map(|it| it.named_texts(scope)).unwrap_or_default(),
            meta: self.meta.as_ref().and_then(|meta| meta.evaluate(scope)),
            ..request
        }
    }

    pub fn kind_of(&self, call: &Value) -> ToolKind {
        let named = self.kinds.iter().find(|(_, when)| when.holds(&Scope::only("call", call)));
        // `mcp` needs no permission, so an agent may not claim it.
        let own = || call["kind"].as_str()?.parse().ok().filter(|kind| *kind != ToolKind::Mcp);
        named.map(|(kind, _)| *kind).or_else(own).unwrap_or(ToolKind::Other)
    }
}
