//! The time at which a backend's limit resets, in the forms that backends give it.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::civil::Time;
use jiff::{Timestamp, ZonedDateTime};
use regex::Regex;

/// No delay is this long, so a larger number counts from 1970.
const FIRST_EPOCH_SECONDS: f64 = 1e9;
/// In seconds this would be in the year 5138.
const FIRST_EPOCH_MILLIS: f64 = 1e11;

/// It is kept as it was said, so that decoding needs no clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reset {
    After(Duration),
    At(Timestamp),
    /// The next time that a clock shows this, on the given month and day if there is one.
    Clock {
        day: Option<(i8, i8)>,
        time: Time,
        zone: Option<String>,
    },
}

impl Reset {
    /// Reads `34`, `1h30m`, a Unix time in seconds or milliseconds, an RFC 3339 time, `10am`, or
    /// `Dec 30, 3:05pm (Europe/Paris)`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if let Ok(number) = text.parse() {
            return Self::from_number(number);
        }
        let at = || text.parse().ok().map(Self::At);
        let after = || humantime::parse_duration(text).ok().map(Self::After);
        at().or_else(after).or_else(|| Self::from_clock(text))
    }

    fn from_number(number: f64) -> Option<Self> {
        let millis = match number {
            FIRST_EPOCH_MILLIS.. => number,
            FIRST_EPOCH_SECONDS.. => number * 1000.0,
            _ => return Duration::try_from_secs_f64(number).ok().map(Self::After),
        };
        Timestamp::from_millisecond(millis as i64).ok().map(Self::At)
    }

    fn from_clock(text: &str) -> Option<Self> {
        static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
            let day = r"(?<month>[a-z]{3})[a-z]* (?<day>\d+)[a-z]*,? (\d{4},? )?(at )?";
            let time = r"(?<hour>\d\d?)(:(?<minute>\d\d))? ?(?<half>am|pm)?";
            Regex::new(&format!(r"(?i-u)^({day})?{time}( \((?<zone>[\w/+-]+)\))?$"))
                .expect("a valid pattern")
        });
        let parts = CLOCK.captures(text)?;
        let part = |name| parts.name(name).map(|part| part.as_str());
        let (hour, minute) = (&parts["hour"], part("minute").unwrap_or("00"));
        let time = match part("half") {
            Some(half) => Time::strptime("%I:%M%p", format!("{hour}:{minute}{half}")),
            None => Time::strptime("%H:%M", format!("{hour}:{minute}")),
        };
        let day = match part("month").zip(part("day")) {
            Some((month, day)) => {
                let date = jiff::fmt::strtime::parse("%b %d", format!("{month} {day}")).ok()?;
                Some((date.month()?, date.day()?))
            }
            None => None,
        };
        Some(Self::Clock { day, time: time.ok()?, zone: part("zone").map(String::from) })
    }

    /// How long there is to wait. A clock that names no zone is in that of `now`.
    pub fn wait(&self, now: &ZonedDateTime) -> Option<Duration> {
        let at = match self {
            Self::After(delay) => return Some(*delay),
            Self::At(at) => *at,
            Self::Clock { day, time, zone } => {
                let now = match zone {
                    Some(zone) => now.in_tz(zone).ok()?,
                    None => now.clone(),
                };
                let year = std::iter::successors(Some(now.date()), |date| date.tomorrow().ok());
                year.take(367)
                    .filter(|date| day.is_none_or(|day| day == (date.month(), date.day())))
                    .filter_map(|date| now.with().date(date).time(*time).build().ok())
                    // A clock time has no seconds, so it may name the minute that is under way.
                    .find(|at| now.duration_until(at).as_secs() > -60)?
                    .timestamp()
            }
        };
        Some(at.duration_since(now.timestamp()).try_into().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::manifest::testing::seeded;

    const HOUR: u64 = 3600;

    fn seconds_to_wait(text: &str) -> Option<u64> {
        let now = "2026-01-01T12:00:00+00:00[UTC]".parse().unwrap();
        Some(Reset::parse(text)?.wait(&now)?.as_secs())
    }

    #[test]
    fn every_form_gives_its_wait() {
        for (text, seconds) in [
            ("34", 34),
            ("34.5s", 34),
            ("1h2m3s", HOUR + 123),
            ("2 days 1 hour", 49 * HOUR),
            ("1767272400", HOUR),
            ("1767272400000", HOUR),
            ("2026-01-01T14:00:00+01:00", HOUR),
            ("2025-01-01T00:00:00Z", 0),
            ("3pm", 3 * HOUR),
            ("10am", 22 * HOUR),
            ("12pm", 0),
            ("12am", 12 * HOUR),
            ("1:30 PM", HOUR + 1800),
            ("13:00", HOUR),
            ("10am (America/New_York)", 3 * HOUR),
            ("Jan 3, 1pm (UTC)", 49 * HOUR),
            ("Jan 2nd, 2026 1:00 PM", 25 * HOUR),
        ] {
            assert_eq!(seconds_to_wait(text), Some(seconds), "{text}");
        }
    }

    #[test]
    fn what_is_no_time_gives_none() {
        for text in ["", "soon", "-1", "NaN", "1e99", "13pm", "Feb 31, 1pm", "1pm (No/Where)"] {
            assert_eq!(seconds_to_wait(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_clock_time_is_at_most_a_day_away(text in "[0-9]{1,2}(:[0-9]{2})?(am|pm)") {
            prop_assert!(seconds_to_wait(&text).is_none_or(|wait| wait < 24 * HOUR));
        }
    }
}
