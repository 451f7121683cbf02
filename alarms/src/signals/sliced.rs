//! Follows each common slice of a prompt's calls: whether it has moved while the others have not, and whether the whole
//! has moved only because the slices' shares did.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::baseline::{Baseline, Hours, LEAST_CALLS};
use super::departure::{Departure, MOVED_TOO};
use super::recent::Recent;
use super::share::{Cut, Fraction, Share, angle, share_at};
use super::tally::{Sum, Tally};
use super::vocabulary::{Forgotten, Noted, Series, Vocabulary};
use crate::signal::{Id, Nature};
use crate::slice_table::is_source;

const SLICES_FOLLOWED: usize = 24;
/// Of the usual calls, for a slice to be followed; and so many must be outside it.
const LEAST_SHARE: f64 = 0.015;
const LEAST_CALLS_TO_COMPARE: f64 = 10.0;
const CALLS_OF_A_BLOCK: u32 = 4;
const BLOCKS_KEPT: usize = 7;
/// Beyond this, older calls count for less.
const CALLS_REMEMBERED: u32 = 4000;
/// A slice with more of the calls is tested only once the whole has moved.
const MOST_SHARE_TESTED: f64 = 0.6;
const LEAST_POINTS: f64 = 0.15;
/// In standard deviations: how much further a slice must have moved than the other calls.
const LEAST_LEAD: f64 = 4.0;

/// By each slice's entry.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sliced(BTreeMap<usize, SliceCounts>);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct SliceCounts {
    usual: Sum,
    /// Its calls in the recent steps, oldest first. Older blocks are longer.
    blocks: VecDeque<Block>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Block {
    /// The starts of its first and last steps.
    first: Timestamp,
    last: Timestamp,
    calls: u32,
    tally: Tally,
}

/// What a slice's shares are compared with.
pub struct Whole<'a> {
    pub baseline: &'a mut Baseline,
    pub hours: &'a Hours,
    pub recent: &'a Recent,
}

impl Sliced {
    /// Begins to follow the slices that have become common, and drops those that no longer are.
    pub fn choose(&mut self, vocabulary: &Vocabulary, usual: &Sum, is_pinned: impl Fn(usize) -> bool) {
        let mut common = Vec::new();
        for series in vocabulary.slices() {
            let all = f64::from(usual.count(series.total));
            let least = LEAST_CALLS_TO_COMPARE.max(LEAST_SHARE * all);
            let calls = series.values.iter().map(|(_, entry)| (usual.count(*entry), *entry));
            // The only value is followed too once another has appeared, whose calls are then set against its own.
            common.extend(calls.filter(|(calls, _)| f64::from(*calls) >= least && series.values.len() > 1));
        }
        common.sort_unstable_by(|a, b| b.cmp(a));
        common.truncate(SLICES_FOLLOWED);
        self.0.retain(|entry, _| is_pinned(*entry) || common.iter().any(|(_, own)| own == entry));
        common.into_iter().for_each(|(_, entry)| _ = self.0.entry(entry).or_default());
    }

    /// Blocks that began before `recent_from` become a part of what is usual, if `learns`.
    pub fn add(&mut self, start: Timestamp, calls: &[Noted], recent_from: Timestamp, learns: bool) {
        for call in calls {
            for entry in &call.slices {
                let Some(SliceCounts { blocks, .. }) = self.0.get_mut(entry) else { continue };
                if blocks.back().is_none_or(|block| block.last < start && block.calls >= CALLS_OF_A_BLOCK) {
                    blocks.push_back(Block { first: start, ..Block::default() });
                }
                if let Some(block) = blocks.back_mut() {
                    (block.last, block.calls) = (start, block.calls + u32::from(!call.is_further));
                    block.tally.add(call);
                }
            }
        }
        for (entry, history) in &mut self.0 {
            while let Some(old) = history.blocks.pop_front_if(|block| block.first < recent_from) {
                if learns {
                    history.usual.merge(&old.tally);
                }
            }
            if history.usual.count(*entry) > CALLS_REMEMBERED {
                history.usual.halve();
            }
            history.join_blocks();
        }
    }

    pub fn forget(&mut self, gone: &Forgotten) {
        self.0.retain(|entry, _| !gone.entries.contains(entry));
        for history in self.0.values_mut() {
            history.usual.forget(gone);
            history.blocks.iter_mut().for_each(|block| block.tally.forget(gone));
        }
    }

    /// Makes `usual` what the slice is compared with, and returns what was.
    pub fn restart(&mut self, entry: usize, usual: Sum) -> Sum {
        self.0.insert(entry, SliceCounts { usual, blocks: VecDeque::new() }).unwrap_or_default().usual
    }

    pub fn sum(&self, entry: usize, since: Timestamp) -> Sum {
        let blocks = self.0.get(&entry).into_iter().flat_map(|history| &history.blocks);
        blocks.filter(|block| block.first >= since).map(|block| &block.tally).collect()
    }

    /// The slices that have had enough new calls to be tested again; or with `all`, every one.
    pub fn due(&self, start: Timestamp, usual: &Sum, all: bool) -> Vec<usize> {
        let most = MOST_SHARE_TESTED * f64::from(usual.calls());
        let is_due = |entry: usize, newest: &Block| {
            all || (newest.last == start
                && newest.calls >= CALLS_OF_A_BLOCK
                && f64::from(usual.count(entry)) <= most)
        };
        let due = self
            .0
            .iter()
            .filter(|(entry, own)| own.blocks.back().is_some_and(|newest| is_due(**entry, newest)));
        due.map(|(entry, _)| *entry).collect()
    }

    /// The shares that have moved in one slice of the field `by`, and not in the other calls.
    pub fn departures<'a>(
        &self,
        entry: usize,
        by: &Series,
        shares: &[Share<'a>],
        whole: &mut Whole,
    ) -> Vec<Departure<'a>> {
        let Some(SliceCounts { usual, blocks }) = self.0.get(&entry) else { return Vec::new() };
        if f64::from(usual.count(entry)) < LEAST_CALLS {
            return Vec::new();
        }
        let mut stretches: Vec<(&Block, Sum)> = Vec::with_capacity(blocks.len());
        for block in blocks.iter().rev() {
            let mut sum = stretches.last().map(|(_, sum)| sum.clone()).unwrap_or_default();
            sum.merge(&block.tally);
            stretches.push((block, sum));
        }
        let departure = |share: &Share<'a>| {
            let own = share.of(usual);
            if own.all < LEAST_CALLS {
                return None;
            }
            let (newest, mean) = (share.of(&stretches.first()?.1).share(), own.share().clamp(0.005, 0.995));
            let rises = newest > own.share();
            if !share.is_news(rises) || (if rises { 1.0 - mean } else { mean }) < LEAST_POINTS {
                return None;
            }
            let last = blocks.back()?.last;
            let tested =
                stretches.iter().filter(|(block, _)| block.first < last).filter_map(|(block, sum)| {
                    let (since, seen) = (block.first, share.of(sum));
                    let change = (seen.hits - mean * seen.all) * if rises { 1.0 } else { -1.0 };
                    let found = Departure {
                        share: *share,
                        evidence: 0.0,
                        since,
                        before: own.share(),
                        seen,
                        means: None,
                    };
                    let may_be = change > 0.0
                        && change * change > LEAST_LEAD * LEAST_LEAD * seen.all * mean * (1.0 - mean);
                    (may_be && found.is_large(LEAST_POINTS) && !is_told_by(*share, by)).then_some(())?;
                    Departure { evidence: whole.evidence(&found, own, entry, by)?, ..found }
                        .with_means(usual, sum, None)
                });
            tested.max_by(|a, b| a.evidence.total_cmp(&b.evidence)).filter(|best| best.evidence > MOVED_TOO)
        };
        shares.iter().filter_map(departure).collect()
    }

    /// How far the share would have moved its way if only the slices' shares had changed, by the field that says the most.
    pub fn mix_effect(&self, found: &Departure, vocabulary: &Vocabulary, usual: &Sum, stretch: &Sum) -> f64 {
        let sign = if found.rises() { 1.0 } else { -1.0 };
        let effect = |by: &Series| {
            let (mut then, mut now, mut newcomer) = (Fraction::default(), Fraction::default(), 0.0_f64);
            for &(_, entry) in &by.values {
                let slice = Share { series: by, cut: Cut::Value(entry) };
                let (old, new) = (slice.of(usual).share(), slice.of(stretch).share());
                let own = self.0.get(&entry).map(|history| history.before(found.share, entry, found.since));
                if let Some((own, calls)) =
                    own.filter(|(own, calls)| own.all.min(*calls) >= LEAST_CALLS_TO_COMPARE)
                {
                    // Against the usual share, which the slices that are not followed are taken to have.
                    let (lead, known) = ((own.hits - found.before * own.all) / calls, own.all / calls);
                    then.add(Fraction { hits: old * lead, all: old * known });
                    now.add(Fraction { hits: new * lead, all: new * known });
                } else if old < LEAST_SHARE && (0.25..0.9).contains(&new) {
                    newcomer = newcomer.max(new);
                }
            }
            let known = |sum: &Sum| found.share.of(sum).all / f64::from(sum.calls());
            let shifted =
                sign * (now.hits / known(stretch).max(now.all) - then.hits / known(usual).max(then.all));
            // A new tenant may be unlike the others in any way but harm.
            let may_differ =
                newcomer > 0.0 && found.share.series.signal.nature != Nature::Harm && is_source(&by.field);
            let room = if found.rises() { 1.0 - found.before } else { found.before };
            shifted + if may_differ { newcomer * room } else { 0.0 }
        };
        let fields = vocabulary.slices().filter(|by| by.values.len() > 1 && !is_told_by(found.share, by));
        fields.map(effect).fold(0.0, f64::max)
    }
}

/// A signal is not sliced by its own column, nor a share of the calls by anything.
fn is_told_by(share: Share, by: &Series) -> bool {
    let signal = share.series.signal;
    signal.id == Id::Calls || signal.columns.iter().any(|column| column.name() == by.field)
}

impl SliceCounts {
    /// The share in the calls before a time, and how many calls those were.
    fn before(&self, share: Share, entry: usize, since: Timestamp) -> (Fraction, f64) {
        let (mut own, mut calls) = (share.of(&self.usual), self.usual.count(entry));
        for block in self.blocks.iter().take_while(|block| block.last < since) {
            own.add(share.of(&block.tally));
            calls += block.calls;
        }
        (own, calls.into())
    }

    /// Joins the two neighbours that are shortest for their age.
    fn join_blocks(&mut self) {
        if self.blocks.len() > BLOCKS_KEPT {
            let calls = |range: std::ops::Range<usize>| {
                self.blocks.range(range).map(|block| block.calls).sum::<u32>()
            };
            let length = |first: &usize| {
                f64::from(calls(*first..first + 2)) / f64::from(1 + calls(first + 2..self.blocks.len()))
            };
            let first =
                (0..self.blocks.len() - 2).min_by(|a, b| length(a).total_cmp(&length(b))).unwrap_or(0);
            if let Some(second) = self.blocks.remove(first + 1) {
                let joined = &mut self.blocks[first];
                (joined.last, joined.calls) = (second.last, joined.calls + second.calls);
                joined.tally.merge(&second.tally);
            }
        }
    }
}

impl Whole<'_> {
    /// That a slice has left its own band. `None` unless it has, and has moved much further than the other calls.
    fn evidence(&mut self, found: &Departure, own: Fraction, entry: usize, by: &Series) -> Option<f64> {
        let (band, sign) =
            (self.baseline.band(found.share, self.hours), if found.rises() { 1.0 } else { -1.0 });
        let mut all = Fraction::default();
        self.recent.since(found.since).for_each(|(_, tally)| all.add(found.share.of(tally)));
        let others = all.without(found.seen);
        let usual = &self.baseline.usual;
        let weight = Share { series: by, cut: Cut::Value(entry) }.of(usual).share().min(0.95);
        let moved = sign * (found.seen.angle() - own.angle());
        // The band's level leaves out odd hours, such as a nightly job's, which the slice's own past may hold.
        let others_moved = [band.level, found.share.of(usual).share()]
            .map(|whole| sign * (others.angle() - angle((whole - weight * found.before) / (1.0 - weight))))
            .into_iter()
            .fold(0.0, f64::max);
        let noise = [found.seen, others, own].iter().map(|calls| calls.all.recip()).sum::<f64>().sqrt();
        // A slice's own past is short, so where it may be like the whole's, the one that is nearer counts.
        let behind = sign * (angle(band.level) - own.angle());
        let reach =
            band.margin + 2.0 * own.noise() + if behind < 4.0 * own.noise() { behind.max(0.0) } else { 0.0 };
        let stands_out = others.all >= LEAST_CALLS_TO_COMPARE
            && moved - others_moved >= LEAST_LEAD * noise
            && others_moved <= moved / 3.0
            && moved > reach;
        stands_out.then(|| found.seen.evidence_against(share_at(own.angle() + sign * reach)))
    }
}
