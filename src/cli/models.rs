use std::collections::HashMap;
use std::io;

use clap::Args;
use serde::Serialize;

use super::terminal::{self, Column, Tone};
use super::{Exit, Global, block_on, format};
use crate::catalog::{Catalog, ModelListing, ProviderListing};
use crate::config::LayerKind;
use crate::route::Route;
use crate::run::Thinking;

/// Some globs are very long.
const WIDEST_GLOB: usize = 24;

const MODEL_COLUMNS: [Column; 7] = [
    Column::new("PROVIDER"),
    Column::new("MODEL").wrapping_to(28),
    Column::new("CONTEXT").optional(),
    Column::new("OUTPUT").optional(),
    Column::new("THINKING").optional(),
    Column::new("LAYER").optional(),
    Column::new("READY"),
];

const ROUTE_COLUMNS: [Column; 4] = [
    Column::new("ROUTE").wrapping_to(16),
    Column::new("TARGETS").wrapping_to(24),
    Column::new("SOURCE").optional(),
    Column::new("READY"),
];

#[derive(Args)]
#[command(after_help = "Example:\n  relay models claude")]
pub struct Models {
    /// List only this provider's, and the routes that lead to it
    provider: Option<String>,
    /// In a terminal, also list the models of the bundled providers that are not ready
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct WithRoutes<'a> {
    #[serde(flatten)]
    provider: &'a ProviderListing,
    routes: Vec<&'a RouteListing<'a>>,
}

#[derive(Serialize)]
struct RouteListing<'a> {
    name: &'a str,
    /// Whether `name` is a glob of model ids.
    pattern: bool,
    targets: Vec<String>,
    user_written: bool,
    /// Whether the provider of any target is ready.
    ready: bool,
    #[serde(skip)]
    route: &'a Route,
}

impl Models {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let catalog = Catalog::load(global.config_dir.as_deref());
        catalog.check_settings()?;
        catalog.warnings().iter().for_each(|warning| terminal::warn(warning));
        let (providers, routes) = block_on(async {
            let providers = match &self.provider {
                Some(id) => vec![catalog.list(catalog.entry(id)?).await],
                None => catalog.listing().await,
            };
            let routes = self.routes(&catalog, &providers).await;
            Ok((providers, routes))
        })?;
        if self.json {
            let with_routes = providers.iter().map(|provider| WithRoutes {
                provider,
                routes: routes.iter().filter(|it| leads_to(it.route, provider)).collect(),
            });
            terminal::print_json(&with_routes.collect::<Vec<_>>())?;
        } else {
            self.show(&providers, &routes)?;
            if let Some(model) = catalog.settings.default_model.as_ref().filter(|it| !it.is_empty())
            {
                terminal::print("")?;
                terminal::print_beside(&[(Tone::Dim, "Default:")], model)?;
            }
        }
        Ok(Exit::Success)
    }

    /// Those that are ready come first, and among them the user's own.
    async fn routes<'a>(
        &self,
        catalog: &'a Catalog,
        providers: &[ProviderListing],
    ) -> Vec<RouteListing<'a>> {
        let mut is_ready: HashMap<_, _> = providers.iter().map(|it| (&it.id, it.ready)).collect();
        let is_wanted = |route: &&Route| {
            self.provider.is_none() || providers.iter().any(|provider| leads_to(route, provider))
        };
        let mut listings = Vec::new();
        for route in catalog.routes.iter().filter(is_wanted) {
            let mut ready = false;
            for id in route.targets.iter().map(|target| &target.provider) {
                if !is_ready.contains_key(id) {
                    is_ready.insert(id, catalog.readiness(id).await.is_ok());
                }
                ready |= is_ready[id];
            }
            listings.push(RouteListing {
                name: &route.name,
                pattern: route.is_glob(),
                targets: route.targets.iter().map(ToString::to_string).collect(),
                user_written: route.user_written,
                ready,
                route,
            });
        }
        listings.sort_by_key(|it| (!it.ready, !it.user_written));
        listings
    }

    fn show(&self, providers: &[ProviderListing], routes: &[RouteListing]) -> io::Result<()> {
        let is_terminal = terminal::width().is_some();
        let folds = is_terminal && !self.all && self.provider.is_none();
        let (folded, mut listed): (Vec<_>, Vec<_>) =
            providers.iter().partition(|provider| folds && is_merely_absent(provider));
        listed.sort_by_key(|provider| !provider.ready);

        if listed.is_empty() {
            terminal::print_wrapped("No provider is ready.")?;
        } else {
            let rows = listed.iter().flat_map(|provider| {
                let broken = provider.models.is_empty().then_some(None);
                let models = provider.models.iter().map(Some).chain(broken);
                models.map(|model| model_row(provider, model, is_terminal))
            });
            terminal::print_fitted_table(MODEL_COLUMNS, rows)?;
        }
        if !routes.is_empty() {
            terminal::print("")?;
            terminal::print_fitted_table(ROUTE_COLUMNS, routes.iter().map(RouteListing::row))?;
        }
        if !folded.is_empty() {
            let ids: Vec<_> = folded.iter().map(|provider| provider.id.as_str()).collect();
            let text = format!("{}\n--all lists their models.", ids.join(", "));
            terminal::print("")?;
            terminal::print_beside(&[(Tone::Dim, "Not ready:")], &text)?;
        }
        if providers.iter().any(|provider| !provider.ready) {
            let name = self.provider.as_deref().unwrap_or("NAME");
            terminal::note_wrapped(&format!(
                "\n`relay doctor {name}` says how to make a provider ready."
            ));
        }
        Ok(())
    }
}

impl RouteListing<'_> {
    fn row(&self) -> [String; 4] {
        let source = if self.user_written { "settings" } else { "bundled" };
        let ready = if self.ready { "yes" } else { "no" };
        [self.name.into(), self.targets.join(", "), source.into(), ready.into()]
    }
}

fn leads_to(route: &Route, provider: &ProviderListing) -> bool {
    route.targets.iter().any(|target| target.provider == provider.id)
}

fn is_merely_absent(provider: &ProviderListing) -> bool {
    provider.layer == LayerKind::Bundled
        && provider.problem.as_ref().is_some_and(|problem| problem.code.blames_target())
}

fn model_row(
    provider: &ProviderListing,
    model: Option<&ModelListing>,
    is_brief: bool,
) -> [String; 7] {
    let or_dash =
        |cell: Option<String>| cell.filter(|it| !it.is_empty()).unwrap_or(format::UNKNOWN.into());
    let id = |model: &ModelListing| {
        if model.pattern { terminal::shortened(&model.id, WIDEST_GLOB) } else { model.id.clone() }
    };
    [
        provider.id.clone(),
        or_dash(model.map(id)),
        or_dash(model.and_then(|model| model.context).map(tokens)),
        or_dash(model.and_then(|model| model.max_output).map(tokens)),
        or_dash(model.map(|model| levels(&model.thinking, is_brief))),
        provider.layer.to_string(),
        match &provider.problem {
            None => "yes".into(),
            Some(_) if is_brief => "no".into(),
            Some(problem) => format!("no: {}", problem.code),
        },
    ]
}

/// In brief, three or more levels in a row are written as `low…high`.
fn levels(levels: &[Thinking], is_brief: bool) -> String {
    let runs = levels.chunk_by(|a, b| is_brief && *a as u8 + 1 == *b as u8).map(|run| match run {
        [first, _, .., last] => format!("{first}…{last}"),
        _ => run.iter().map(ToString::to_string).collect::<Vec<_>>().join(","),
    });
    runs.collect::<Vec<_>>().join(",")
}

fn tokens(count: u64) -> String {
    match count {
        ..1_000 => count.to_string(),
        1_000..1_000_000 => format!("{}K", count / 1_000),
        _ => format!("{}M", (count / 100_000) as f64 / 10.0),
    }
}
