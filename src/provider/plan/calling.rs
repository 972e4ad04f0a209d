//! The client's functions and the calls of them, as a manifest gets them.

use std::collections::HashSet;
use std::mem::take;

use serde_json::{Map, Value, json};

use super::Input;
use super::scope::Values;
use crate::provider::Provider;
use crate::run::text::is_word;
use crate::run::text::sha256_hex;
use crate::run::{Call, Calling, ErrorCode, Failure, Function, ToolChoice, Turn, chat};
use crate::shape::{Kind, Reads, Variable};

const SCALAR: Variable = Variable::SCALAR;
const TABLE: Variable = Variable::of(Kind::Table);

/// The least that any API allows.
const LONGEST_ID: usize = 40;

pub fn variables() -> [(&'static str, Variable); 4] {
    let maybe = || SCALAR.optional();
    let call = Variable::record([
        ("id", SCALAR),
        ("name", SCALAR),
        ("arguments", SCALAR),
        ("input", TABLE),
        ("result", SCALAR),
        ("failed", SCALAR),
        ("first", SCALAR),
        ("thoughts", Variable::list(TABLE)),
    ]);
    let turns = Variable::list(Variable::record([
        ("role", Variable::choice(["user", "assistant"])),
        ("text", SCALAR),
        ("calls", Variable::list(call).optional()),
    ]));
    let function = Variable::record([
        ("name", SCALAR),
        ("description", maybe()),
        ("parameters", TABLE),
        ("strict", maybe()),
        ("allowed", SCALAR),
    ]);
    let mode = Variable::choice(["auto", "none", "required"]).optional();
    let choice = Variable::record([("mode", mode), ("name", maybe()), ("single", SCALAR)]);
    [
        ("history", turns.clone()),
        ("steps", turns),
        ("functions", Variable::list(function)),
        ("tool_choice", choice),
    ]
}

/// A child that has replaced the messages or the rules may still inherit the list of functions.
fn passes_functions(reads: &Reads) -> bool {
    ["functions", "history.calls", "steps.calls"].iter().all(|path| reads.uses(path))
}

impl Provider {
    /// Whether this model can be given the client's functions.
    pub fn takes_functions(&self, model: Option<&str>) -> bool {
        !self.capabilities().starts_program
            && self.models.meant_by(model).functions
            && passes_functions(&self.reads)
            && self.rules.iter().any(|rule| rule.reads_calls())
    }

    /// Leaves the input its functions if the request can carry them, and else tells of its calls
    /// in words.
    pub(super) fn fit_functions(
        &self,
        input: &mut Input,
        reads: &Reads,
        cannot: &mut impl FnMut(String),
    ) -> Result<(), Failure> {
        let Calling { functions, choice, .. } = &input.calling;
        if functions.is_empty() {
            tell_in_words(input);
        } else if self.takes_functions(input.model.as_deref()) && passes_functions(reads) {
            if choice.single && !reads.mentions("tool_choice.single") {
                cannot("cannot be kept to one tool call at a time".into());
            }
        } else {
            let why = if self.capabilities().uses_tools {
                "runs its own tools"
            } else {
                "cannot take tools for this model"
            };
            if choice.demands_a_call() {
                let message = format!("{} {why}, and `tool_choice` demands a call", self.id);
                return Err(Failure::new(ErrorCode::InvalidArgs, message)
                    .with_hint("choose a model that takes the client's tools"));
            }
            cannot(format!("{why}, so the client's were not used"));
            tell_in_words(input);
        }
        Ok(())
    }

    pub(super) fn calling_values(&self, input: &mut Input) -> Values {
        let mut chat = Turns { target: self.thinker(input.model.as_deref()), ids: HashSet::new() };
        let mut turns = |turns: Vec<Turn>| turns.into_iter().map(|it| chat.turn(it)).collect();
        let Calling { functions, choice, steps } = take(&mut input.calling);
        vec![
            ("history", turns(take(&mut input.history))),
            ("steps", turns(steps)),
            ("functions", functions.into_iter().map(|it| function_value(it, &choice)).collect()),
            ("tool_choice", json!(choice)),
        ]
    }

    /// Readies a model's calls for the client: each gets an id of its own, and its thinker.
    pub fn label_calls(
        &self,
        mut calls: Vec<Call>,
        model: Option<&str>,
        run_id: &str,
    ) -> Vec<Call> {
        let mut ids = HashSet::new();
        for (place, call) in calls.iter_mut().enumerate() {
            if call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = id_from(run_id, place);
            }
            // Some models write their ids themselves, and are misled by any other kind.
            let wants_it_back = !call.thoughts.is_empty() || !is_plain(&call.id);
            call.thinker = wants_it_back.then(|| self.thinker(model));
        }
        calls
    }

    fn thinker(&self, model: Option<&str>) -> String {
        format!("{}/{}", self.id, model.unwrap_or_default())
    }
}

fn tell_in_words(input: &mut Input) {
    let Calling { steps, .. } = take(&mut input.calling);
    if steps.is_empty() && input.history.iter().all(|turn| turn.calls.is_empty()) {
        return;
    }
    let task = Turn::user(take(&mut input.prompt));
    input.history = chat::in_words(take(&mut input.history).into_iter().chain([task]).chain(steps));
    input.prompt = input.history.pop().map(|turn| turn.text).unwrap_or_default();
}

fn function_value(function: Function, choice: &ToolChoice) -> Value {
    let allowed = choice.allows(&function);
    let Function { name, description, parameters, strict } = function;
    let mut parameters = if let Value::Object(schema) = parameters { schema } else { Map::new() };
    // An API may refuse a draft that it does not know, and a schema with no type.
    parameters.shift_remove("$schema");
    if !parameters.contains_key("type") {
        parameters.insert("type".into(), json!("object"));
        parameters.entry("properties").or_insert(json!({}));
    }
    table([
        ("name", name.into()),
        ("description", description.into()),
        ("parameters", parameters.into()),
        ("strict", strict.into()),
        ("allowed", allowed.into()),
    ])
}

/// Makes a chat's turns fit for one target, in order.
struct Turns {
    target: String,
    ids: HashSet<String>,
}

impl Turns {
    fn turn(&mut self, Turn { role, text, calls }: Turn) -> Value {
        let mut turn = table([("role", json!(role)), ("text", text.into())]);
        // A manifest may send a whole turn to an API that refuses other fields.
        if !calls.is_empty() {
            let calls = calls.into_iter().enumerate();
            turn["calls"] = calls.map(|(place, call)| self.call(call, place == 0)).collect();
        }
        turn
    }

    fn call(&mut self, call: Call, is_first: bool) -> Value {
        let input = call.input().unwrap_or_default();
        let Call { id, name, arguments, result, failed, thoughts, thinker } = call;
        let is_own = thinker.as_ref().map_or(!thoughts.is_empty(), |it| *it == self.target);
        // A chat may move to an API that refuses ids which are odd, long or repeated.
        let is_portable = is_plain(&id) && id.len() <= LONGEST_ID && !self.ids.contains(&id);
        let id = if is_own || is_portable { id } else { id_from(&id, self.ids.len()) };
        self.ids.insert(id.clone());
        table([
            ("id", id.into()),
            ("name", name.into()),
            ("arguments", arguments.into()),
            ("input", input.into()),
            // APIs refuse a call that has no result.
            ("result", result.unwrap_or_else(|| "[no result]".to_owned()).into()),
            ("failed", failed.into()),
            ("first", is_first.into()),
            ("thoughts", if is_own { thoughts } else { Vec::new() }.into()),
        ])
    }
}

/// Unlike `json!`, this moves the values, which can be megabytes.
fn table<const N: usize>(fields: [(&str, Value); N]) -> Value {
    fields.into_iter().collect()
}

fn is_plain(id: &str) -> bool {
    is_word(id, "_-")
}

fn id_from(seed: &str, place: usize) -> String {
    format!("call_{:.24}", sha256_hex(format!("{seed} {place}").as_bytes()))
}
