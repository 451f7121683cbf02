//! For `watch`: reads the sources that are new or have changed, and stages their rows as a stack's ingest does.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Read};
use std::mem::take;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use rayon::prelude::*;
use seismo_ingest::{Bodies, Rejection, Source};
use seismo_model::TimeRange;
use seismo_store::{Store, document};
use seismo_tables::{Rows, Tables};
use serde::{Deserialize, Serialize};

use crate::checkpoints::Checkpoint;
use crate::digest::{Digest, Pipeline};
use crate::finished_folders::FinishedFolders;
use crate::read::SourceReader;
use crate::rejected::keep_rejections;
use crate::staging;

const KEY: &str = "state/watch.json";
const SOURCES_AT_ONCE: usize = 256;
const ROWS_HELD: usize = 16_000;
const LABEL_BYTES_HELD: usize = 8 << 20;
/// Until a file has been left alone this long, what cannot be read in it may be only half written.
const SETTLED_AFTER: SignedDuration = SignedDuration::from_mins(1);
const BODY_WAIT: SignedDuration = SignedDuration::from_mins(15);
const REJECTED_AFTER: SignedDuration = SignedDuration::from_hours(24);

/// How far each input has been read. Losing this is harmless, since reading a source again adds no call twice.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// The `--since` of the first start, as a time. A length such as `24h`, counted again from a restart, would leave a
    /// gap.
    since: Option<Timestamp>,
    /// The identities of the listed sources that have nothing more to give.
    finished: BTreeSet<String>,
    /// By input, when it was last read whole.
    read_through: BTreeMap<String, Timestamp>,
    /// By input, when it was first read whole.
    first_read: BTreeMap<String, Timestamp>,
    /// A bucket's old folders are listed only now and then, and their objects are too many for `finished`.
    folders: FinishedFolders,
}

/// A source that must be looked at again, even if it does not change.
struct Unfinished {
    first_read_at: Timestamp,
    needs: Needs,
}

#[derive(Default)]
struct Needs {
    /// The pointers to overflow bodies that were not there.
    bodies: Vec<String>,
    /// A record, or a body, may be only half written.
    settling: bool,
    retry: bool,
}

pub struct Follower {
    progress: Progress,
    saved: Progress,
    unfinished: HashMap<String, Unfinished>,
}

/// One look at the sources.
pub struct Poll<'a> {
    pub pipeline: Pipeline<'a>,
    pub tables: &'a Tables,
    pub bodies: &'a dyn Bodies,
    /// Calls outside it are skipped.
    pub range: TimeRange,
    pub now: Timestamp,
    /// There will be no later poll, so do not wait for half-written files.
    pub is_last: bool,
    pub has_time: &'a (dyn Fn() -> bool + Sync),
}

#[derive(Default)]
pub struct Polled {
    pub has_staged: bool,
    /// The causes, by source. Each is tried again.
    pub failures: BTreeMap<String, String>,
    /// The first rejection in each source.
    pub rejections: BTreeMap<String, Rejection>,
}

/// For `forget`, since an input's path may hold a name.
pub(crate) fn rename_inputs(store: &dyn Store, rename: impl Fn(&str) -> String) -> Result<()> {
    let change = |progress: &mut Progress| {
        for by_input in [&mut progress.read_through, &mut progress.first_read] {
            *by_input = by_input.iter().map(|(input, at)| (rename(input), *at)).collect();
        }
        Ok(())
    };
    document::update_or(store, KEY, |_| Ok(Progress::default()), change).map(drop)
}

impl Follower {
    /// Calls before `since` are left out, if this is the first start.
    pub fn resume(store: &dyn Store, since: Option<Timestamp>) -> Result<Self> {
        let saved: Progress = document::read(store, KEY)?.unwrap_or_default();
        let since =
            if saved.read_through.is_empty() && saved.finished.is_empty() { since } else { saved.since };
        Ok(Self { progress: Progress { since, ..saved.clone() }, saved, unfinished: HashMap::new() })
    }

    pub fn range(&self) -> TimeRange {
        TimeRange { since: self.progress.since, until: None }
    }

    pub fn save(&mut self, store: &dyn Store) -> Result<()> {
        if self.progress != self.saved {
            document::write(store, KEY, &self.progress)?;
            self.saved = self.progress.clone();
        }
        Ok(())
    }

    pub fn read_through(&self, input: &str) -> Option<Timestamp> {
        self.progress.read_through.get(input).copied()
    }

    pub fn set_read_through(&mut self, input: &str, at: Timestamp) {
        self.progress.read_through.insert(input.into(), at);
        self.progress.first_read.entry(input.into()).or_insert(at);
    }

    pub fn first_read(&self, input: &str) -> Option<Timestamp> {
        self.progress.first_read.get(input).copied()
    }

    /// Forgets every source but these, which bounds what is kept.
    pub fn keep_only(&mut self, sources: &[Source]) {
        let listed: BTreeSet<String> = sources.iter().filter_map(Checkpoint::identity).collect();
        self.progress.finished.retain(|identity| listed.contains(identity));
        self.unfinished.retain(|identity, _| listed.contains(identity));
    }

    /// A source that cannot be read fails alone. An error means that DATA could not be written.
    pub fn poll(&mut self, poll: &Poll, sources: &[Source]) -> Result<Polled> {
        let changed = self.progress.folders.changed(sources);
        let due: Vec<&Source> =
            changed.par_iter().copied().filter(|source| self.is_due(source, poll)).collect();
        let polled = Mutex::<Polled>::default();
        for sources in due.chunks(SOURCES_AT_ONCE).take_while(|_| (poll.has_time)()) {
            let reader = Reader { poll, polled: &polled, rows: Mutex::default(), unstaged: Mutex::default() };
            let needs: Vec<Needs> =
                sources.par_iter().map(|own| reader.read(own, self.age(own, poll))).collect();
            reader.finish()?;
            for (source, needs) in sources.iter().zip(needs) {
                let Some(identity) = Checkpoint::identity(source) else { continue };
                let first_read_at = self.unfinished.get(&identity).map_or(poll.now, |own| own.first_read_at);
                self.unfinished.insert(identity, Unfinished { first_read_at, needs });
            }
            self.finish_what_needs_nothing(poll.now);
        }
        self.finish_what_needs_nothing(poll.now);
        let Progress { folders, finished, .. } = &mut self.progress;
        folders.record(&changed, finished, poll.now);
        let in_flux: BTreeSet<&String> = changed.iter().map(|source| &source.name).collect();
        for source in
            sources.iter().filter(|own| !in_flux.contains(&own.name) && folders.has_settled(own, poll.now))
        {
            if let Some(identity) = Checkpoint::identity(source) {
                finished.remove(&identity);
            }
        }
        Ok(polled.into_inner())
    }

    fn finish_what_needs_nothing(&mut self, now: Timestamp) {
        let is_finished = |_: &String, Unfinished { first_read_at, needs }: &mut Unfinished| {
            !needs.retry && !needs.settling && (needs.bodies.is_empty() || now >= *first_read_at + BODY_WAIT)
        };
        self.progress.finished.extend(self.unfinished.extract_if(is_finished).map(|(identity, _)| identity));
    }

    /// How long the source has been known as it is now. `None` for a log group, which is never the same twice.
    fn age(&self, source: &Source, poll: &Poll) -> Option<SignedDuration> {
        let known = self.unfinished.get(&Checkpoint::identity(source)?);
        Some(known.map_or(SignedDuration::ZERO, |own| poll.now.duration_since(own.first_read_at)))
    }

    fn is_due(&self, source: &Source, poll: &Poll) -> bool {
        let Some(identity) = Checkpoint::identity(source) else { return true };
        let Some(Unfinished { first_read_at, needs }) = self.unfinished.get(&identity) else {
            return !self.progress.finished.contains(&identity);
        };
        needs.retry
            || (needs.settling && poll.now >= *first_read_at + SETTLED_AFTER)
            || needs.bodies.iter().any(|pointer| !matches!(poll.bodies.open(pointer), Ok(None)))
    }
}

/// Gathers the rows of many small sources into a few staged files.
struct Reader<'a> {
    poll: &'a Poll<'a>,
    polled: &'a Mutex<Polled>,
    rows: Mutex<Rows>,
    /// Why some rows were not staged. They may come from any source, so no source counts as read.
    unstaged: Mutex<Option<anyhow::Error>>,
}

impl Reader<'_> {
    fn read(&self, source: &Source, age: Option<SignedDuration>) -> Needs {
        let is_settled = self.poll.is_last || age.is_none_or(|age| age >= SETTLED_AFTER);
        let cause = match self.try_read(source, is_settled) {
            Ok(needs) => return needs,
            Err(cause) => format!("{cause:#}"),
        };
        if age.is_some_and(|age| age >= REJECTED_AFTER) {
            let rejection = Rejection { line: 1, reason: format!("given up after a day: {cause}") };
            if self.reject(source, &[rejection]).is_ok() {
                return Needs::default();
            }
        }
        self.polled.lock().failures.insert(source.name.clone(), cause);
        Needs { retry: true, ..Needs::default() }
    }

    fn try_read(&self, source: &Source, is_settled: bool) -> Result<Needs> {
        let stream = match (source.open)() {
            // No failure, since it may be the temporary file of a copy that has finished. But it may also come back.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                return Ok(Needs { retry: true, ..Needs::default() });
            }
            stream => stream.with_context(|| format!("cannot read {}", source.name))?,
        };
        let bodies = NotingAbsent { bodies: self.poll.bodies, absent: Mutex::default() };
        let settling = Mutex::new(false);
        let accept = |digest: Digest| {
            anyhow::ensure!((self.poll.has_time)(), "stopped while reading {}", source.name);
            if is_settled {
                self.reject(source, &digest.rejections)?;
            } else {
                let has_unreadable_body = digest.awaits_bodies && bodies.absent.lock().is_empty();
                *settling.lock() |= !digest.rejections.is_empty() || has_unreadable_body;
            }
            self.add(digest.rows, ROWS_HELD);
            Ok(())
        };
        let Poll { pipeline, range, .. } = *self.poll;
        SourceReader { pipeline, bodies: &bodies, range, is_parallel: false }.read(
            &source.name,
            stream,
            &accept,
        )?;
        Ok(Needs { bodies: bodies.absent.into_inner(), settling: settling.into_inner(), retry: false })
    }

    fn reject(&self, source: &Source, rejections: &[Rejection]) -> Result<()> {
        let Some(first) = rejections.first() else { return Ok(()) };
        let tables = self.poll.tables;
        keep_rejections(tables.store(), &tables.erasures()?.without_names(&source.name), rejections)?;
        self.polled.lock().rejections.entry(source.name.clone()).or_insert_with(|| first.clone());
        Ok(())
    }

    fn add(&self, more: Rows, at_least: usize) {
        let mut rows = self.rows.lock();
        rows.append(more);
        if rows.len() < at_least && rows.label_bytes() < LABEL_BYTES_HELD {
            return;
        }
        let full = take(&mut *rows);
        drop(rows);
        match staging::stage(self.poll.tables.store(), full, self.poll.now) {
            Ok(()) => self.polled.lock().has_staged = true,
            Err(cause) => *self.unstaged.lock() = Some(cause),
        }
    }

    fn finish(self) -> Result<()> {
        self.add(Rows::default(), 1);
        self.unstaged.into_inner().map_or(Ok(()), Err)
    }
}

struct NotingAbsent<'a> {
    bodies: &'a dyn Bodies,
    absent: Mutex<Vec<String>>,
}

impl Bodies for NotingAbsent<'_> {
    fn open(&self, pointer: &str) -> io::Result<Option<Box<dyn Read + Send>>> {
        let body = self.bodies.open(pointer)?;
        if body.is_none() {
            self.absent.lock().push(pointer.into());
        }
        Ok(body)
    }
}
