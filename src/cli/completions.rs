use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, Exit, terminal};

#[derive(Args)]
#[command(after_help = "Examples:
  relay completions bash > ~/.local/share/bash-completion/completions/relay
  relay completions fish > ~/.config/fish/completions/relay.fish")]
pub struct Completions {
    /// The shell to write it for
    shell: Shell,
}

impl Completions {
    pub(super) fn execute(self) -> anyhow::Result<Exit> {
        let all = Cli::command();
        // The generator would offer hidden commands too.
        let listed = all.get_subcommands().filter(|command| !command.is_hide_set());
        let options = all.get_arguments().filter(|option| !option.is_hide_set());
        let mut shown = clap::Command::new("relay")
            .version(env!("CARGO_PKG_VERSION"))
            .args(options)
            .subcommands(listed);
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut shown, "relay", &mut script);
        terminal::print(&String::from_utf8_lossy(&script))?;
        Ok(Exit::Success)
    }
}
