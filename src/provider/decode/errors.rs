use strum::VariantNames;

use crate::diagnostic::Diagnostic;
use crate::provider::spec::ProviderSpec;
use crate::run::{ErrorCode, Failure};
use crate::shape::{Compiler, Condition, Scope, Variable};

/// A manifest's classes of failure.
#[derive(Debug)]
pub struct ErrorTable {
    classes: Vec<Class>,
    catch_all_name: Option<String>,
}

#[derive(Debug)]
struct Class {
    code: ErrorCode,
    types: Vec<String>,
    when: Option<Condition>,
    /// In lower case.
    wording: Vec<String>,
    hint: Option<String>,
}

/// All that is known about a failure.
pub struct Evidence<'a> {
    pub message: &'a str,
    pub types: &'a [String],
    pub status: Option<u16>,
    pub exit: Option<i32>,
}

impl ErrorTable {
    pub fn compile(spec: &ProviderSpec, problems: &mut Vec<Diagnostic>) -> Self {
        let maybe = Variable::SCALAR.optional();
        let variables = [
            ("message", Variable::SCALAR),
            ("type", Variable::list(Variable::SCALAR)),
            ("status", maybe.clone()),
            ("exit", maybe),
        ];
        let mut compiler = Compiler::new(variables, problems);
        let mut table = Self { classes: Vec::new(), catch_all_name: None };
        for (name, class) in &spec.errors {
            let code = ErrorCode::from(name.as_str());
            if matches!(code, ErrorCode::Renamed(_)) {
                let codes = ErrorCode::VARIANTS.iter().filter(|code| **code != "RENAMED");
                compiler.report(Diagnostic::unknown(
                    "unknown-value",
                    &name.origin,
                    "error code",
                    name,
                    codes,
                ));
            }
            if let Some(rename) = &class.rename {
                let is_new = matches!(ErrorCode::from(rename.as_str()), ErrorCode::Renamed(_));
                if code != ErrorCode::ProviderError || !is_new || rename.is_empty() {
                    compiler.report(Diagnostic::invalid(
                        &rename.origin,
                        "only PROVIDER_ERROR can be renamed, to a new code",
                        "write errors.PROVIDER_ERROR.rename = \"MY_ERROR\"",
                    ));
                }
                table.catch_all_name = Some(rename.value.clone());
            }
            table.classes.push(Class {
                code,
                types: class.types.to_vec(),
                when: class.when.as_ref().map(|when| compiler.condition(when)),
                wording: class.wording.iter().map(|words| words.to_lowercase()).collect(),
                hint: class.hint.clone(),
            });
        }
        table
    }

    /// Goes from the surest evidence to the weakest: a type, a condition, a status, then wording.
    pub fn classify(&self, evidence: &Evidence<'_>) -> Option<ErrorCode> {
        let Evidence { message, types, status, exit } = *evidence;
        let facts = [
            ("message", message.into()),
            ("type", types.into()),
            ("status", status.into()),
            ("exit", exit.into()),
        ];
        let holds = |when: &Condition| when.holds(&Scope::Fields(&facts));
        let message = message.to_lowercase();
        self.first(|class| class.types.iter().any(|name| types.contains(name)))
            .or_else(|| self.first(|class| class.when.as_ref().is_some_and(holds)))
            .or_else(|| usual_code(status?))
            .or_else(|| self.first(|class| class.wording.iter().any(|it| message.contains(it))))
    }

    fn first(&self, matches: impl Fn(&Class) -> bool) -> Option<ErrorCode> {
        self.classes.iter().find(|class| matches(class)).map(|class| class.code.clone())
    }

    pub fn explain(&self, mut failure: Failure) -> Failure {
        let class = self.classes.iter().find(|class| class.code == failure.code);
        let hint = class.and_then(|class| class.hint.clone()).or(failure.hint);
        failure.hint = hint.or_else(|| usual_hint(&failure.code).map(String::from));
        if let (ErrorCode::ProviderError, Some(name)) = (&failure.code, &self.catch_all_name) {
            failure.code = ErrorCode::Renamed(name.clone());
        }
        failure
    }
}

fn usual_code(status: u16) -> Option<ErrorCode> {
    Some(match status {
        401 | 403 => ErrorCode::AuthFailure,
        402 => ErrorCode::QuotaExceeded,
        413 => ErrorCode::InputTooLarge,
        429 => ErrorCode::RateLimited,
        408 | 500.. => ErrorCode::Unavailable,
        _ => return None,
    })
}

fn usual_hint(code: &ErrorCode) -> Option<&'static str> {
    Some(match code {
        ErrorCode::AuthFailure => {
            "check the backend's key or login; `relay doctor` shows what is set"
        }
        ErrorCode::QuotaExceeded => {
            "add credit or wait for the quota to reset, or use another provider"
        }
        ErrorCode::RateLimited => "wait and try again, or use a route with a second target",
        ErrorCode::Unavailable => {
            "check that the backend is up and its address is right, with `relay doctor`"
        }
        ErrorCode::InputTooLarge => "shorten the task, or use a model with a larger context",
        ErrorCode::ProviderError | ErrorCode::Incomplete | ErrorCode::InvalidOutput => {
            "the run's log has all that the backend printed; `relay doctor` checks its set-up"
        }
        _ => return None,
    })
}
