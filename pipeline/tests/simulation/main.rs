//! Runs the pipeline over a failing store, in schedules that a seed decides, and expects the tables of an
//! undisturbed run. `SEISMO_SEEDS=17..18` repeats one schedule.

mod actor;
mod world;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::thread;

use fastrand::Rng;
use rayon::prelude::*;
use seismo_model::HashKey;
use seismo_store::testing::Memory;
use seismo_store::{Store, document};

use actor::{Actor, Fate, Progress};
use world::{CALLS_IN_AN_OBJECT, FORGOTTEN_TENANT, Job, OBJECTS, World, at_minute, contents, paged};

const MOST_AT_ONCE: usize = 4;
/// When every hour with calls has closed.
const LAST_MINUTE: usize = 90;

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

/// Returns the store, and how often each fate was dealt to a write.
fn play(world: &World, mut due: Schedule, weather: Weather, mut rng: Rng) -> (Arc<dyn Store>, Vec<Fate>) {
    let (store, mut dealt): (Arc<dyn Store>, _) = (Arc::new(Memory::default()), Vec::new());
    // A random key would give its file a random size.
    document::write(&*store, "state/hash-key.json", &HashKey::default()).unwrap();
    tick_undisturbed(world, 0, &store);
    thread::scope(|scope| {
        let (mut running, mut now) = (Vec::<(Job, Actor)>::new(), 0);
        while !(due.is_empty() && running.is_empty()) {
            let may_start =
                running.is_empty() || (running.len() < MOST_AT_ONCE && rng.f64() < weather.overlap);
            if let Some((minute, job)) = due.pop_front_if(|_| may_start) {
                now = now.max(minute);
                let work = move |gate| world.run(job, at_minute(now), gate);
                running.push((job, Actor::start(scope, store.clone(), rng.u64(..), work)));
            }
            let index = rng.usize(..running.len());
            let (job, actor) = &mut running[index];
            match actor.progress {
                Progress::Waiting { to_write } => {
                    let fails = rng.f64() < if to_write { weather.faults } else { weather.faults / 10.0 };
                    let fate = rng.choice(Fate::FAULTS).filter(|_| fails).unwrap_or(Fate::Served);
                    dealt.extend(to_write.then_some(fate));
                    actor.take_turn(fate);
                }
                Progress::Ended(ref outcome) => {
                    if let Err(cause) = outcome {
                        let cause = format!("{cause:#}");
                        assert!(cause.contains("cannot reach"), "{job:?} failed by itself: {cause}");
                        // SQS delivers again, and a person repeats `forget`. Nobody repeats a backfill here, and the next tick is on its way.
                        if matches!(job, Job::Deliver { .. } | Job::DeliverBare { .. } | Job::Forget) {
                            due.insert(rng.usize(..=due.len()), (now, *job));
                        }
                    }
                    running.swap_remove(index);
                }
            }
        }
    });
    tick_undisturbed(world, LAST_MINUTE, &store);
    (store, dealt)
}

/// As an actor too, since only an actor's random names and order of writes are seeded.
fn tick_undisturbed(world: &World, minute: usize, store: &Arc<dyn Store>) {
    thread::scope(|scope| {
        let work = |gate| world.run(Job::Tick, at_minute(minute), gate);
        let mut actor = Actor::start(scope, store.clone(), minute as u64, work);
        loop {
            match actor.progress {
                Progress::Waiting { .. } => actor.take_turn(Fate::Served),
                Progress::Ended(outcome) => break outcome.unwrap(),
            }
        }
    });
}

fn play_seed(world: &World, seed: u64) -> (Arc<dyn Store>, Vec<Fate>) {
    let mut rng = Rng::with_seed(seed);
    let weather = Weather { faults: 0.3 * rng.f64(), overlap: 0.4 * rng.f64() };
    play(world, disordered(&mut rng), weather, rng)
}

#[test]
fn any_schedule_leaves_the_tables_of_an_undisturbed_run() {
    let world = World::new();
    let (store, _) = play(&world, on_time(), Weather { faults: 0.0, overlap: 0.0 }, Rng::with_seed(0));
    let expected = contents(store.clone()).unwrap();
    assert_eq!(expected.invocations.len(), OBJECTS * CALLS_IN_AN_OBJECT);
    assert_eq!((expected.hourly.len(), expected.rejected.len(), expected.staged), (12, 3, 0));
    assert_eq!(paged(&*store).unwrap(), ["broken"]);
    let having = |text: &str| expected.invocations.iter().filter(|row| row.contains(text)).count();
    assert_eq!((having(FORGOTTEN_TENANT), having("forgotten: true")), (0, OBJECTS * CALLS_IN_AN_OBJECT / 4));

    let seeds = std::env::var("SEISMO_SEEDS").unwrap_or("0..100".into());
    let (first, end) = seeds.split_once("..").expect("SEISMO_SEEDS is FIRST..END");
    let check = |seed| {
        let (store, dealt) = play_seed(&world, seed);
        assert_eq!(contents(store.clone()).unwrap(), expected, "seed {seed}");
        // Calls that arrive after their period is decided page nobody.
        let pages = paged(&*store).unwrap();
        assert!(pages.is_empty() || pages == ["broken"], "seed {seed} paged {pages:?}");
        (dealt, pages.len())
    };
    let outcomes: Vec<_> =
        (first.parse::<u64>().unwrap()..end.parse().unwrap()).into_par_iter().map(check).collect();
    let mut fates = BTreeMap::<Fate, usize>::new();
    outcomes.iter().flat_map(|(dealt, _)| dealt).for_each(|fate| *fates.entry(*fate).or_default() += 1);
    let paging: usize = outcomes.iter().map(|(_, pages)| pages).sum();
    eprintln!("{} schedules, of which {paging} paged; writes: {fates:?}", outcomes.len());
    assert!(outcomes.len() < 100 || paging * 10 > outcomes.len() * 8);
}

#[test]
fn a_seed_repeats_its_schedule() {
    let world = World::new();
    for seed in 0..8 {
        let [first, again] = [seed, seed].map(|seed| play_seed(&world, seed));
        let [first, again] = [first, again].map(|(store, dealt)| (store.list("").unwrap(), dealt));
        assert_eq!(first, again, "seed {seed}");
    }
}
