//! The commit protocol under seeded crashes and races.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rust_decimal::Decimal;
use seismo_model::{Row, TimeRange};
use seismo_store::Store;
use seismo_store::testing::{Fault, Faulty, Memory};
use seismo_tables::{CALLER_HOURLY, Error, INVOCATIONS, Purpose, SPEND_ROLLUP, Tables};

/// Twelve calls, over two days.
fn row(id: u8) -> Row {
    Row {
        request_id: id.to_string(),
        started_at: Timestamp::from_second(1_796_166_000 + i64::from(id) * 1000).unwrap(),
        cost_usd: Some(Decimal::new(id.into(), 12)),
        latency_ms: Some(id.into()),
        ..Row::default()
    }
}

fn run(store: Arc<dyn Store>, ids: &[u8]) -> Result<(), Error> {
    let tables = Tables::new(store);
    tables.commit(ids.iter().copied().map(row).collect(), Purpose::Load, Timestamp::UNIX_EPOCH)?;
    tables.refresh_all_hourly().map(drop)
}

fn stored_ids(store: &Arc<dyn Store>) -> Vec<u8> {
    let mut ids = Vec::new();
    Tables::new(store.clone())
        .scan(TimeRange::default(), &[seismo_model::Column::RequestId], |row| {
            ids.push(row.request_id.parse().unwrap())
        })
        .unwrap();
    ids.sort_unstable();
    ids
}

fn files(store: &dyn Store, table: &str) -> BTreeMap<String, Bytes> {
    let keys =
        store.list(table).unwrap().into_iter().map(|file| file.key).filter(|key| key.ends_with(".parquet"));
    keys.map(|key| (key.clone(), store.get(&key).unwrap().unwrap().bytes)).collect()
}

/// What happens just before one write.
#[derive(Clone, Debug)]
enum Event {
    Fault(Fault),
    Rival(Vec<u8>),
}

fn ids() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(0..12u8, 1..6)
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        4 => Just(Event::Fault(Fault::None)),
        1 => Just(Event::Fault(Fault::Before)),
        1 => Just(Event::Fault(Fault::After)),
        3 => ids().prop_map(Event::Rival),
    ];
    prop::collection::vec(event, 0..8)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn crashes_and_races_leave_the_tables_of_an_undisturbed_run(runs in prop::collection::vec((ids(), events()), 1..4)) {
        let store: Arc<dyn Store> = Arc::new(Memory::default());
        let offered = Arc::new(Mutex::new(BTreeSet::new()));
        for (ids, events) in runs {
            offered.lock().unwrap().extend(ids.clone());
            let (script, inner, rivals) = (Mutex::new(events.into_iter()), store.clone(), offered.clone());
            let cue = move |_: &str| match script.lock().unwrap().next() {
                Some(Event::Fault(fault)) => fault,
                Some(Event::Rival(ids)) => {
                    run(inner.clone(), &ids).unwrap();
                    rivals.lock().unwrap().extend(ids);
                    Fault::None
                }
                None => Fault::None,
            };
            let faulty = Arc::new(Faulty { inner: store.clone(), cue });
            let mut before = files(&*store, INVOCATIONS);
            while run(faulty.clone(), &ids).is_err() {
                prop_assert!(stored_ids(&store).windows(2).all(|pair| pair[0] != pair[1]));
            }
            let after = files(&*store, INVOCATIONS);
            before.retain(|key, bytes| after.get(key) != Some(bytes));
            prop_assert!(before.is_empty(), "a committed file changed");

            let expected: Vec<u8> = offered.lock().unwrap().iter().copied().collect();
            let undisturbed = Arc::new(Memory::default());
            run(undisturbed.clone(), &expected).unwrap();
            prop_assert_eq!(stored_ids(&store), expected);
            for rollup in [CALLER_HOURLY, SPEND_ROLLUP] {
                prop_assert!(files(&*store, rollup) == files(&*undisturbed, rollup));
            }
        }
    }
}

#[test]
fn only_closed_hours_are_rolled_up_and_only_late_rows_rewrite_one() {
    let store = Arc::new(Memory::default());
    let tables = Tables::new(store.clone());
    let refresh = |ids: &[u8], closed: &str| {
        tables.commit(ids.iter().copied().map(row).collect(), Purpose::Load, Timestamp::UNIX_EPOCH).unwrap();
        tables.refresh_hourly("2026-12-02".parse().unwrap(), closed.parse().unwrap()).unwrap();
        store
            .list(CALLER_HOURLY)
            .unwrap()
            .into_iter()
            .filter(|file| file.key.ends_with(".parquet"))
            .collect::<Vec<_>>()
    };
    let first = refresh(&[4, 8], "2026-12-02T01:30Z");
    assert_eq!(
        first.iter().map(|file| &file.key).collect::<Vec<_>>(),
        ["caller_hourly/day=2026-12-02/hour-00.parquet"]
    );
    let second = refresh(&[9], "2026-12-02T02:00Z");
    assert_eq!((second.len(), &second[0]), (2, &first[0]));
    let third = refresh(&[5], "2026-12-02T02:05Z");
    assert_eq!((third[0] == second[0], third[1] == second[1]), (false, true));
}

#[test]
fn rows_from_a_file_and_new_ones_are_committed_together() {
    let labelled = |id: u8, source: &str| Row {
        source: source.into(),
        caller: Some(format!("caller-{}", id % 2)),
        request_metadata: [("team".into(), source.into())].into(),
        failed_checks: Some(vec![source.into()]),
        ..row(id)
    };
    for stored_first in [true, false] {
        let store = Arc::new(Memory::default());
        let tables = Tables::new(store.clone());
        let file = Tables::encode((0..50).map(|id| labelled(id, "b")).collect()).unwrap();
        store.overwrite("staged", file).unwrap();
        let (stored, new) = (tables.load("staged").unwrap(), (40..80).map(|id| labelled(id, "a")).collect());
        let (mut rows, more) = if stored_first { (stored, new) } else { (new, stored) };
        rows.settle();
        rows.append(more);
        assert_eq!(tables.commit(rows, Purpose::Load, Timestamp::UNIX_EPOCH).unwrap().duplicates, 10);
        for id in 0..80 {
            let found = tables.find(&id.to_string(), TimeRange::default()).unwrap();
            assert_eq!(found, Some(labelled(id, if id < 40 { "b" } else { "a" })));
        }
    }
}
