use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};

use clap::Args;
use serde_json::json;

use super::RunName;
use crate::cli::{Exit, terminal};
use crate::engine::POLL;
use crate::store::{LoggedAttempt, Store, StoreError};

const LONGEST_PIECE: u64 = 64 << 10;

/// Print what a run's backend printed
#[derive(Args)]
#[command(after_help = "Example:\n  relay runs logs --follow last")]
pub struct Logs {
    #[command(flatten)]
    run: RunName,
    /// Go on printing until the run ends
    #[arg(long, short)]
    follow: bool,
    /// Print the last attempt as JSON, with stdout and stderr apart
    #[arg(long, conflicts_with = "follow")]
    json: bool,
}

impl Logs {
    pub fn execute(self, store: &Store) -> anyhow::Result<Exit> {
        let run = self.run.find(store)?;
        let path = run.files.log();
        if self.json {
            terminal::print_json(&LoggedAttempt::read_all(&path)?.pop().map(|attempt| {
                json!({
                    "provider": attempt.provider,
                    "model": attempt.model,
                    "stdout": String::from_utf8_lossy(&attempt.stdout),
                    "stderr": String::from_utf8_lossy(&attempt.stderr),
                    "http_status": attempt.http_status,
                })
            }))?;
            return Ok(Exit::Success);
        }
        let mut log = BufReader::new(File::open(&path).map_err(StoreError::at(&path))?);
        loop {
            // Asked first, so that what the run writes as it ends is still printed.
            let more_may_come = self.follow && store.is_running(&run.summary.id);
            print_rest(&mut log)?;
            if !more_may_come {
                return Ok(Exit::Success);
            }
            std::thread::sleep(POLL);
        }
    }
}

fn print_rest(log: &mut impl BufRead) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        let mut line = Vec::new();
        while log.take(LONGEST_PIECE).read_until(b'\n', &mut line)? > 0 {
            write!(stdout, "{}", terminal::printable(&String::from_utf8_lossy(&line)))?;
            line.clear();
        }
    } else {
        io::copy(log, &mut stdout)?;
    }
    stdout.flush()
}
