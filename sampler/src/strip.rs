//! Removes what a caller removes before it uses an answer.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Strip {
    CodeFence,
    ReasoningTags,
}

impl Strip {
    pub fn apply(self, text: &str) -> Cow<'_, str> {
        apply(&[self], text)
    }
}

const FENCE: &str = "```";
const REASONING_TAGS: [(&str, &str); 3] =
    [("<thinking>", "</thinking>"), ("<reasoning>", "</reasoning>"), ("<think>", "</think>")];

/// Reasoning goes first, however the list is ordered, because it stands outside the fence.
pub fn apply<'a>(strips: &[Strip], text: &'a str) -> Cow<'a, str> {
    let mut text = Cow::from(text);
    if strips.contains(&Strip::ReasoningTags) && memchr::memchr(b'<', text.as_bytes()).is_some() {
        for (open, close) in REASONING_TAGS {
            if let Some(answer) = after_unopened(&text, open, close) {
                text = answer.to_owned().into();
            }
            if text.contains(open) {
                text = without_spans(&text, open, close).into();
            }
        }
    }
    if strips.contains(&Strip::CodeFence)
        && let Some(inner) = inside_fence(&text)
    {
        text = inner.to_owned().into();
    }
    text
}

/// A chat template may open the span in the prompt, where the log does not show it. JSON that quotes the tag is no such span.
fn after_unopened<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    let (reasoning, answer) = text.split_once(close)?;
    let is_answer = reasoning.trim_start().starts_with(['{', '[', '`']);
    (!reasoning.contains(open) && !is_answer).then(|| answer.trim())
}

fn without_spans(mut text: &str, open: &str, close: &str) -> String {
    let mut kept = String::new();
    while let Some((before, rest)) = text.split_once(open)
        && let Some((_, after)) = rest.split_once(close)
    {
        kept.push_str(before);
        text = after;
    }
    kept.push_str(text);
    kept.trim().to_owned()
}

/// Only a fence around the whole answer: prose beside it is the kind of drift that contracts exist to catch.
fn inside_fence(text: &str) -> Option<&str> {
    let opened = text.trim().strip_prefix(FENCE)?.trim_start_matches('`');
    // The closing fence is left out where the request makes it a stop sequence.
    let inner =
        opened.strip_suffix(FENCE).or((!opened.contains(FENCE)).then_some(opened))?.trim_end_matches('`');
    let is_language = |tag: &str| tag.trim().chars().all(|c| c.is_ascii_alphanumeric() || "+-_#".contains(c));
    let content = match inner.split_once('\n') {
        Some((tag, content)) if is_language(tag) => content,
        _ => inner.strip_prefix("json").unwrap_or(inner),
    };
    Some(content.trim())
}
