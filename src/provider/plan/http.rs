use serde_json::Value;

use super::missing_key;
use crate::diagnostic::Diagnostic;
use crate::manifest::Located;
use crate::provider::spec::HttpSpec;
use crate::run::HttpPlan;
use crate::shape::{Compiler, Policy, Reads, Scope, Shape, Variable, Want};

#[derive(Debug)]
pub struct Http {
    pub url: Shape,
    headers: Option<Shape>,
    body: Shape,
}

impl Http {
    pub fn compile(
        spec: &Located<HttpSpec>,
        variables: Vec<(&'static str, Variable)>,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<(Self, Reads)> {
        if spec.url.is_none() {
            problems.push(missing_key(
                &spec.origin,
                "http.url",
                "url = \"https://api.example.com/v1/chat\"",
            ));
        }
        if spec.body.is_none() {
            problems.push(missing_key(
                &spec.origin,
                "http.body",
                "body = { input = \"{{prompt}}\" }",
            ));
        }
        let mut compiler = Compiler::new(variables, problems);
        let url = spec.url.as_ref().map(|url| compiler.required(url, Want::Text, Policy::Url));
        let headers = spec
            .headers
            .as_ref()
            .map(|it| compiler.optional(it, Want::NamedTexts, Policy::MayHoldSecrets));
        let body = spec
            .body
            .as_ref()
            .map(|body| compiler.required(body, Want::Anything, Policy::Ordinary));
        Some((Self { url: url?, headers, body: body? }, compiler.into_reads()))
    }

    pub fn plan(&self, scope: &Scope<'_>) -> HttpPlan {
        HttpPlan {
            url: self.url.text(scope).unwrap_or_default(),
            headers: self
                .headers
                .as_ref()
                .map(|headers| headers.named_texts(scope))
                .unwrap_or_default(),
            body: self.body.evaluate(scope).unwrap_or(Value::Null),
        }
    }
}
