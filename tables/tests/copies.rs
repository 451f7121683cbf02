//! Copies of a call that differ, and files that are damaged.

use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use seismo_model::{Column, Row, SkipReason, TimeRange, VerdictKind};
use seismo_store::Store;
use seismo_store::testing::{Fault, Faulty, Memory};
use seismo_tables::{CALLER_HOURLY, Error, INVOCATIONS, Purpose, Tables};

const MIDNIGHT: &str = "2026-12-02T00:00:00Z";

fn call(id: u8, seconds_after_midnight: i64) -> Row {
    let started_at =
        MIDNIGHT.parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds_after_midnight);
    Row { request_id: id.to_string(), started_at, input_tokens: Some(id.into()), ..Row::default() }
}

fn load(store: Arc<dyn Store>, rows: &[Row]) {
    let tables = Tables::new(store);
    tables.commit(rows.iter().cloned().collect(), Purpose::Load, Timestamp::UNIX_EPOCH).unwrap();
    tables.refresh_all_hourly().unwrap();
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

#[test]
fn writers_that_race_on_both_sides_of_midnight_never_store_a_call_twice() {
    for (own, rivals) in [(-1, 0), (0, -1)] {
        // The rival runs just before each write in turn, and then the first writer may crash just after it.
        for (turn, fault) in (0..3).flat_map(|turn| [(turn, Fault::None), (turn, Fault::After)]) {
            let store: Arc<dyn Store> = Arc::new(Memory::default());
            let all = |store: &Arc<dyn Store>| stored(store.clone(), TimeRange::default()).unwrap();
            let (inner, writes) = (store.clone(), Mutex::new(0..));
            let cue = move |_: &str| {
                assert!(all(&inner).len() <= 1);
                if writes.lock().unwrap().next() != Some(turn) {
                    return Fault::None;
                }
                load(inner.clone(), &[call(1, rivals)]);
                fault
            };
            let tables = Tables::new(Arc::new(Faulty { inner: store.clone(), cue }));
            let outcome =
                tables.commit([call(1, own)].into_iter().collect(), Purpose::Load, Timestamp::UNIX_EPOCH);
            assert_eq!(outcome.is_ok(), fault == Fault::None);
            let [only] = &all(&store)[..] else { panic!("{:?} at write {turn}", all(&store)) };
            assert_eq!(
                tables.extent(TimeRange::default()).unwrap(),
                Some((only.started_at, only.started_at))
            );
        }
    }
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
