//! Works out what calls held of a quota, second by second.
//!
//! A call counts for the minute that follows its start: at its reservation while it runs, and then at its final charge.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::Timestamp;
use rayon::prelude::*;
use seismo_model::{Column, Groups, Outcome, Quota, QuotaTerms, Row};
use serde::{Deserialize, Serialize};

const WINDOW_SECONDS: i64 = 60;
/// For a call whose latency is not logged.
const OUTPUT_TOKENS_A_SECOND: u64 = 50;
/// No real call has more, and a few of these fit in 32 bits.
const MOST_TOKENS: i64 = 100_000_000;
/// A lower `max_tokens` is suggested from this many answers, and leaves a quarter more room than the longest took.
const ANSWERS_TO_SUGGEST: u64 = 10;
const LEAST_SUGGESTED: u64 = 256;

/// Every quota that some calls drew on.
#[derive(Clone, Default)]
pub struct QuotaUsages(Groups<Quota, QuotaUsage>);

#[derive(Clone, Default)]
pub struct QuotaUsage {
    /// By caller, prompt and team.
    holders: Groups<[Option<String>; 3], Holder>,
}

#[derive(Clone, Default)]
struct Holder {
    held: Vec<CallGroup>,
    answered: u64,
    throttled: u64,
    /// The prompts that the throttled calls may have been for, if they name none.
    possible_prompts: BTreeSet<String>,
    estimated: Estimated,
    max_tokens: Option<u64>,
    longest_output: u64,
}

/// Calls that began in the same second and ran as long. There may be one for each call, so its counts are narrow.
#[derive(Clone, Copy)]
struct CallGroup {
    start: i64,
    seconds: u8,
    sets_max_tokens: bool,
    calls: u16,
    /// With cache writes. Cache reads do not count.
    input: u32,
    max_tokens: u32,
    output: u32,
}

/// The calls for which something had to be assumed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Estimated {
    /// Calls with no logged latency. Theirs is worked out from their output.
    pub latency: u64,
    /// Calls that set no `max_tokens`, or whose request was not logged.
    pub max_tokens: u64,
}

pub struct Peak {
    pub tokens: u64,
    /// The peak with every call at its final charge, which may be in another minute.
    pub settled: u64,
    /// The second at which the most was held. `None` if no call was served.
    pub at: Option<Timestamp>,
    /// Largest first.
    pub callers: Vec<Holding>,
}

/// What one caller held at a peak.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holding {
    pub caller: Option<String>,
    /// The prompt and the team under which the caller held the most.
    pub prompt: Option<String>,
    pub team: Option<String>,
    pub tokens: u64,
    /// The highest `max_tokens` that the caller set.
    pub max_tokens: Option<u64>,
    /// `None` unless a lower one would have freed some tokens, and cut off none of its answers.
    pub suggested_max_tokens: Option<u64>,
    pub freed_tokens: Option<u64>,
}

/// Bedrock's spelling of error codes varies from API to API.
pub fn is_throttled(row: &Row) -> bool {
    row.error_code.as_deref().is_some_and(|code| {
        let code = code.to_ascii_lowercase().replace('_', "");
        ["throttl", "quotaexceeded", "toomanyrequests", "ratelimit"].iter().any(|word| code.contains(word))
    })
}

impl QuotaUsages {
    pub fn columns() -> Vec<Column> {
        let own = [
            Column::Caller,
            Column::Prompt,
            Column::PossiblePrompts,
            Column::Team,
            Column::Outcome,
            Column::ErrorCode,
            Column::InputTokens,
            Column::CacheWriteTokens,
            Column::OutputTokens,
            Column::MaxTokens,
            Column::MessageCount,
            Column::LatencyMs,
        ];
        [Quota::COLUMNS, &own].concat()
    }

    pub fn add(&mut self, row: &Row) {
        let Some(labels) = Quota::labels_of(row) else { return };
        let holder = [&row.caller, &row.prompt, &row.team];
        self.0.entry(labels, || labels.into()).holders.entry(holder, || holder.map(Option::clone)).add(row);
    }

    pub fn merge(&mut self, other: Self) {
        self.0.merge(other.0, |own, more| own.holders.merge(more.holders, Holder::merge));
    }

    pub fn sorted(&self) -> BTreeMap<&Quota, &QuotaUsage> {
        self.0.sorted()
    }
}

impl Holder {
    fn add(&mut self, row: &Row) {
        if is_throttled(row) {
            self.throttled += 1;
            self.possible_prompts.extend(row.possible_prompts.iter().flatten().cloned());
        }
        // A stream that broke has been charged for what it used.
        if row.outcome == Outcome::Error && row.output_tokens.unwrap_or(0) == 0 {
            return;
        }
        let tokens = |count: Option<i64>| count.unwrap_or(0).clamp(0, MOST_TOKENS).unsigned_abs();
        let output = tokens(row.output_tokens);
        let seconds = match row.latency_ms {
            Some(ms) => ms.unsigned_abs().div_ceil(1000),
            None => 1 + output / OUTPUT_TOKENS_A_SECOND,
        };
        // Without a logged request its `max_tokens` is unknown, and an embedding reserves no output.
        let is_unknown = row.message_count.is_none() || output == 0;
        let held = CallGroup {
            start: row.started_at.as_second(),
            seconds: seconds.clamp(1, WINDOW_SECONDS.unsigned_abs()) as u8,
            sets_max_tokens: row.max_tokens.is_some() || is_unknown,
            calls: 1,
            input: (tokens(row.input_tokens) + tokens(row.cache_write_tokens)) as u32,
            max_tokens: tokens(row.max_tokens).max(output) as u32,
            output: output as u32,
        };
        self.answered += 1;
        self.estimated.latency += u64::from(row.latency_ms.is_none() && output > 0);
        self.estimated.max_tokens += u64::from(row.max_tokens.is_none() && output > 0);
        self.max_tokens = self.max_tokens.max(row.max_tokens.map(|_| held.max_tokens.into()));
        self.longest_output = self.longest_output.max(output);
        // Calls come roughly in order of time, so a busy caller's take little room.
        let same_second = self.held.iter_mut().rev().take(16).take_while(|other| other.start == held.start);
        match same_second.into_iter().find_map(|other| Some((other.joined(&held)?, other))) {
            Some((joined, other)) => *other = joined,
            None => self.held.push(held),
        }
    }

    fn merge(&mut self, other: Self) {
        self.held.extend(other.held);
        self.answered += other.answered;
        self.throttled += other.throttled;
        self.possible_prompts.extend(other.possible_prompts);
        self.estimated.merge(other.estimated);
        self.max_tokens = self.max_tokens.max(other.max_tokens);
        self.longest_output = self.longest_output.max(other.longest_output);
    }
}

impl Estimated {
    fn merge(&mut self, other: Self) {
        self.latency += other.latency;
        self.max_tokens += other.max_tokens;
    }
}

impl CallGroup {
    /// `None` if they are not alike, or are too many for one group.
    fn joined(&self, other: &Self) -> Option<Self> {
        let is_alike = (self.seconds, self.sets_max_tokens) == (other.seconds, other.sets_max_tokens);
        Some(Self {
            calls: self.calls.checked_add(other.calls).filter(|_| is_alike)?,
            input: self.input.checked_add(other.input)?,
            max_tokens: self.max_tokens.checked_add(other.max_tokens)?,
            output: self.output.checked_add(other.output)?,
            ..*self
        })
    }

    /// With `most` reserved for each call's output.
    fn reserving(&self, most: u64) -> u64 {
        u64::from(self.input) + most * u64::from(self.calls)
    }

    fn reserved(&self, terms: QuotaTerms) -> u64 {
        let unlimited = terms.max_output.filter(|_| !self.sets_max_tokens);
        unlimited.map_or(u64::from(self.input) + u64::from(self.max_tokens), |most| self.reserving(most))
    }

    fn settled(&self, terms: QuotaTerms) -> u64 {
        u64::from(self.input) + u64::from(self.output) * terms.burndown
    }

    /// The tokens that these calls hold at `second`, if no call may reserve more than `cap`.
    fn at(&self, second: i64, terms: QuotaTerms, cap: Option<u64>) -> u64 {
        match second - self.start {
            ..0 | WINDOW_SECONDS.. => 0,
            age if age >= self.seconds.into() => self.settled(terms),
            _ => self.reserved(terms).min(cap.map_or(u64::MAX, |cap| self.reserving(cap))),
        }
    }
}

impl QuotaUsage {
    fn each(&self) -> impl Iterator<Item = &Holder> {
        self.holders.iter().map(|(_, holder)| holder)
    }

    pub fn calls(&self) -> u64 {
        self.each().map(|holder| holder.answered).sum()
    }

    pub fn estimated(&self) -> Estimated {
        let mut all = Estimated::default();
        self.each().for_each(|holder| all.merge(holder.estimated));
        all
    }

    /// The calls that were throttled, by caller and prompt.
    pub fn throttled(&self) -> impl Iterator<Item = (&Option<String>, &Option<String>, u64)> {
        let victims = self.holders.iter().filter(|(_, holder)| holder.throttled > 0);
        victims.map(|([caller, prompt, _], holder)| (caller, prompt, holder.throttled))
    }

    /// By prompt, or else by caller: the calls that were throttled, and all calls.
    pub(super) fn throttled_by_name(&self) -> BTreeMap<&str, (u64, u64)> {
        let mut by_name: BTreeMap<&str, (u64, u64)> = BTreeMap::new();
        for ([caller, prompt, _], holder) in self.holders.iter() {
            let own = prompt.as_ref().or(caller.as_ref());
            for name in own.into_iter().chain(&holder.possible_prompts) {
                let (throttled, calls) = by_name.entry(name).or_default();
                *throttled += holder.throttled;
                *calls += holder.throttled + holder.answered;
            }
        }
        by_name.retain(|_, (throttled, _)| *throttled > 0);
        by_name
    }

    pub fn peak(&self, terms: QuotaTerms) -> Peak {
        let held = self.in_order();
        let (tokens, second) = highest(&held, |held| [held.reserved(terms), held.settled(terms)]);
        let (settled, _) = highest(&held, |held| [held.settled(terms); 2]);
        let callers = second.map(|second| self.holdings(second, terms)).unwrap_or_default();
        Peak { tokens, settled, at: second.and_then(|second| Timestamp::from_second(second).ok()), callers }
    }

    /// By caller, what it held at the fullest second of each step. `step_of` takes a second, and no step is under a minute.
    pub fn held_at_peaks(
        &self,
        terms: QuotaTerms,
        steps: usize,
        step_of: impl Fn(i64) -> usize,
    ) -> BTreeMap<&Option<String>, Vec<u64>> {
        let mut peaks = vec![(0, None); steps];
        each_second(
            &self.in_order(),
            |held| [held.reserved(terms), held.settled(terms)],
            |second, total| {
                let peak = &mut peaks[step_of(second)];
                if total > peak.0 {
                    *peak = (total, Some(second));
                }
            },
        );
        let mut by_caller = BTreeMap::new();
        for ([caller, ..], holder) in self.holders.iter().filter(|(_, holder)| !holder.held.is_empty()) {
            let sums = by_caller.entry(caller).or_insert_with(|| vec![0; steps]);
            for held in &holder.held {
                for step in step_of(held.start)..=step_of(held.start + WINDOW_SECONDS) {
                    sums[step] += peaks[step].1.map_or(0, |second| held.at(second, terms, None));
                }
            }
        }
        by_caller
    }

    fn in_order(&self) -> Vec<&CallGroup> {
        let mut held: Vec<&CallGroup> = self.each().flat_map(|holder| &holder.held).collect();
        held.par_sort_by_key(|held| held.start);
        held
    }

    fn holdings(&self, second: i64, terms: QuotaTerms) -> Vec<Holding> {
        let mut by_caller: BTreeMap<&Option<String>, Vec<_>> = BTreeMap::new();
        for (labels, holder) in self.holders.sorted() {
            by_caller.entry(&labels[0]).or_default().push((labels, holder));
        }
        let held_by =
            |holder: &Holder, cap| holder.held.iter().map(|held| held.at(second, terms, cap)).sum::<u64>();
        let mut holdings = Vec::new();
        for mut own in by_caller.into_values() {
            own.retain(|(_, holder)| held_by(holder, None) > 0);
            let Some((labels, _)) = own.iter().max_by_key(|(_, holder)| held_by(holder, None)) else {
                continue;
            };
            let [caller, prompt, team] = (*labels).clone();
            let holders = || own.iter().map(|(_, holder)| *holder);
            let tokens: u64 = holders().map(|holder| held_by(holder, None)).sum();
            let longest = holders().map(|holder| holder.longest_output).max().unwrap_or(0);
            let cap = (longest + longest / 4).next_power_of_two().max(LEAST_SUGGESTED);
            let freed = tokens - holders().map(|holder| held_by(holder, Some(cap))).sum::<u64>();
            let is_useful =
                freed > 0 && holders().map(|holder| holder.answered).sum::<u64>() >= ANSWERS_TO_SUGGEST;
            holdings.push(Holding {
                caller,
                prompt,
                team,
                tokens,
                max_tokens: holders().filter_map(|holder| holder.max_tokens).max(),
                suggested_max_tokens: is_useful.then_some(cap),
                freed_tokens: is_useful.then_some(freed),
            });
        }
        holdings.sort_by_key(|holding| Reverse(holding.tokens));
        holdings
    }
}

/// The most that is held at any second, and the first such second.
fn highest(in_order: &[&CallGroup], charges: impl Fn(&CallGroup) -> [u64; 2]) -> (u64, Option<i64>) {
    let mut best = (0, None);
    each_second(in_order, charges, |second, total| {
        if total > best.0 {
            best = (total, Some(second));
        }
    });
    best
}

/// Gives each second at which anything is held, and how much. `charges` are while a call runs, and afterwards.
fn each_second(
    in_order: &[&CallGroup],
    charges: impl Fn(&CallGroup) -> [u64; 2],
    mut visit: impl FnMut(i64, u64),
) {
    let mut total = 0_i64;
    // What changes in this second, and in each of the next minute's.
    let mut changes = VecDeque::from([0_i64; WINDOW_SECONDS as usize + 1]);
    let mut seconds = in_order.chunk_by(|a, b| a.start == b.start).peekable();
    while let Some(together) = seconds.next() {
        for held in together {
            let [running, ended] = charges(held).map(u64::cast_signed);
            changes[0] += running;
            changes[held.seconds.into()] += ended - running;
            changes[WINDOW_SECONDS as usize] -= ended;
        }
        let start = together[0].start;
        let next = seconds.peek().map_or(i64::MAX, |next| next[0].start);
        for second in start..next.min(start + WINDOW_SECONDS + 1) {
            total += changes.pop_front().unwrap_or(0);
            changes.push_back(0);
            visit(second, total.unsigned_abs());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(25), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_peak_is_the_most_that_any_second_holds(
            calls in prop::collection::vec((0_i64..300, 1_i64..90, 1_i64..5000, 1_i64..900, 900_i64..9000, 0_u8..3), 1..40),
        ) {
            let mut halves = [QuotaUsages::default(), QuotaUsages::default()];
            for (index, (start, seconds, input, output, max_tokens, caller)) in calls.iter().copied().enumerate() {
                halves[index % 2].add(&Row {
                    started_at: Timestamp::from_second(start).unwrap(),
                    latency_ms: Some(seconds * 1000),
                    input_tokens: Some(input),
                    output_tokens: Some(output),
                    max_tokens: Some(max_tokens),
                    caller: Some(caller.to_string()),
                    ..Row::default()
                });
            }
            let [mut usages, other] = halves;
            usages.merge(other);
            let held_at = |second: i64| -> i64 {
                let counted = calls.iter().filter(|call| (call.0..call.0 + 60).contains(&second));
                counted.map(|&(start, seconds, input, output, max_tokens, _)| {
                    input + if second < start + seconds { max_tokens } else { 5 * output }
                }).sum()
            };
            let terms = QuotaTerms { limit: None, burndown: 5, max_output: None };
            let peak = usages.sorted().into_values().next().unwrap().peak(terms);
            prop_assert_eq!(Some(peak.tokens.cast_signed()), (0..400).map(held_at).max());
            prop_assert_eq!(peak.callers.iter().map(|holding| holding.tokens).sum::<u64>(), peak.tokens);
        }
    }
}
