//! Which requests are worth sending again, and when.

use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};

/// One pause for each retry, used when the server names none.
pub const BACKOFF: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// Past this, the caller does better to try another target.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// How long to wait before trying again after this response, if that is worthwhile.
pub fn pause(status: u16, retry_after: Option<Duration>, backoff: Duration) -> Option<Duration> {
    let transient = matches!(status, 408 | 429 | 500 | 502..=504 | 529);
    Some(retry_after.unwrap_or(backoff)).filter(|pause| transient && *pause <= LONGEST_PAUSE)
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    parse_delay(headers.get(RETRY_AFTER)?.to_str().ok()?, SystemTime::now())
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

    #[test]
    fn only_a_passing_fault_with_a_short_delay_is_retried() {
        let seconds = Duration::from_secs;
        assert_eq!(pause(503, None, seconds(1)), Some(seconds(1)));
        assert_eq!(pause(429, Some(seconds(2)), seconds(1)), Some(seconds(2)));
        assert_eq!(pause(429, Some(seconds(1800)), seconds(1)), None);
        for status in [200, 307, 400, 401, 501] {
            assert_eq!(pause(status, Some(seconds(1)), seconds(1)), None, "{status}");
        }
    }
}
