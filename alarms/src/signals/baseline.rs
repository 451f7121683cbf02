//! What is usual for a share: its level, how much it moves between healthy hours, and its daily and weekly cycles.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use super::clock::HOURS_REMEMBERED;
use super::share::{Cut, Fraction, Share, angle, share_at};
use super::tally::{Sum, Tally};
use super::vocabulary::{BINS_A_DOUBLING, Forgotten, Series, Vocabulary};

/// Hours since 1970, each with its calls.
pub type Hours = BTreeMap<i64, Tally>;

/// What a baseline needs at least, if it is to leave out so many of the newest hours, which may hold the change.
const LAGS: [(i64, Amount); 4] = [
    (4, Amount { hours: 3, calls: 150 }),
    (2, Amount { hours: 3, calls: 150 }),
    (1, Amount { hours: 2, calls: 60 }),
    (0, Amount { hours: 2, calls: 60 }),
];
/// A baseline with so many hours hardly moves, and is worked out again only this often.
const SETTLED: Amount = Amount { hours: 36, calls: 150 };
const SETTLED_FOR_HOURS: i64 = 6;
/// A series that was known for fewer calls has no baseline yet.
pub const LEAST_CALLS: f64 = 30.0;
/// The band reaches this many of the hours' standard deviations from the level.
const DEVIATIONS: f64 = 2.25;
const LEAST_MARGIN_OF_FAR_CUTS: f64 = 0.1;
const CYCLE_HOURS: [i64; 2] = [24, 7 * 24];
/// A number is watched as the shares of calls above these quantiles of its baseline.
const QUANTILES: [f64; 5] = [0.1, 0.25, 0.5, 0.75, 0.9];
/// And above these of all its past, which shows a move that goes beyond any earlier level.
const EXTREMES: [f64; 2] = [0.02, 0.98];

struct Amount {
    hours: usize,
    calls: u32,
}

/// How far an ordinary day may move a share, as an angle: its odds by a factor of about two and a half.
pub fn daily_swing(share: f64) -> f64 {
    (0.9 * (share * (1.0 - share)).sqrt()).max(0.15)
}

/// The angles between which a share is not news.
#[derive(Clone, Copy)]
pub struct Band {
    low: f64,
    high: f64,
    pub margin: f64,
    /// The usual share.
    pub level: f64,
    pub is_first_day: bool,
}

impl Band {
    pub fn edges(self) -> Range<f64> {
        share_at(self.low)..share_at(self.high)
    }

    /// Takes in another level that is not news.
    pub fn include(&mut self, seen: Fraction) {
        if seen.all > 0.0 {
            let reach = self.margin + 2.0 * seen.noise();
            self.low = self.low.min(seen.angle() - reach);
            self.high = self.high.max(seen.angle() + reach);
        }
    }

    pub fn allow_up_to(&mut self, share: f64) {
        self.high = self.high.max(angle(share) + self.margin);
    }

    /// Takes in what the share did around this hour yesterday, and a week ago, where that was clearly outside. The
    /// hours of a change that was found are no cycle.
    pub fn include_cycles(
        &mut self,
        share: Share,
        hours: &Hours,
        hour: i64,
        was_found: impl Fn(i64) -> bool,
    ) {
        let usual = *self;
        for then in CYCLE_HOURS.map(|cycle| hour - cycle) {
            let around = hours.range(then - 1..=then + 1).filter(|(hour, _)| !was_found(**hour));
            let around: Vec<Fraction> = around.map(|(_, tally)| share.of(tally)).collect();
            let mut together = Fraction::default();
            around.iter().for_each(|seen| together.add(*seen));
            for seen in around.into_iter().chain([together]).filter(|seen| seen.all > 0.0) {
                let (centre, noise) = (seen.angle(), 2.0 * seen.noise());
                if centre - noise > usual.high || centre + noise < usual.low {
                    // An hour dilutes what took only a part of it.
                    let mut wider = Self { margin: self.margin + daily_swing(0.5), ..*self };
                    wider.include(seen);
                    if centre > usual.high { self.high = wider.high } else { self.low = wider.low }
                }
            }
        }
    }
}

/// Worked out from the stored hours.
#[derive(Clone)]
pub struct Baseline {
    /// The first hour for which it no longer holds.
    pub until: i64,
    span: Range<i64>,
    pub usual: Sum,
    /// Both by the entry of a series' total.
    cuts: HashMap<usize, Vec<Cut>>,
    bands: HashMap<(usize, Cut), Band>,
}

impl Baseline {
    /// From the hours since `from`. `None` until there are enough.
    pub fn at(hour: i64, from: i64, hours: &Hours, vocabulary: &Vocabulary) -> Option<Self> {
        let settled = (hour - hour.rem_euclid(SETTLED_FOR_HOURS), SETTLED_FOR_HOURS, LAGS[0].0, &SETTLED);
        let young = LAGS.iter().map(|(lag, least)| (hour, 1, *lag, least));
        let (mut summed, mut usual) = (0..0, Sum::default());
        [settled].into_iter().chain(young).find_map(|(start, lasts, lag, least)| {
            // It takes no hour that is forgotten while it holds, so it is the same whenever it is worked out.
            let (until, oldest) = (start + lasts, start + lasts - HOURS_REMEMBERED);
            let span = from.max(oldest)..(start - lag).max(from);
            hours.range(span.clone()).nth(least.hours - 1)?;
            // A shorter lag only adds hours to the last span that was tried.
            if summed.start != span.start || summed.end > span.end {
                (summed, usual) = (span.start..span.start, Sum::default());
            }
            hours.range(summed.end..span.end).for_each(|(_, tally)| usual.merge(tally));
            summed = span.clone();
            (usual.calls() >= least.calls).then(|| {
                let mut past: Sum = hours.range(oldest..span.start).map(|(_, tally)| tally).collect();
                past.merge(&usual);
                let numbers = vocabulary.series().iter().filter(|series| !series.bins.is_empty());
                let cuts = numbers.map(|series| (series.total, cuts_of(series, &usual, &past))).collect();
                Self { until, span, usual: std::mem::take(&mut usual), cuts, bands: HashMap::default() }
            })
        })
    }

    pub fn forget(&mut self, gone: &Forgotten) {
        self.usual.forget(gone);
        self.bands.retain(|(total, cut), _| {
            !gone.entries.iter().any(|entry| entry == total || *cut == Cut::Value(*entry))
        });
    }

    /// Every share that can be tested.
    pub fn shares<'a>(&self, vocabulary: &'a Vocabulary) -> Vec<Share<'a>> {
        let mut all = Vec::with_capacity(256);
        for series in
            vocabulary.series().iter().filter(|own| f64::from(self.usual.count(own.total)) >= LEAST_CALLS)
        {
            let cuts = self.cuts.get(&series.total).into_iter().flatten().copied();
            let values = series.values.iter().map(|(_, entry)| Cut::Value(*entry));
            all.extend(cuts.chain(values).map(|cut| Share { series, cut }));
        }
        all
    }

    pub fn band(&mut self, share: Share, hours: &Hours) -> Band {
        let span = self.span.clone();
        *self.bands.entry((share.series.total, share.cut)).or_insert_with(|| learn_band(share, hours, span))
    }
}

fn cuts_of(series: &Series, usual: &Sum, past: &Sum) -> Vec<Cut> {
    let cut = |tally: &Sum, quantile: f64| {
        let (wanted, mut below) = (quantile * f64::from(tally.count(series.total)), 0.0);
        let &(bin, _) = series.bins.iter().find(|(_, entry)| {
            below += f64::from(tally.count(*entry));
            below >= wanted
        })?;
        // Outwards, so that a number which never varies has a cut on each side.
        Some(if quantile > 0.5 { bin + 1 } else { bin })
    };
    let mut bins: Vec<i32> = QUANTILES.iter().filter_map(|quantile| cut(usual, *quantile)).collect();
    bins.extend(EXTREMES.iter().filter_map(|quantile| cut(past, *quantile)));
    bins.sort_unstable();
    bins.dedup();
    let [low, high] = EXTREMES.map(|quantile| cut(usual, quantile).filter(|bin| *bin > BINS_A_DOUBLING));
    let far = [
        low.map(|bin| Cut::FarBelowBin(bin - BINS_A_DOUBLING)),
        high.map(|bin| Cut::FarFromBin(bin + BINS_A_DOUBLING)),
    ];
    bins.into_iter().map(Cut::FromBin).chain(far.into_iter().flatten()).collect()
}

fn learn_band(share: Share, hours: &Hours, span: Range<i64>) -> Band {
    let known = hours
        .range(span.clone())
        .map(|(hour, tally)| (*hour, share.of(tally)))
        .filter(|(_, seen)| seen.all > 0.0);
    let first_hour = known.clone().next().map_or(span.end, |(hour, _)| hour);
    let mut seen: Vec<(f64, Fraction)> = known.map(|(_, seen)| (seen.angle(), seen)).collect();
    seen.sort_by(|a, b| a.0.total_cmp(&b.0));

    let half = seen.iter().map(|(_, hour)| hour.all).sum::<f64>() / 2.0;
    let mut below = 0.0;
    let median = seen.iter().find(|(_, hour)| {
        below += hour.all;
        below >= half
    });
    let (median, swing) = median.map_or((0.0, 0.0), |(angle, hour)| (*angle, daily_swing(hour.share())));
    // An hour that lies much further out was an incident, or a part of a cycle.
    seen.retain(|(angle, hour)| (angle - median).abs() <= 2.0 * swing + 3.0 * hour.noise());

    let mut whole = Fraction::default();
    seen.iter().for_each(|(_, hour)| whole.add(*hour));
    // The variance between hours is what is left once their own noise is taken out.
    let spread = (whole.share() * (1.0 - whole.share())).max(f64::MIN_POSITIVE);
    let excess: f64 =
        seen.iter().map(|(_, hour)| hour.all * (hour.share() - whole.share()).powi(2) / spread - 1.0).sum();
    let deviation = (excess / whole.all).max(0.0).sqrt();

    // Until a whole day has been seen, its cycle is not known.
    let is_first_day = span.end - first_hour < 24;
    let swing = if is_first_day { daily_swing(whole.share()) } else { 0.0 };
    let least = if share.is_far() { LEAST_MARGIN_OF_FAR_CUTS } else { share.series.signal.least_margin };
    let mut band = Band {
        low: whole.angle(),
        high: whole.angle(),
        margin: (DEVIATIONS * deviation).max(swing).max(least),
        level: whole.share(),
        is_first_day,
    };
    band.include(whole);
    band
}
