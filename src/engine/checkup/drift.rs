//! Finds the flags that a manifest would pass and the installed CLI does not take.
//!
//! `--help` cannot tell, as CLIs hide flags that they take. So the CLI is given its real arguments,
//! without the task, and after them a flag that it cannot know. Its parser then stops before any
//! work, and complains either of that flag alone or of an earlier one.

use std::collections::HashSet;

use serde_json::json;

use super::probe::{Probe, Reaction};
use crate::diagnostic::Diagnostic;
use crate::provider::{Image, Input};
use crate::run::{Failure, Thinking, Tools};
use crate::shape::Word;

const DECOY: &str = "--relay-doctor-decoy";
const TASK: &str = "relay-doctor-task";

/// The arguments for one kind of request.
struct Call {
    input: Input,
    words: Vec<Word>,
}

pub async fn find(probe: &Probe<'_>) -> Result<Vec<Diagnostic>, Failure> {
    let calls = calls(probe);
    let Some(first) = calls.iter().find(|call| call.flags().next().is_some()) else {
        return Ok(Vec::new());
    };
    let command = Subcommand::of(probe, first);
    let help = command.with(&["--help"]).await?;
    let listed: HashSet<_> = tokens(&help.text).collect();
    // A program that parses no flags might take the decoy for a task.
    if !listed.iter().any(|token| is_flag(token)) {
        return Ok(Vec::new());
    }
    let to_decoy = command.with(&[DECOY]).await?;
    let mut found = Vec::new();
    if let Some(complaint) = to_decoy.complaint_of_decoy() {
        for call in &calls {
            found.extend(call.try_out(probe, &to_decoy, complaint).await?);
        }
    } else {
        let mut tried = HashSet::new();
        for (flag, name) in calls.iter().flat_map(Call::flags) {
            if !listed.contains(name) && tried.insert(name) {
                found.extend(command.try_unlisted(flag, name, &to_decoy).await?);
            }
        }
    }
    let mut reported = HashSet::new();
    found.retain(|problem| reported.insert(problem.origin.to_string()));
    Ok(found)
}

/// Between them, these requests take the branches of any ordinary manifest.
fn calls(probe: &Probe<'_>) -> Vec<Call> {
    let plain = Input { prompt: TASK.into(), ..probe.input.clone() };
    let tuned = Input {
        system: Some("system".into()),
        model: Some(probe.provider.models.example()),
        thinking: Some(Thinking::High),
        ..plain.clone()
    };
    let inputs = [
        Input {
            tools: Some(Tools::all()),
            images: Image::from_url("data:image/png;base64,AAAA").into_iter().collect(),
            mcps: vec!["http://localhost/mcp".into()],
            // Even a strict backend takes this one natively.
            output_schema: Some(
                json!({ "type": "object", "properties": {}, "additionalProperties": false }),
            ),
            ..tuned.clone()
        },
        Input {
            tools: Some(Tools::read_only()),
            replace_system: true,
            skip_context: true,
            ..tuned
        },
        Input { session: Some(uuid::Uuid::nil().to_string()), ..plain },
    ];
    let planned = |input: Input| {
        let words = without_task(probe.provider.arguments(input.clone()).ok()?);
        Some(Call { input: Input { prompt: String::new(), ..input }, words })
    };
    inputs.into_iter().filter_map(planned).collect()
}

/// Also drops what follows the last flag and its value, where the decoy could pass for text.
fn without_task(words: Vec<Word>) -> Vec<Word> {
    let mut kept: Vec<Word> = Vec::new();
    for word in words.into_iter().take_while(|word| word.text != "--") {
        if !word.text.contains(TASK) {
            kept.push(word);
        } else if !is_flag(&word.text) {
            kept.pop_if(|flag| is_flag(&flag.text) && !flag.text.contains('='));
        }
    }
    if let Some(last) = kept.iter().rposition(|word| is_flag(&word.text)) {
        kept.truncate(last + if kept[last].text.contains('=') { 1 } else { 2 });
    }
    kept
}

impl Call {
    /// Each with its name, which is the part before any `=`.
    fn flags(&self) -> impl Iterator<Item = (&Word, &str)> {
        let flags = self.words.iter().filter(|word| is_flag(&word.text));
        flags.filter_map(|word| Some((word, word.text.split('=').next()?)))
    }

    async fn try_out(
        &self,
        probe: &Probe<'_>,
        to_decoy: &Reaction,
        usual: &str,
    ) -> Result<Vec<Diagnostic>, Failure> {
        let words = self.words.iter().map(|word| word.text.clone());
        let reaction =
            probe.run(&self.input, &words.chain([DECOY.into()]).collect::<Vec<_>>()).await?;
        let is_news = |line: &&str| !to_decoy.text.contains(line);
        let complaint =
            reaction.complaint_of_decoy().or_else(|| reaction.text.lines().find(is_news));
        let Some(complaint) = complaint.filter(|_| reaction.is_refusal()) else {
            return Ok(vec![]);
        };

        let boilerplate: HashSet<_> = tokens(usual).collect();
        let named: HashSet<_> = tokens(complaint).filter(|it| !boilerplate.contains(it)).collect();
        let drops_dashes = !boilerplate.contains(DECOY);
        let is_named = |name: &str| {
            named.contains(name) || drops_dashes && named.contains(name.trim_start_matches('-'))
        };
        let refused = self.flags().filter(|(_, name)| is_named(name));
        Ok(refused.map(|(flag, name)| refusal(probe, flag, name, Some(complaint))).collect())
    }
}

/// The program with the words before its first flag, such as `run`.
struct Subcommand<'a> {
    probe: &'a Probe<'a>,
    words: Vec<String>,
}

impl<'a> Subcommand<'a> {
    fn of(probe: &'a Probe<'a>, call: &Call) -> Self {
        let words = call.words.iter().map(|word| word.text.clone());
        Self { probe, words: words.take_while(|word| !is_flag(word)).collect() }
    }

    async fn with(&self, more: &[&str]) -> Result<Reaction, Failure> {
        let more = more.iter().map(|word| word.to_string());
        let args: Vec<_> = self.words.iter().cloned().chain(more).collect();
        self.probe.run(&self.probe.input, &args).await
    }

    /// For a CLI that does not say which flag it refuses: does it treat this one like the decoy?
    async fn try_unlisted(
        &self,
        flag: &Word,
        name: &str,
        to_decoy: &Reaction,
    ) -> Result<Option<Diagnostic>, Failure> {
        if self.with(&[&flag.text]).await? != *to_decoy {
            return Ok(None);
        }
        if to_decoy.is_refusal() && self.with(&[]).await? != *to_decoy {
            return Ok(Some(refusal(self.probe, flag, name, None)));
        }
        let message = format!("`{name}` is not in the --help of {}", installed(self.probe));
        let doubt = Diagnostic::warning("drift", &flag.origin.narrowed_to(name), message);
        Ok(Some(doubt.with_hint("it may only be hidden; `relay doctor --live` tries a real task")))
    }
}

impl Reaction {
    fn complaint_of_decoy(&self) -> Option<&str> {
        let name = DECOY.trim_start_matches('-');
        self.text.lines().find(|line| line.contains(name)).filter(|_| self.is_refusal())
    }
}

fn refusal(probe: &Probe<'_>, flag: &Word, name: &str, complaint: Option<&str>) -> Diagnostic {
    let quote = complaint.map(|line| format!(" ({})", line.trim())).unwrap_or_default();
    let message = format!("{} does not accept `{name}`{quote}", installed(probe));
    let fix = if flag.origin.text().contains(name) {
        "update the program or relay, or change this line in a patch: `relay new provider ID --extends ID`"
    } else {
        "it comes from a variable, so look under [providers.ID] in relay.toml"
    };
    Diagnostic::error("drift", &flag.origin.narrowed_to(name), message)
        .with_hint(fix.replace("ID", &probe.provider.id))
}

fn installed(probe: &Probe<'_>) -> String {
    format!("{} {}", probe.provider.id, probe.version().unwrap_or("as installed"))
}

fn is_flag(word: &str) -> bool {
    word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphabetic)
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !(c.is_alphanumeric() || c == '-' || c == '_'))
}
