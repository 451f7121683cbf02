//! The scheduled Lambda: commit, decide, tell, publish, roll up, reconcile. Each step can be repeated,
//! and what one run leaves undone the next finds and does.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use seismo_alarms::{Metric, Point, step_start};
use seismo_aws::cloudwatch;
use seismo_model::format::minute;
use seismo_pipeline::mutes::{self, Mutes};
use seismo_pipeline::staging::{self, Drained};
use seismo_pipeline::{Decider, State};
use serde_json::Value;

use crate::deliver::deliver_outbox;
use crate::logging::log_failure;
use crate::reconcile::{self, Plan};
use crate::stack::Stack;
use crate::stack::scheduled_at;

/// Kept back from committing, for the steps that follow.
const TIME_AFTER_COMMIT: SignedDuration = SignedDuration::from_secs(90);
const TIME_TO_FINISH: SignedDuration = SignedDuration::from_secs(15);
/// A call that is older than this when it arrives is a backfill, and not a sign of slow delivery.
const LATE_WITHIN_MINUTES: i64 = 60;

/// One scheduled run.
struct Tick<'a> {
    stack: &'a Stack,
    scheduled_at: Timestamp,
    /// The end of the newest step that has closed.
    closed: Timestamp,
    deadline: Timestamp,
}

impl Stack {
    pub fn tick(&self, event: Value, deadline: Timestamp) -> Result<Value> {
        let scheduled_at = scheduled_at(event)?;
        let tick = Tick {
            stack: self,
            scheduled_at,
            closed: step_start(scheduled_at - self.deployment.lateness),
            deadline,
        };
        tick.run().map(|()| Value::Null)
    }
}

impl Tick<'_> {
    /// A step that fails holds up only those that need it, but it withholds the heartbeat.
    fn run(&self) -> Result<()> {
        let Stack { deployment, tables, .. } = self.stack;
        let mut failed = Vec::new();
        let mut attempt = |doing: &'static str, outcome: Result<()>| {
            if let Err(cause) = outcome {
                log_failure(doing, &cause);
                failed.push(doing);
            }
        };
        attempt("recording the deployment", deployment.record(tables.store()));
        let mut decided = None;
        match staging::drain(tables, &*self.stack.clock, self.deadline - TIME_AFTER_COMMIT) {
            Err(cause) => attempt("committing", Err(cause)),
            Ok(mut drained) => {
                drained
                    .unreadable
                    .drain(..)
                    .for_each(|cause| attempt("reading a staged file", Err(cause.into())));
                attempt("deciding", self.decide(&drained).map(|outcome| decided = Some(outcome)));
            }
        }
        attempt(
            "telling owners",
            deliver_outbox(tables.store(), &self.stack.aws, deployment, self.scheduled_at, &|| {
                self.has_time()
            }),
        );
        if let Some(decided) = &decided {
            attempt("publishing metrics", self.publish(&decided.points));
        }
        attempt("rolling up", staging::roll_up(tables, self.closed));
        if let Some(decided) = decided {
            let plan = Plan::make(&self.stack.aws, deployment, decided.alarms);
            attempt(
                "reconciling alarms",
                plan.and_then(|plan| plan.apply(&self.stack.aws, || self.has_time())),
            );
        }
        if !failed.is_empty() {
            bail!("failed at: {}", failed.join(", "));
        }
        self.publish(&[Point::overall(Metric::Heartbeat, 1.0)])
    }

    fn has_time(&self) -> bool {
        self.stack.clock.now() + TIME_TO_FINISH < self.deadline
    }

    /// Stamped with the time at which this step's run was due, since an alarm ignores a point that comes late.
    fn publish(&self, points: &[Point]) -> Result<()> {
        let deployment = &self.stack.deployment;
        deployment.put_points(&self.stack.aws, self.closed + deployment.lateness, points)
    }

    fn decide(&self, drained: &Drained) -> Result<Decided> {
        let added: u64 = drained.added_by_minute.values().sum();
        tracing::info!(
            event = "committed",
            added,
            duplicates = drained.duplicates,
            files_left = drained.left
        );
        if drained.left > 0 {
            bail!(
                "{} staged files are still to be committed, and a period is decided only from all its rows",
                drained.left
            );
        }
        let Stack { tables, deployment, aws, .. } = self.stack;
        let (project, mutes) = (self.stack.project()?, mutes::in_force(tables.store(), self.scheduled_at)?);
        let before = State::read(tables.store())?;
        let decider = Decider {
            tables,
            sender: &deployment.sender(aws.region()),
            caps: deployment.caps,
            project: &project,
            mutes: &mutes,
            closed: self.closed,
        };
        let state = decider.catch_up(|| self.has_time())?;
        // The dashboard's first table is made of these lines.
        let mut wrong: BTreeMap<_, _> =
            findings(&before, &mutes).map(|(what, _)| (what, "over".into())).collect();
        wrong.extend(findings(&state, &mutes));
        wrong.iter().for_each(|(what, detail)| tracing::warn!(event = "wrong", what, detail));
        let alarms = reconcile::wanted(deployment, &project, &state.monitor, &mutes);
        // A delayed run may find that a later one has been and gone.
        let mut points = if state.monitor.decided_through == Some(self.closed) {
            state.monitor.points
        } else {
            Vec::new()
        };
        if let Some(through) = before.monitor.decided_through.map(|through| through.as_second() / 60) {
            let added_since =
                |minute| drained.added_by_minute.range(minute..).map(|(_, calls)| *calls as f64).sum::<f64>();
            let (recent, in_time) = (added_since(through - LATE_WITHIN_MINUTES), added_since(through));
            points.extend((recent > 0.0).then(|| Point::overall(Metric::LateShare, 1.0 - in_time / recent)));
        }
        Ok(Decided { points, alarms })
    }
}

struct Decided {
    points: Vec<Point>,
    alarms: Vec<cloudwatch::Alarm>,
}

/// What is wrong, and how.
fn findings(state: &State, mutes: &Mutes) -> impl Iterator<Item = (String, String)> {
    let incidents = state.monitor.versions().iter().filter_map(|version| {
        let muted = if mutes.contains_key(&version.series.prompt) { ", muted" } else { "" };
        let since = minute(version.incident.as_ref()?.opened_at);
        Some((version.series.to_string(), format!("incident since {since} UTC{muted}")))
    });
    let (sources, callers) = (state.monitor.fleet.silent_sources(), state.monitor.fleet.unchecked_callers());
    let paging = state.monitor.paging_notices().map(|(notice, _)| {
        (format!("{} of {}", notice.kind, notice.about), format!("paged at {} UTC", minute(notice.at)))
    });
    incidents
        .chain(paging)
        .chain(sources.into_iter().map(|source| (format!("source {source}"), "has gone silent".into())))
        .chain(callers.into_iter().map(|caller| (format!("caller {caller}"), "is no longer checked".into())))
}
