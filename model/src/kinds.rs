//! The columns that hold one of a few words.

use strum::{EnumString, IntoStaticStr, VariantNames};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, EnumString, IntoStaticStr, VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Traffic {
    #[default]
    Live,
    Eval,
    /// From a batch job's output.
    Batch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum CallerSource {
    Metadata,
    Rule,
    Principal,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum CostStatus {
    Priced,
    Assumed,
    #[default]
    Unpriced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum VerdictKind {
    Pass,
    Fail,
    Skipped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    #[default]
    Ok,
    Error,
    /// By a guardrail.
    Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum SkipReason {
    NotSampled,
    NoBody,
    Error,
    Blocked,
    /// The model called a tool that the contract is not about; the answer comes in a later call.
    ToolCall,
    UnknownLayout,
}

/// Whether a stop reason means that a token limit ended the answer.
pub fn is_cut_off(stop_reason: &str) -> bool {
    matches!(stop_reason, "max_tokens" | "model_context_window_exceeded")
}

/// Whether a stop reason means that the model, or its provider's filter, declined to answer.
pub fn is_refusal(stop_reason: &str) -> bool {
    stop_reason == "content_filtered"
}

/// Whether a stop reason means that Bedrock could not read what the model wrote.
pub fn is_malformed(stop_reason: &str) -> bool {
    stop_reason.starts_with("malformed_")
}
