//! Copies of a call that differ, and files that are damaged.

use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use seismo_model::{Column, Row, SkipReason, TimeRange, VerdictKind};
use seismo_store::Store;
use seismo_store::testing::{Fault, Faulty, Memory};
use seismo_tables::{CALLER_HOURLY, Committed, Error, INVOCATIONS, Purpose, Tables};

const MIDNIGHT: &str = "2026-12-02T00:00:00Z";

fn call(id: u8, seconds_after_midnight: i64) -> Row {
    let started_at =
        MIDNIGHT.parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds_after_midnight);
    Row { request_id: id.to_string(), started_at, input_tokens: Some(id.into()), ..Row::default() }
}

fn commit(store: Arc<dyn Store>, rows: &[Row], purpose: Purpose) -> Result<Committed, Error> {
    Tables::new(store).commit(rows.iter().cloned().collect(), purpose, call(0, 600).started_at)
}

fn load(store: Arc<dyn Store>, rows: &[Row]) {
    commit(store.clone(), rows, Purpose::Load).unwrap();
    Tables::new(store).refresh_all_hourly().unwrap();
}

fn stored(store: Arc<dyn Store>, range: TimeRange) -> Result<Vec<Row>, Error> {
    let mut rows = Vec::new();
    Tables::new(store).scan(range, Column::ALL, |row| rows.push(row.clone()))?;
    rows.sort_by(|a, b| a.request_id.cmp(&b.request_id));
    Ok(rows)
}

fn copy() -> impl Strategy<Value = Row> {
    (0..3u8, any::<[bool; 3]>()).prop_map(|(id, [has_request, has_answer, has_contract])| Row {
        message_count: has_request.then_some(1),
        response_chars: has_answer.then_some(2),
        verdict: has_contract.then_some(if has_answer { VerdictKind::Pass } else { VerdictKind::Skipped }),
        skip_reason: (has_contract && !has_answer).then_some(SkipReason::NoBody),
        ..call(id, i64::from(id) - 1)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn copies_in_any_order_leave_the_same_rows(copies in prop::collection::vec(copy(), 1..8)) {
        let (together, in_turn) = (Arc::new(Memory::default()), Arc::new(Memory::default()));
        load(together.clone(), &copies);
        copies.chunks(1).for_each(|copy| load(in_turn.clone(), copy));
        let all = TimeRange::default();
        prop_assert_eq!(stored(in_turn, all).unwrap(), stored(together, all).unwrap());
    }
}

/// Pairs of writers of one call, each with its time for it. A delivery has the true time.
fn rivals() -> impl Iterator<Item = [(Purpose<'static>, i64); 2]> {
    let (load, deliver) = (Purpose::Load, Purpose::Deliver);
    let times = [(-1, 0), (0, -1), (300, 300 - 5 * 3600), (300, 300 + 9 * 3600)];
    let pairs = move |(real, moved)| {
        [[(load, real), (load, moved)], [(deliver, real), (load, moved)], [(load, moved), (deliver, real)]]
    };
    times.into_iter().flat_map(pairs)
}

#[test]
fn a_copy_whose_time_was_moved_is_a_duplicate_whichever_comes_first() {
    for writers in rivals() {
        let store: Arc<dyn Store> = Arc::new(Memory::default());
        let counts = writers.map(|(purpose, at)| {
            let committed = commit(store.clone(), &[call(1, at)], purpose).unwrap();
            (committed.added, committed.duplicates)
        });
        assert_eq!(counts, [(1, 0), (0, 1)], "at {:?}", writers.map(|(_, at)| at));
    }
}

#[test]
fn writers_that_race_with_different_times_never_store_a_call_twice() {
    for [(purpose, own), (rival, rivals)] in rivals() {
        // The rival runs just before each write in turn, and then the first writer may crash just after it.
        for (turn, fault) in (0..2).flat_map(|turn| [(turn, Fault::None), (turn, Fault::After)]) {
            let store: Arc<dyn Store> = Arc::new(Memory::default());
            let all = |store: &Arc<dyn Store>| stored(store.clone(), TimeRange::default()).unwrap();
            let (inner, writes) = (store.clone(), Mutex::new(0..));
            let cue = move |_: &str| {
                assert!(all(&inner).len() <= 1);
                if writes.lock().unwrap().next() != Some(turn) {
                    return Fault::None;
                }
                commit(inner.clone(), &[call(1, rivals)], rival).unwrap();
                fault
            };
            let outcome = commit(Arc::new(Faulty { inner: store.clone(), cue }), &[call(1, own)], purpose);
            assert_eq!(outcome.is_ok(), fault == Fault::None);
            let [only] = &all(&store)[..] else { panic!("{:?} at write {turn}", all(&store)) };
            assert_eq!(
                Tables::new(store).extent(TimeRange::default()).unwrap(),
                Some((only.started_at, only.started_at))
            );
        }
    }
}

#[test]
fn a_delivery_does_not_read_what_was_loaded_before_its_calls_were_made() {
    let store: Arc<dyn Store> = Arc::new(Memory::default());
    load(store.clone(), &[call(1, 0)]);
    let key = store.list(INVOCATIONS).unwrap().remove(0).key;
    let mut damaged = store.get(&key).unwrap().unwrap().bytes.to_vec();
    damaged[10] ^= 1;
    store.overwrite(&key, damaged.into()).unwrap();
    let met_damage = |at| commit(store.clone(), &[call(2, at)], Purpose::Deliver).unwrap().damaged.len();
    assert_eq!([met_damage(500), met_damage(3600)], [1, 0]);
}

#[test]
fn a_rebuild_that_sets_the_last_file_aside_is_still_fenced_off() {
    for turn in 0..6 {
        let store: Arc<dyn Store> = Arc::new(Memory::default());
        [2, 3].into_iter().for_each(|id| _ = commit(store.clone(), &[call(id, -9)], Purpose::Load).unwrap());
        store.overwrite(&store.list(INVOCATIONS).unwrap()[1].key, "damaged".into()).unwrap();
        let (inner, writes) = (store.clone(), Mutex::new(0..));
        let cue = move |_: &str| {
            if writes.lock().unwrap().next() == Some(turn) {
                commit(inner.clone(), &[call(1, 0)], Purpose::Load).unwrap();
            }
            Fault::None
        };
        commit(Arc::new(Faulty { inner: store.clone(), cue }), &[call(1, -1)], Purpose::Rebuild).unwrap();
        let ids: Vec<_> =
            stored(store, TimeRange::default()).unwrap().into_iter().map(|row| row.request_id).collect();
        assert_eq!(ids, ["1", "2"], "at write {turn}");
    }
}

#[test]
fn of_two_stored_copies_the_later_is_removed() {
    let [store, other]: [Arc<dyn Store>; 2] = [(); 2].map(|()| Arc::new(Memory::default()) as _);
    load(store.clone(), &[call(1, -1)]);
    load(other.clone(), &[call(1, 0), call(2, 0)]);
    let key = other.list(INVOCATIONS).unwrap().remove(0).key;
    store.overwrite(&key, other.get(&key).unwrap().unwrap().bytes).unwrap();

    load(store.clone(), &[call(1, 0)]);
    let times: Vec<_> =
        stored(store, TimeRange::default()).unwrap().iter().map(|row| row.started_at).collect();
    assert_eq!(times, [call(1, -1).started_at, call(2, 0).started_at]);
}

#[test]
fn no_flipped_bit_changes_what_is_read() {
    let store = Arc::new(Memory::default());
    // Enough files for the manifest to be consulted.
    (0..6).for_each(|id| load(store.clone(), &[call(id, id.into())]));
    let range = TimeRange::between(call(0, 0).started_at, call(0, 3).started_at);
    let expected = stored(store.clone(), range).unwrap();
    let keys = [INVOCATIONS, CALLER_HOURLY].map(|table| store.list(table).unwrap().remove(0).key);
    for key in keys {
        let sound = store.get(&key).unwrap().unwrap().bytes;
        for bit in (0..sound.len() * 8).step_by(97) {
            let mut damaged = sound.to_vec();
            damaged[bit / 8] ^= 1 << (bit % 8);
            store.overwrite(&key, damaged.into()).unwrap();
            match stored(store.clone(), range) {
                Ok(rows) => assert_eq!(rows, expected, "bit {bit} of {key}"),
                Err(cause) => {
                    assert!(key.starts_with(INVOCATIONS) && cause.to_string().starts_with(&key), "{cause}")
                }
            }
        }
        store.overwrite(&key, sound).unwrap();
    }
}
