//! The notifications that wait to be sent: who gets each, when it is tried, and what follows a failure.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use seismo_alarms::SliceKey;
use seismo_project::Destination;
use serde::{Deserialize, Serialize};

use crate::notification::{Failure, Notification, NotificationKind};

/// A run that claimed a notification this long ago has died, and the next one resends it.
const CLAIM_LASTS: SignedDuration = SignedDuration::from_mins(2);
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(2);
/// A little under the time between a stack's runs, so that its second failure is escalated.
const ESCALATED_AFTER: SignedDuration = SignedDuration::from_mins(4);
const DROPPED_AFTER: SignedDuration = SignedDuration::from_hours(24);

/// Why a notification was not delivered. It never holds a secret.
#[derive(Clone, Debug)]
pub struct Undelivered {
    pub cause: String,
    pub retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The destination refused it, and would again.
    Never,
    /// A secret or a permission is wrong, which a person may put right.
    OnceFixed,
    /// The destination failed on this one, and may take others.
    Later,
    /// The destination takes nothing for this long.
    After(SignedDuration),
}

/// The message that opened an incident.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Opening {
    kind: NotificationKind,
    about: SliceKey,
    destinations: BTreeSet<Option<Destination>>,
}

/// What routes notifications, besides the notifications themselves.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Routes {
    /// As the project last gave them, so that delivery does not depend on reading it.
    pub platform: Vec<Destination>,
    /// By incident. Its end goes wherever its start went, whatever the project says by then.
    open: BTreeMap<String, Opening>,
}

pub struct Outbox<'a> {
    pub(crate) waiting: &'a mut Vec<Notification>,
    pub(crate) routes: &'a mut Routes,
}

impl Outbox<'_> {
    pub fn add(&mut self, copies: Vec<Notification>) {
        for copy in copies {
            if let Some(opening) = self.routes.open.get_mut(&copy.incident) {
                opening.destinations.insert(copy.destination.clone());
            }
            if self.position(&copy).is_none() {
                self.waiting.push(copy);
            }
        }
    }

    pub(crate) fn open(&mut self, notification: &Notification, owner: &[Destination]) {
        // A page may follow a notice of the same incident, whose destinations still need its end.
        let opening = self.routes.open.entry(notification.incident.clone()).or_default();
        opening.kind = notification.kind;
        opening.about = SliceKey { caller: None, ..notification.about.clone() };
        self.add(notification.addressed(owner, &self.routes.platform));
    }

    pub(crate) fn close(&mut self, recovery: &Notification, owner: &[Destination]) {
        let Some(Opening { kind, mut destinations, .. }) = self.routes.open.remove(&recovery.incident) else {
            return self.add(recovery.addressed(owner, &self.routes.platform));
        };
        destinations.extend(owner.iter().filter(|own| kind.suits(own)).cloned().map(Some));
        for destination in destinations {
            let is_escalated = destination.as_ref().is_none_or(|own| self.routes.platform.contains(own));
            let mut copy = recovery.to(destination);
            copy.is_escalated = is_escalated;
            self.add(vec![copy]);
        }
    }

    /// The incidents that were opened and not closed, with what each is about.
    pub(crate) fn unclosed(&self) -> Vec<(String, SliceKey)> {
        self.routes.open.iter().map(|(incident, opening)| (incident.clone(), opening.about.clone())).collect()
    }

    /// Takes the queue of each destination that is due and that nobody is sending to. So overlapping runs send
    /// each notification once, and in order.
    pub fn claim(&mut self, now: Timestamp) -> Vec<Vec<Notification>> {
        self.drop_stale_pages();
        let mut queues: BTreeMap<Option<Destination>, Vec<Notification>> = BTreeMap::new();
        for notification in self.waiting.iter() {
            queues.entry(notification.destination.clone()).or_default().push(notification.clone());
        }
        let mut claimed = Vec::new();
        for queue in queues.into_values() {
            if queue.iter().any(|own| own.claimed_at.is_some_and(|at| now < at + CLAIM_LASTS)) {
                continue;
            }
            let backoff = queue.iter().filter_map(|own| own.failure.as_ref()).max_by_key(|own| own.retry_at);
            if let Some(Failure { cause, retry_at, .. }) = backoff.filter(|failure| now < failure.retry_at) {
                for newcomer in queue.iter().filter(|own| own.failure.is_none()) {
                    let retry = Retry::After(retry_at.duration_since(now));
                    self.failed(newcomer, &Undelivered { cause: cause.clone(), retry }, now);
                }
                continue;
            }
            for own in self.waiting.iter_mut().filter(|own| own.destination == queue[0].destination) {
                own.claimed_at = Some(now);
            }
            claimed.push(queue);
        }
        claimed
    }

    /// Nobody is woken for what is over. The recovery is still sent, in case only the page's answer was lost.
    fn drop_stale_pages(&mut self) {
        let recoveries = self.waiting.iter().filter(|own| own.kind == NotificationKind::Recovery);
        let over: BTreeSet<_> =
            recoveries.map(|own| (own.incident.clone(), own.destination.clone())).collect();
        self.waiting.retain(|own| {
            !(own.wakes_somebody()
                && own.claimed_at.is_none()
                && over.contains(&(own.incident.clone(), own.destination.clone())))
        });
    }

    pub fn delivered(&mut self, sent: &Notification) {
        if let Some(index) = self.position(sent) {
            self.waiting.remove(index);
        }
        for other in self.waiting.iter_mut().filter(|other| sent.stands_in_for(other)) {
            other.has_reached_others = true;
        }
    }

    /// For one that was claimed, and that there was no time to try.
    pub fn release(&mut self, unsent: &Notification) {
        if let Some(index) = self.position(unsent) {
            self.waiting[index].claimed_at = None;
        }
    }

    pub fn failed(&mut self, unsent: &Notification, why: &Undelivered, now: Timestamp) {
        let Some(index) = self.position(unsent) else { return };
        let own = &mut self.waiting[index];
        own.claimed_at = None;
        own.attempts += 1;
        let backoff = SignedDuration::from_secs(2 << own.attempts.min(10)).min(LONGEST_BACKOFF);
        let (wait, needs_a_person) = match why.retry {
            Retry::Never | Retry::OnceFixed => (backoff, true),
            Retry::Later => (backoff, false),
            Retry::After(wait) => (wait.max(backoff), false),
        };
        let since = own.failure.as_ref().map_or(now, |failure| failure.since);
        own.failure = Some(Failure { since, cause: why.cause.clone(), retry_at: now + wait });

        let is_hopeless = why.retry == Retry::Never || now >= since + DROPPED_AFTER;
        let is_dropped = is_hopeless && own.destination.is_some();
        if !own.is_escalated && (needs_a_person || now + wait >= since + ESCALATED_AFTER) {
            own.is_escalated = true;
            let failing = own.clone();
            self.escalate(&failing, &why.cause);
        }
        if is_dropped {
            self.waiting.remove(index);
        }
    }

    fn escalate(&mut self, failing: &Notification, cause: &str) {
        if failing.destination.is_none() {
            return;
        }
        let mut platform = self.routes.platform.clone();
        platform.retain(|own| Some(own) != failing.destination.as_ref());
        let may_reach_owner = self.waiting.iter().any(|own| own.stands_in_for(failing) && !own.is_escalated);
        if failing.has_reached_others || may_reach_owner {
            return self.add(failing.failure_notice(cause).for_platform(&platform));
        }
        let copies = failing.passed_on(cause).for_platform(&platform);
        // An incident that has ended meanwhile must not stay open where it is passed on.
        let is_its_end =
            |own: &&Notification| own.incident == failing.incident && own.kind == NotificationKind::Recovery;
        let recovery = self.waiting.iter().find(is_its_end).cloned();
        platform.retain(|own| failing.kind.suits(own));
        self.add(copies);
        self.add(recovery.map(|recovery| recovery.for_platform(&platform)).unwrap_or_default());
    }

    /// When `claim` may next have something to give.
    pub fn next_due(&self, now: Timestamp) -> Option<Timestamp> {
        let mut due: BTreeMap<&Option<Destination>, Timestamp> = BTreeMap::new();
        for own in self.waiting.iter() {
            let claim_ends = own.claimed_at.map(|at| at + CLAIM_LASTS);
            let retry_at = own.failure.as_ref().map(|failure| failure.retry_at);
            let at = due.entry(&own.destination).or_insert(now);
            *at = claim_ends.max(retry_at).unwrap_or(now).max(*at);
        }
        due.into_values().min()
    }

    fn position(&self, wanted: &Notification) -> Option<usize> {
        self.waiting.iter().position(|own| {
            (&own.incident, own.kind, &own.destination)
                == (&wanted.incident, wanted.kind, &wanted.destination)
        })
    }
}
