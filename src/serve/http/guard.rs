use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::serve::openai::ApiError;

/// The one path that needs no token.
pub const OPEN_PATH: &str = "/healthz";

/// Keeps out other users, and web pages that the user's own browser has open.
pub struct Guard {
    pub token: String,
    /// Names that are as good as `localhost`.
    pub allowed_hosts: Vec<String>,
    /// Whether other machines can connect, and so will put an address of this one in `Host`.
    pub is_exposed: bool,
}

pub async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let forbidden = |header: &str| {
        let message =
            format!("this {header} is not allowed; `relay serve --allow-host NAME` allows a name");
        ApiError::new(StatusCode::FORBIDDEN, "forbidden", message).into_response()
    };
    if !guard.allows_host(headers) {
        return forbidden("Host");
    }
    if !guard.allows_origin(headers) {
        return forbidden("Origin");
    }
    if !guard.has_token(headers) && request.uri().path() != OPEN_PATH {
        let message = "send the token of `relay serve` as `Authorization: Bearer TOKEN`";
        let error = ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", message);
        return ([(WWW_AUTHENTICATE, "Bearer")], error).into_response();
    }
    next.run(request).await
}

impl Guard {
    /// DNS rebinding needs a name, so a bare address is safe wherever it can be this machine's.
    fn allows_host(&self, headers: &HeaderMap) -> bool {
        let authority =
            headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        authority.is_some_and(|it| {
            self.is_own(it.host()) || (self.is_exposed && address(it.host()).is_some())
        })
    }

    fn allows_origin(&self, headers: &HeaderMap) -> bool {
        headers.get_all(ORIGIN).iter().all(|origin| {
            Uri::try_from(origin.as_bytes())
                .is_ok_and(|uri| uri.host().is_some_and(|host| self.is_own(host)))
        })
    }

    fn is_own(&self, host: &str) -> bool {
        let mut names = self.allowed_hosts.iter().map(String::as_str).chain(["localhost"]);
        address(host).is_some_and(|ip| ip.is_loopback())
            || names.any(|name| name.eq_ignore_ascii_case(host))
    }

    pub(super) fn has_token(&self, headers: &HeaderMap) -> bool {
        let given =
            headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        given.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer")
                && token.trim().as_bytes().ct_eq(self.token.as_bytes()).into()
        })
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}
