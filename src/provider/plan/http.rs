use serde_json::Value;

use super::Input;
use crate::diagnostic::{Diagnostic, Origin};
use crate::manifest::{Located, Node};
use crate::provider::spec::HttpSpec;
use crate::run::HttpPlan;
use crate::shape::{Compiler, Condition, Policy, Reads, Scope, Shape, Variable, Want};

/// What is known when an endpoint is chosen.
const EARLY_VARIABLES: [&str; 3] = ["model", "functions", "vars"];

type Variables = Vec<(&'static str, Variable)>;

#[derive(Debug)]
pub struct Http {
    pub url: Shape,
    headers: Option<Shape>,
    body: Shape,
    endpoints: Vec<Endpoint>,
}

#[derive(Debug)]
pub struct Endpoint {
    pub name: String,
    when: Option<Condition>,
    body: Shape,
    /// Takes the place of the provider's, as it is what a request to this endpoint can say.
    pub reads: Reads,
}

impl Http {
    pub fn compile(
        spec: &Located<HttpSpec>,
        mut variables: Variables,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<(Self, Reads)> {
        if spec.url.is_none() {
            problems.push(Diagnostic::missing_key(
                &spec.origin,
                "http.url",
                "url = \"https://api.example.com/v1/chat\"",
            ));
        }
        let names = spec.endpoints.keys().map(|name| &name.value);
        variables.push(("endpoint", Variable::choice(names).optional()));
        let mut compiler = Compiler::new(variables.clone(), problems);
        let url = spec.url.as_ref().map(|url| compiler.required(url, Want::Text, Policy::Url));
        let headers = spec
            .headers
            .as_ref()
            .map(|it| compiler.optional(it, Want::NamedTexts, Policy::MayHoldSecrets));
        let common = Common { reads: compiler.into_reads(), variables };

        let body = common.body(spec.body.as_ref(), &spec.origin, "http", problems);
        let mut endpoints = Vec::new();
        // A child with an address of its own must not send another endpoint's body there.
        for (name, endpoint) in spec.endpoints.iter().filter(|_| common.reads.mentions("endpoint"))
        {
            let when = endpoint.when.as_ref().map(|when| common.early_condition(when, problems));
            let table = format!("http.endpoints.{}", name.value);
            let (body, reads) =
                common.body(endpoint.body.as_ref(), &name.origin, &table, problems)?;
            endpoints.push(Endpoint { name: name.value.clone(), when, body, reads });
        }
        let (body, reads) = body?;
        Some((Self { url: url?, headers, body, endpoints }, reads))
    }

    /// The first that applies.
    pub fn endpoint(&self, input: &Input, default_model: Option<&str>) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| {
            let values = [
                ("model", input.model.as_deref().or(default_model).into()),
                ("functions", (!input.calling.functions.is_empty()).into()),
                ("vars", input.vars.to_json()),
            ];
            endpoint.when.as_ref().is_none_or(|when| when.holds(&Scope::Fields(&values)))
        })
    }

    pub fn plan(&self, endpoint: Option<&Endpoint>, scope: &Scope<'_>) -> HttpPlan {
        let body = endpoint.map_or(&self.body, |endpoint| &endpoint.body);
        HttpPlan {
            url: self.url.text(scope).unwrap_or_default(),
            headers: self
                .headers
                .as_ref()
                .map(|headers| headers.named_texts(scope))
                .unwrap_or_default(),
            body: body.evaluate(scope).unwrap_or(Value::Null),
        }
    }
}

/// What all endpoints share.
struct Common {
    variables: Variables,
    /// Those of the address and the headers.
    reads: Reads,
}

impl Common {
    fn body(
        &self,
        body: Option<&Node>,
        origin: &Origin,
        table: &str,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<(Shape, Reads)> {
        let Some(body) = body else {
            let example = "body = { input = \"{{prompt}}\" }";
            problems.push(Diagnostic::missing_key(origin, &format!("{table}.body"), example));
            return None;
        };
        let mut compiler = Compiler::new(self.variables.clone(), problems);
        let body = compiler.required(body, Want::Anything, Policy::Ordinary);
        let mut reads = compiler.into_reads();
        reads.merge(self.reads.clone());
        Some((body, reads))
    }

    fn early_condition(&self, when: &Node, problems: &mut Vec<Diagnostic>) -> Condition {
        let early = self.variables.iter().filter(|(name, _)| EARLY_VARIABLES.contains(name));
        Compiler::new(early.cloned(), problems).condition(when)
    }
}
