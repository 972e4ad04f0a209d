use strum::VariantNames;

use crate::diagnostic::Diagnostic;
use crate::job::{ErrorCode, Failure};
use crate::provider::spec::ProviderSpec;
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
    when: Option<Condition>,
    hint: Option<String>,
}

impl ErrorTable {
    pub fn compile(spec: &ProviderSpec, problems: &mut Vec<Diagnostic>) -> Self {
        let maybe = Variable::SCALAR.optional();
        let variables = [("message", Variable::SCALAR), ("status", maybe.clone()), ("exit", maybe)];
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
                    compiler.report(
                        Diagnostic::error(
                            "invalid-value",
                            &rename.origin,
                            "only PROVIDER_ERROR can be renamed, to a new code",
                        )
                        .with_hint("write errors.PROVIDER_ERROR.rename = \"MY_ERROR\""),
                    );
                }
                table.catch_all_name = Some(rename.value.clone());
            }
            let when = class.when.as_ref().map(|when| compiler.condition(when));
            table.classes.push(Class { code, when, hint: class.hint.clone() });
        }
        table
    }

    /// The manifest's code for a failure, else the one that its HTTP status stands for.
    pub fn classify(
        &self,
        message: &str,
        status: Option<u16>,
        exit: Option<i32>,
    ) -> Option<ErrorCode> {
        let facts = [("message", message.into()), ("status", status.into()), ("exit", exit.into())];
        let matches = |class: &&Class| {
            class.when.as_ref().is_some_and(|when| when.holds(&Scope::Fields(&facts)))
        };
        self.classes.iter().find(matches).map(|class| class.code.clone()).or(match status {
            Some(401 | 403) => Some(ErrorCode::AuthFailure),
            Some(402) => Some(ErrorCode::QuotaExceeded),
            Some(413) => Some(ErrorCode::InputTooLarge),
            Some(429) => Some(ErrorCode::RateLimited),
            Some(408 | 500..) => Some(ErrorCode::Unavailable),
            _ => None,
        })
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
