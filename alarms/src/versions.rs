//! Runs the rules for every version that has a sidecar, and keeps their incidents and metrics.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::fleet::Activity;
use crate::metrics::{Metric, Point};
use crate::notice::Ending;
use crate::policy::{Event, Policy};
use crate::rules::{Counts, Mode, Rule, Settings};
use crate::subject::Series;
use crate::watch::{Change, Firing, Learned, Watch};

/// Watching costs only memory, so far more versions can page than have metrics.
const MAX_WATCHED: usize = 5000;
const PROMPT_REMEMBERED_FOR: SignedDuration = SignedDuration::from_hours(90 * 24);
/// A version was rolled back once it has had no calls for half an hour, and its prompt this many.
const REPLACED_AFTER: (u32, u64) = (6, 100);
const MAX_PUBLISHED_FOR_A_PROMPT: usize = 12;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Versions {
    pub versions: Vec<Version>,
    /// By prompt, and then environment.
    prompts: BTreeMap<String, BTreeMap<String, PromptMemory>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct PromptMemory {
    #[serde(flatten)]
    learned: Learned,
    last_live: Timestamp,
}

/// One version's calls in a step: all of them, and with each conversation counted once.
#[derive(Clone, Copy, Default)]
pub struct VersionStep {
    pub calls: u64,
    pub counts: Counts,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Version {
    pub series: Series,
    #[serde(rename = "standing")]
    pub activity: Activity,
    pub incident: Option<OpenIncident>,
    watch: Watch,
    /// The steps so far of a period that has not ended.
    unfinished: Counts,
    /// Whether its last period with calls was past a limit. The sequential rule stays in alarm for a while after trouble ends.
    looks_bad: bool,
    /// The steps since its last call, and the calls that the prompt's other versions have had in them.
    passed_over: (u32, u64),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenIncident {
    pub opened_at: Timestamp,
    pub owner_told: bool,
    /// The owner was told in `notify` mode, and so has not been paged.
    only_notified: bool,
}

impl Versions {
    /// Decides the step that ends at `end`. Returns what happened, and the metrics of the periods that it closes.
    pub fn advance(
        &mut self,
        end: Timestamp,
        called: &BTreeMap<Series, VersionStep>,
        policy: &Policy,
    ) -> (Vec<Event>, Vec<Point>) {
        let mut versions: BTreeMap<Series, Version> =
            self.versions.drain(..).map(|version| (version.series.clone(), version)).collect();
        let mut calls_by_prompt: HashMap<_, u64> = HashMap::new();
        for (series, step) in called {
            *calls_by_prompt.entry((&series.environment, &series.prompt)).or_default() += step.calls;
            if (policy.settings)(series).is_some() && (step.counts.checked > 0 || !policy.needs_verdicts) {
                versions
                    .entry(series.clone())
                    .or_insert_with(|| Version { series: series.clone(), ..Version::default() });
            }
        }

        let (mut events, mut closed_periods) = (Vec::new(), HashMap::new());
        for (series, mut version) in versions {
            let Some(settings) = (policy.settings)(&series) else {
                let told = version.incident.filter(|incident| incident.owner_told);
                events.extend(
                    told.map(|OpenIncident { opened_at, .. }| Event::Abandoned { series, opened_at }),
                );
                continue;
            };
            let memory = self.memory(&series, end);
            let step = called.get(&series).copied().unwrap_or_default();
            version.activity.step(step.counts.calls);
            version.unfinished.merge(step.counts);
            let to_others = calls_by_prompt.get(&(&series.environment, &series.prompt)).unwrap_or(&0);
            let (steps, calls) = version.passed_over;
            version.passed_over = if step.calls > 0 { (0, 0) } else { (steps + 1, calls + to_others) };
            if end.as_second() % settings.period.as_secs() == 0 {
                let period = version.unfinished;
                events.extend(version.close_period(&settings, end, &mut memory.learned));
                if version.watch.is_idle(&settings, end) {
                    continue;
                }
                closed_periods.insert(series, (settings, period));
            }
            self.versions.push(version);
        }
        self.limit_versions(policy.caps.versions);
        self.forget_prompts(end);

        let mut points = Vec::new();
        for version in self.versions.iter().filter(|version| version.activity.published) {
            if let Some((settings, period)) = closed_periods.get(&version.series) {
                points.extend(version_points(version, settings, *period));
            }
        }
        (events, points)
    }

    /// For the end of a replay: decides each long period that has calls, as if it went on in silence.
    pub(crate) fn close_unfinished(&mut self, now: Timestamp, policy: &Policy) -> Vec<Event> {
        let mut events = Vec::new();
        for mut version in
            std::mem::take(&mut self.versions).into_iter().filter(|version| version.unfinished.calls > 0)
        {
            let Some(settings) = (policy.settings)(&version.series) else { continue };
            let end =
                now + SignedDuration::from_secs((-now.as_second()).rem_euclid(settings.period.as_secs()));
            let memory = self.memory(&version.series, now);
            events.extend(version.close_period(&settings, end, &mut memory.learned));
        }
        events
    }

    fn memory(&mut self, series: &Series, now: Timestamp) -> &mut PromptMemory {
        let memory = self
            .prompts
            .entry(series.prompt.clone())
            .or_default()
            .entry(series.environment.clone().unwrap_or_default())
            .or_default();
        memory.last_live = now;
        memory
    }

    /// Junk in the environment's place leaves memories with next to nothing in them.
    fn forget_prompts(&mut self, now: Timestamp) {
        self.prompts.retain(|_, environments| {
            let is_worth_keeping = |memory: &PromptMemory| {
                memory.learned.history.is_informative()
                    && now.duration_since(memory.last_live) < PROMPT_REMEMBERED_FOR
            };
            environments.retain(|_, memory| memory.last_live == now || is_worth_keeping(memory));
            !environments.is_empty()
        });
    }

    /// The incidents that are in alarm now, and whose owners have not been told in the way that `mode_of` asks.
    pub fn take_pages(&mut self, mode_of: &dyn Fn(&Series) -> Mode) -> Vec<Event> {
        let page = |version: &mut Version| {
            let (incident, mode) = (version.incident.as_mut()?, mode_of(&version.series));
            let is_due = match mode {
                Mode::Page => !incident.owner_told || incident.only_notified,
                Mode::Notify => !incident.owner_told,
                Mode::Off => false,
            };
            let firings: Vec<Firing> = version
                .watch
                .in_alarm()
                .filter(|_| version.looks_bad || version.watch.is_surging())
                .collect();
            (is_due && !firings.is_empty()).then(|| {
                (incident.owner_told, incident.only_notified) = (true, mode == Mode::Notify);
                Event::Opened { series: version.series.clone(), at: incident.opened_at, firings }
            })
        };
        self.versions.iter_mut().filter_map(page).collect()
    }

    /// Serves every prompt's busiest version before any prompt's second, so junk versions of one
    /// prompt can push out no other prompt.
    fn limit_versions(&mut self, max_published: usize) {
        let urgency = |version: &Version| (version.incident.is_some(), version.activity.score());
        self.versions
            .sort_by(|a, b| urgency(b).partial_cmp(&urgency(a)).unwrap_or(std::cmp::Ordering::Equal));
        let mut seen: HashMap<String, usize> = HashMap::new();
        let mut turn_of = |version: &Version| {
            *seen.entry(version.series.prompt.clone()).and_modify(|turn| *turn += 1).or_default()
        };
        let mut queue: Vec<(usize, Version)> =
            self.versions.drain(..).map(|version| (turn_of(&version), version)).collect();
        queue.sort_by_key(|(turn, _)| *turn);
        queue.truncate(MAX_WATCHED);
        let mut published = 0;
        for (turn, mut version) in queue {
            let is_worthy =
                turn == 0 || (turn < MAX_PUBLISHED_FOR_A_PROMPT && version.activity.is_established());
            version.activity.published = is_worthy && published < max_published;
            published += usize::from(version.activity.published);
            self.versions.push(version);
        }
    }
}

impl Version {
    fn close_period(&mut self, settings: &Settings, end: Timestamp, learned: &mut Learned) -> Vec<Event> {
        if self.unfinished.calls > 0 {
            self.looks_bad =
                Rule::ALL.iter().any(|rule| rule.looks_healthy(settings, self.unfinished) == Some(false));
        }
        let mut changes = self.watch.step(settings, end, std::mem::take(&mut self.unfinished), learned);
        if self.passed_over.0 >= REPLACED_AFTER.0 && self.passed_over.1 >= REPLACED_AFTER.1 {
            changes.extend(self.watch.replace());
        }
        let mut events: Vec<Event> = changes
            .iter()
            .map(|&change| Event::Changed { series: self.series.clone(), at: end, change })
            .collect();
        if settings.mode != Mode::Off && self.watch.has_incident() {
            self.incident.get_or_insert(OpenIncident { opened_at: end, ..OpenIncident::default() });
        } else if let Some(over) = self.incident.take().filter(|incident| incident.owner_told)
            && let Some(&Change::Ended(ending @ (Ending::Recovered | Ending::Replaced))) = changes.last()
        {
            events.push(Event::Over {
                series: self.series.clone(),
                opened_at: over.opened_at,
                at: end,
                ending,
            });
        }
        events
    }
}

impl Rule {
    /// The metric that the rule's CloudWatch alarm watches.
    pub fn metric(self, settings: &Settings) -> Metric {
        match self {
            Self::TwoPeriod if settings.confidence == 0.0 => Metric::PassRate,
            Self::TwoPeriod => Metric::PassRateBound,
            Self::Sequential => Metric::Evidence,
            Self::Errors => Metric::ErrorRateBound,
            Self::Unanswered => Metric::UnansweredEvidence,
        }
    }
}

/// An alarm's metric has a point in every period, empty ones too: CloudWatch looks back past a gap,
/// and would take two breaches with silence between them for two running.
fn version_points(version: &Version, settings: &Settings, period: Counts) -> impl Iterator<Item = Point> {
    let empty_rate = (Rule::TwoPeriod.metric(settings) == Metric::PassRate).then_some(1.0);
    let values = [
        (Metric::PassRate, period.pass_rate().or(empty_rate)),
        (Metric::PassRateBound, Some(Rule::TwoPeriod.bound(settings, period))),
        (
            Metric::ErrorRateBound,
            Some(Rule::Errors.bound(settings, period).max(version.watch.surging_error_rate().unwrap_or(0.0))),
        ),
        (Metric::Evidence, Some(version.watch.evidence())),
        (Metric::UnansweredEvidence, Some(version.watch.unanswered_evidence())),
        (Metric::Checked, Some(period.checked as f64)),
        (Metric::Failed, Some(period.failed() as f64)),
    ];
    let dimensions = version.series.dimensions();
    values.into_iter().filter_map(move |(metric, value)| {
        Some(Point { metric, dimensions: dimensions.clone(), value: value? })
    })
}
