//! Finds what has changed for one version or caller: any signal, in the whole or in a slice, over minutes or over days.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::change::{Change, Shift, Watched};
use super::clock::{SAME_CAUSE_WITHIN, hour_of, like_days, step_number};
use super::departure::{Departure, MOVED_TOO, most_telling, strongest};
use super::observations::Observations;
use super::share::{Cut, Share};
use super::sliced::Whole;
use super::tally::Sum;
use super::vocabulary::{Series, Vocabulary};
use crate::conversations::Counted;
use crate::finding::Slice;
use crate::kind::Kind;
use crate::rules::PERIOD_STEP;
use crate::signal::{Id, Nature};
use crate::slice_table::is_source;

/// In nats.
const THRESHOLD: f64 = 11.0;
/// A prompt has up to two dozen slices, each with tests of its own.
const THRESHOLD_IN_A_SLICE: f64 = 14.5;
/// For what began with a change that has just been found, or explains a rise in spend.
const THRESHOLD_TO_JOIN: f64 = 8.0;
/// The slices' own shares are known only roughly.
const MIX_ALLOWANCE: f64 = 1.25;
/// So is the share of a value that went uncounted. With more than a little of that, a slice's past says nothing of it.
const UNCOUNTED_ALLOWANCE: f64 = 1.25;
const MOST_UNCOUNTED_IN_A_SLICE: f64 = 0.01;
/// Every like day must have had this many of a slice's calls, in the time for which it has stopped.
const CALLS_MISSED: f64 = 15.0;
/// A smaller rise in the mean of a few calls may be chance, and explains no other.
const LEAST_RISE_OF_A_CAUSE: f64 = 0.5;
const MAX_OPEN_CHANGES: usize = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Shifts {
    vocabulary: Vocabulary,
    past: Observations,
}

/// Signals that have moved together.
struct Found<'a> {
    departures: Vec<Departure<'a>>,
    /// The field and the entry of the slice that they moved in.
    slice: Option<(&'a Series, usize)>,
    is_slide: bool,
}

impl Shifts {
    /// For a new version, which is compared with this one's past in all but what a release is expected to edit.
    pub fn inherited(&self, now: Timestamp) -> Self {
        let mut own = self.clone();
        own.past.recent.tested_from = now - PERIOD_STEP;
        own.past.drop_series(&mut own.vocabulary, |series| series.signal.nature == Nature::Edit);
        own
    }

    /// Drops every slice's name. Returns the changes that can no longer be followed.
    pub fn forget_slices(&mut self) -> Vec<Timestamp> {
        self.past.drop_series(&mut self.vocabulary, |series| series.signal.id == Id::Calls)
    }

    /// Makes the level of the change that was found at that time the baseline, as soon as there is enough of it.
    pub fn accept(&mut self, found_at: Timestamp) {
        let found = self.past.changes.iter_mut().filter(|change| change.found_at == found_at);
        found.for_each(|change| change.is_accepted = true);
    }

    /// Takes a step that has calls. Returns the changes that it undoes, each by the time at which it was found.
    pub fn add(&mut self, end: Timestamp, counted: &Counted, has_incident: bool) -> Vec<Timestamp> {
        self.past.add(&mut self.vocabulary, end, counted, has_incident)
    }

    /// A new change, or more of one that was found a little earlier.
    pub fn find(&mut self, end: Timestamp, spend_has_risen: bool) -> Option<Shift> {
        let (vocabulary, past) = (&self.vocabulary, &mut self.past);
        let mut outlasted =
            past.changes.iter_mut().filter_map(|change| change.untold.take_if(|(by, _)| *by <= end));
        if let Some((_, shift)) = outlasted.next() {
            return Some(shift);
        }
        let mut shares = past.baseline.as_ref()?.shares(vocabulary);
        let young = || past.changes.iter().filter(|change| change.is_young && change.slice.is_none());
        let is_known = |share: &Share| young().any(|change| change.series.contains(&share.series.total));
        let unknown: Vec<Share> = shares.iter().copied().filter(|share| !is_known(share)).collect();
        let joins_from = young().map(|change| change.found_at + SAME_CAUSE_WITHIN).max();

        let departures = past.recent_departures(&unknown, vocabulary, end);
        let is_enough = |found: &Departure| {
            let explains_spend =
                matches!(found.share.series.signal.kind, Kind::ModelChanged | Kind::SpendShift);
            let joins = Some(found.since) <= joins_from && found.has_moved_too();
            !past.follows_its_cause(found, vocabulary)
                && found.evidence
                    >= if spend_has_risen && explains_spend {
                        MOVED_TOO + 1.0
                    } else if joins {
                        THRESHOLD_TO_JOIN
                    } else {
                        THRESHOLD
                    }
        };
        let in_whole = departures.iter().any(is_enough).then(|| strongest(&departures)).flatten();
        let mut found =
            past.in_a_slice(&shares, vocabulary, end, in_whole.map(|found| found.share.series.total));
        if found.is_none() && in_whole.is_some() {
            found = Some(Found { departures, slice: None, is_slide: false });
        }
        shares.retain(|share| {
            !past
                .changes
                .iter()
                .any(|change| change.slice.is_some() && change.series.contains(&share.series.total))
        });
        let found = found.or_else(|| past.over_days(&shares, vocabulary, end))?;
        past.record(found, end)
    }
}

impl Observations {
    fn recent_departures<'a>(
        &mut self,
        shares: &[Share<'a>],
        vocabulary: &Vocabulary,
        end: Timestamp,
    ) -> Vec<Departure<'a>> {
        let mut departures = Vec::new();
        let screened = self.baseline.as_ref().map(|baseline| self.recent.screen(shares, &baseline.usual));
        for share in screened.into_iter().flatten() {
            let Some(mut band) = self.baseline.as_mut().map(|baseline| baseline.band(share, &self.hours))
            else {
                break;
            };
            // A value may have been dropped for being rare, and so be commoner in the past than its count says.
            let uncounted = vocabulary.uncounted(share.cut);
            band.allow_up_to(band.level + UNCOUNTED_ALLOWANCE * uncounted);
            let departure = |is_known: &dyn Fn(&Change) -> bool| {
                let (mut band, open) = (band, self.changes.iter().filter(|change| !change.is_baseline));
                open.filter(|change| is_known(change))
                    .for_each(|change| band.include(share.of(&change.after)));
                self.recent.departure(share, band, &self.hours, |hour| self.stretches.covers(hour))
            };
            // The level since a change is not news, but for what may yet join that change.
            let may_join = |change: &Change| change.is_young && !change.series.contains(&share.series.total);
            let found = departure(&|change| !may_join(change)).and_then(|found| {
                let is_later =
                    |change: &Change| may_join(change) && found.0.since > change.found_at + SAME_CAUSE_WITHIN;
                if self.changes.iter().any(is_later) { departure(&|_| true) } else { Some(found) }
            });
            departures.extend(found.zip(self.baseline.as_ref()).and_then(|((found, edge), baseline)| {
                let stretch = self.recent.sum(found.since);
                if share.series.signal.id == Id::Calls {
                    return self.has_stopped(&found, &baseline.usual, &stretch, end).then_some(found);
                }
                self.beyond_mix(found, edge, vocabulary, &baseline.usual, &stretch)?.with_means(
                    &baseline.usual,
                    &stretch,
                    None,
                )
            }));
        }
        departures
    }

    /// Whether a number has only risen with the one that it follows. If that is no news, neither is this.
    fn follows_its_cause(&self, found: &Departure, vocabulary: &Vocabulary) -> bool {
        let follows = found.share.series.signal.follows;
        let cause = vocabulary.series().iter().find(|series| Some(series.signal.id) == follows);
        cause.zip(self.baseline.as_ref()).is_some_and(|(cause, baseline)| {
            let stretch = self.recent.sum(found.since);
            let rise = |share: Share| share.mean(&stretch) / share.mean(&baseline.usual) - 1.0;
            rise(Share { series: cause, ..found.share }) > LEAST_RISE_OF_A_CAUSE.max(rise(found.share) / 2.0)
        })
    }

    /// With only the evidence that is left once a change in the mix of slices is allowed for.
    fn beyond_mix<'a>(
        &self,
        found: Departure<'a>,
        edge: f64,
        vocabulary: &Vocabulary,
        usual: &Sum,
        stretch: &Sum,
    ) -> Option<Departure<'a>> {
        let (effect, sign) = (
            self.sliced.mix_effect(&found, vocabulary, usual, stretch),
            if found.rises() { 1.0 } else { -1.0 },
        );
        // The band already allows for the mix's ordinary movement.
        let room = sign * (edge - found.before);
        let edge = found.before + sign * room.max(MIX_ALLOWANCE * effect + room / 2.0);
        let evidence = found.evidence
            * (found.seen.evidence_against(edge) / found.seen.evidence_against(found.before + sign * room));
        (sign * (found.seen.share() - edge) > 0.0 && evidence > MOVED_TOO)
            .then_some(Departure { evidence, ..found })
    }

    /// A slice's share also falls when another's calls surge, out of its own hours, and when it gets a new name.
    fn has_stopped(&self, found: &Departure, usual: &Sum, stretch: &Sum, end: Timestamp) -> bool {
        let (series, hours) = (found.share.series, hour_of(found.since)..=hour_of(end - PERIOD_STEP));
        let part = end
            .duration_since(found.since)
            .div_duration_f64(SignedDuration::from_hours(hours.clone().count() as i64));
        let calls_on = |days_ago: i64| {
            let then = self.hours.range(hours.start() - 24 * days_ago..=hours.end() - 24 * days_ago);
            part * then.map(|(_, tally)| found.share.of(tally).hits).sum::<f64>()
        };
        let first_hour = self.hours.keys().next().copied().unwrap_or_default();
        let like = like_days(step_number(found.since)..step_number(end))
            .filter(|days| hours.start() - 24 * days >= first_hour);
        let least = like.map(calls_on).min_by(f64::total_cmp).unwrap_or(0.0);
        let shares = series.values.iter().map(|(_, entry)| Share { series, cut: Cut::Value(*entry) });
        let new: f64 = shares
            .filter(|own| own.of(usual).share() < found.before / 5.0)
            .map(|own| own.of(stretch).share() - own.of(usual).share())
            .sum();
        is_source(&series.field)
            && least >= CALLS_MISSED.max(5.0 * found.seen.hits)
            && new < found.before / 2.0
    }

    /// With `series`, which has moved in the whole, looks for the slice that accounts for it.
    fn in_a_slice<'a>(
        &mut self,
        shares: &[Share<'a>],
        vocabulary: &'a Vocabulary,
        end: Timestamp,
        series: Option<usize>,
    ) -> Option<Found<'a>> {
        let baseline = self.baseline.as_mut()?;
        let due = self.sliced.due(end - PERIOD_STEP, &baseline.usual, series.is_some());
        let mut whole = Whole { baseline, hours: &self.hours, recent: &self.recent };
        // What has been reported must not be found again under another name. But a change in the whole that is still
        // young may yet turn out to be that of one slice.
        let is_known = |found: &Departure| {
            self.changes.iter().any(|change| {
                let (series, began_with_it) =
                    (found.share.series, found.since <= change.found_at + SAME_CAUSE_WITHIN);
                let has_moved = change.series.contains(&series.total);
                match (change.slice.is_some(), change.is_young && began_with_it) {
                    (true, _) => has_moved && change.is_young,
                    (false, true) => !has_moved,
                    (false, false) => {
                        !change.is_baseline && (has_moved || series.signal.nature != Nature::Harm)
                    }
                }
            })
        };
        let mut best = None;
        for entry in due {
            let by = vocabulary.slices().find(|by| by.value(entry).is_some())?;
            let mut departures = self.sliced.departures(entry, by, shares, &mut whole);
            departures.retain(|found| {
                !is_known(found) && vocabulary.uncounted(found.share.cut) <= MOST_UNCOUNTED_IN_A_SLICE
            });
            let telling = departures.iter().filter(|found| match series {
                Some(total) => found.share.series.total == total,
                None => found.evidence >= THRESHOLD_IN_A_SLICE,
            });
            let evidence = telling.map(|found| found.evidence).fold(0.0, f64::max);
            if evidence > best.as_ref().map_or(0.0, |(most, _)| *most)
                && departures.iter().any(Departure::has_moved_too)
            {
                best = Some((evidence, Found { departures, slice: Some((by, entry)), is_slide: false }));
            }
        }
        best.map(|(_, found)| found)
    }

    fn over_days<'a>(
        &mut self,
        shares: &[Share<'a>],
        vocabulary: &Vocabulary,
        end: Timestamp,
    ) -> Option<Found<'a>> {
        let hour = hour_of(end - PERIOD_STEP);
        let days = self.slide.days(hour, &self.hours, |hour| self.stretches.covers(hour))?;
        let slid = shares.iter().filter_map(|share| self.slide.departure(*share, &days, vocabulary, hour));
        let departures: Vec<Departure> = slid
            .filter_map(|(found, edge)| {
                self.beyond_mix(found, edge, vocabulary, &self.slide.anchor, &days[0])
            })
            .collect();
        let is_settled = self.changes.iter().all(|change| change.is_baseline || change.slice.is_some());
        (is_settled && strongest(&departures)?.evidence >= THRESHOLD).then_some(Found {
            departures,
            slice: None,
            is_slide: true,
        })
    }

    /// Opens a change, or adds to the one with the same cause. Returns what is to be told.
    fn record(&mut self, found: Found, end: Timestamp) -> Option<Shift> {
        let (slice, departures) = (found.slice.map(|(_, entry)| entry), found.departures);
        let most = *strongest(&departures)?;
        let departures = most_telling(departures);
        let lead = departures.first()?;
        let (series, usual) = (lead.share.series, &self.baseline.as_ref()?.usual);
        let named = match lead.share.cut {
            Cut::Value(entry) if series.signal.id == Id::Calls => Some((series, entry)),
            _ => found.slice,
        };
        let mut shift = Shift {
            found_at: end,
            since: most.since,
            slice: named.map(|(by, entry)| Slice {
                column: by.field.clone(),
                value: by.value(entry).map(String::from),
            }),
            moved: departures.iter().map(|own| own.to_move()).collect(),
            usual_value: series
                .values
                .iter()
                .max_by_key(|(_, entry)| usual.count(*entry))
                .map(|(value, _)| value.clone()),
            request_ids: self.examples(lead.share, lead.rises(), most.since, slice),
        };
        shift.moved.iter_mut().for_each(|moved| moved.is_gradual = found.is_slide);
        let moved: Vec<usize> = departures.iter().map(|own| own.share.series.total).collect();

        let has_the_cause = |old: &&mut Change| {
            old.is_young && old.slice_entry() == slice && most.since <= old.found_at + SAME_CAUSE_WITHIN
        };
        if let Some(old) = self.changes.iter_mut().find(has_the_cause) {
            old.series.extend(moved);
            shift.found_at = old.found_at;
            let is_harm = series.signal.nature == Nature::Harm;
            old.untold.take_if(|_| is_harm);
            return old.untold.is_none().then_some(shift);
        }
        let mut change = Change {
            found_at: end,
            since: most.since,
            after: self.recent.sum(most.since),
            series: moved,
            watched: Watched {
                total: most.share.series.total,
                cut: most.share.cut,
                before: most.before,
                after: most.seen,
                recovery: 0.0,
            },
            slice: slice.map(|entry| (entry, self.sliced.restart(entry, self.sliced.sum(entry, most.since)))),
            is_slide: found.is_slide,
            is_young: !found.is_slide,
            is_baseline: found.is_slide,
            is_accepted: false,
            untold: None,
            earlier_baseline_from: self.baseline_from,
        };
        if found.is_slide {
            self.begin_baseline(self.baseline_from.max(hour_of(end) - 24));
        } else {
            change.untold = self.stretches.add(&change, &shift).map(|by| (by, shift.clone()));
        }
        let told = change.untold.is_none().then_some(shift);
        self.changes.drain(..self.changes.len().saturating_sub(MAX_OPEN_CHANGES - 1));
        self.changes.push(change);
        told
    }
}
