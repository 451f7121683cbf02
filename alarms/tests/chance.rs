//! Seeded checks of how often chance alone is taken for a change. `examples/simulate.rs` has the full figures.

use fastrand::Rng;
use jiff::Timestamp;
use seismo_alarms::{
    Comparison, Counts, DEFAULT_TOLERANCES, Judgement, Learned, Measure, PERIOD_STEP, Settings, Watch,
};
use seismo_model::{Row, VerdictKind};

const DAY: usize = 288;

/// The periods in which an incident opens.
fn pages(calls: u64, pass_rates: impl Iterator<Item = f64>, seed: u64) -> impl Iterator<Item = usize> {
    let (mut watch, mut history, mut rng) = (Watch::default(), Learned::default(), Rng::with_seed(seed));
    pass_rates.enumerate().filter_map(move |(index, rate)| {
        let passed = (0..calls).filter(|_| rng.f64() < rate).count() as u64;
        let counts = Counts { calls, errors: 0, checked: calls, passed, ..Counts::default() };
        let end = Timestamp::UNIX_EPOCH + PERIOD_STEP * index as i32;
        let had_incident = watch.has_incident();
        watch.step(&Settings::default(), end, counts, &mut history);
        (watch.has_incident() && !had_incident).then_some(index)
    })
}

#[test]
fn a_healthy_prompt_seldom_pages() {
    for (calls, rate, most_in_twenty_months) in [(2, 0.98, 2), (20, 0.98, 2), (2, 0.96, 10), (20, 0.96, 10)] {
        let month = |seed| pages(calls, std::iter::repeat_n(rate, 30 * DAY), seed).count();
        assert!((0..20).map(month).sum::<usize>() <= most_in_twenty_months, "{calls} calls at {rate}");
    }
}

#[test]
fn a_fall_pages_nearly_as_soon_as_an_oracle_would() {
    for (calls, fallen, most_minutes) in [(2, 0.9, 340), (2, 0.7, 65), (20, 0.9, 45), (20, 0.7, 10)] {
        let delay = |seed| {
            let rates = std::iter::repeat_n(0.98, DAY).chain(std::iter::repeat_n(fallen, 30 * DAY));
            pages(calls, rates, seed).find(|period| *period >= DAY).unwrap() + 1 - DAY
        };
        let mut delays: Vec<usize> = (0..101).map(delay).collect();
        delays.sort_unstable();
        assert!(5 * delays[50] <= most_minutes, "{calls} calls at {fallen}: {} periods", delays[50]);
    }
}

#[test]
fn errors_that_stay_near_their_limit_do_not_page_again_and_again() {
    let pages = |seed| {
        let (mut watch, mut history, mut rng) = (Watch::default(), Learned::default(), Rng::with_seed(seed));
        let opens = |index: &usize| {
            let rate = if *index < DAY { 0.01 } else { 0.18 };
            let errors = (0..10).filter(|_| rng.f64() < rate).count() as u64;
            let (end, had_incident) =
                (Timestamp::UNIX_EPOCH + PERIOD_STEP * *index as i32, watch.has_incident());
            watch.step(
                &Settings::default(),
                end,
                Counts { calls: 10, errors, ..Counts::default() },
                &mut history,
            );
            watch.has_incident() && !had_incident
        };
        (0..DAY + DAY / 2).filter(opens).count()
    };
    let repeated: usize = (0..40).map(|seed| pages(seed).saturating_sub(1)).sum();
    assert!(repeated <= 8, "{repeated} pages after the first, in 40 trials");
}

/// Long-tailed, and different for each caller.
fn call(caller: u8, pass_rate: f64, rng: &mut Rng) -> Row {
    let mut size = || (f64::from(caller + 1) * 300.0 * -(1.0 - rng.f64()).ln()) as i64;
    Row {
        caller: Some(caller.to_string()),
        response_chars: Some(size()),
        latency_ms: Some(size()),
        cost_usd: Some(size().into()),
        stop_reason: Some(if rng.f64() < 0.03 { "max_tokens" } else { "end_turn" }.into()),
        verdict: Some(if rng.f64() < pass_rate { VerdictKind::Pass } else { VerdictKind::Fail }),
        ..Row::default()
    }
}

/// With no tolerance at all, so that any interval which misses the truth shows.
#[test]
fn identical_versions_are_seldom_called_worse_however_often_they_are_compared() {
    let is_ever_worse = |seed: &u64| {
        let (mut comparison, mut rng) = (Comparison::default(), Rng::with_seed(*seed));
        (0..150).any(|_| {
            for _ in 0..20 {
                let is_candidate = rng.f64() < 0.2;
                // The candidate's callers are mostly those with long answers.
                let caller = u8::from(rng.f64() < if is_candidate { 0.8 } else { 0.3 }) * 4;
                comparison.add(&call(caller, if caller == 0 { 0.99 } else { 0.9 }, &mut rng), is_candidate);
            }
            comparison.judge([0.0; Measure::ALL.len()]).verdict == Judgement::Worse
        })
    };
    let wrong = (0..100).filter(is_ever_worse).count();
    assert!(wrong <= 5, "{wrong} of 100");
}

#[test]
fn the_traffic_that_is_asked_for_is_about_enough() {
    let (mut comparison, mut rng) = (Comparison::default(), Rng::with_seed(1));
    let mut add = |comparison: &mut Comparison, calls| {
        (0..2 * calls).for_each(|index| comparison.add(&call(0, 0.98, &mut rng), index % 2 == 0));
        comparison.judge(DEFAULT_TOLERANCES)
    };
    let needed = add(&mut comparison, 1000).calls_needed.unwrap();
    assert_eq!(add(&mut comparison, 2 * needed).verdict, Judgement::NoWorse);
}
