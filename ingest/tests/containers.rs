//! Seeded properties of the container parsers.

use std::io::{Read, Write};

use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use seismo_ingest::{Batches, Body, Entry, NoBodies};
use serde_json::{Value, json};

#[derive(Debug, Default, PartialEq)]
struct Found {
    calls: Vec<(String, Option<String>)>,
    rejected_lines: Vec<u64>,
}

/// Hands over a few bytes at a time, as a pipe may.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = buffer.len().min(self.1);
        self.0.read(&mut buffer[..length])
    }
}

fn read(bytes: &[u8], step: usize) -> Found {
    let mut found = Found::default();
    for batch in Batches::new(Trickle(bytes, step)) {
        let mut collect = |entry| match entry {
            Entry::Call(call) => {
                let text = if let Body::Answer(answer) = call.body { Some(answer.text) } else { None };
                found.calls.push((call.request_id, text));
            }
            Entry::Rejected(rejection) => found.rejected_lines.push(rejection.line),
            Entry::Skipped | Entry::Waiting(_) => {}
        };
        batch.unwrap().read(&NoBodies, &mut collect).unwrap();
    }
    found
}

fn record(index: usize, text: &str) -> Value {
    json!({
        "timestamp": "2026-12-01T09:15:00Z",
        "requestId": index.to_string(),
        "modelId": "m",
        "output": {"outputBodyJson": {"output": {"message": {"content": [{"text": text}]}}}, "outputTokenCount": 1.0e2},
    })
}

fn records(texts: &[String]) -> (Vec<Value>, Found) {
    let calls =
        texts.iter().enumerate().map(|(index, text)| (index.to_string(), Some(text.clone()))).collect();
    (
        texts.iter().enumerate().map(|(index, text)| record(index, text)).collect(),
        Found { calls, ..Found::default() },
    )
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn containers(records: &[Value]) -> Vec<String> {
    let each = |write: &dyn Fn(&Value) -> String| records.iter().map(write).collect::<String>();
    let list = |wrap: &dyn Fn(&Value) -> Value| records.iter().map(wrap).collect::<Value>();
    let event = |record: &Value| json!({"eventId": "1", "message": record.to_string()});
    let documents = [
        json!(records),
        json!({"events": list(&event), "nextToken": "x", "searchedLogStreams": []}),
        json!({"queryLanguage": "CWLI", "results": list(&|r| json!([{"field": "@message", "value": r.to_string()}])), "statistics": {"n": 1.5}}),
        list(&|record| json!({"@message": record})),
        list(&|record| json!(record.to_string())),
    ];
    let mut all = vec![
        each(&|record| format!("{record}\n")),
        each(&|record| format!("\r\n{record}\r\n")),
        each(&|record| format!("{record:#}\n")),
        each(&|record| format!("{record},\n")),
        each(&|record| format!("2026-12-01T09:15:00.000Z {record}\n")),
        each(&|record| json!({"messageType": "DATA_MESSAGE", "logEvents": [event(record)]}).to_string()),
        format!(
            "@timestamp,@message\r\n{}",
            each(&|record| format!("now,\"{}\"\r\n", record.to_string().replace('"', "\"\"")))
        ),
        format!(
            "@message;@ptr\n{}",
            each(&|record| format!("\"{}\";x\n", format!("{record:#}").replace('"', "\"\"")))
        ),
    ];
    all.extend(documents.iter().flat_map(|document| [format!("{document}"), format!("{document:#}")]));
    all
}

fn texts() -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec(r#"[a-z{}\[\]",:\\\n é😀]{0,30}"#, 1..6)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_container_gives_the_same_calls(texts in texts(), layers in 0..3, step in 1..200usize) {
        let (records, expected) = records(&texts);
        for container in containers(&records) {
            let bytes = (0..layers).fold(container.clone().into_bytes(), |bytes, _| gzip(&bytes));
            prop_assert_eq!(&read(&bytes, step), &expected, "{}", container);
        }
    }

    #[test]
    fn a_torn_record_costs_only_itself(texts in texts(), victim: prop::sample::Index, cut: prop::sample::Index, indented: bool) {
        let (records, mut expected) = records(&texts);
        let mut parts: Vec<Vec<u8>> = records.iter().map(|r| if indented { format!("{r:#}") } else { r.to_string() }.into()).collect();
        let victim = victim.index(parts.len());
        let kept = 1 + cut.index(parts[victim].len() - 1);
        parts[victim].truncate(kept);
        expected.calls.remove(victim);
        expected.rejected_lines = vec![1 + parts[..victim].iter().map(|part| part.split(|&b| b == b'\n').count() as u64).sum::<u64>()];
        let file = parts.join(&b'\n');
        prop_assert_eq!(read(&file, 64), expected, "{}", String::from_utf8_lossy(&file));
    }

    #[test]
    fn a_file_cut_short_keeps_a_prefix_of_its_calls(texts in texts(), cut: prop::sample::Index) {
        let (records, whole) = records(&texts);
        for container in containers(&records) {
            let zipped = gzip(container.as_bytes());
            let found = read(&zipped[..2 + cut.index(zipped.len() - 2)], 64);
            prop_assert!(whole.calls.starts_with(&found.calls), "{}", container);
            prop_assert!(!found.rejected_lines.is_empty(), "{}", container);
        }
    }

    #[test]
    fn damage_never_stops_the_reader(texts in texts(), edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4)) {
        let (records, whole) = records(&texts);
        for container in containers(&records) {
            let mut bytes = container.into_bytes();
            for (place, byte) in &edits {
                *place.get_mut(&mut bytes) = *byte;
            }
            let found = read(&bytes, 64);
            prop_assert!(found.calls.len() <= whole.calls.len());
            prop_assert_eq!(read(&gzip(&bytes), 64), found, "a small gzip file takes another path");
        }
    }
}

#[test]
fn values_that_straddle_a_read_are_whole() {
    let texts: Vec<String> = (0..1500).map(|index| "é".repeat(index % 977)).collect();
    let (records, expected) = records(&texts);
    for (index, container) in containers(&records).iter().enumerate() {
        assert!(read(container.as_bytes(), usize::MAX) == expected, "container {index}");
    }
}

#[test]
fn only_a_csv_file_is_refused_for_its_bare_carriage_returns() {
    let json = format!("{}\r{}\r", record(0, "subject, message, sender"), record(1, "b"));
    let found = read(json.as_bytes(), 64);
    assert_eq!((found.calls.len(), found.rejected_lines), (2, vec![]));

    let csv = format!("@timestamp,@message\r0,\"{}\"\r", record(0, "a").to_string().replace('"', "\"\""));
    assert_eq!(read(csv.as_bytes(), 64), Found { calls: vec![], rejected_lines: vec![1] });
}
