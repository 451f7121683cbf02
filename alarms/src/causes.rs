//! Keeps to one finding for each cause: signals that move with an open finding join it, and the likeliest cause gives
//! it its kind.

use crate::figures::{Figures, Move};
use crate::finding::Finding;
use crate::kind::Kind;
use crate::signal::Id;
use crate::signals::{LASTING_AFTER, SAME_CAUSE_WITHIN};

/// Whether a notice that has just been found has the cause of an open one.
pub fn has_same_cause(open: &Finding, found: &Finding) -> bool {
    let (own, other) = (open.about.subject(), found.about.subject());
    let is_a_rate = |finding: &Finding| matches!(finding.figures, Figures::Rate { .. });
    let is_related = own == other || (own.is_same_prompt(&other) && (is_a_rate(open) || is_a_rate(found)));
    let is_notice = Kind::notices().any(|kind| kind == open.kind) && open.kind != Kind::Budget;
    // A fall in grades ends only when the grades recover, so no other signal may join it.
    let is_of_grades = matches!(open.figures, Figures::Grades { .. });
    if !is_related || !is_notice || is_of_grades {
        return false;
    }
    let began_together = found.since <= open.opened_at + SAME_CAUSE_WITHIN
        && open.since <= found.since + 4 * SAME_CAUSE_WITHIN;
    let is_known = |new: &Move| open.moved.iter().any(|old| is_alike(old, new));
    let goes_on = found.moved.first().is_some_and(is_known)
        && (found.since < open.opened_at + LASTING_AFTER || open.moved[0].is_gradual)
        && open.slice == found.slice;
    match (open.kind, found.kind) {
        (Kind::Silence, _) | (_, Kind::Silence) => false,
        (Kind::VolumeShift, Kind::VolumeShift) => began_together && is_a_rate(open) != is_a_rate(found),
        (Kind::VolumeShift, _) | (_, Kind::VolumeShift) => false,
        (_, Kind::SliceFailing) => open.slice == found.slice,
        (Kind::SliceFailing, _) => open.slice == found.slice,
        _ if matches!(found.figures, Figures::Prompts { .. }) => began_together && rank(found) < rank(open),
        _ => began_together || goes_on,
    }
}

fn is_alike(a: &Move, b: &Move) -> bool {
    (&a.signal, &a.value, a.after > a.before) == (&b.signal, &b.value, b.after > b.before)
}

/// The lower a finding's rank, the likelier it is to be the cause of the others.
fn rank(finding: &Finding) -> usize {
    match (finding.kind, &finding.figures) {
        (Kind::Silence, _) | (_, Figures::Prompts { .. }) => 0,
        (Kind::SliceFailing, _) => Id::Refused.signal().rank,
        (_, Figures::Rate { .. }) => usize::MAX,
        _ => finding.moved.first().map_or(usize::MAX, |moved| moved.rank_as_cause().saturating_add(1)),
    }
}

/// Adds what `found` knows to `open`, which keeps its id and its times.
pub fn join(open: &mut Finding, found: Finding) {
    let is_known = |new: &Move| open.moved.iter().any(|old| old.signal == new.signal);
    if rank(&found) < rank(open) {
        (open.kind, open.figures, open.request_ids) = (found.kind, found.figures, found.request_ids);
        open.slice = found.slice;
    } else if open.slice.is_none() && found.moved.first().is_some_and(is_known) {
        open.slice = found.slice;
    }
    for new in found.moved {
        if !open.moved.iter().any(|old| old.signal == new.signal) {
            open.moved.push(new);
        }
    }
    open.moved.sort_by_key(Move::rank_as_cause);
}
