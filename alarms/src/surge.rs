//! Accumulates evidence, period by period, that errors or unanswered calls have surged.

use serde::{Deserialize, Serialize};
use statrs::distribution::{Binomial, DiscreteCDF};

use crate::rules::{Counts, Settings};
use crate::sequential::{MOST_FROM_ONE_PERIOD, with_odds_times};

/// In nats. A healthy sum that starts afresh in every period reaches this about once a year.
const THRESHOLD: f64 = 11.5;
const EVIDENCE_TO_CLEAR: f64 = 5.0;
/// Evidence that has built up for this many calls without an alarm is taken for the prompt's new normal.
const LONGEST_SUSPICION_CALLS: u64 = 400;
const CALLS_REMEMBERED: f64 = 5000.0;
/// The chance that errors at their limit would look as bad. The sum has already shown that they have risen.
const CHANCE_AT_THE_LIMIT: f64 = 0.25;
/// With fewer answers than this, their usual share is not known.
const ANSWERS_TO_LEARN: f64 = 20.0;

/// The share of a prompt's calls that are bad when it is healthy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UsualShare {
    all: f64,
    bad: f64,
}

impl UsualShare {
    pub(crate) fn learn(&mut self, (all, bad): (u64, u64)) {
        let kept = (CALLS_REMEMBERED / (self.all + all as f64)).min(1.0);
        *self = Self { all: (self.all + all as f64) * kept, bad: (self.bad + bad as f64) * kept };
    }

    fn share(self) -> f64 {
        self.bad / self.all.max(1.0)
    }
}

/// The two shares of bad calls that a CUSUM tells apart.
#[derive(Clone, Copy)]
struct Hypotheses {
    healthy: f64,
    failing: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Surge {
    sum: f64,
    /// The periods since the sum was zero, and their counts.
    periods: u32,
    counts: Counts,
    /// While in alarm: the evidence so far that it is over.
    recovery: Option<f64>,
}

impl Surge {
    pub fn alarm(&self) -> Option<(u32, Counts)> {
        self.recovery.map(|_| (self.periods, self.counts))
    }

    /// Exactly 1 in alarm, and below that otherwise.
    pub fn evidence(&self) -> f64 {
        if self.recovery.is_some() { 1.0 } else { (self.sum / THRESHOLD).min(0.99) }
    }

    /// Alarms when errors are far above the usual, and probably above their limit.
    pub fn watch_errors(&mut self, settings: &Settings, counts: Counts, usual: &mut UsualShare) {
        let limit = settings.max_error_rate.clamp(0.001, 0.99);
        let healthy = usual.share().clamp(with_odds_times(limit, 0.15), limit);
        // An alarm is cleared against its own rate, or one that stays near the limit would end and page again. The rate
        // that set it off tends to be too high.
        let own = self.alarm().and_then(|(_, seen)| seen.error_rate()).unwrap_or(1.0);
        let failing = with_odds_times(own.max(limit), 0.7)
            .max(with_odds_times(healthy, 2.0))
            .min(with_odds_times(limit, 2.0));
        let hypotheses = Hypotheses { healthy, failing };
        let is_past_limit = |seen: Counts| {
            let as_bad = |law: Binomial| law.sf(seen.errors.saturating_sub(1));
            Binomial::new(settings.max_error_rate, seen.calls)
                .is_ok_and(|law| as_bad(law) < CHANCE_AT_THE_LIMIT)
        };
        self.step(counts, |counts| (counts.calls, counts.errors), hypotheses, usual, is_past_limit);
    }

    /// Alarms when answers have fallen to well below their usual share. An agent's usual share may be small.
    pub fn watch_answers(&mut self, settings: &Settings, counts: Counts, usual: &mut UsualShare) {
        let is_learned = usual.all - usual.bad >= ANSWERS_TO_LEARN;
        let is_plainly_wrong =
            counts.unanswered == counts.served && (settings.expects_tool || counts.blocked == counts.served);
        if !is_learned && !is_plainly_wrong && self.recovery.is_none() {
            *self = Self::default();
            return usual.learn((counts.served, counts.unanswered));
        }
        let answered = if is_learned { 1.0 - usual.share() } else { 0.5 };
        let hypotheses = Hypotheses { healthy: 1.0 - 0.7 * answered, failing: 1.0 - 0.2 * answered };
        self.step(counts, |counts| (counts.served, counts.unanswered), hypotheses, usual, |_| true);
    }

    fn step(
        &mut self,
        counts: Counts,
        all_and_bad: fn(Counts) -> (u64, u64),
        Hypotheses { healthy, failing }: Hypotheses,
        usual: &mut UsualShare,
        is_confirmed: impl Fn(Counts) -> bool,
    ) {
        let (all, bad) = all_and_bad(counts);
        if all == 0 && self.periods == 0 {
            return;
        }
        let evidence = bad as f64 * (failing / healthy).ln()
            + (all - bad) as f64 * ((1.0 - failing) / (1.0 - healthy)).ln();
        self.periods += 1;
        self.counts.merge(counts);
        if let Some(so_far) = &mut self.recovery {
            *so_far = (*so_far - evidence).max(0.0);
            if *so_far >= EVIDENCE_TO_CLEAR {
                *self = Self::default();
            }
            return;
        }
        self.sum = (self.sum + evidence.min(MOST_FROM_ONE_PERIOD * THRESHOLD)).max(0.0);
        let has_lasted = self.periods > 2 && all_and_bad(self.counts).0 > LONGEST_SUSPICION_CALLS;
        if self.sum >= THRESHOLD && evidence > 0.0 && is_confirmed(self.counts) {
            self.recovery = Some(0.0);
        } else if self.sum == 0.0 || has_lasted {
            usual.learn(all_and_bad(std::mem::take(self).counts));
        }
    }
}
