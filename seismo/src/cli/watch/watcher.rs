//! One poll of `watch`: read, commit, decide, notify. Each step can be repeated, and fails alone.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use seismo_alarms::{Caps, step_start};
use seismo_model::day_of;
use seismo_model::format::{counted, minute, quoted};
use seismo_notify::Delivery;
use seismo_pipeline::{
    Decider, Follower, Notification, Pipeline, Poll, Sender, State, hash_key, mutes, staging,
};
use seismo_project::{FileSet, Project};
use seismo_tables::Purpose;

use super::Args;
use super::polling::{Inputs, Listing};
use super::troubles::{Failures, Troubles};
use crate::cli::context::Context;
use crate::cli::data::Data;
use crate::cli::screen;

/// At first somebody is waiting to see their calls. Later, one commit a period keeps the files few.
const COMMITS_AT_ONCE_FOR: SignedDuration = SignedDuration::from_mins(10);
/// An editor, or Git, may be halfway through a change.
const PROJECT_SETTLES_IN: Duration = Duration::from_secs(1);
/// All logs that cannot be read are one trouble, so that a run of them cannot hold decisions back for ever.
const READING: &str = "reading";

pub struct Watcher<'a> {
    args: &'a Args,
    context: &'a Context,
    delivery: &'a Delivery<'a>,
    inputs: Inputs<'a>,
    data: Data,
    project: Project,
    /// What the project's folder held when `project` was made.
    local_files: FileSet,
    sender: Sender,
    follower: Follower,
    troubles: Troubles,
    started_at: Timestamp,
    is_first_start: bool,
    /// Old logs may still be being copied in, soon after a first start.
    has_history_grown: bool,
    has_polled: bool,
    data_opened_at: Timestamp,
    /// The end of the newest period that this process has decided.
    decided_through: Option<Timestamp>,
    has_staged: bool,
    /// They hold until the next commit.
    commit_failures: Failures,
    /// When the outbox next has something to send.
    retry_at: Option<Timestamp>,
}

impl<'a> Watcher<'a> {
    pub fn start(
        args: &'a Args,
        context: &'a Context,
        inputs: Inputs<'a>,
        data: Data,
        local: Project,
        delivery: &'a Delivery<'a>,
    ) -> Result<Self> {
        let local_files = local.files.clone();
        let project = data.project(local)?;
        data.keep_project(&project)?;
        // The same after a restart, however DATA is spelled, so that an incident keeps its key.
        let name = format!("watch-{}", hash_key(data.store())?.short_of_text("watch"));
        let watcher = Self {
            sender: Sender { name, data: quoted(&args.out), dashboard_url: None },
            follower: Follower::resume(
                data.store(),
                args.since.map(|since| since.before(context.clock.now())),
            )?,
            troubles: Troubles::resume(data.store())?,
            is_first_start: State::read(data.store())?.last_call_at.is_none(),
            has_history_grown: false,
            started_at: context.clock.now(),
            has_polled: false,
            data_opened_at: context.clock.now(),
            decided_through: None,
            commit_failures: Failures::new(),
            has_staged: false,
            retry_at: None,
            args,
            context,
            delivery,
            inputs,
            data,
            project,
            local_files,
        };
        watcher.check_destinations();
        Ok(watcher)
    }

    pub fn is_well(&self) -> bool {
        self.troubles.is_empty() && self.retry_at.is_none()
    }

    /// Fails only for an input that has never been read, whose name is probably wrong.
    pub fn poll(&mut self) -> Result<()> {
        let now = self.context.clock.now();
        let closed = step_start(now - self.args.lateness);
        let mut failures = Failures::new();
        let outcome = self.reload_project(closed);
        note(&mut failures, "keeping the last good project", outcome);

        let unread = self.read(now).unwrap_or_else(|cause| {
            self.inputs.names().map(|input| (input.to_owned(), format!("{cause:#}"))).collect()
        });
        if !(self.delivery.has_time)() {
            return Ok(());
        }
        if !std::mem::replace(&mut self.has_polled, true) {
            let mut new_inputs =
                self.inputs.names().filter(|input| self.follower.read_through(input).is_none());
            if let Some(cause) = new_inputs.find_map(|input| unread.get(input)) {
                bail!("{cause}");
            }
        }
        // A period is decided from all its rows. But one bad object or input must not stop every page for good.
        let is_blind = self.inputs.names().all(|input| unread.contains_key(input));
        let may_decide = unread.is_empty() || (!is_blind && self.troubles.has_lasted(READING, now));
        if is_blind {
            failures.insert("listing".into(), unread.values().cloned().collect());
        }
        if !unread.is_empty() {
            failures.insert(READING.into(), unread.into_values().collect());
        }

        let outcome =
            self.commit(closed).and_then(|()| if may_decide { self.decide(closed) } else { Ok(()) });
        failures.extend(self.commit_failures.clone());
        if (self.delivery.has_time)() {
            note(&mut failures, "deciding", outcome);
        }
        note(&mut failures, "notifying", self.deliver());
        self.troubles.replace(failures, now);
        self.announce_troubles(now);
        // DATA itself may be the trouble, which is then known to this process alone.
        let _ = self.troubles.save(self.data.store());
        Ok(())
    }

    pub fn retry_if_due(&mut self, now: Timestamp) {
        if self.retry_at.is_some_and(|at| now >= at) {
            // The next poll tries again, and reports it.
            let _ = self.deliver();
        }
    }

    /// What is staged stays safe in DATA, and the next start commits it.
    pub fn stop(&mut self) -> Result<()> {
        self.follower.save(self.data.store())
    }

    fn check_destinations(&self) {
        let destinations = self.project.all_destinations();
        if destinations.is_empty() {
            screen::note("note: the project names no destination, so messages are only printed here");
        }
        for why in destinations.into_iter().filter_map(|own| self.delivery.dispatcher.check(own).err()) {
            screen::note(format!("warning: {}", why.cause));
        }
    }

    fn reload_project(&mut self, closed: Timestamp) -> Result<()> {
        let (local, findings) = Project::inspect(&self.context.project_folder);
        if let Some(error) = findings.errors.first() {
            bail!("{error}");
        }
        let is_edited = local.files != self.local_files;
        if is_edited {
            std::thread::sleep(PROJECT_SETTLES_IN);
            if Project::inspect(&self.context.project_folder).0.files != local.files {
                return Ok(());
            }
        }
        // A version may have been published meanwhile.
        if is_edited || self.decided_through.is_some_and(|through| through < closed) {
            let local_files = local.files.clone();
            let project = self.data.project_noting(local, &drop)?;
            self.data.keep_project(&project)?;
            (self.project, self.local_files) = (project, local_files);
        }
        if is_edited && self.local_files.is_empty() {
            screen::note("warning: the project's folder is now empty, so the last project still applies");
        } else if is_edited {
            screen::note("the project has changed, and applies from now on");
            self.check_destinations();
        }
        Ok(())
    }

    /// Returns the inputs and sources that could not be read.
    fn read(&mut self, now: Timestamp) -> Result<BTreeMap<String, String>> {
        let Listing { sources, bodies, mut failures } =
            self.inputs.list(&self.follower, &self.data, self.context, now)?;
        if failures.is_empty() {
            self.follower.keep_only(&sources);
        }
        let key = hash_key(self.data.store())?;
        let poll = Poll {
            pipeline: Pipeline { project: &self.project, models: &self.data.models, key },
            tables: &self.data.tables,
            bodies: &bodies,
            range: self.follower.range(),
            now,
            is_last: self.args.once,
            has_time: self.delivery.has_time,
        };
        let polled = self.follower.poll(&poll, &sources)?;
        self.has_staged |= polled.has_staged;
        for (source, rejection) in polled.rejections {
            screen::note(format!("rejected: {source}:{}: {}", rejection.line, rejection.reason));
        }
        failures.extend(polled.failures);
        for input in self.inputs.names() {
            if (self.delivery.has_time)() && !failures.keys().any(|source| source.starts_with(input)) {
                self.follower.set_read_through(input, now);
            }
        }
        Ok(failures)
    }

    fn commit(&mut self, closed: Timestamp) -> Result<()> {
        let clock = &*self.context.clock;
        let is_early = clock.now() < self.started_at + COMMITS_AT_ONCE_FOR;
        if self.decided_through == Some(closed) && !(self.has_staged && is_early) {
            return Ok(());
        }
        if day_of(self.data_opened_at) < day_of(clock.now()) {
            // The tables remember the ids of every day that they have written to.
            self.data = Data::create(&self.args.out, self.context)?;
            self.data_opened_at = clock.now();
        }
        let tables = &self.data.tables;
        let drained = staging::drain_for(Purpose::Load, tables, clock, Timestamp::MAX)?;
        self.has_staged = false;
        let added: u64 = drained.added_by_minute.values().sum();
        let first_minute = drained.added_by_minute.keys().next().copied();
        let is_past = first_minute
            .zip(self.decided_through)
            .is_some_and(|(first, through)| first * 60 < through.as_second());
        self.has_history_grown |= self.is_first_start && is_early && is_past;
        if added > 0 {
            screen::note(format!("{} UTC  loaded {}", minute(clock.now()), counted(added, "call")));
        }
        let failures = &mut self.commit_failures;
        failures.clear();
        for cause in drained.unreadable {
            note(failures, "committing", Err(cause.into()));
        }
        note(failures, "rolling up", staging::roll_up(tables, closed));
        note(failures, "saving progress", self.follower.save(tables.store()));
        Ok(())
    }

    fn decide(&mut self, closed: Timestamp) -> Result<()> {
        let decider = Decider {
            tables: &self.data.tables,
            project: &self.project,
            mutes: &mutes::in_force(self.data.store(), self.context.clock.now())?,
            sender: &self.sender,
            caps: Caps::default(),
            closed,
        };
        decider.start_from_history(self.has_history_grown)?;
        self.has_history_grown = false;
        decider.catch_up(self.delivery.has_time)?;
        self.decided_through = Some(closed);
        Ok(())
    }

    fn deliver(&mut self) -> Result<()> {
        self.retry_at = None;
        let mut state = self.delivery.empty_outbox(self.data.store(), self.context.clock.now())?;
        self.retry_at = state.outbox().next_due(self.context.clock.now());
        Ok(())
    }

    fn announce_troubles(&mut self, now: Timestamp) {
        let causes = self.troubles.take_lasting(now);
        if causes.is_empty() {
            return;
        }
        let copies =
            Notification::about_watch(causes, now, &self.sender).for_platform(&self.project.platform);
        let add = |state: &mut State| {
            state.outbox().add(copies.clone());
            Ok(())
        };
        match State::update(self.data.store(), add) {
            Ok(_) => self.retry_at = Some(now),
            // DATA itself may be the trouble.
            Err(_) => drop(self.delivery.send_each(&copies)),
        }
    }
}

fn note(failures: &mut Failures, doing: &str, outcome: Result<()>) {
    if let Err(cause) = outcome {
        failures.entry(doing.into()).or_default().push(format!("{doing}: {cause:#}"));
    }
}
