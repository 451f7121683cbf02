//! Finds the records inside one JSON value, whichever CloudWatch wrapper is around them.

use std::io::{self, Read};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::container::decode::decoded;
use crate::envelope::Envelope;
use crate::invocation::Invocation;
use crate::json::{self, Fault, Json};
use crate::limits::{self, Limit};
use crate::record::{self, Bodies};

/// Bedrock writes this to a log group when logging is turned on.
pub const PERMISSION_NOTICE: &str = "Permissions are correctly set for Amazon Bedrock logs.";
/// A Lambda event holds an envelope, which holds a list of events, which hold messages.
const MAX_WRAPPERS: usize = 8;

/// What became of one record.
pub enum Entry {
    Call(Box<Invocation>),
    /// Rightly no call: a notice, a control message, or another record's empty twin.
    Skipped,
    Rejected(Rejection),
    /// The text of a record whose overflow body may yet arrive, to be read again later.
    Waiting(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    /// Counted from 1, in the decompressed text.
    pub line: u64,
    /// Never quotes the record.
    pub reason: String,
}

/// The outer error says that the text is not one JSON value, and then nothing was emitted.
pub fn read(
    text: &[u8],
    line: u64,
    bodies: &dyn Bodies,
    emit: &mut dyn FnMut(Entry),
) -> Result<io::Result<()>, Fault> {
    json::parse(text, |json, limit| Unwrapper { line, limit, bodies, emit }.value(json, 0))
}

pub fn is_event(json: Json) -> bool {
    json.get("id").or(json.get("eventId")).exists()
        && json.get("timestamp").exists()
        && json.get("message").text().is_some_and(|text| text.contains("modelId"))
}

pub fn is_known(json: Json) -> bool {
    Envelope::of(json).is_record()
        || ["logEvents", "eventId", "@message"].iter().any(|key| json.get(key).exists())
}

pub fn reason(fault: &Fault) -> String {
    match fault {
        Fault::Syntax(cause) => syntax_fault(cause),
        Fault::Past(limit) => limit.to_string(),
    }
}

pub fn syntax_fault(cause: &serde_json::Error) -> String {
    let message = cause.to_string();
    let what = message.split(" at line ").next().unwrap_or_default();
    if cause.is_eof() {
        "the record is cut short".into()
    } else if what.starts_with("control character") {
        "the record is cut short, or has a raw line break or tab inside a string".into()
    } else if cause.line() == 1 {
        format!("the record is not valid JSON: {what} at character {}", cause.column())
    } else {
        format!("the record is cut short or not valid JSON: {what} on its line {}", cause.line())
    }
}

struct Unwrapper<'a> {
    line: u64,
    /// Any that cost a part of the text being read.
    limit: Option<Limit>,
    bodies: &'a dyn Bodies,
    emit: &'a mut dyn FnMut(Entry),
}

impl Unwrapper<'_> {
    fn value(&mut self, json: Json, depth: usize) -> io::Result<()> {
        let envelope = Envelope::of(json);
        if envelope.is_record() {
            let entry = record::read(json, &envelope, self.limit, self.line, self.bodies)?;
            return self.found(entry);
        }
        if depth > MAX_WRAPPERS {
            let own = || format!("the record is nested deeper than the limit of {MAX_WRAPPERS} wrappers");
            return self.reject(&self.limit.map_or_else(own, |limit| limit.to_string()));
        }
        if let Some(message) = json.text() {
            return self.message(message.as_bytes(), depth);
        }
        if json.first().get("field").exists() {
            return match json.items().find(|cell| cell.get("field").text() == Some("@message")) {
                Some(cell) => self.value(cell.get("value"), depth + 1),
                None => self.reject("the result has no @message; run the query again with `fields @message`"),
            };
        }
        if json.get("messageType").text() == Some("CONTROL_MESSAGE") {
            return self.found(Entry::Skipped);
        }
        let list = json.get("logEvents").or(json.get("events")).or(json.get("results")).or(json);
        if list.is_list() {
            return list.items().try_for_each(|item| self.value(item, depth + 1));
        }
        let message = json.get("@message").or(json.get("message"));
        if message.exists() {
            return self.value(message, depth + 1);
        }
        // Never inside another, where it would multiply what a file may expand to.
        if let Some(data) = json.at(&["awslogs", "data"]).text().filter(|_| depth == 0) {
            return match lambda_payload(data) {
                Some(envelope) if envelope.len() > limits::RECORD_BYTES => {
                    self.reject(&Limit::Record.to_string())
                }
                Some(envelope) => self.message(&envelope, depth),
                None => self.reject("awslogs.data is not base64 of gzipped JSON"),
            };
        }
        self.reject(
            "the JSON is not a Bedrock invocation record: it has no modelId, and no @message that holds one",
        )
    }

    fn message(&mut self, message: &[u8], depth: usize) -> io::Result<()> {
        let inner = |json: Json, limit| Unwrapper { limit, emit: self.emit, ..*self }.value(json, depth + 1);
        match json::parse(message, inner) {
            Ok(outcome) => outcome,
            Err(_) if message.trim_ascii() == PERMISSION_NOTICE.as_bytes() => self.found(Entry::Skipped),
            Err(fault) if message.trim_ascii().starts_with(b"{") => self.reject(&reason(&fault)),
            Err(_) => self.reject("the log event is not JSON"),
        }
    }

    fn reject(&mut self, reason: &str) -> io::Result<()> {
        self.found(Entry::Rejected(Rejection { line: self.line, reason: reason.into() }))
    }

    fn found(&mut self, entry: Entry) -> io::Result<()> {
        (self.emit)(entry);
        Ok(())
    }
}

fn lambda_payload(data: &str) -> Option<Vec<u8>> {
    let (compressed, mut text) = (BASE64_STANDARD.decode(data).ok()?, Vec::new());
    decoded(compressed.as_slice()).take(limits::RECORD_BYTES as u64 + 1).read_to_end(&mut text).ok()?;
    Some(text)
}
