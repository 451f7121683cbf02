//! What `watch` remembers of the sources that it has listed.

use std::io::{self, Cursor};
use std::sync::Arc;

use jiff::Timestamp;
use seismo_attribution::Models;
use seismo_ingest::{NoBodies, Source};
use seismo_model::TimeRange;
use seismo_pipeline::{Follower, Pipeline, Poll};
use seismo_project::Project;
use seismo_store::testing::Memory;
use seismo_tables::Tables;

const RECORD: &str = r#"{"schemaType":"ModelInvocationLog","requestId":"a","timestamp":"2026-12-02T00:00:00Z","modelId":"amazon.nova-pro-v1:0"}"#;

fn listed(is_there: bool) -> Source {
    Source {
        name: "logs/a.jsonl".into(),
        size: Some(RECORD.len() as u64),
        stamp: Some("unchanged".into()),
        open: Box::new(move || match is_there {
            true => Ok(Box::new(Cursor::new(RECORD))),
            false => Err(io::ErrorKind::NotFound.into()),
        }),
    }
}

#[test]
fn a_file_that_is_gone_when_it_is_opened_is_read_when_it_is_back() {
    let (store, now) = (Arc::new(Memory::default()), Timestamp::UNIX_EPOCH);
    let tables = Tables::new(store.clone());
    let (project, models) =
        (Project::from_files(&Default::default()).unwrap(), Models::new(store, None, Arc::new(now)));
    let poll = Poll {
        pipeline: Pipeline { project: &project, models: &models, key: Default::default() },
        tables: &tables,
        bodies: &NoBodies,
        range: TimeRange::default(),
        now,
        is_last: false,
        has_time: &|| true,
    };
    let mut follower = Follower::resume(tables.store(), None).unwrap();
    let polls = [false, true, true].map(|is_there| follower.poll(&poll, &[listed(is_there)]).unwrap());
    assert!(polls.iter().all(|polled| polled.failures.is_empty()));
    assert_eq!(polls.map(|polled| polled.has_staged), [false, true, false]);
}
