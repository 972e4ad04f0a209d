use std::time::Duration;

use jiff::ZonedDateTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::{Reset, Secrets, Status};

/// The class of a failure.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[derive(Serialize, Deserialize, JsonSchema, Display, EnumString, VariantNames)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum ErrorCode {
    InvalidArgs,
    InputTooLarge,
    Unsupported,
    ConfigError,
    WorkdirNotFound,
    WorkdirOutsideAllowedRoots,
    DepthExceeded,
    RunNotFound,
    BinaryNotFound,
    ProviderNotConfigured,
    SandboxUnavailable,
    AuthFailure,
    QuotaExceeded,
    RateLimited,
    Unavailable,
    ProviderError,
    Incomplete,
    InvalidOutput,
    CheckFailed,
    BudgetExceeded,
    Conflict,
    Busy,
    Timeout,
    Cancelled,
    /// A manifest's own name for `PROVIDER_ERROR`.
    #[serde(untagged)]
    #[strum(default)]
    Renamed(String),
}

impl ErrorCode {
    /// Whether the same request may succeed later with nothing changed.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::RateLimited | Self::Unavailable | Self::Incomplete | Self::Busy | Self::Timeout
        )
    }

    /// Whether the target, not the task, is at fault, so that another target may do better.
    pub fn blames_target(&self) -> bool {
        matches!(
            self,
            Self::BinaryNotFound
                | Self::ProviderNotConfigured
                | Self::AuthFailure
                | Self::QuotaExceeded
                | Self::RateLimited
                | Self::Unavailable
        )
    }

    /// Whether the caller must mend the request or the configuration.
    pub fn blames_caller(&self) -> bool {
        matches!(
            self,
            Self::InvalidArgs
                | Self::InputTooLarge
                | Self::Unsupported
                | Self::ConfigError
                | Self::WorkdirNotFound
                | Self::WorkdirOutsideAllowedRoots
                | Self::RunNotFound
                | Self::BinaryNotFound
                | Self::ProviderNotConfigured
                | Self::SandboxUnavailable
        )
    }
}

/// Why a run did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// What programs should match on.
    pub code: ErrorCode,
    /// What happened, quoting the backend where it said.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// Whether sending the same request again is safe and may succeed.
    pub retryable: bool,
    /// When the backend said that it would take requests again.
    #[serde(skip)]
    pub resets: Option<Box<Reset>>,
}

impl Failure {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        let retryable = code.is_transient();
        Self { code, message: message.into(), hint: None, retryable, resets: None }
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorCode::Cancelled, "the run was cancelled")
    }

    /// Finds a sandbox's refusal that was passed on as another error's cause.
    pub fn of_sandbox(error: &std::io::Error) -> Option<&Self> {
        let failure = error.get_ref()?.downcast_ref::<Self>()?;
        (failure.code == ErrorCode::SandboxUnavailable).then_some(failure)
    }

    /// How long from now the backend wants its callers to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.resets.as_ref()?.wait(&ZonedDateTime::now())
    }

    /// The status of a run that ends this way.
    pub fn status(&self) -> Status {
        match self.code {
            ErrorCode::Timeout => Status::Timeout,
            ErrorCode::Cancelled => Status::Cancelled,
            _ => Status::Error,
        }
    }

    pub fn hide(&mut self, secrets: &Secrets) {
        secrets.hide_all(self.hint.iter_mut().chain([&mut self.message]));
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// For a failure after which the same request would do harm or fail again, whatever its code.
    pub fn not_retryable(self) -> Self {
        Self { retryable: false, ..self }
    }
}
