//! The slices that account for a prompt's latest finding, as `seismo explain` gives them.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use seismo_alarms::{Replayed, messages};
use seismo_model::{Field, Kind, TimeRange};
use serde::Serialize;

use super::scope::Scope;
use crate::explain::{Explained, explain};

/// An incident may stay open for weeks, and its first day says as much about its cause.
const LONGEST_READ: SignedDuration = SignedDuration::from_hours(24);

#[derive(Default, Serialize)]
pub struct Slices {
    /// The finding. `None` if the prompt has none in the selected time.
    pub about: Option<String>,
    /// Those that best account for it first.
    pub slices: Vec<Slice>,
}

#[derive(Serialize)]
pub struct Slice {
    /// Selects its calls, as `--where` takes it.
    pub condition: String,
    pub before: Option<String>,
    pub after: String,
    pub others_before: Option<String>,
    pub others_after: Option<String>,
    pub calls: u64,
}

pub fn slices(scope: &Scope, prompt: &str) -> Result<Slices> {
    let Some(finding) = latest_finding(scope, prompt) else { return Ok(Slices::default()) };
    let mut alone = Replayed::default();
    let about = match &finding {
        Explained::Incident(incident) => {
            alone.incidents.push(incident.clone());
            format!("The incident of {}", incident.series)
        }
        Explained::Notice(notice) => {
            alone.notices.push(notice.clone());
            let measure = notice.moved().first().map(|moved| format!(": {}", moved.label()));
            messages::headline(notice) + &measure.unwrap_or_default()
        }
    };
    let until = finding.until().unwrap_or(Timestamp::MAX).min(finding.raised_at() + LONGEST_READ);
    let range = TimeRange::between(finding.evidence_from(), until);
    let found = explain(scope.tables, &scope.selection.within(range), &alone, prompt, None)?;
    let mut slices = Vec::new();
    if let Some((found, measure)) = found.zip(finding.measure()) {
        for slice in found.slices {
            let field = Field::named(&slice.column);
            let is_comparison = field.kind() == Kind::Number && slice.value.starts_with(['<', '>']);
            slices.push(Slice {
                condition: format!(
                    "{}{}{}",
                    field.short_name(),
                    if is_comparison { "" } else { "=" },
                    slice.value
                ),
                before: slice.before.map(|figure| measure.show(figure)),
                after: measure.show(slice.after),
                others_before: slice.others_before.map(|figure| measure.show(figure)),
                others_after: slice.others_after.map(|figure| measure.show(figure)),
                calls: slice.calls,
            });
        }
    }
    Ok(Slices { about: Some(about), slices })
}

/// One that is still open comes first.
fn latest_finding(scope: &Scope, prompt: &str) -> Option<Explained> {
    let replayed = &scope.evaluated?.replayed;
    let incidents = replayed.incidents.iter().filter(|incident| incident.series.prompt == prompt);
    let notices = replayed.notices.iter().filter(|notice| notice.about.prompt.as_deref() == Some(prompt));
    let all = notices.cloned().map(Explained::Notice).chain(incidents.cloned().map(Explained::Incident));
    let is_in_time = |finding: &Explained| {
        let last = finding.ended_at().unwrap_or(finding.raised_at());
        (finding.is_open() || last.as_second() > scope.axis.since)
            && finding.evidence_from().as_second() < scope.axis.until
    };
    all.filter(is_in_time).max_by_key(|finding| (finding.is_open(), finding.raised_at()))
}
