//! The stdio MCP servers that `mcps` can name: from the settings to a run's spec, and on to its plan.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use url::Url;

use super::Catalog;
use crate::config::{McpServer, Settings};
use crate::diagnostic::suggest;
use crate::manifest::Located;
use crate::provider::{Provider, StdioServer};
use crate::run::{ErrorCode, Failure, MASK};
use crate::transport;

/// A server's definition, which travels with a run. It names its secrets, and holds none.
#[derive(Clone, Serialize, Deserialize)]
pub struct NamedServer {
    name: String,
    command: String,
    args: Vec<String>,
    env: IndexMap<String, String>,
    secrets: Vec<String>,
}

pub fn is_web_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

/// What may stand in `mcps` in place of an entry that is neither a URL nor a server's name.
pub(super) fn server_hint(entry: &str, settings: &Settings) -> String {
    let nearest = suggest(entry, settings.mcp_servers.keys().map(|name| name.as_str()));
    let kinds = "the URL of a Streamable HTTP server, or a name from `mcp_servers` in relay.toml";
    format!("give {kinds}; {nearest}")
}

impl Catalog {
    /// The servers of those entries of `mcps` that are no URLs.
    pub fn named_servers(&self, mcps: &[String]) -> Result<Vec<NamedServer>, Failure> {
        let find = |name: &String| match self.settings.mcp_servers.get(name.as_str()) {
            Some(server) => Ok(self.named_server(name, server)),
            None => {
                let message = format!("`{name:.200}` in `mcps` is no URL and no server's name");
                let failure = Failure::new(ErrorCode::InvalidArgs, message);
                Err(failure.with_hint(server_hint(name, &self.settings)))
            }
        };
        mcps.iter().filter(|entry| !is_web_url(entry)).map(find).collect()
    }

    fn named_server(&self, name: &str, server: &McpServer) -> NamedServer {
        let text = |written: &Located<String>| written.value.clone();
        let command = server.command.as_ref().map(|command| {
            self.anchor_at(command.origin.path(), command).unwrap_or_else(|| text(command))
        });
        NamedServer {
            name: name.to_owned(),
            command: command.unwrap_or_default(),
            args: server.args.iter().map(text).collect(),
            env: server.env.iter().map(|(name, value)| (text(name), text(value))).collect(),
            secrets: server.secrets.iter().map(text).collect(),
        }
    }

    /// Finds the servers' programs and secrets on this machine, if the provider can start them. A
    /// dry run's have no secret.
    pub fn prepare_servers(
        &self,
        servers: &[NamedServer],
        provider: &Provider,
        is_dry: bool,
    ) -> Result<Vec<StdioServer>, Failure> {
        let prepare = |server: &NamedServer| match provider.starts_servers() {
            true => self.prepare(server, is_dry),
            false => Ok(StdioServer::bare(&server.name)),
        };
        servers.iter().map(prepare).collect()
    }

    fn prepare(&self, server: &NamedServer, is_dry: bool) -> Result<StdioServer, Failure> {
        let NamedServer { name, command, args, mut env, secrets } = server.clone();
        let refusal = |why: &str| {
            Failure::new(ErrorCode::ConfigError, format!("MCP server `{name}` cannot start: {why}"))
        };
        let (program, path) = transport::find_program_and_path(&command).ok_or_else(|| {
            refusal(&transport::not_found(&command).message)
                .with_hint("install it, or mend its `command`; arguments go in `args`")
        })?;
        if let Some(path) = path {
            env.entry("PATH".into()).or_insert_with(|| path.to_string_lossy().into_owned());
        }
        let with_value = |variable: String| match self.environment.get(&variable) {
            Some(value) => Ok((variable, if is_dry { MASK.to_owned() } else { value })),
            None => Err(refusal(&format!("{variable} is not set")).with_hint(
                "set it in relay's environment, or in keys.env (usually in ~/.config/relay)",
            )),
        };
        let secrets = secrets.into_iter().map(with_value).collect::<Result<_, _>>()?;
        Ok(StdioServer {
            name,
            program: program.to_string_lossy().into_owned(),
            args,
            env,
            secrets,
        })
    }

    /// Masks the secrets of the settings' servers, and of those that came with a job.
    pub fn masking_servers(mut self, sent: &[NamedServer]) -> Self {
        let sent = sent.iter().flat_map(|server| &server.secrets);
        let names = self.settings.server_secrets().chain(sent);
        let values = names.filter_map(|name| Some(self.environment.get(name)?.trim().to_owned()));
        self.secrets = self.secrets.and(values);
        self
    }
}
