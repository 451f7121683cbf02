//! Conversations so costly that each is a cause of its own. Left among their caller's other calls, they would show as
//! longer input and a better cache, which is true and explains nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use rust_decimal::Decimal;
use seismo_model::format::{count, counted};
use seismo_model::hour_number;

use super::changes::{Cause, Change};
use super::parts::Spender;
use super::spans::Spans;
use crate::conversations::{Conversation, Linked};

const LEAST_CALLS: u64 = 20;
/// Against the spender's costliest in the earlier span.
const TIMES_AS_COSTLY: Decimal = Decimal::TWO;
const MOST_OF_A_SPENDER: usize = 3;

#[derive(Default)]
pub struct Runaways {
    pub changes: Vec<Change>,
    pub request_ids: HashSet<Box<str>>,
    /// Those in which they made calls.
    pub hours: HashSet<i64>,
}

impl Runaways {
    pub fn find(linked: &Linked, spans: Spans) -> Self {
        let mut earlier: BTreeMap<Spender, Option<Decimal>> = BTreeMap::new();
        let mut later: BTreeMap<Spender, Vec<(Conversation, Vec<usize>)>> = BTreeMap::new();
        for mut places in linked.conversations().filter(|places| places.len() > 1) {
            let first = &linked.calls[places[0]];
            let spender =
                Spender { caller: first.labels.caller.clone(), prompt: first.labels.prompt.clone() };
            places.retain(|place| {
                let call = &linked.calls[*place];
                call.is_selected
                    && (&call.labels.caller, &call.labels.prompt) == (&spender.caller, &spender.prompt)
            });
            let (before, after) =
                places.split_at(places.partition_point(|place| linked.calls[*place].turn.at < spans.since));
            if !before.is_empty() {
                let costliest = earlier.entry(spender.clone()).or_default();
                *costliest = linked.summary(before).sums.cost_usd.max(*costliest);
            }
            if after.len() as u64 >= LEAST_CALLS {
                let conversation =
                    Conversation { conversation_id: first.request_id.to_string(), ..linked.summary(after) };
                later.entry(spender).or_default().push((conversation, after.to_vec()));
            }
        }
        let mut found = Self::default();
        for (spender, mut own) in later {
            let usual = earlier.get(&spender).copied().flatten();
            own.sort_by_key(|(conversation, _)| Reverse(conversation.sums.cost_usd));
            for (conversation, places) in own.into_iter().take(MOST_OF_A_SPENDER) {
                let Some(usd) = conversation.sums.cost_usd.filter(|usd| !usd.is_zero()) else { continue };
                if usual.map_or(conversation.is_loop, |usual| usd >= TIMES_AS_COSTLY * usual) {
                    found
                        .request_ids
                        .extend(places.iter().map(|place| linked.calls[*place].request_id.clone()));
                    found.hours.extend(places.iter().map(|place| hour_number(linked.calls[*place].turn.at)));
                    found.changes.push(change(spender.clone(), conversation, usd));
                }
            }
        }
        found
    }
}

fn change(spender: Spender, conversation: Conversation, usd: Decimal) -> Change {
    let Conversation { conversation_id: id, sums, is_loop, repeated_tool, .. } = conversation;
    let tool = repeated_tool.as_deref().unwrap_or("a tool");
    let looping = if is_loop {
        format!(", in a loop that repeated {tool} {} times", count(sums.repeats))
    } else {
        String::new()
    };
    let reason = format!("one conversation, {id}, made {}{looping}", counted(sums.calls, "call"));
    Change {
        spender,
        cause: Cause::Conversation,
        usd,
        at: Some(sums.started_at),
        reason,
        conversation_id: Some(id),
    }
}
