//! Follows one version of a prompt from period to period.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use serde::{Deserialize, Serialize};

use crate::notice::Ending;
use crate::rules::{Counts, Rule, Settings};
use crate::sequential::{History, Sequential};
use crate::surge::{Surge, UsualShare};

const BREACHES_TO_ALARM: u32 = 2;
const HEALTHY_PERIODS_TO_RECOVER: u32 = 2;
/// A version that has had no calls for this long is no longer live.
const IDLE_AFTER: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// A rule moved into alarm. The owner is told only if that opens an incident.
    Fired {
        firing: Firing,
        opens_incident: bool,
    },
    Ended(Ending),
}

/// How a prompt does when it is healthy, which its versions hand on to each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learned {
    pub(crate) history: History,
    errors: UsualShare,
    unanswered: UsualShare,
}

/// A rule in alarm, and why.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Firing {
    pub rule: Rule,
    /// The end of the deciding period.
    pub at: Timestamp,
    /// The periods running that count against the prompt, and their sum.
    #[serde(skip)]
    pub periods: u32,
    #[serde(flatten)]
    pub evidence: Counts,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    /// For each two-period test, the breaching periods running, and their counts.
    breaches: BTreeMap<Rule, (u32, Counts)>,
    sequential: Sequential,
    errors: Surge,
    unanswered: Surge,
    /// For each rule that fired in the open incident, the healthy periods since it last looked bad.
    incident: BTreeMap<Rule, u32>,
    last_call_period: Option<Timestamp>,
}

impl Watch {
    pub fn has_incident(&self) -> bool {
        !self.incident.is_empty()
    }

    /// Ends any incident, and watches afresh in case the version comes back.
    pub fn replace(&mut self) -> Option<Change> {
        self.has_incident().then(|| {
            *self = Self { last_call_period: self.last_call_period, ..Self::default() };
            Change::Ended(Ending::Replaced)
        })
    }

    pub fn evidence(&self) -> f64 {
        self.sequential.evidence()
    }

    pub fn unanswered_evidence(&self) -> f64 {
        self.unanswered.evidence()
    }

    /// The rules that are in alarm.
    pub fn in_alarm(&self) -> impl Iterator<Item = Firing> {
        Rule::ALL.into_iter().filter_map(|rule| {
            let (periods, evidence) = match rule {
                Rule::Sequential => self.sequential.alarm()?,
                Rule::TwoPeriod => self.breaching(rule)?,
                Rule::Errors => self.errors.alarm().or(self.breaching(rule))?,
                Rule::Unanswered => self.unanswered.alarm()?,
            };
            Some(Firing { rule, at: self.last_call_period?, periods, evidence })
        })
    }

    fn breaching(&self, rule: Rule) -> Option<(u32, Counts)> {
        self.breaches.get(&rule).copied().filter(|(running, _)| *running >= BREACHES_TO_ALARM)
    }

    /// The error rate over the periods whose evidence has added up to an alarm.
    pub fn surging_error_rate(&self) -> Option<f64> {
        self.errors.alarm().and_then(|(_, counts)| counts.error_rate())
    }

    pub fn is_surging(&self) -> bool {
        self.errors.alarm().or(self.unanswered.alarm()).is_some()
    }

    pub fn is_idle(&self, settings: &Settings, at: Timestamp) -> bool {
        self.last_call_period
            .is_none_or(|last| at.duration_since(last) >= IDLE_AFTER.max(settings.period * 2))
    }

    /// Takes the period that ends at `end`. Every period must be given in turn, empty ones too, until
    /// the version is idle. `learned` is shared by the prompt's versions.
    pub fn step(
        &mut self,
        settings: &Settings,
        end: Timestamp,
        counts: Counts,
        learned: &mut Learned,
    ) -> Vec<Change> {
        let before: Vec<Rule> = self.in_alarm().map(|firing| firing.rule).collect();
        if counts.calls > 0 {
            self.last_call_period = Some(end);
        }
        for rule in [Rule::TwoPeriod, Rule::Errors] {
            if rule.breaches(settings, counts) {
                let (running, evidence) = self.breaches.entry(rule).or_default();
                *running += 1;
                evidence.merge(counts);
            } else {
                self.breaches.remove(&rule);
            }
        }
        self.sequential.step(settings, counts, &mut learned.history);
        // Two breaches running need no more evidence.
        if self.breaching(Rule::Errors).is_some() && self.errors.alarm().is_none() {
            self.errors = Surge::default();
        } else {
            self.errors.watch_errors(settings, counts, &mut learned.errors);
        }
        self.unanswered.watch_answers(settings, counts, &mut learned.unanswered);
        let in_alarm: Vec<Firing> = self.in_alarm().collect();
        for (rule, healthy_periods) in &mut self.incident {
            let is_in_alarm = in_alarm.iter().any(|firing| firing.rule == *rule);
            *healthy_periods = match (rule, rule.looks_healthy(settings, counts)) {
                _ if is_in_alarm => 0,
                // These have weighed the evidence of recovery already.
                (Rule::Sequential | Rule::Unanswered, _) => HEALTHY_PERIODS_TO_RECOVER,
                (Rule::TwoPeriod | Rule::Errors, Some(false)) => 0,
                (Rule::TwoPeriod | Rule::Errors, Some(true)) => *healthy_periods + 1,
                (Rule::TwoPeriod | Rule::Errors, None) => *healthy_periods,
            };
        }

        let mut changes = Vec::new();
        for firing in in_alarm.into_iter().filter(|firing| !before.contains(&firing.rule)) {
            changes.push(Change::Fired { firing, opens_incident: self.incident.is_empty() });
            self.incident.insert(firing.rule, 0);
        }
        let has_recovered = self.incident.values().all(|&healthy| healthy >= HEALTHY_PERIODS_TO_RECOVER);
        if self.has_incident() && (has_recovered || self.is_idle(settings, end)) {
            self.incident.clear();
            changes.push(Change::Ended(if has_recovered { Ending::Recovered } else { Ending::Idle }));
        }
        changes
    }
}
