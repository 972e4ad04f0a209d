//! Which requests are worth sending again, and when.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;

use super::body::Body;
use crate::run::ErrorCode;
use crate::transport::Sink;

/// There is one pause for each retry, which is used when the server names none.
pub const BACKOFF: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// Past this, the caller does better to try another target.
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// Says how long to wait before trying again after this response, if that is worthwhile.
pub async fn pause(body: &mut Body, backoff: Duration, sink: &mut dyn Sink) -> Option<Duration> {
    let (status, headers) = (body.response.status().as_u16(), body.response.headers());
    let (advice, mut asked) = (advice(headers), retry_after(headers));
    if status < 400 || !advice.unwrap_or(is_transient(status)) {
        return None;
    }
    // Only the body tells a spent quota from a rate limit.
    let start = body.peek().await;
    if let Some(failure) = sink.diagnose(status, &start) {
        let may_pass = advice.is_some() || failure.code.is_transient();
        if !may_pass || failure.code == ErrorCode::QuotaExceeded {
            return None;
        }
        asked = failure.retry_after().or(asked);
    }
    Some(asked.unwrap_or(backoff)).filter(|pause| *pause <= MAX_PAUSE)
}

fn is_transient(status: u16) -> bool {
    matches!(status, 408 | 429 | 500 | 502..=504 | 529)
}

/// Whether the server wants to be asked again, if it says.
fn advice(headers: &HeaderMap) -> Option<bool> {
    header(headers, "x-should-retry")?.parse().ok()
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let millis = header(headers, "retry-after-ms").and_then(|text| text.parse::<f64>().ok());
    millis
        .and_then(|millis| Duration::try_from_secs_f64(millis / 1000.0).ok())
        .or_else(|| parse_delay(header(headers, "retry-after")?, SystemTime::now()))
}

fn header<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    headers.get(name)?.to_str().ok()
}

fn parse_delay(text: &str, now: SystemTime) -> Option<Duration> {
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            Some(httpdate::parse_http_date(text).ok()?.duration_since(now).unwrap_or_default())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Fri, 01 May 2026 12:00:00 GMT").unwrap();
        for (text, millis) in [
            ("1800", Some(1_800_000)),
            ("0.5", Some(500)),
            ("Fri, 01 May 2026 12:00:03 GMT", Some(3000)),
            ("Fri, 01 May 2026 11:00:00 GMT", Some(0)),
            ("-1", None),
            ("NaN", None),
            ("1e99", None),
            ("soon", None),
        ] {
            assert_eq!(parse_delay(text, now), millis.map(Duration::from_millis), "{text}");
        }
    }
}
