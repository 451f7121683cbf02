//! Polls: reads what is new, and then ticks. Each step can be repeated, and fails alone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use seismo_alarms::{Caps, PERIOD_STEP, step_start};
use seismo_model::format::{counted, minute};
use seismo_model::{Clock, day_of};
use seismo_notify::{Deliverer, Notification, Outbox, OutboxStore, Sender};
use seismo_pipeline::findings::{Commit, Live, StoredOutbox, Tick, Ticked, local_sender};
use seismo_pipeline::{Follower, Pipeline, Poll, hash_key};
use seismo_tables::Purpose;

use crate::health::{self, Health, UNHEALTHY_AFTER};
use crate::host::{Host, Listing, Options};
use crate::project::Followed;
use crate::troubles::{Failures, Troubles};

/// For this long after a start, each poll commits what it read, since somebody is waiting to see their calls. Later, one
/// commit a period keeps the files few.
const STARTING_FOR: SignedDuration = SignedDuration::from_mins(10);
const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(30);
const STOP_NOTICED_WITHIN: Duration = Duration::from_millis(100);
const HEARTBEAT_EVERY: SignedDuration = SignedDuration::from_mins(1);
/// All logs that cannot be read are one trouble, so that a run of them cannot hold decisions back for ever.
const READING: &str = "reading";

pub struct Watcher<'a> {
    options: Options,
    host: &'a mut dyn Host,
    clock: Arc<dyn Clock>,
    delivery: &'a Deliverer<'a>,
    /// Prints a line for the operator.
    note: &'a dyn Fn(String),
    followed: Followed,
    sender: Sender,
    follower: Follower,
    troubles: Troubles,
    health: Arc<Mutex<Health>>,
    started_at: Timestamp,
    data_opened_at: Timestamp,
    /// The end of the newest period for which this process has committed and decided.
    finished_through: Option<Timestamp>,
    has_staged: bool,
    /// What went wrong in the last commit, which holds until the next.
    commit_failures: Failures,
    /// When the outbox next has something to send.
    retry_at: Option<Timestamp>,
    heartbeat_at: Option<Timestamp>,
}

impl<'a> Watcher<'a> {
    pub fn start(
        mut options: Options,
        host: &'a mut dyn Host,
        clock: Arc<dyn Clock>,
        delivery: &'a Deliverer<'a>,
        note: &'a dyn Fn(String),
    ) -> Result<Self> {
        let (tables, now) = (host.tables(), clock.now());
        let health =
            Arc::new(Mutex::new(Health { healthy_until: now + UNHEALTHY_AFTER, ..Health::default() }));
        if let Some(listener) = options.listener.take() {
            health::serve(listener, health.clone(), clock.clone())?;
        }
        let watcher = Self {
            followed: Followed::start(&options.project_folder, host, note)?,
            sender: local_sender(tables, &options.data)?,
            follower: Follower::resume(tables.store(), options.since)?,
            troubles: Troubles::resume(tables.store()),
            started_at: now,
            data_opened_at: now,
            finished_through: None,
            has_staged: false,
            commit_failures: Failures::new(),
            retry_at: None,
            heartbeat_at: None,
            options,
            host,
            clock,
            delivery,
            note,
            health,
        };
        watcher.check_destinations();
        Ok(watcher)
    }

    /// Whether the last poll left nothing undone.
    pub fn is_well(&self) -> bool {
        self.troubles.is_empty() && self.retry_at.is_none()
    }

    /// Polls until the delivery has no more time. What is staged then stays safe in DATA, and the next start commits it.
    pub fn run(&mut self) -> Result<()> {
        let Options { lateness, every, .. } = self.options;
        while (self.delivery.has_time)() {
            let started = self.clock.now();
            self.poll()?;
            let now = self.clock.now();
            let next_close = step_start(started - lateness) + PERIOD_STEP + lateness;
            let interval = if self.is_well() { every } else { every.min(RETRY_AFTER) };
            // A large file that keeps growing is read whole each time, and must not keep a core busy.
            self.wait(now, next_close.min(now + interval.max(now.duration_since(started) * 2)));
        }
        self.follower.save(self.host.tables().store())
    }

    /// Meanwhile, sends each message whose backoff ends. A clock that is put back ends the wait.
    fn wait(&mut self, from: Timestamp, until: Timestamp) {
        loop {
            std::thread::sleep(STOP_NOTICED_WITHIN);
            let now = self.clock.now();
            if !(from..until).contains(&now) || !(self.delivery.has_time)() {
                return;
            }
            if self.retry_at.is_some_and(|at| now >= at) {
                // After a failure, the next poll tries again, and reports it.
                let left = self.delivery.empty_outbox(&StoredOutbox(self.host.tables()), now);
                self.retry_at = left.ok().and_then(|left| left.next_due(self.clock.now()));
            }
        }
    }

    /// Fails only for an input that has never been read, whose name is probably wrong.
    pub fn poll(&mut self) -> Result<()> {
        let now = self.clock.now();
        let closed = step_start(now - self.options.lateness);
        let mut failures = Failures::new();
        let outcome = self.reload_project(closed);
        note(&mut failures, "keeping the last good project", outcome);

        let unread = self.read(now).unwrap_or_else(|cause| {
            self.options.inputs.iter().map(|input| (input.clone(), format!("{cause:#}"))).collect()
        });
        if !(self.delivery.has_time)() {
            return Ok(());
        }
        if self.health.lock().polls == 0 {
            let mut new_inputs =
                self.options.inputs.iter().filter(|input| self.follower.read_through(input).is_none());
            if let Some(cause) = new_inputs.find_map(|input| unread.get(input)) {
                bail!("{cause}");
            }
        }
        // A period is decided from all its rows. But one bad object or input must not stop every page for good.
        let is_blind = self.options.inputs.iter().all(|input| unread.contains_key(input));
        let may_decide = unread.is_empty() || (!is_blind && self.troubles.has_lasted(READING, now));
        if is_blind {
            failures.insert("listing".into(), unread.values().cloned().collect());
        }
        if !unread.is_empty() {
            failures.insert(READING.into(), unread.into_values().collect());
        }

        self.tick(now, closed, may_decide, &mut failures);
        if !(self.delivery.has_time)() {
            failures.remove("deciding");
        }
        self.report_health(failures.is_empty(), &mut failures);
        self.troubles.replace(failures, now, self.note);
        self.announce_troubles(now);
        // DATA itself may be the trouble, which is then known to this process alone.
        let _ = self.troubles.save(self.host.tables().store());
        Ok(())
    }

    fn check_destinations(&self) {
        let destinations = self.followed.project.all_destinations();
        if destinations.is_empty() {
            (self.note)("note: the project names no destination, so messages are only printed here".into());
        }
        for why in destinations.into_iter().filter_map(|own| self.delivery.dispatcher.check(own).err()) {
            (self.note)(format!("warning: {}", why.cause));
        }
        for borrowed in self.followed.project.borrowed_destinations() {
            (self.note)(format!("warning: {}: {}; {}", borrowed.file, borrowed.message, borrowed.hint));
        }
    }

    fn reload_project(&mut self, closed: Timestamp) -> Result<()> {
        let is_due = self.finished_through.is_some_and(|through| through < closed);
        if !self.followed.reload(self.host, is_due)? {
            return Ok(());
        }
        if self.followed.is_folder_empty() {
            (self.note)(
                "warning: the project's folder is now empty, so the last project still applies".into(),
            );
        } else {
            (self.note)("the project has changed, and applies from now on".into());
            self.check_destinations();
        }
        Ok(())
    }

    /// Returns the inputs and sources that could not be read.
    fn read(&mut self, now: Timestamp) -> Result<BTreeMap<String, String>> {
        let Listing { sources, bodies, mut failures } = self.host.list(&mut self.follower, now)?;
        if failures.is_empty() {
            self.follower.keep_only(&sources);
        }
        let tables = self.host.tables();
        let poll = Poll {
            pipeline: Pipeline {
                project: &self.followed.project,
                models: self.host.models(),
                key: hash_key(tables.store())?,
            },
            tables,
            bodies: &*bodies,
            range: self.follower.range(),
            now,
            is_last: self.options.is_once,
            has_time: self.delivery.has_time,
        };
        let polled = self.follower.poll(&poll, &sources)?;
        self.has_staged |= polled.has_staged;
        for (source, rejection) in polled.rejections {
            (self.note)(format!("rejected: {source}:{}: {}", rejection.line, rejection.reason));
        }
        failures.extend(polled.failures);
        for input in &self.options.inputs {
            if (self.delivery.has_time)() && !failures.keys().any(|source| source.starts_with(input)) {
                self.follower.set_read_through(input, now);
            }
        }
        Ok(failures)
    }

    fn tick(&mut self, now: Timestamp, closed: Timestamp, may_decide: bool, failures: &mut Failures) {
        let is_starting = !self.options.is_once && now < self.started_at + STARTING_FOR;
        let commits = self.finished_through != Some(closed) || (self.has_staged && is_starting);
        if commits && day_of(self.data_opened_at) != day_of(now) {
            // The tables remember the ids of every day that they have written to.
            note(failures, "opening DATA", self.host.reopen());
            self.data_opened_at = now;
        }
        let live = Live {
            sender: &self.sender,
            delivery: self.delivery,
            clock: &*self.clock,
            lateness: self.options.lateness,
            caps: Caps::default(),
            commit: commits.then_some(Commit { purpose: Purpose::Watch, stop_at: Timestamp::MAX }),
            may_decide,
            is_starting,
        };
        let tables = self.host.tables();
        let ticked = Tick { tables, project: Some(&self.followed.project), now, live: Some(live) }.run();
        self.count(&ticked);
        self.retry_at = ticked.outbox.and_then(|left| left.next_due(self.clock.now()));
        if commits {
            self.commit_failures.clear();
            note(&mut self.commit_failures, "saving progress", self.follower.save(tables.store()));
        }
        if ticked.state.is_some() {
            self.finished_through = Some(closed);
            self.has_staged &= !commits;
        }
        for (doing, cause) in ticked.failures {
            let is_of_the_commit = matches!(doing, "reading a staged file" | "rolling up");
            note(
                if is_of_the_commit { &mut self.commit_failures } else { &mut *failures },
                doing,
                Err(cause),
            );
        }
        failures.extend(self.commit_failures.clone());
    }

    fn count(&self, ticked: &Ticked) {
        let (mut health, added) = (self.health.lock(), ticked.drained.added_since(Timestamp::MIN));
        health.calls_loaded += added;
        if added > 0 {
            (self.note)(format!("{} UTC  loaded {}", minute(self.clock.now()), counted(added, "call")));
        }
        health.messages_waiting =
            ticked.outbox.as_ref().map_or(health.messages_waiting, |left| left.waiting.len());
        let Some(state) = &ticked.state else { return };
        let open = || state.findings.iter().filter(|finding| finding.is_open());
        health.open_findings = open().count();
        health.open_incidents = open().filter(|finding| finding.is_incident()).count();
        health.decided_through = state.decided_through;
        let wait = state.lateness.wait();
        if wait > std::mem::replace(&mut health.learned_lateness, wait) {
            let minutes = counted(wait.as_mins(), "minute");
            (self.note)(format!(
                "note: logs are arriving late, so periods are decided {minutes} later than --lateness says"
            ));
        }
    }

    fn report_health(&mut self, is_success: bool, failures: &mut Failures) {
        let now = self.clock.now();
        {
            let mut health = self.health.lock();
            health.polls += 1;
            health.failed_polls += u64::from(!is_success);
            if is_success {
                health.last_success = Some(now);
                health.healthy_until = now + self.options.every.min(PERIOD_STEP) + UNHEALTHY_AFTER;
            }
        }
        let is_due =
            is_success && self.heartbeat_at.is_none_or(|at| !(at..at + HEARTBEAT_EVERY).contains(&now));
        match self.options.heartbeat.as_ref().filter(|_| is_due).map(|heartbeat| heartbeat.call()) {
            Some(Ok(())) => self.heartbeat_at = Some(now),
            Some(Err(cause)) => note(failures, "calling the heartbeat URL", Err(anyhow::anyhow!(cause))),
            None => {}
        }
    }

    fn announce_troubles(&mut self, now: Timestamp) {
        let causes = self.troubles.take_lasting(now);
        if causes.is_empty() {
            return;
        }
        let opening = format!(
            "`seismo watch`, writing to {}, keeps failing, so owners may not be paged.",
            self.sender.data
        );
        let lines = [vec![opening, String::new()], causes].concat();
        let notice =
            Notification::about_seismo("watch-failing", "seismo watch is failing", &lines, now, &self.sender);
        let copies = notice.for_platform(&self.followed.project.platform);
        match StoredOutbox(self.host.tables()).update(&mut |outbox: &mut Outbox| outbox.add(copies.clone())) {
            Ok(_) => self.retry_at = Some(now),
            // If the outbox cannot be written, DATA itself may be the trouble, so send the message directly.
            Err(_) => drop(self.delivery.send_each(&copies)),
        }
    }
}

fn note(failures: &mut Failures, doing: &str, outcome: Result<()>) {
    if let Err(cause) = outcome {
        failures.entry(doing.into()).or_default().push(format!("{doing}: {cause:#}"));
    }
}
