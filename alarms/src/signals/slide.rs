//! The time scale of days: compares each of the last three days with an anchor, which does not follow a slow slide as a
//! baseline does.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::baseline::{Hours, daily_swing};
use super::departure::Departure;
use super::share::{Fraction, Share, angle, share_at};
use super::tally::Sum;
use super::vocabulary::{Forgotten, Vocabulary};
use crate::signal::{Id, Nature};

const DAYS_TESTED: i64 = 3;
const TESTED_EVERY_HOURS: i64 = 3;
/// The anchor is the first week after the last lasting change, and is used once it has two days.
const ANCHOR_HOURS: i64 = 7 * 24;
const LEAST_ANCHOR_HOURS: i64 = 2 * 24;
const LEAST_CALLS_A_DAY: f64 = 50.0;
/// A day's mean is steadier than an hour's, so half of a signal's least change counts, if it is no less than this.
const LEAST_CHANGE: f64 = 0.14;
/// As angles, for a number and for a value.
const LEAST_MOVES: [f64; 2] = [0.18, 0.25];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Slide {
    pub anchor: Sum,
    /// The hours that the anchor covers.
    first_hour: Option<i64>,
    next_hour: i64,
    tested_in: i64,
}

impl Slide {
    pub fn from_hour(next_hour: i64) -> Self {
        Self { next_hour, ..Self::default() }
    }

    pub fn forget(&mut self, gone: &Forgotten) {
        self.anchor.forget(gone);
    }

    /// The last three days, newest first, if they are to be tested now. The hours of a change that was found are left out.
    pub fn days(
        &mut self,
        hour: i64,
        hours: &Hours,
        was_found: impl Fn(i64) -> bool,
    ) -> Option<[Sum; DAYS_TESTED as usize]> {
        if hour < self.tested_in + TESTED_EVERY_HOURS {
            return None;
        }
        self.tested_in = hour;
        let healthy =
            |first: i64, end: i64| hours.range(first..end.max(first)).filter(|(hour, _)| !was_found(**hour));
        let end = hour - 24 * DAYS_TESTED;
        for (then, tally) in healthy(self.next_hour, end) {
            if *then < *self.first_hour.get_or_insert(*then) + ANCHOR_HOURS {
                self.anchor.merge(tally);
            }
        }
        self.next_hour = self.next_hour.max(end);
        let day = |age: usize| {
            healthy(hour - 24 * (age as i64 + 1), hour - 24 * age as i64).map(|(_, tally)| tally).collect()
        };
        (end >= self.first_hour? + LEAST_ANCHOR_HOURS).then(|| std::array::from_fn(day))
    }

    /// With the edge that it has crossed. Every day must have moved, and the newest the furthest, as a weekend's have not.
    pub fn departure<'a>(
        &self,
        share: Share<'a>,
        days: &[Sum; 3],
        vocabulary: &Vocabulary,
        hour: i64,
    ) -> Option<(Departure<'a>, f64)> {
        let (signal, usual) = (share.series.signal, share.of(&self.anchor));
        let seen: [Fraction; 3] = days.each_ref().map(|day| share.of(day));
        let is_known = seen.iter().chain([&usual]).all(|calls| calls.all >= LEAST_CALLS_A_DAY);
        if !is_known || signal.id == Id::Calls || signal.nature == Nature::Edit {
            return None;
        }
        let rises = seen[0].share() > usual.share();
        let before = if rises { usual.share() + vocabulary.uncounted(share.cut) } else { usual.share() };
        let (centre, sign) = (angle(before), if rises { 1.0 } else { -1.0 });
        let [newest, second, third] = seen.map(|day| sign * (day.angle() - centre));
        let is_number = signal.least_change().is_some() && !share.is_far();
        let least = if is_number { LEAST_MOVES[0] } else { LEAST_MOVES[1].max(daily_swing(before.min(1.0))) };
        let is_steady = second >= newest / 2.0 && third >= newest / 3.0 && newest >= 0.9 * second.max(third);
        if newest < least || !is_steady || !share.is_news(rises) {
            return None;
        }
        let edge = share_at(centre + sign * (least / 4.0 + 2.0 * usual.noise()));
        let is_beyond = |day: &&Fraction| sign * (day.share() - edge) > 0.0;
        let evidence = seen.iter().filter(is_beyond).map(|day| day.evidence_against(edge)).sum();
        let since = Timestamp::from_second(3600 * (hour - 24 * DAYS_TESTED)).ok()?;
        let found = Departure { share, evidence, since, before: usual.share(), seen: seen[0], means: None };
        found
            .with_means(&self.anchor, &days[0], signal.least_change().map(|own| LEAST_CHANGE.max(own / 2.0)))
            .filter(|found| found.is_large(0.0))
            .zip(Some(edge))
    }
}
