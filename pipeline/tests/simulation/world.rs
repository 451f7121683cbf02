//! Forty minutes of logs across midnight, and the jobs that a stack runs on them.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use seismo_alarms::Caps;
use seismo_attribution::Models;
use seismo_ingest::{Batches, NoBodies, Source};
use seismo_model::{Clock, Column, Row, TimeRange, day_of};
use seismo_notify::{
    Cloud, Deliverer, Dispatcher, Notification, NotificationKind, Retry, Sender, Undelivered,
};
use seismo_pipeline::findings::{Commit, Live, Tick};
use seismo_pipeline::{Load, Pipeline, REJECTED, forget, keep_rejections, staging};
use seismo_project::Project;
use seismo_store::Store;
use seismo_tables::{Purpose, Tables};
use serde_json::json;

pub const OBJECTS: usize = 8;
pub const CALLS_IN_AN_OBJECT: usize = 12;
pub const FORGOTTEN_TENANT: &str = "acme";
/// The first object in which the prompt `broken` fails.
pub const BREAKS_AT: usize = 2;
/// The folder in which the destination keeps what it is sent.
const SENT: &str = "sent";

#[derive(Clone, Copy, Debug)]
pub enum Job {
    Deliver {
        object: usize,
    },
    /// A copy of the object without its response bodies.
    DeliverBare {
        object: usize,
    },
    Forget,
    Tick,
    Backfill {
        from: usize,
    },
}

/// What must not depend on the schedule.
#[derive(Debug, PartialEq)]
pub struct Contents {
    pub invocations: Vec<String>,
    pub hourly: Vec<String>,
    pub sums: Vec<String>,
    pub rejected: Vec<String>,
    pub staged: usize,
}

/// What a job is told when it starts.
#[derive(Clone)]
pub struct Start {
    pub now: Timestamp,
    /// It goes on while the job runs.
    pub clock: Arc<dyn Clock>,
    /// Whether the state says already that the page was delivered.
    pub was_paged: bool,
}

/// Takes messages through the job's own store, so that they meet the same faults.
struct Destination<'a> {
    store: &'a dyn Store,
    was_paged: bool,
}

impl Cloud for Destination<'_> {
    fn publish(&self, _: &str, message: &Notification) -> Result<(), Undelivered> {
        assert_eq!((message.kind, self.was_paged), (NotificationKind::Page, false), "{}", message.text);
        let key = format!("{SENT}/{}/{}/{:x}", message.about.name(), message.incident, fastrand::u64(..));
        let failure = |cause| Undelivered { cause: format!("{cause}"), retry: Retry::Later };
        self.store.overwrite(&key, Default::default()).map_err(failure)
    }

    fn secret(&self, _: &str) -> Result<Option<String>, Undelivered> {
        Ok(None)
    }
}

pub fn started_at(object: usize, call: usize) -> Timestamp {
    at_minute(object * 5) + SignedDuration::from_secs(call as i64 * 25)
}

pub struct World {
    pub project: Project,
}

pub fn at_minute(minute: usize) -> Timestamp {
    "2026-11-03T23:38:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(minute as i64)
}

fn record(object: usize, call: usize, has_body: bool) -> String {
    let prompt = ["broken", "healthy"][call % 2];
    let text = if prompt == "broken" && object >= BREAKS_AT { "Sure!" } else { "{}" };
    let tenant = if call.is_multiple_of(4) { FORGOTTEN_TENANT } else { "other" };
    let mut record = json!({
        "schemaType": "ModelInvocationLog",
        "timestamp": started_at(object, call),
        "accountId": "111122223333",
        "region": "us-east-1",
        "requestId": format!("{object}-{call}"),
        "operation": "Converse",
        "modelId": "us.amazon.nova-lite-v1:0",
        "requestMetadata": {"caller": format!("service-{}", call % 3), "prompt": prompt, "version": "1", "tenant": tenant},
        "input": {"inputTokenCount": 100 + 7 * object + call},
        "output": {"outputTokenCount": 10 + call, "outputBodyJson": {
            "output": {"message": {"role": "assistant", "content": [{"text": text}]}},
            "stopReason": "end_turn",
            "metrics": {"latencyMs": 300 + object * call},
        }},
    });
    if !has_body {
        record["output"]["outputBodyJson"].take();
    }
    format!("{record}\n")
}

impl World {
    pub fn new() -> Self {
        let files = ["broken", "healthy"].map(|prompt| {
            (format!("prompts/{prompt}/prompt.yaml"), "owner: {team: a}\nchecks: {json: true}".to_owned())
        });
        Self { project: Project::from_files(&BTreeMap::from(files)).unwrap() }
    }

    fn source(object: usize, has_bodies: bool) -> Source {
        let damage = if object.is_multiple_of(3) { "{\"cut\n" } else { "" };
        let text =
            (0..CALLS_IN_AN_OBJECT).map(|call| record(object, call, has_bodies)).collect::<String>() + damage;
        Source {
            name: format!("s3://logs/{object}.json"),
            size: Some(text.len() as u64),
            stamp: Some("unchanged".into()),
            open: Box::new(move || Ok(Box::new(Cursor::new(text.clone())))),
        }
    }

    /// The steps of each handler that use the data bucket, in the handler's order.
    pub fn run(&self, job: Job, Start { now, clock, was_paged }: Start, store: Arc<dyn Store>) -> Result<()> {
        let project = &self.project;
        let (tables, models) = (&Tables::new(store.clone()), Models::new(store, None, Arc::new(now)));
        let (pipeline, range) =
            (Pipeline { project, models: &models, key: Default::default() }, TimeRange::default());
        let tick = |live: Option<Live>| {
            let failures = Tick { tables, project: Some(project), now, live }.run().failures;
            let is_own = |(_, cause): &(_, anyhow::Error)| !format!("{cause:#}").contains("cannot reach");
            failures.into_iter().max_by_key(is_own).map_or(Ok(()), |(doing, cause)| Err(cause.context(doing)))
        };
        match job {
            Job::Forget => {
                let tenant = format!("tenant={FORGOTTEN_TENANT}").parse().unwrap();
                forget(tables, &[tenant], at_minute(5 * OBJECTS)).map(drop)
            }
            Job::Deliver { object } | Job::DeliverBare { object } => {
                let source = Self::source(object, matches!(job, Job::Deliver { .. }));
                Batches::new((source.open)()?).try_for_each(|batch| {
                    let digest = pipeline.digest(&batch?, &NoBodies, &source.name, range)?;
                    keep_rejections(tables.store(), &source.name, &digest.rejections)?;
                    staging::stage(tables.store(), digest.rows, now)
                })
            }
            Job::Tick => {
                let destination = Destination { store: tables.store(), was_paged };
                let dispatcher = &Dispatcher::new(&destination, &*clock, Some("topic"));
                tick(Some(Live {
                    sender: &Sender::default(),
                    delivery: &Deliverer { dispatcher, report: &|_, _| {}, has_time: &|| true },
                    clock: &*clock,
                    lateness: SignedDuration::from_mins(3),
                    caps: Caps { versions: 10, callers: 10 },
                    commit: Some(Commit { purpose: Purpose::Deliver, stop_at: Timestamp::MAX }),
                    may_decide: true,
                    is_starting: false,
                }))
            }
            Job::Backfill { from } => {
                let sources: Vec<_> =
                    (from..OBJECTS).take(3).map(|object| Self::source(object, true)).collect();
                Load { pipeline, bodies: &NoBodies, tables, clock: &now, range }.run(&sources)?;
                tick(None)
            }
        }
    }
}

pub fn contents(store: Arc<dyn Store>) -> Result<Contents> {
    let (tables, mut invocations, mut hourly) = (Tables::new(store.clone()), Vec::new(), Vec::new());
    for file in tables.files(TimeRange::default())? {
        tables.read(&file.key, None, |row| {
            invocations.push(format!("{:?}", Row { committed_at: Timestamp::UNIX_EPOCH, ..row.clone() }));
        })?;
    }
    for minute in [0, 60] {
        hourly.extend(tables.hourly(day_of(at_minute(minute)))?.iter().map(|row| format!("{row:?}")));
    }
    let mut sums = Vec::new();
    for (hour, _) in tables.summed_hours(TimeRange::default())? {
        tables.read_sums(hour, Column::ALL, |row, summed| sums.push(format!("{summed:?} {row:?}")))?;
    }
    invocations.sort();
    hourly.sort();
    let rejected = store.list(REJECTED)?.into_iter().map(|file| file.key).collect();
    Ok(Contents { invocations, hourly, sums, rejected, staged: store.list("staging")?.len() })
}

/// The prompt and the key of each incident that the destination was paged for, however often.
pub fn paged(store: &dyn Store) -> Result<Vec<(String, String)>> {
    let named = |key: &str| key.split('/').skip(1).map(String::from).collect::<Vec<_>>();
    let sent = store.list(SENT)?.into_iter().map(|file| named(&file.key));
    let mut incidents: Vec<_> = sent.map(|parts| (parts[0].clone(), parts[1].clone())).collect();
    incidents.dedup();
    Ok(incidents)
}
