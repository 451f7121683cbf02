//! What a conversation's calls add up to.

use std::cmp::Reverse;
use std::collections::{HashSet, VecDeque};

use jiff::Timestamp;
use rust_decimal::Decimal;
use schemars::JsonSchema;
use seismo_model::format::exact;
use seismo_model::{Column, Outcome, Row};
use serde::{Serialize, Serializer};

use super::load::{Call, Linked};

/// A loop may go round this many different tool calls.
const LONGEST_CYCLE: usize = 3;
/// So four calls that are the same make a loop.
const REPEATS_OF_A_LOOP: u64 = 3;

/// Which conversations come first: those with the most of this.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Order {
    #[default]
    CostUsd,
    Calls,
    Errors,
    ToolCalls,
    ToolErrors,
    Repeats,
    StartedAt,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Conversation {
    /// The request id of its first call.
    pub conversation_id: String,
    /// Those of its first call.
    pub caller: Option<String>,
    pub prompt: Option<String>,
    #[serde(flatten)]
    pub sums: Sums,
    pub is_loop: bool,
    /// A tool that the loop calls.
    pub repeated_tool: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct Sums {
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    #[schemars(with = "String")]
    pub last_call_at: Timestamp,
    /// With failed calls and their retries.
    pub calls: u64,
    pub errors: u64,
    /// `None` if no call has a price.
    #[serde(serialize_with = "known_dollars")]
    #[schemars(with = "Option<f64>")]
    pub cost_usd: Option<Decimal>,
    pub unpriced_calls: u64,
    pub tool_calls: u64,
    pub tool_errors: u64,
    /// The most turns running that each repeated a recent turn's tool calls, arguments and all.
    pub repeats: u64,
}

fn known_dollars<S: Serializer>(amount: &Option<Decimal>, serializer: S) -> Result<S::Ok, S::Error> {
    amount.map(exact).serialize(serializer)
}

/// The least comes first. Of equals, that is the newest.
pub(super) type Rank = Reverse<(Option<Decimal>, Timestamp)>;

impl Order {
    /// What [`Self::rank_alone`] reads.
    pub(super) fn column(self) -> Column {
        match self {
            Self::CostUsd => Column::CostUsd,
            Self::Errors => Column::Outcome,
            Self::ToolCalls => Column::ToolsCalled,
            Self::ToolErrors => Column::ToolErrors,
            Self::Calls | Self::Repeats | Self::StartedAt => Column::StartedAt,
        }
    }

    /// Of a conversation that is just this call.
    pub(super) fn rank_alone(self, row: &Row) -> Rank {
        self.rank(&Sums {
            started_at: row.started_at,
            calls: 1,
            errors: (row.outcome == Outcome::Error).into(),
            cost_usd: row.cost_usd,
            tool_calls: row.tools_called.as_ref().map_or(0, |names| names.len() as u64),
            tool_errors: row.tool_errors.unwrap_or(0).unsigned_abs(),
            ..Sums::default()
        })
    }

    pub(super) fn rank(self, sums: &Sums) -> Rank {
        let count = match self {
            Self::CostUsd => return Reverse((sums.cost_usd, sums.started_at)),
            Self::Calls => sums.calls,
            Self::Errors => sums.errors,
            Self::ToolCalls => sums.tool_calls,
            Self::ToolErrors => sums.tool_errors,
            Self::Repeats => sums.repeats,
            Self::StartedAt => 0,
        };
        Reverse((Some(count.into()), sums.started_at))
    }
}

impl Sums {
    fn add(&mut self, call: &Call) {
        self.last_call_at = call.turn.at;
        self.calls += 1;
        self.errors += u64::from(call.is_error);
        self.cost_usd = self.cost_usd.into_iter().chain(call.cost_usd).reduce(|a, b| a + b);
        self.unpriced_calls += u64::from(call.cost_usd.is_none());
        self.tool_calls += u64::from(call.tool_calls);
    }
}

impl Linked {
    /// For each of a conversation's calls, whether its tool calls are those of one of the last few turns.
    pub(super) fn repeats(&self, places: &[usize]) -> impl Iterator<Item = bool> {
        let mut recent = VecDeque::new();
        places.iter().map(move |place| {
            let Some(made) = self.calls[*place].tool_calls_hash else { return false };
            let is_repeat = recent.contains(&made);
            recent.push_front(made);
            recent.truncate(LONGEST_CYCLE);
            is_repeat
        })
    }

    pub(crate) fn summary(&self, places: &[usize]) -> Conversation {
        let first = &self.calls[places[0]];
        let mut sums = Sums { started_at: first.turn.at, ..Sums::default() };
        let (mut reported, mut run, mut repeated) = (HashSet::new(), 0, first);
        for (place, is_repeat) in places.iter().zip(self.repeats(places)) {
            let call = &self.calls[*place];
            sums.add(call);
            // A retry reports the same results again.
            if call.tool_errors > 0 && reported.insert(call.turn.said) {
                sums.tool_errors += u64::from(call.tool_errors);
            }
            if !call.is_error {
                run = if is_repeat { run + 1 } else { 0 };
            }
            if run > sums.repeats {
                (sums.repeats, repeated) = (run, call);
            }
        }
        let is_loop = sums.repeats >= REPEATS_OF_A_LOOP;
        Conversation {
            conversation_id: first.request_id.to_string(),
            caller: first.labels.caller.clone(),
            prompt: first.labels.prompt.clone(),
            sums,
            is_loop,
            repeated_tool: repeated.labels.first_tool.clone().filter(|_| is_loop),
        }
    }
}
