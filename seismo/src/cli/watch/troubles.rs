//! What keeps `watch` from its work, and since when. A stack has CloudWatch alarms for this.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::cli::screen;

/// As for a stack's heartbeat.
const LASTING_AFTER: SignedDuration = SignedDuration::from_mins(15);
const SHOWN: usize = 5;

#[derive(Default)]
pub struct Troubles {
    /// By what is failing.
    current: BTreeMap<String, Trouble>,
}

struct Trouble {
    since: Timestamp,
    cause: String,
    is_announced: bool,
}

impl Troubles {
    pub fn is_empty(&self) -> bool {
        self.current.is_empty()
    }

    /// Whether it began so lately that it may pass.
    pub fn is_recent(&self, what: &str, now: Timestamp) -> bool {
        self.current.get(what).is_none_or(|trouble| now < trouble.since + LASTING_AFTER)
    }

    /// Takes all that one poll found, and prints what has changed.
    pub fn replace(&mut self, found: BTreeMap<String, String>, now: Timestamp) {
        if found.is_empty() && !self.current.is_empty() {
            screen::note("working again");
        }
        self.current.retain(|what, _| found.contains_key(what));
        let new = found.iter().filter(|(what, _)| !self.current.contains_key(*what));
        new.take(SHOWN).for_each(|(_, cause)| screen::note(format!("warning: {cause}")));
        for (what, cause) in found {
            self.current.entry(what).or_insert(Trouble { since: now, cause, is_announced: false });
        }
    }

    /// The causes that the platform team should hear of now. While one lasts, they hear of no more.
    pub fn take_lasting(&mut self, now: Timestamp) -> Vec<String> {
        if self.current.values().any(|trouble| trouble.is_announced) {
            return Vec::new();
        }
        let mut causes = Vec::new();
        for trouble in self.current.values_mut().filter(|trouble| now >= trouble.since + LASTING_AFTER) {
            trouble.is_announced = true;
            causes.push(trouble.cause.clone());
        }
        causes.truncate(SHOWN);
        causes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trouble_is_announced_once_when_it_has_lasted_and_again_only_after_it_has_passed() {
        let mut troubles = Troubles::default();
        let mut announced = Vec::new();
        for minute in 0..60 {
            let now = Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minute);
            let found = (minute != 30).then(|| ("bucket".to_owned(), "denied".to_owned()));
            troubles.replace(found.into_iter().collect(), now);
            assert_eq!(troubles.is_recent("bucket", now), !matches!(minute, 15..30 | 46..));
            announced.extend(troubles.take_lasting(now).iter().map(|_| minute));
        }
        assert_eq!(announced, [15, 46]);
    }
}
