//! The clock, stretches of time and days. All are in UTC.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

const OFFSET_VARIABLE: &str = "SEISMO_CLOCK_OFFSET";

pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

/// The machine's time. Tests move it, by the same number of seconds in every process.
pub struct SystemClock {
    offset: SignedDuration,
}

impl SystemClock {
    pub fn from_environment() -> Result<Self, String> {
        let text = std::env::var(OFFSET_VARIABLE).unwrap_or_else(|_| "0".into());
        let seconds: i32 = text
            .parse()
            .map_err(|_| format!("{OFFSET_VARIABLE} must be a whole number of seconds, and is `{text}`"))?;
        Ok(Self { offset: SignedDuration::from_secs(seconds.into()) })
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now() + self.offset
    }
}

/// A clock that stands still.
impl Clock for Timestamp {
    fn now(&self) -> Timestamp {
        *self
    }
}

/// Calls that started at `since` or later, and before `until`.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeRange {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl TimeRange {
    pub fn between(since: Timestamp, until: Timestamp) -> Self {
        Self { since: Some(since), until: Some(until) }
    }

    pub fn contains(&self, at: Timestamp) -> bool {
        self.since.is_none_or(|since| at >= since) && self.until.is_none_or(|until| at < until)
    }

    /// The last that is in the range, which may be on the day before `until`.
    pub fn last_moment(&self) -> Option<Timestamp> {
        self.until.map(|until| until.checked_sub(SignedDuration::from_nanos(1)).unwrap_or(until))
    }

    pub fn touches(&self, day: Date) -> bool {
        self.since.is_none_or(|since| day >= day_of(since))
            && self.until.is_none_or(|until| day <= day_of(until))
    }
}

pub fn day_of(at: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(at).date()
}

/// The hour that it is in, counted from 1970.
pub fn hour_number(at: Timestamp) -> i64 {
    at.as_millisecond().div_euclid(3_600_000)
}

/// The start of the minute that it is in.
pub fn minute_of(at: Timestamp) -> Timestamp {
    Timestamp::from_second(at.as_second().div_euclid(60) * 60).unwrap_or(at)
}

/// What a length such as `24h` means as a time, wherever it is given. It counts from a whole minute, so that the
/// times that are printed are exact, and two questions in one minute get one answer.
pub fn ago(length: SignedDuration, now: Timestamp) -> Timestamp {
    minute_of(now).checked_sub(length.abs()).unwrap_or(Timestamp::MIN)
}
