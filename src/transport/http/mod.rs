//! Posts a request and streams the response.

mod body;
mod client;
mod retry;

use bytes::Bytes;
use reqwest::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{Method, Request};
use tokio::time::sleep;
use url::Url;

use self::body::Body;
pub use self::client::{describe, http_client, reachable};
use super::{Sink, Watchdog};
use crate::run::{Ending, ErrorCode, Failure, HttpPlan};

pub async fn run(
    plan: &HttpPlan,
    mut watchdog: Watchdog<'_>,
    sink: &mut dyn Sink,
) -> Result<Ending, Failure> {
    let url = parse_url(&plan.url)?;
    let body = serde_json::to_vec(&plan.body)
        .map(Bytes::from)
        .map_err(|error| Failure::new(ErrorCode::InvalidArgs, error.to_string()))?;
    let client = match http_client(&url) {
        Ok(client) => client,
        Err(error) => return Ok(Ending::Unreachable(describe(error, &url))),
    };

    let mut backoff = retry::BACKOFF.into_iter();
    loop {
        let request = request(plan, url.clone(), body.clone())?;
        let backoff = backoff.next();
        let pause = match watchdog.guard(client.execute(request)).await {
            Err(ending) => return Ok(ending),
            Ok(Ok(response)) => {
                let mut body = Body::new(response);
                let pause = match backoff {
                    Some(backoff) => watchdog.guard(retry::pause(&mut body, backoff, sink)).await,
                    None => Ok(None),
                };
                match pause {
                    Ok(Some(pause)) if watchdog.allows(pause) => pause,
                    _ => return Ok(stream(body, &mut watchdog, sink).await),
                }
            }
            Ok(Err(error)) => match backoff {
                // Typically a kept connection that the server has closed meanwhile.
                Some(pause) if !error.is_connect() && watchdog.allows(pause) => pause,
                _ => return Ok(Ending::Unreachable(describe(error, &url))),
            },
        };
        if let Err(ending) = watchdog.guard(sleep(pause)).await {
            return Ok(ending);
        }
    }
}

async fn stream(mut body: Body, watchdog: &mut Watchdog<'_>, sink: &mut dyn Sink) -> Ending {
    let status = body.response.status().as_u16();
    sink.status(status);
    loop {
        match watchdog.guard(watchdog.control().when_unpaused(body.chunk())).await {
            Ok(Ok(Some(chunk))) => watchdog.output(|| sink.stdout(&chunk)),
            Ok(Err(error)) if !watchdog.is_done() => {
                return Ending::Broken(describe(error, body.response.url()));
            }
            // Once the answer is whole, an untidy close takes nothing from it.
            Ok(Ok(None) | Err(_)) => {
                return Ending::Responded {
                    status,
                    retry_after: retry::retry_after(body.response.headers()),
                };
            }
            Err(ending) => return ending,
        }
    }
}

fn request(plan: &HttpPlan, url: Url, body: Bytes) -> Result<Request, Failure> {
    let mut request = Request::new(Method::POST, url);
    *request.body_mut() = Some(body.into());
    let headers = request.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    for (name, value) in &plan.headers {
        let name = HeaderName::try_from(name).map_err(|_| {
            Failure::new(ErrorCode::ConfigError, format!("{name:?} is not a valid header name"))
        })?;
        let mut value = HeaderValue::try_from(value).map_err(|_| {
            Failure::new(ErrorCode::ConfigError, format!("the `{name}` header cannot be sent"))
                .with_hint("look for a line break or another control character in the key or setting that fills it")
        })?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(request)
}

fn parse_url(text: &str) -> Result<Url, Failure> {
    let problem = match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            "it does not start with http:// or https://".to_owned()
        }
        Err(error) => error.to_string(),
    };
    Err(Failure::new(ErrorCode::ConfigError, format!("the provider's URL is not valid: {problem}"))
        .with_hint("`relay run --dry-run` shows the URL"))
}

#[cfg(test)]
mod tests;
