//! Follows the tables as calls arrive, and keeps the alarms evaluated.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use seismo_query::history::{Evaluated, History};
use seismo_query::names::field_names;
use seismo_tables::Tables;

use crate::request::extent;
use crate::snapshot::{Cache, Snapshot};
use crate::source::{Source, Status};

const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// A bucket charges for each listing.
const LEAST_REMOTE_PAUSE: Duration = Duration::from_secs(15);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(15);
/// A table that is slow to list is listed less often.
const PAUSE_TO_LISTING: u32 = 5;

/// What a request is answered from.
#[derive(Clone)]
pub struct Current {
    snapshot: Arc<Snapshot>,
    pub tables: Arc<Tables>,
    /// `None` at first. Later it may be a moment behind the tables.
    pub evaluated: Option<Arc<Evaluated>>,
    pub status: Status,
}

pub struct Live {
    pub source: Source,
    cache: Option<Arc<Mutex<Cache>>>,
    current: Mutex<Current>,
}

impl Live {
    pub fn start(source: Source) -> Result<Arc<Self>> {
        let cache = source.is_remote.then(Arc::default);
        let snapshot = Snapshot::take(source.tables.clone(), cache.clone())?;
        let current = Mutex::new(Current::of(snapshot, &source, None)?);
        let live = Arc::new(Self { source, cache, current });
        let follower = live.clone();
        thread::spawn(move || follower.follow());
        Ok(live)
    }

    pub fn current(&self) -> Current {
        self.current.lock().clone()
    }

    fn follow(&self) {
        let least_pause = if self.source.is_remote { LEAST_REMOTE_PAUSE } else { LEAST_PAUSE };
        self.preview();
        let mut history = History::default();
        let (mut is_evaluated, mut listing_error, mut pause) = (false, None, least_pause);
        loop {
            let evaluation = if is_evaluated { Ok(()) } else { self.evaluate(&mut history) };
            is_evaluated = evaluation.is_ok();
            let error = listing_error.or(evaluation.err());
            self.current.lock().status.error = error.as_ref().map(|error| format!("{error:#}"));
            thread::sleep(if error.is_some() { PAUSE_AFTER_ERROR } else { pause });

            let started = Instant::now();
            let listing = self.list_again();
            pause = least_pause.max(started.elapsed() * PAUSE_TO_LISTING);
            is_evaluated &= !matches!(listing, Ok(true));
            listing_error = listing.err();
        }
    }

    /// The whole evaluation follows, and reports any error.
    fn preview(&self) {
        let Source { project, selection, clock, .. } = &self.source;
        let preview = Evaluated::preview(&self.current().tables, project, selection.range.until, clock.now());
        if let Ok(Some(preview)) = preview {
            self.show(preview);
        }
    }

    fn evaluate(&self, history: &mut History) -> Result<()> {
        let (source, tables) = (&self.source, self.current().tables);
        self.show(history.update(&tables, &source.project, source.selection.range, source.clock.now())?);
        Ok(())
    }

    fn show(&self, evaluated: Evaluated) {
        let mut current = self.current.lock();
        current.evaluated = Some(Arc::new(evaluated));
        current.status.revision.push_str(" evaluated");
    }

    /// Returns whether anything has changed.
    fn list_again(&self) -> Result<bool> {
        let (snapshot, before) =
            (Snapshot::take(self.source.tables.clone(), self.cache.clone())?, self.current());
        if snapshot.is_same_as(&before.snapshot) {
            return Ok(false);
        }
        let current = Current::of(snapshot, &self.source, before.evaluated)?;
        *self.current.lock() = current;
        Ok(true)
    }
}

impl Current {
    fn of(snapshot: Snapshot, source: &Source, evaluated: Option<Arc<Evaluated>>) -> Result<Self> {
        let snapshot = Arc::new(snapshot);
        let tables = Arc::new(Tables::new(snapshot.clone()));
        let status = Status {
            revision: source.clock.now().to_string(),
            last_call: extent(&tables, source)?.map(|(_, last)| last),
            fields: field_names(&tables)?,
            ..Status::new(source)
        };
        Ok(Self { snapshot, tables, evaluated, status })
    }
}
