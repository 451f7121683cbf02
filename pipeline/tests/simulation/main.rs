//! Runs the pipeline over a failing store, in schedules that a seed decides, and expects the tables of an
//! undisturbed run, and the pages that the schedule calls for. `SEISMO_SEEDS=17..18` repeats one schedule.

mod actor;
mod oracle;
mod world;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::thread;

use fastrand::Rng;
use jiff::Timestamp;
use parking_lot::Mutex;
use rayon::prelude::*;
use seismo_model::{Clock, Column, HashKey, TimeRange};
use seismo_pipeline::findings::{Record, State};
use seismo_store::testing::Memory;
use seismo_store::{Store, document};
use seismo_tables::Tables;

use actor::{Actor, Fate, Progress};
use oracle::{Objects, Oracle};
use world::{CALLS_IN_AN_OBJECT, FORGOTTEN_TENANT, Job, OBJECTS, Start, World, at_minute, contents, paged};

const MOST_AT_ONCE: usize = 4;
/// When every hour with calls has closed, however late its logs were.
const LAST_MINUTE: usize = 150;

/// Jobs, each with the minute at which it starts.
type Schedule = VecDeque<(usize, Job)>;

fn on_time() -> Schedule {
    let jobs = (0..OBJECTS).flat_map(|n| [(5 * n + 5, Job::Deliver { object: n }), (5 * n + 5, Job::Tick)]);
    jobs.chain([(5 * OBJECTS, Job::Forget)]).collect()
}

/// Jobs come late and come again, bare copies come before or after the full ones, and a backfill or two runs over them.
fn disordered(rng: &mut Rng) -> Schedule {
    let mut jobs = Vec::new();
    for (minute, job) in on_time() {
        let minute = if matches!(job, Job::Forget) { rng.usize(..60) } else { minute };
        for _ in 0..if rng.u8(..4) == 0 { 2 } else { 1 } {
            let lateness = if rng.u8(..5) == 0 { rng.usize(..40) } else { 0 };
            jobs.push((minute + lateness, job));
        }
    }
    jobs.extend((0..rng.u8(..3)).map(|_| (rng.usize(10..70), Job::Backfill { from: rng.usize(..OBJECTS) })));
    for object in 0..OBJECTS {
        let minute = 5 * object + rng.usize(..8);
        jobs.extend(rng.bool().then_some((minute, Job::DeliverBare { object })));
    }
    jobs.sort_by_key(|(minute, _)| *minute);
    jobs.into()
}

struct Weather {
    /// The chance that a write fails. A read fails a tenth as often.
    faults: f64,
    /// The chance, at each turn, that the next job starts while others are running.
    overlap: f64,
}

#[derive(Default)]
struct SharedClock(Mutex<Timestamp>);

impl Clock for SharedClock {
    fn now(&self) -> Timestamp {
        *self.0.lock()
    }
}

/// One schedule, as it is played.
struct Played {
    store: Arc<dyn Store>,
    clock: Arc<SharedClock>,
    /// The fate of each write.
    dealt: Vec<Fate>,
    delivered: Objects,
    /// A decision had at least the objects that were delivered before its tick began, and at most the calls that were
    /// stored when it was.
    at_least: Oracle,
    at_most: Oracle,
    final_through: Option<Timestamp>,
}

impl Played {
    fn state(&self) -> State {
        State::read(&Tables::new(self.store.clone())).unwrap()
    }

    fn start(&self, minute: usize) -> Start {
        *self.clock.0.lock() = at_minute(minute);
        let was_paged = self.state().findings.iter().any(|finding| finding.notified_at().is_some());
        Start { now: at_minute(minute), clock: self.clock.clone(), was_paged }
    }

    /// `delivered` are the objects that were when the actor began.
    fn take_turn(&mut self, actor: &mut Actor, fate: Fate, delivered: &Objects) {
        let head = |store: &dyn Store| store.get("state/alarms.json").unwrap().map(|object| object.tag);
        let before = head(&*self.store);
        actor.take_turn(fate);
        let through = if head(&*self.store) == before { None } else { self.state().final_through };
        let Some(through) = through.filter(|through| Some(*through) != self.final_through) else { return };
        assert!(self.final_through.replace(through) < Some(through), "a final decision was taken back");
        let (tables, mut stored) = (Tables::new(self.store.clone()), BTreeSet::new());
        for file in tables.files(TimeRange::default()).unwrap() {
            let columns = [Column::RequestId, Column::Verdict];
            let read = tables.read(&file.key, Some(&columns), |row| {
                stored.extend(row.is_checked().then(|| row.request_id.clone()))
            });
            read.unwrap();
        }
        self.at_least.decide(through, |object, _| delivered.contains(&object));
        self.at_most.decide(through, |object, call| stored.contains(&format!("{object}-{call}")));
    }

    /// As an actor too, since only an actor's random names and order of writes are seeded.
    fn tick_undisturbed(&mut self, world: &World, minute: usize) {
        let (start, delivered) = (self.start(minute), self.delivered.clone());
        thread::scope(|scope| {
            let mut actor = Actor::start(scope, self.store.clone(), minute as u64, |gate| {
                world.run(Job::Tick, start, gate)
            });
            loop {
                match actor.progress {
                    Progress::Waiting { .. } => self.take_turn(&mut actor, Fate::Served, &delivered),
                    Progress::Ended(outcome) => break outcome.unwrap(),
                }
            }
        });
    }
}

fn play(world: &World, mut due: Schedule, weather: Weather, mut rng: Rng) -> Played {
    let mut played = Played {
        store: Arc::new(Memory::default()),
        clock: Arc::default(),
        dealt: Vec::new(),
        delivered: Objects::new(),
        at_least: Oracle::default(),
        at_most: Oracle::default(),
        final_through: None,
    };
    // A random key would give its file a random size.
    document::write(&*played.store, "state/hash-key.json", &HashKey::default()).unwrap();
    played.tick_undisturbed(world, 0);
    thread::scope(|scope| {
        let (mut running, mut now) = (Vec::<(Job, Actor, Objects)>::new(), 0);
        while !(due.is_empty() && running.is_empty()) {
            let may_start =
                running.is_empty() || (running.len() < MOST_AT_ONCE && rng.f64() < weather.overlap);
            if let Some((minute, job)) = due.pop_front_if(|_| may_start) {
                now = now.max(minute);
                let start = played.start(now);
                let actor = Actor::start(scope, played.store.clone(), rng.u64(..), move |gate| {
                    world.run(job, start, gate)
                });
                running.push((job, actor, played.delivered.clone()));
            }
            let index = rng.usize(..running.len());
            let (job, actor, delivered) = &mut running[index];
            match actor.progress {
                Progress::Waiting { to_write } => {
                    let fails = rng.f64() < if to_write { weather.faults } else { weather.faults / 10.0 };
                    let fate = rng.choice(Fate::FAULTS).filter(|_| fails).unwrap_or(Fate::Served);
                    played.dealt.extend(to_write.then_some(fate));
                    played.take_turn(actor, fate, delivered);
                }
                Progress::Ended(ref outcome) => {
                    match (outcome, *job) {
                        (Ok(()), Job::Deliver { object }) => _ = played.delivered.insert(object),
                        (Ok(()), _) => {}
                        (Err(cause), job) => {
                            let cause = format!("{cause:#}");
                            assert!(cause.contains("cannot reach"), "{job:?} failed by itself: {cause}");
                            // SQS delivers again, and a person repeats `forget`. Nobody repeats a backfill here, and the next tick is on its way.
                            if matches!(job, Job::Deliver { .. } | Job::DeliverBare { .. } | Job::Forget) {
                                due.insert(rng.usize(..=due.len()), (now, job));
                            }
                        }
                    }
                    running.swap_remove(index);
                }
            }
        }
    });
    played.tick_undisturbed(world, LAST_MINUTE);
    played
}

fn play_seed(world: &World, seed: u64) -> Played {
    let mut rng = Rng::with_seed(seed);
    let weather = Weather { faults: 0.3 * rng.f64(), overlap: 0.4 * rng.f64() };
    play(world, disordered(&mut rng), weather, rng)
}

#[test]
fn any_schedule_leaves_the_tables_of_an_undisturbed_run_and_pages_as_it_must() {
    let world = World::new();
    let Played { store, .. } =
        play(&world, on_time(), Weather { faults: 0.0, overlap: 0.0 }, Rng::with_seed(0));
    let expected = contents(store.clone()).unwrap();
    assert_eq!(expected.invocations.len(), OBJECTS * CALLS_IN_AN_OBJECT);
    assert_eq!((expected.hourly.len(), expected.rejected.len(), expected.staged), (12, 3, 0));
    assert!(expected.sums.len() > expected.hourly.len());
    assert_eq!(paged(&*store).unwrap().len(), 1);
    let having = |text: &str| expected.invocations.iter().filter(|row| row.contains(text)).count();
    assert_eq!((having(FORGOTTEN_TENANT), having("forgotten: true")), (0, OBJECTS * CALLS_IN_AN_OBJECT / 4));

    let seeds = std::env::var("SEISMO_SEEDS").unwrap_or("0..300".into());
    let (first, end) = seeds.split_once("..").expect("SEISMO_SEEDS is FIRST..END");
    let check = |seed| {
        let played = play_seed(&world, seed);
        assert_eq!(contents(played.store.clone()).unwrap(), expected, "seed {seed}");
        // Calls that arrive after their period is decided page nobody.
        let (must_page, may_page) = (played.at_least.pages(), played.at_most.pages());
        let pages = paged(&*played.store).unwrap();
        assert!(
            (usize::from(must_page)..=usize::from(may_page)).contains(&pages.len()),
            "seed {seed} paged {pages:?}"
        );

        let record =
            Record::read(&Tables::new(played.store.clone()), &world.project, at_minute(LAST_MINUTE)).unwrap();
        let recorded = record
            .findings
            .into_iter()
            .map(|own| ((own.about.name().to_owned(), own.id), own.handling.deliveries.len()));
        assert_eq!(
            Vec::from_iter(recorded),
            Vec::from_iter(pages.into_iter().map(|page| (page, 1))),
            "seed {seed}"
        );
        assert!(played.state().outbox.waiting.is_empty(), "seed {seed}");
        (played.dealt, (must_page, may_page))
    };
    let outcomes: Vec<_> =
        (first.parse::<u64>().unwrap()..end.parse().unwrap()).into_par_iter().map(check).collect();
    let mut fates = BTreeMap::<Fate, usize>::new();
    outcomes.iter().flat_map(|(dealt, _)| dealt).for_each(|fate| *fates.entry(*fate).or_default() += 1);
    let count = |expected| outcomes.iter().filter(|(_, own)| *own == expected).count();
    let [paging, quiet] = [(true, true), (false, false)].map(count);
    eprintln!(
        "{} schedules, of which {paging} had to page and {quiet} had not to; writes: {fates:?}",
        outcomes.len()
    );
}

#[test]
fn a_seed_repeats_its_schedule() {
    let world = World::new();
    for seed in 0..8 {
        let [first, again] = [seed, seed].map(|seed| play_seed(&world, seed));
        let [first, again] =
            [first, again].map(|Played { store, dealt, .. }| (store.list("").unwrap(), dealt));
        assert_eq!(first, again, "seed {seed}");
    }
}
