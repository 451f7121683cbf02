//! Seeded traffic that behaves as real services' does, run through the real engine. The tests and
//! `examples/simulate.rs` share it.

use std::collections::{BTreeMap, VecDeque};
use std::f64::consts::TAU;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use rust_decimal::Decimal;
use seismo_alarms::{Driver, Finding, Kind, Monitor, Policy, Settings, Steps, Tracker};
use seismo_model::{HashKey, Outcome, Row, SkipReason, Traffic, VerdictKind};

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
const STEP: i64 = 300;

/// Seconds from a Wednesday's midnight.
pub fn at(second: i64) -> Timestamp {
    Timestamp::constant(1_791_936_000, 0) + SignedDuration::from_secs(second)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    /// Independent calls at a fixed rate, whose behaviour never moves.
    Flat,
    /// Six times busier by day than by night, quieter at weekends, and bursty.
    Daily,
    OfficeHours,
    /// By day as `Daily`, and with a half-hour job each night whose answers are three times as long.
    WithNightlyJob,
}

#[derive(Clone, Copy)]
pub struct Service {
    pub load: Load,
    /// On average, in five minutes.
    pub calls: f64,
    /// On average, in a conversation.
    pub turns: f64,
}

/// Alters one call that is made after the change.
pub type Change = fn(&mut Row, &mut Rng);

pub fn fail(row: &mut Row) {
    row.verdict = row.verdict.filter(|verdict| *verdict == VerdictKind::Skipped).or(Some(VerdictKind::Fail));
}

fn throttle(row: &mut Row) {
    (row.outcome, row.verdict, row.skip_reason) =
        (Outcome::Error, Some(VerdictKind::Skipped), Some(SkipReason::Error));
}

fn scale(number: &mut Option<i64>, factor: f64) {
    *number = number.map(|number| (number as f64 * factor) as i64);
}

/// Each with the kind of notice that should report it.
pub const CHANGES: [(&str, Kind, Change); 20] = [
    ("Answers are 40% shorter", Kind::LengthShift, |row, _| scale(&mut row.response_chars, 0.6)),
    ("A fifth of answers refuse", Kind::RefusalShift, |row, rng| row.refused = Some(rng.f64() < 0.2)),
    ("A third of answers are in German", Kind::AnswerShift, |row, rng| {
        row.language = Some(if rng.f64() < 0.33 { "de" } else { "en" }.into())
    }),
    ("A list is empty in half of the answers", Kind::AnswerShift, |row, rng| {
        row.answer_fields = row
            .answer_fields
            .take()
            .map(|fields| if rng.bool() { fields.replace("items ", "items= ") } else { fields })
    }),
    ("One label takes over", Kind::AnswerShift, |row, rng| {
        row.answer_fields = row
            .answer_fields
            .take()
            .map(|fields| if rng.f64() < 0.7 { "text items topic=3".into() } else { fields })
    }),
    ("15% of calls are throttled", Kind::ErrorShift, |row, rng| {
        if rng.f64() < 0.15 {
            throttle(row)
        }
    }),
    ("Latency doubles", Kind::LatencyShift, |row, _| scale(&mut row.latency_ms, 2.0)),
    ("Calls with an attachment take four times as long", Kind::LatencyShift, |row, _| {
        scale(&mut row.latency_ms, if row.attachment_count > Some(0) { 4.0 } else { 1.0 })
    }),
    ("The model is switched", Kind::ModelChanged, |row, _| row.model = Some("large".into())),
    ("The cache is lost", Kind::SpendShift, |row, _| row.cache_read_tokens = Some(0)),
    ("One tenant in twenty-five fails 40% of its checks", Kind::SliceFailing, |row, rng| {
        if row.request_metadata["tenant"] == "7" && rng.f64() < 0.4 {
            fail(row)
        }
    }),
    ("A sentence of the user's turn is edited", Kind::PromptChanged, |row, _| {
        row.user_traits = row.user_traits.take().map(|traits| traits.replace("concise", "brief"))
    }),
    ("The temperature is raised", Kind::RequestShift, |row, _| {
        row.request_settings = Some("temperature=1".into())
    }),
    ("The retriever returns nothing", Kind::RequestShift, |row, _| scale(&mut row.user_chars, 0.15)),
    ("Citations vanish from the answers", Kind::AnswerShift, |row, _| {
        row.answer_traits = Some(String::new())
    }),
    ("A third of answers are to another question", Kind::QualityShift, |row, rng| {
        row.question_overlap = row.question_overlap.map(|share| if rng.f64() < 0.33 { 0.0 } else { share })
    }),
    ("One call in twelve takes ten times as long", Kind::LatencyShift, |row, rng| {
        scale(&mut row.latency_ms, if rng.u8(..12) == 0 { 10.0 } else { 1.0 })
    }),
    ("A region with a fifth of the calls takes four times as long", Kind::LatencyShift, |row, _| {
        scale(&mut row.latency_ms, if row.region.as_deref() == Some("west") { 4.0 } else { 1.0 })
    }),
    ("Four calls in five stop coming", Kind::VolumeShift, |row, rng| {
        row.traffic = if rng.f64() < 0.8 { Traffic::Eval } else { Traffic::Live }
    }),
    ("Every question gets the same answer, a little longer than usual", Kind::QualityShift, |row, _| {
        (row.response_chars, row.question_overlap) = (Some(620), Some(0.0))
    }),
];

/// A factor near 1 that drifts, and forgets its past in about an hour.
struct Drift(f64, f64);

impl Drift {
    fn next(&mut self, rng: &mut Rng) -> f64 {
        self.0 = 0.92 * self.0 + 0.39 * normal(rng);
        (self.0 * self.1).exp()
    }
}

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
}

/// How the world stands in one step.
#[derive(Clone, Copy)]
struct Conditions {
    slowness: f64,
    difficulty: f64,
    /// The share of the commonest topic, which moves through the day.
    first_topic: f64,
    is_job: bool,
}

impl Service {
    fn calls_at(self, second: i64) -> f64 {
        let (hour, is_weekend) = ((second % DAY) as f64 / HOUR as f64, matches!(second / DAY % 7, 3 | 4));
        let daily = (1.0 - 0.7 * (TAU * (hour - 2.0) / 24.0).cos()) * if is_weekend { 0.4 } else { 1.0 };
        self.calls
            * match self.load {
                Load::Flat => 1.0,
                Load::OfficeHours => {
                    if !is_weekend && (8.0..17.5).contains(&hour) {
                        3.5
                    } else {
                        0.0
                    }
                }
                Load::WithNightlyJob if (1.0..1.5).contains(&hour) => 12.0,
                Load::Daily | Load::WithNightlyJob => daily,
            }
    }

    /// The calls of each five minutes in turn. One conversation in fifty is hard, and fails in most of its turns.
    pub fn steps(self, seed: u64) -> impl Iterator<Item = Vec<Row>> {
        let mut rng = Rng::with_seed(seed);
        let spread = if self.load == Load::Flat { 0.0 } else { 1.0 };
        let [mut bursts, mut slowness, mut difficulty, mut topic] =
            [0.25, 0.1, 0.35, 0.2].map(|width| Drift(0.0, width * spread));
        let mut coming: VecDeque<Vec<Row>> = VecDeque::new();
        (0..).map(move |step| {
            let second = step * STEP;
            let topic_odds =
                0.7 * topic.next(&mut rng) * (0.5 * spread * (TAU * second as f64 / DAY as f64).sin()).exp();
            let conditions = Conditions {
                slowness: slowness.next(&mut rng),
                difficulty: difficulty.next(&mut rng),
                first_topic: topic_odds / (1.0 + topic_odds),
                is_job: self.load == Load::WithNightlyJob
                    && (HOUR..HOUR + HOUR / 2).contains(&(second % DAY)),
            };
            let expected = self.calls_at(second) / self.turns * bursts.next(&mut rng);
            let mut arrival = 0.0;
            loop {
                arrival += if self.load == Load::Flat { 0.999 } else { -(1.0 - rng.f64()).ln() } / expected;
                if arrival >= 1.0 {
                    break;
                }
                let (id, is_hard, tenant) = (rng.u64(..), self.turns > 1.0 && rng.f64() < 0.02, rng.u8(..25));
                let mut offset = (arrival * STEP as f64) as i64;
                for turn in 0.. {
                    let failing = if is_hard {
                        0.75
                    } else if self.turns > 1.0 {
                        0.005
                    } else {
                        0.02 * conditions.difficulty
                    };
                    let row = call(at(second + offset), (id, turn), tenant, failing, conditions, &mut rng);
                    coming.resize(coming.len().max((offset / STEP) as usize + 1), Vec::new());
                    coming[(offset / STEP) as usize].push(row);
                    offset += rng.i64(10..150);
                    if rng.f64() * self.turns < 1.0 {
                        break;
                    }
                }
            }
            coming.pop_front().unwrap_or_default()
        })
    }
}

fn call(
    started_at: Timestamp,
    (conversation, turn): (u64, i64),
    tenant: u8,
    failing: f64,
    conditions: Conditions,
    rng: &mut Rng,
) -> Row {
    let chars = 500.0 * (0.4 * normal(rng)).exp() * if conditions.is_job { 3.0 } else { 1.0 };
    let topic = if rng.f64() < conditions.first_topic { 0 } else { rng.u8(1..5) };
    let own = &mut Rng::with_seed(conversation.wrapping_add(turn as u64));
    let mut row = Row {
        region: Some(if conversation.is_multiple_of(5) { "west" } else { "east" }.into()),
        request_settings: Some("temperature=0".into()),
        user_chars: Some((1500.0 * (0.5 * normal(own)).exp()) as i64),
        user_traits: Some(format!("sentence:{:06x} sentence:concise shape:[9]", own.u32(..1 << 24))),
        answer_traits: Some(if own.f64() < 0.8 { "shape:[9]" } else { "" }.into()),
        question_overlap: Some(0.08 + 0.6 * own.f64()),
        request_id: format!("{conversation:x}-{turn}"),
        started_at,
        caller: Some("service".into()),
        prompt: Some("digest".into()),
        prompt_version: Some("1".into()),
        model: Some("small".into()),
        request_metadata: BTreeMap::from([("tenant".into(), tenant.to_string())]),
        conversation_hash: Some(format!("{conversation:x}")),
        input_hash: Some(format!("{conversation:x}-{turn}")),
        message_count: Some(1 + 2 * turn),
        attachment_count: Some((rng.f64() < 0.15).into()),
        input_tokens: Some(800),
        cache_read_tokens: Some(if rng.f64() < 0.85 { 3000 } else { 0 }),
        cost_usd: Some(Decimal::new(1000 + 4 * chars as i64, 6)),
        latency_ms: Some(((300.0 + 3.0 * chars) * conditions.slowness * (0.25 * normal(rng)).exp()) as i64),
        response_chars: Some(chars as i64),
        stop_reason: Some(if rng.f64() < 0.01 { "max_tokens" } else { "end_turn" }.into()),
        refused: Some(rng.f64() < 0.01),
        language: Some(if rng.f64() < 0.01 { "fr" } else { "en" }.into()),
        answer_fields: Some(format!("text items{} topic={topic}", if rng.f64() < 0.08 { "=" } else { "" })),
        opening_hash: Some(format!("{:.0}", 60f64.powf(rng.f64()))),
        verdict: Some(if rng.f64() < failing { VerdictKind::Fail } else { VerdictKind::Pass }),
        ..Row::default()
    };
    if rng.f64() < 0.008 * conditions.difficulty {
        throttle(&mut row);
    }
    row
}

pub fn policy() -> Policy<'static> {
    Policy { settings: Box::new(|_| Some(Settings::default())), ..Policy::default() }
}

/// What a prompt's owner would be told.
pub struct Found {
    pub incidents: Vec<Finding>,
    pub notices: Vec<Finding>,
}

impl From<Tracker> for Found {
    fn from(tracker: Tracker) -> Self {
        let for_owners =
            tracker.into_findings().into_iter().filter(|finding| !finding.kind.is_for_platform());
        let (incidents, notices) = for_owners.partition(Finding::is_incident);
        Self { incidents, notices }
    }
}

/// Has `monitor` decide each step's rows, and adds what it finds to `tracker`.
pub fn decide(monitor: &mut Monitor, tracker: &mut Tracker, steps: impl IntoIterator<Item = Vec<Row>>) {
    let policy = policy();
    let mut driver = Driver::new(
        monitor,
        tracker,
        &policy,
        HashKey::default(),
        Timestamp::MAX - SignedDuration::from_hours(2),
    );
    for rows in steps {
        let mut step = Steps::default();
        rows.iter().for_each(|row| step.add(row));
        driver.add(step);
        driver.decide_calls_before(Timestamp::MAX);
    }
}

/// What is found in `seconds` of a service's traffic, where each call is altered by the changes that are in force.
pub fn replay(
    service: Service,
    seed: u64,
    seconds: i64,
    changes: &[(std::ops::Range<i64>, Change)],
) -> Found {
    let mut rng = Rng::with_seed(!seed);
    let steps = service.steps(seed).take((seconds / STEP) as usize).map(|mut rows| {
        for (during, change) in changes {
            let affected =
                rows.iter_mut().filter(|row| (at(during.start)..at(during.end)).contains(&row.started_at));
            affected.for_each(|row| change(row, &mut rng));
        }
        rows
    });
    let mut tracker = Tracker::default();
    decide(&mut Monitor::default(), &mut tracker, steps);
    tracker.into()
}
