//! The `delegate_changes` tool: a run's diff, and applying, undoing or discarding its patch.

use rmcp::model::CallToolResult;
use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantNames;

use super::arguments::Arguments;
use super::reply_limit::ReplyLimit;
use crate::engine::{DiffView, Edited, Engine};
use crate::run::Failure;

#[derive(Clone, Copy, Deserialize, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Diff,
    Apply,
    Undo,
    Discard,
}

pub async fn answer(
    engine: &Engine,
    arguments: &mut Arguments,
    limit: ReplyLimit,
) -> Result<CallToolResult, Failure> {
    let (name, action) = (arguments.require::<String>("run_id")?, arguments.require("action")?);
    let run = engine.off_runtime(move |engine| engine.history().find_run_or_batch(&name)).await?;
    let (id, warnings) = (run.summary.id.clone(), arguments.warnings.clone());
    let result = match action {
        Action::Diff => {
            let view = engine.view_diff(run).await?;
            let reply = engine.off_runtime(move |_| diff_reply(&view, warnings, &limit)).await?;
            return Ok(CallToolResult::structured(reply));
        }
        Action::Apply => engine.apply(run).await?,
        Action::Undo => engine.undo(run, false).await?,
        Action::Discard => Ok(engine.discard(run).await?),
    };
    let mut reply = Edited::as_json(&id, &result);
    add_warnings(&mut reply, warnings);
    if !limit.holds(&reply) {
        reply["truncated"] = true.into();
        reply = engine.off_runtime(move |_| limit.with_list_cut(reply, "files_changed")).await;
    }
    Ok(match result {
        Ok(_) => CallToolResult::structured(reply),
        Err(_) => CallToolResult::structured_error(reply),
    })
}

/// It reads the patches and may write a file, and so blocks.
fn diff_reply(
    view: &DiffView,
    warnings: Vec<String>,
    limit: &ReplyLimit,
) -> Result<Value, Failure> {
    let text = view.text()?;
    let mut reply = view.facts();
    add_warnings(&mut reply, warnings);
    if text.len() <= limit.bytes {
        reply["diff"] = text.as_str().into();
        if limit.holds(&reply) {
            return Ok(reply);
        }
    }
    reply["diff"] = "".into();
    reply["truncated"] = true.into();
    reply["diff_file"] = limit.save(&view.id, |files| files.save_result(&text));
    add_warnings(&mut reply, vec!["the reply is cut short; diff_file has the whole diff".into()]);
    let half = ReplyLimit { bytes: limit.bytes / 2, ..limit.clone() };
    // A task's id leads to its changes, so the ids are the last to go.
    if !half.holds(&reply)
        && let Some(Value::Array(items)) = reply.get_mut("items")
    {
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.shift_remove("changes");
        }
    }
    let reply = half.with_list_cut(reply, if view.is_batch { "items" } else { "changes" });
    Ok(limit.with_as_many_lines_as_fit(reply, "diff", &text))
}

fn add_warnings(reply: &mut Value, warnings: Vec<String>) {
    for warning in warnings {
        match &mut reply["warnings"] {
            Value::Array(earlier) => earlier.push(warning.into()),
            none => *none = json!([warning]),
        }
    }
}
