//! Counts of each signal's values, over a step or an hour.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::sample::{Call, Reading};
use crate::signal_table::{Read, SIGNALS, Signal};

/// Each signal counts only its commonest values.
const VALUES_KEPT: usize = 32;
/// A number is counted in bins that are each 19% wider than the last.
const BINS_A_DOUBLING: f32 = 4.0;
const LOWEST_BIN: i32 = -120;
const REPLACED_IN_A_STEP: usize = 8;
/// Of its weight, in each step with calls: half is gone in a day or two.
const WEIGHT_KEPT: f32 = 0.998;

/// By an entry's place in the [`Vocabulary`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    counts: Vec<u32>,
    /// Of each signal that is a number, by the place of its total.
    sums: Vec<(usize, f32)>,
}

impl Tally {
    pub fn count(&self, entry: usize) -> u32 {
        self.counts.get(entry).copied().unwrap_or(0)
    }

    /// The calls of the signal that is known most often.
    pub fn calls(&self) -> u32 {
        self.counts.iter().copied().max().unwrap_or(0)
    }

    pub fn mean(&self, total: usize) -> Option<f64> {
        let (_, sum) = self.sums.iter().find(|(own, _)| *own == total)?;
        Some(f64::from(*sum) / f64::from(self.count(total)))
    }

    pub fn merge(&mut self, other: &Self) {
        self.counts.resize(self.counts.len().max(other.counts.len()), 0);
        self.counts.iter_mut().zip(&other.counts).for_each(|(own, more)| *own += more);
        other.sums.iter().for_each(|&(total, sum)| self.add_to_sum(total, sum));
    }

    pub fn clear(&mut self, entry: usize) {
        self.counts.get_mut(entry).into_iter().for_each(|count| *count = 0);
    }

    fn add(&mut self, entry: usize, calls: u32) {
        if entry >= self.counts.len() {
            self.counts.resize(entry + 1, 0);
        }
        self.counts[entry] += calls;
    }

    fn add_to_sum(&mut self, total: usize, number: f32) {
        match self.sums.iter_mut().find(|(own, _)| *own == total) {
            Some((_, sum)) => *sum += number,
            None => self.sums.push((total, number)),
        }
    }
}

impl<'a> FromIterator<&'a Tally> for Tally {
    fn from_iter<I: IntoIterator<Item = &'a Tally>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.into_iter().for_each(|tally| sum.merge(tally));
        sum
    }
}

/// What a tally counts: `SIGNAL=` for the calls where a signal is known, and `SIGNAL=VALUE` or `SIGNAL=BIN`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(String, f32)>", into = "Vec<(String, f32)>")]
pub struct Vocabulary {
    names: Vec<String>,
    /// Recent calls. A value that takes another's place takes its weight too, as in the Space-Saving algorithm, so
    /// that a common one is never pushed out by a run of rare ones.
    weights: Vec<f32>,
    /// Of values, by their [`value_id`].
    places: HashMap<u64, usize>,
    signals: Vec<Entries>,
    /// For each of [`SIGNALS`], its place in `signals`.
    by_signal: Vec<Option<usize>>,
}

/// Stands for one value of one signal, so that counting compares no text.
fn value_id(signal: usize, value: &str) -> u64 {
    XxHash3_64::oneshot(value.as_bytes()).wrapping_add(signal as u64)
}

/// One signal's places in the vocabulary.
#[derive(Clone)]
pub struct Entries {
    pub signal: &'static Signal,
    pub total: usize,
    pub values: Vec<usize>,
    /// In order, each with its place.
    pub bins: Vec<(i32, usize)>,
}

impl From<Vec<(String, f32)>> for Vocabulary {
    fn from(entries: Vec<(String, f32)>) -> Self {
        let mut vocabulary = Self::default();
        for (name, weight) in entries {
            let (signal, value) = name.split_once('=').unwrap_or_default();
            let place = vocabulary.push(signal, value);
            vocabulary.weights[place] = weight;
        }
        vocabulary
    }
}

impl From<Vocabulary> for Vec<(String, f32)> {
    fn from(vocabulary: Vocabulary) -> Self {
        vocabulary.names.into_iter().zip(vocabulary.weights).collect()
    }
}

impl Vocabulary {
    pub fn signals(&self) -> &[Entries] {
        &self.signals
    }

    pub fn value(&self, entry: usize) -> &str {
        self.names[entry].split_once('=').map_or("", |(_, value)| value)
    }

    /// The most that a value's share may have been while it had no place.
    pub fn uncounted_share(&self, entries: &Entries) -> f64 {
        let least = entries.values.iter().map(|entry| self.weights[*entry]).fold(f32::MAX, f32::min);
        if entries.values.len() < VALUES_KEPT {
            0.0
        } else {
            (least / self.weights[entries.total]).min(0.5).into()
        }
    }

    /// Where a signal has no room for a new value, that takes the rarest's place, and `forget` is told the place.
    pub fn tally(&mut self, calls: &[&Call], mut forget: impl FnMut(usize)) -> Tally {
        let mut tally = Tally { counts: Vec::with_capacity(self.names.len()), sums: Vec::new() };
        let mut newcomers: HashMap<(usize, &str), u32> = HashMap::default();
        let mut counted = Vec::new();
        for call in calls {
            let mut values = call.values.as_str();
            for reading in &call.readings {
                match *reading {
                    Reading::Known(signal) => {
                        tally.add(self.entries(signal.into()).total, 1);
                        counted.clear();
                    }
                    Reading::Number(signal, number) => {
                        let total = self.entries(signal.into()).total;
                        tally.add(total, 1);
                        tally.add(self.bin_of(signal.into(), number), 1);
                        tally.add_to_sum(total, number);
                    }
                    Reading::Value(signal, length) => {
                        let value;
                        (value, values) = values.split_at(length.into());
                        let id = value_id(signal.into(), value);
                        // A tool may be called twice in one answer.
                        if counted.contains(&id) {
                            continue;
                        }
                        counted.push(id);
                        match self.places.get(&id) {
                            Some(&entry) => tally.add(entry, 1),
                            None => *newcomers.entry((signal.into(), value)).or_default() += 1,
                        }
                    }
                }
            }
        }
        let mut newcomers: Vec<_> = newcomers.into_iter().collect();
        newcomers.sort_unstable_by_key(|&(value, calls)| (Reverse(calls), value));
        let mut replaced: HashMap<usize, usize> = HashMap::default();
        for ((signal, value), calls) in newcomers {
            if self.entries(signal).values.len() < VALUES_KEPT {
                tally.add(self.push(SIGNALS[signal].name, value), calls);
                continue;
            }
            let attempts = replaced.entry(signal).or_default();
            *attempts += 1;
            if *attempts > REPLACED_IN_A_STEP {
                continue;
            }
            if let Some(rarest) = self.rarest_unused(signal, &tally) {
                forget(rarest);
                self.places.remove(&value_id(signal, self.value(rarest)));
                self.places.insert(value_id(signal, value), rarest);
                self.names[rarest] = format!("{}={value}", SIGNALS[signal].name);
                tally.add(rarest, calls);
            }
        }
        for (entry, weight) in self.weights.iter_mut().enumerate() {
            *weight = *weight * WEIGHT_KEPT + tally.count(entry) as f32;
        }
        tally
    }

    fn rarest_unused(&self, signal: usize, tally: &Tally) -> Option<usize> {
        let values = self.signals[self.by_signal[signal]?].values.iter().copied();
        let unused = values.filter(|entry| tally.count(*entry) == 0);
        unused.min_by(|a, b| self.weights[*a].total_cmp(&self.weights[*b]))
    }

    /// Gives the signal a place, if it has none.
    fn entries(&mut self, signal: usize) -> &Entries {
        let place = self.by_signal.get(signal).copied().flatten().unwrap_or_else(|| {
            self.push(SIGNALS[signal].name, "");
            self.signals.len() - 1
        });
        &self.signals[place]
    }

    fn bin_of(&mut self, signal: usize, number: f32) -> usize {
        let bin = ((number.log2() * BINS_A_DOUBLING).floor() as i32).max(LOWEST_BIN);
        let bins = &self.entries(signal).bins;
        match bins.binary_search_by_key(&bin, |(bin, _)| *bin) {
            Ok(found) => bins[found].1,
            Err(_) => self.push(SIGNALS[signal].name, &bin.to_string()),
        }
    }

    /// A signal that this release does not have keeps its places, and is not looked at.
    fn push(&mut self, signal_name: &str, value: &str) -> usize {
        let place = self.names.len();
        self.names.push(format!("{signal_name}={value}"));
        self.weights.push(0.0);
        let Some(index) = SIGNALS.iter().position(|signal| signal.name == signal_name) else { return place };
        let signal = &SIGNALS[index];
        self.by_signal.resize(SIGNALS.len(), None);
        match (self.by_signal[index], &signal.read) {
            (None, _) => {
                self.by_signal[index] = Some(self.signals.len());
                self.signals.push(Entries { signal, total: place, values: Vec::new(), bins: Vec::new() });
            }
            (Some(own), Read::Values(_)) => {
                self.places.insert(value_id(index, value), place);
                self.signals[own].values.push(place);
            }
            (Some(own), Read::Number { .. }) => {
                self.signals[own].bins.extend(value.parse().map(|bin| (bin, place)));
                self.signals[own].bins.sort_unstable();
            }
        }
        place
    }
}
