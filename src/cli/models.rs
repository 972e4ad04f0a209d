use clap::Args;
use console::truncate_str;

use super::{Exit, Global, block_on, terminal};
use crate::catalog::{Catalog, ModelListing, ProviderListing};

/// Some globs are very long. `--json` has them whole.
const WIDEST_MODEL: usize = 40;

#[derive(Args)]
#[command(after_help = "Example:\n  relay models claude")]
pub struct Models {
    /// List only this provider's
    provider: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Models {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let catalog = Catalog::load(global.config_dir.as_deref());
        catalog.check_settings()?;
        catalog.warnings().iter().for_each(|warning| terminal::warn(warning));
        let providers = block_on(async {
            Ok(match &self.provider {
                Some(id) => vec![catalog.list(catalog.entry(id)?).await],
                None => catalog.listing().await,
            })
        })?;
        if self.json {
            terminal::print_json(&providers)?;
            return Ok(Exit::Success);
        }
        let rows = providers.iter().flat_map(|provider| {
            let broken = provider.models.is_empty().then_some(None);
            provider.models.iter().map(Some).chain(broken).map(|model| row(provider, model))
        });
        let heading = ["PROVIDER", "MODEL", "CONTEXT", "OUTPUT", "THINKING", "LAYER", "READY"];
        terminal::print_table(heading, rows)?;
        if providers.iter().any(|provider| !provider.ready) {
            terminal::note("\n`relay doctor` says how to make a provider ready.");
        }
        Ok(Exit::Success)
    }
}

fn row(provider: &ProviderListing, model: Option<&ModelListing>) -> [String; 7] {
    let or_dash = |cell: Option<String>| cell.filter(|it| !it.is_empty()).unwrap_or("-".into());
    let levels = model.map(|model| model.thinking.iter().map(ToString::to_string));
    [
        provider.id.clone(),
        or_dash(model.map(|model| truncate_str(&model.id, WIDEST_MODEL, "…").into())),
        or_dash(model.and_then(|model| model.context).map(tokens)),
        or_dash(model.and_then(|model| model.max_output).map(tokens)),
        or_dash(levels.map(|levels| levels.collect::<Vec<_>>().join(","))),
        provider.layer.to_string(),
        provider.problem.as_ref().map_or("yes".into(), |problem| format!("no: {}", problem.code)),
    ]
}

fn tokens(count: u64) -> String {
    match count {
        ..1_000 => count.to_string(),
        1_000..1_000_000 => format!("{}K", count / 1_000),
        _ => format!("{}M", (count / 100_000) as f64 / 10.0),
    }
}
