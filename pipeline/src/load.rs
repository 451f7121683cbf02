//! Reads many sources on every core, in bounded memory, and commits their rows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::take;
use std::sync::mpsc::{self, SyncSender};
use std::{io, thread};

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use parking_lot::Mutex;
use rayon::prelude::*;
use seismo_ingest::{Bodies, Limit, Rejection, Source};
use seismo_model::{Clock, TimeRange, day_of};
use seismo_tables::{Committed, Damage, Erasures, Purpose, Rows, Tables};
use serde::Serialize;
use twox_hash::XxHash3_64;

use crate::checkpoints::{Checkpoint, Checkpoints};
use crate::digest::{Digest, Pipeline, spanning};
use crate::read::SourceReader;
use crate::rejected::keep_rejections;

/// Rows held before a commit. It bounds memory, and sets the size of a table's files.
const COMMIT_ROWS: usize = 32_000;
/// Fewer are held if their labels come to this. Bedrock allows a call 8 KB of metadata.
const COMMIT_LABEL_BYTES: usize = 16 << 20;
/// Below this stored size, sharing out a source's batches costs more than it gains.
const SHARE_ABOVE_BYTES: u64 = 4 << 20;
/// Each holds a log object, and more would only wait for the commits.
const MAX_READERS: usize = 12;
const REJECTIONS_SHOWN: usize = 5;

/// `records` is the sum of the next four.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub records: u64,
    pub rows_added: u64,
    pub duplicates: u64,
    pub skipped: u64,
    pub rejected: u64,
    /// Stored rows that a duplicate changed.
    #[serde(skip_serializing_if = "is_zero")]
    pub rows_corrected: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Debug, Default)]
pub struct Loaded {
    pub tally: Tally,
    /// When the first and the last call in the input started.
    pub span: Option<(Timestamp, Timestamp)>,
    /// The first few, with their sources.
    pub rejections: Vec<(String, Rejection)>,
    /// The calls that each limit cost a body, and the request id and source of one.
    pub past_limits: BTreeMap<Limit, (u64, String, String)>,
    /// Hashes of the ids of the stored calls that a recheck judged.
    pub rechecked: HashSet<u64>,
    /// Files that kept their day's calls from being loaded. The other days' calls are committed.
    pub blocked_by: Vec<Damage>,
    /// Damaged files that were in nothing's way.
    pub other_damage: Vec<Damage>,
    /// Files that a rebuild moved out of the table.
    pub set_aside: Vec<Damage>,
}

impl Loaded {
    fn add(&mut self, committed: Committed) {
        self.tally.rows_added += committed.added;
        self.tally.duplicates += committed.duplicates;
        self.tally.rows_corrected += committed.corrected;
        self.rechecked.extend(committed.rechecked.iter().map(|id| XxHash3_64::oneshot(id.as_bytes())));
        self.set_aside.extend(committed.set_aside);
        for damage in committed.damaged {
            if !self.blocked_by.contains(&damage) {
                self.blocked_by.push(damage);
            }
        }
    }
}

pub struct Load<'a> {
    pub pipeline: Pipeline<'a>,
    pub bodies: &'a dyn Bodies,
    pub tables: &'a Tables,
    pub clock: &'a dyn Clock,
    /// Calls outside it are skipped.
    pub range: TimeRange,
}

impl Load<'_> {
    /// Leaves both tables up to date. After an error or a crash, the same call completes the job.
    pub fn run(&self, sources: &[Source]) -> Result<Loaded> {
        self.run_for(Purpose::Load, sources)
    }

    pub fn run_for(&self, purpose: Purpose, sources: &[Source]) -> Result<Loaded> {
        self.tables.upgrade_some(u64::MAX)?;
        // This also refuses a table with files out of place, before their calls can be stored again.
        let mut damaged = self.tables.refresh_all_hourly()?;
        let checkpoints = Checkpoints::new(self.tables, self.pipeline.project)?;
        let stored = match purpose {
            Purpose::Load | Purpose::Watch | Purpose::Deliver => checkpoints.read(self.range)?,
            Purpose::Rebuild | Purpose::Recheck(_) => HashMap::new(),
        };
        let (erasures, loaded) = (self.tables.erasures()?, Mutex::<Loaded>::default());
        // A pool of their own, since they wait for the commits, and a commit uses the global pool.
        let readers = rayon::ThreadPoolBuilder::new()
            .num_threads(rayon::current_num_threads().min(MAX_READERS))
            .build()?;
        let (full, to_commit) = mpsc::sync_channel(0);
        let mut has_committed = false;
        let mut earned = thread::scope(|scope| {
            let reader = Reader {
                job: self,
                stored,
                erasures,
                full,
                loaded: &loaded,
                pending: Mutex::default(),
                earned: Mutex::default(),
            };
            let reading = scope.spawn(|| readers.install(|| reader.read_all(sources)));
            for rows in to_commit {
                let committed = self.tables.commit(rows, purpose, self.clock.now())?;
                loaded.lock().add(committed);
                has_committed = true;
            }
            reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        let mut loaded = loaded.into_inner();
        if has_committed {
            damaged = self.tables.refresh_all_hourly()?;
        }
        damaged.retain(|damage| loaded.blocked_by.iter().all(|other| other.location != damage.location));
        loaded.other_damage = damaged;

        let blocked_days: Vec<_> = loaded.blocked_by.iter().filter_map(|damage| damage.day).collect();
        earned.retain(|(_, Checkpoint { span, .. })| {
            !blocked_days.iter().any(|day| (day_of(span.0)..=day_of(span.1)).contains(day))
        });
        if !matches!(purpose, Purpose::Recheck(_)) {
            checkpoints.write(earned)?;
        }
        Ok(loaded)
    }
}

struct Reader<'a> {
    job: &'a Load<'a>,
    stored: HashMap<String, Checkpoint>,
    erasures: Erasures,
    full: SyncSender<Rows>,
    loaded: &'a Mutex<Loaded>,
    pending: Mutex<Rows>,
    earned: Mutex<Vec<(String, Checkpoint)>>,
}

/// What one source held.
#[derive(Default)]
struct Held {
    calls: u64,
    skipped: u64,
    span: Option<(Timestamp, Timestamp)>,
    /// A later run must read it again: to load the rest, to look for a body, or to say again what is wrong.
    is_unfinished: bool,
}

impl Reader<'_> {
    fn read_all(self, sources: &[Source]) -> Result<Vec<(String, Checkpoint)>> {
        // In order, so that each commit covers a short stretch of time and overlaps few stored files.
        sources.iter().par_bridge().try_for_each(|source| self.source(source))?;
        self.queue_for_commit(Rows::default(), 1)?;
        Ok(self.earned.into_inner())
    }

    fn source(&self, source: &Source) -> Result<()> {
        let identity = Checkpoint::identity(source);
        let checkpoint = identity.as_ref().and_then(|identity| self.stored.get(identity));
        let held = match checkpoint {
            Some(&Checkpoint { calls, skipped, span }) => {
                Held { calls, skipped, span: Some(span), is_unfinished: false }
            }
            None => self.read(source)?,
        };
        let mut loaded = self.loaded.lock();
        loaded.tally.records += held.calls + held.skipped;
        loaded.tally.skipped += held.skipped;
        loaded.tally.duplicates += checkpoint.map_or(0, |checkpoint| checkpoint.calls);
        loaded.span = spanning(loaded.span, held.span);
        let span = held.span.filter(|_| checkpoint.is_none() && !held.is_unfinished);
        let earned = span.map(|span| Checkpoint { calls: held.calls, skipped: held.skipped, span });
        self.earned.lock().extend(identity.zip(earned.filter(Checkpoint::is_worth_writing)));
        Ok(())
    }

    fn read(&self, source: &Source) -> Result<Held> {
        let held = Mutex::default();
        let accept = |digest| self.accept(source, digest, &held);
        match (source.open)() {
            Ok(stream) => {
                let Load { pipeline, bodies, range, .. } = *self.job;
                let is_parallel = source.size.is_none_or(|size| size >= SHARE_ABOVE_BYTES);
                SourceReader { pipeline, bodies, range, is_parallel }.read(&source.name, stream, &accept)?;
            }
            Err(cause)
                if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) =>
            {
                let rejections =
                    vec![Rejection { line: 1, reason: format!("the file cannot be opened: {cause}") }];
                accept(Digest { rejections, ..Digest::default() })?;
            }
            Err(cause) => return Err(cause).with_context(|| format!("cannot read {}", source.name)),
        }
        Ok(held.into_inner())
    }

    fn accept(&self, source: &Source, digest: Digest, held: &Mutex<Held>) -> Result<()> {
        let Digest { rows, span, skipped, out_of_range, past_limits, rejections, awaits_bodies, .. } = digest;
        {
            let mut held = held.lock();
            held.calls += rows.len() as u64;
            held.skipped += skipped + out_of_range;
            held.span = spanning(held.span, span);
            held.is_unfinished |= out_of_range > 0 || !rejections.is_empty() || awaits_bodies;
        }
        if !rejections.is_empty() {
            keep_rejections(
                self.job.tables.store(),
                &self.erasures.without_names(&source.name),
                &rejections,
            )?;
        }
        {
            let mut loaded = self.loaded.lock();
            loaded.tally.records += rejections.len() as u64;
            loaded.tally.rejected += rejections.len() as u64;
            let first = rejections.into_iter().take(REJECTIONS_SHOWN);
            loaded.rejections.extend(first.map(|rejection| (source.name.clone(), rejection)));
            loaded.rejections.sort_by(|a, b| (&a.0, a.1.line).cmp(&(&b.0, b.1.line)));
            loaded.rejections.truncate(REJECTIONS_SHOWN);
            for (request_id, limit) in past_limits {
                loaded.past_limits.entry(limit).or_insert_with(|| (0, request_id, source.name.clone())).0 +=
                    1;
            }
        }
        self.queue_for_commit(rows, COMMIT_ROWS)
    }

    /// Waits, with the lock held, for any commit that is under way, so that rows cannot pile up.
    fn queue_for_commit(&self, rows: Rows, at_least: usize) -> Result<()> {
        let mut pending = self.pending.lock();
        pending.append(rows);
        if pending.len() < at_least && pending.label_bytes() < COMMIT_LABEL_BYTES {
            return Ok(());
        }
        self.full.send(take(&mut *pending)).map_err(|_| anyhow!("a commit failed"))
    }
}
