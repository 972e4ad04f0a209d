use std::time::Duration;

use axum::Json;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::run::{ErrorCode, Failure};

/// An error in the form that OpenAI's clients read.
pub struct ApiError {
    status: StatusCode,
    code: String,
    message: String,
    param: Option<&'static str>,
    retryable: bool,
    retry_after: Option<Duration>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl Into<String>) -> Self {
        Self {
            status,
            code: code.to_owned(),
            message: message.into(),
            param: None,
            retryable: false,
            retry_after: None,
        }
    }

    pub fn invalid(param: &'static str, message: impl Into<String>) -> Self {
        Self { param: Some(param), ..Self::new(StatusCode::BAD_REQUEST, "invalid_args", message) }
    }

    pub fn model_not_found(model: &str) -> Self {
        let message =
            format!("`{model:.100}` is not a provider, a role or a route; /v1/models lists them");
        Self {
            param: Some("model"),
            ..Self::new(StatusCode::NOT_FOUND, "model_not_found", message)
        }
    }

    pub fn body(&self) -> Value {
        let kind = match self.status {
            StatusCode::UNAUTHORIZED => "authentication_error",
            StatusCode::FORBIDDEN => "permission_error",
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_client_error() => "invalid_request_error",
            _ => "server_error",
        };
        json!({ "error": { "message": self.message, "type": kind, "param": self.param, "code": self.code } })
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        use ErrorCode::*;
        let (status, known_as) = match failure.code {
            InvalidArgs | Unsupported | WorkdirNotFound | DepthExceeded => {
                (StatusCode::BAD_REQUEST, None)
            }
            InputTooLarge => (StatusCode::BAD_REQUEST, Some("context_length_exceeded")),
            WorkdirOutsideAllowedRoots => (StatusCode::FORBIDDEN, None),
            RunNotFound => (StatusCode::NOT_FOUND, None),
            Conflict => (StatusCode::CONFLICT, None),
            RateLimited => (StatusCode::TOO_MANY_REQUESTS, Some("rate_limit_exceeded")),
            QuotaExceeded | BudgetExceeded => {
                (StatusCode::TOO_MANY_REQUESTS, Some("insufficient_quota"))
            }
            ConfigError | SandboxUnavailable => (StatusCode::INTERNAL_SERVER_ERROR, None),
            // A 401 would tell the client that its own token is wrong.
            AuthFailure | ProviderError | Renamed(_) | Incomplete | InvalidOutput | CheckFailed => {
                (StatusCode::BAD_GATEWAY, None)
            }
            BinaryNotFound | ProviderNotConfigured | Unavailable | Busy | Cancelled => {
                (StatusCode::SERVICE_UNAVAILABLE, None)
            }
            Timeout => (StatusCode::GATEWAY_TIMEOUT, None),
        };
        Self {
            status,
            code: known_as.map_or_else(|| failure.code.to_string().to_lowercase(), String::from),
            retry_after: failure.retry_after(),
            message: failure
                .hint
                .iter()
                .fold(failure.message, |message, hint| format!("{message} ({hint})")),
            param: None,
            retryable: failure.retryable,
        }
    }
}

impl From<BytesRejection> for ApiError {
    fn from(rejection: BytesRejection) -> Self {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => Self::new(
                status,
                "input_too_large",
                "the body is larger than `limits.request_bytes`",
            ),
            status => Self::new(status, "invalid_args", rejection.body_text()),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        // OpenAI's SDKs send a request again after any 5xx, unless this header says not to.
        let retry = [("x-should-retry", self.retryable.to_string())];
        let wait =
            self.retry_after.map(|wait| [(RETRY_AFTER, wait.as_secs_f64().ceil().to_string())]);
        (self.status, retry, wait, Json(self.body())).into_response()
    }
}
