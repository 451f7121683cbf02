//! Any bytes are read without a panic, and the same calls are found however they are compressed or cut.
#![no_main]

use std::io::Read;

use flate2::Compression;
use flate2::read::GzEncoder;
use seismo_ingest::{Batches, Entry, NoBodies};

fn calls(reader: impl Read + Send) -> Vec<String> {
    let mut calls = Vec::new();
    for batch in Batches::new(reader) {
        let mut collect = |entry| match entry {
            Entry::Call(call) => calls.push(call.request_id),
            Entry::Rejected(rejection) => assert!(rejection.line > 0 && !rejection.reason.is_empty()),
            Entry::Skipped | Entry::Waiting(_) => {}
        };
        batch.expect("damage is a rejection, and never an error").read(&NoBodies, &mut collect).unwrap();
    }
    calls
}

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let (front, back) = log.split_at(log.last().map_or(0, |byte| usize::from(*byte) * 31 % log.len()));
    let found = calls(log);
    assert_eq!(found, calls(front.chain(back)));
    // Gzipped JSON has a path of its own, which mutation would hardly reach past the checksum.
    if log.starts_with(b"{") {
        assert_eq!(found, calls(GzEncoder::new(log, Compression::none())));
    }
});
