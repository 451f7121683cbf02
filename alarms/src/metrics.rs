//! The names of metrics and their dimensions, which publishers, alarms and dashboards share.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::subject::Series;

/// `/` separates the parts of an alarm's name, and quotes would break a dashboard's search.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'/').add(b'"').add(b'\'').add(b'\\');
/// Three labels and a stack's name must fit an alarm's 255 characters.
const MAX_LABEL_BYTES: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
pub enum Metric {
    // By Prompt, Version and, where known, Environment.
    PassRate,
    PassRateBound,
    ErrorRateBound,
    Evidence,
    UnansweredEvidence,
    Checked,
    Failed,
    // By Caller. Calls is also published for the whole pipeline.
    Calls,
    Errors,
    CostUsd,
    LatencyP50,
    LatencyP95,
    // For the whole pipeline.
    Heartbeat,
    OpenIncidents,
    Rejected,
    Unpriced,
    LateShare,
    SilentSources,
    MoreSilentSources,
    UncheckedCallers,
}

pub type Dimensions = Vec<(String, String)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub metric: Metric,
    pub dimensions: Dimensions,
    pub value: f64,
}

impl Point {
    pub fn overall(metric: Metric, value: f64) -> Self {
        Self { metric, dimensions: Vec::new(), value }
    }
}

/// A user's name for something, as printable ASCII of bounded length. Different names stay different.
pub fn label(name: &str) -> String {
    let mut label = utf8_percent_encode(name, ESCAPED).to_string();
    if label.len() > MAX_LABEL_BYTES || label.trim().is_empty() {
        label.truncate(MAX_LABEL_BYTES - 17);
        label = format!("{label}~{:016x}", XxHash3_64::oneshot(name.as_bytes()));
    }
    label
}

impl Series {
    pub fn dimensions(&self) -> Dimensions {
        let parts = [
            ("Environment", self.environment.as_ref()),
            ("Prompt", Some(&self.prompt)),
            ("Version", Some(&self.version)),
        ];
        parts.into_iter().filter_map(|(dimension, name)| Some((dimension.to_owned(), label(name?)))).collect()
    }
}
