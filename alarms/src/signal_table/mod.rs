//! The table of signals. A new one is one more entry here, and its name in [`Id`].

mod entries;

use std::sync::LazyLock;

use seismo_model::{Column, Outcome, Row};

use crate::kind::Kind;
use crate::parts::{self, Part, Reader};
use crate::signal::{Id, Read, Signal, Unit, answer};
use crate::slice_table;
use entries::{LEAST_POINTS_OF_INPUT, contents, fields, number, of_part, signal, size, values};

/// The value of a signal that a call either has or lacks.
pub const YES: &str = "yes";
/// Few answers to a question use less of its longer words, and most answers to another question do.
const OFF_TOPIC_BELOW: f64 = 0.1;

/// When several move together, the finding is named for the first: a new model explains a new length, and a new length
/// explains a new latency.
pub static SIGNALS: LazyLock<Vec<Signal>> = LazyLock::new(|| {
    let all =
        [edits(), requests(), tool_use(), refusals(), answers(), wording(), usage()].into_iter().flatten();
    all.enumerate().map(|(rank, signal)| Signal { rank, ..signal }).collect()
});

fn edits() -> Vec<Signal> {
    let sentence = |reader| of_part(Part::User, reader, Kind::PromptChanged).edit(0.5).keeping(48);
    vec![
        values(Id::Model, Kind::ModelChanged, "calls to {}", &[Column::Model], |row, give| {
            row.model.iter().for_each(|model| give(model))
        })
        .only_rises(),
        values(
            Id::ModelId,
            Kind::ModelChanged,
            "calls to {}",
            &[Column::Model, Column::ModelId],
            |row, give| row.model_id.iter().filter(|_| row.model.is_none()).for_each(|id| give(id)),
        )
        .only_rises(),
        sentence(Reader::NewSentence).only_rises(),
        values(
            Id::Settings,
            Kind::RequestShift,
            "requests with {}",
            &[Column::RequestSettings],
            |row, give| each(row.request_settings.as_ref(), give),
        )
        .edit(0.25),
        values(
            Id::ToolDefinitions,
            Kind::RequestShift,
            "requests with {}",
            &[Column::ToolDefinitions, Column::RequestSettings],
            |row, give| {
                each(row.tool_definitions.as_ref().or(row.request_settings.as_ref().map(|_| &NONE)), give)
            },
        )
        .edit(0.25)
        .keeping(96),
        values(Id::Errors, Kind::ErrorShift, "calls that end in an error", &[], |row, give| {
            flag(Some(row.outcome == Outcome::Error), give)
        })
        .harm(),
        size(Part::User, Kind::RequestShift, |row| real(row.user_chars)),
        sentence(Reader::LostSentence).only_falls(),
    ]
}

static NONE: String = String::new();

fn requests() -> Vec<Signal> {
    let system = |signal: Signal| signal.edit(LEAST_POINTS_OF_INPUT);
    let mut all = vec![
        system(size(Part::System, Kind::RequestShift, |row| real(row.system_chars))),
        system(of_part(Part::System, Reader::Shapes, Kind::RequestShift)),
        values(
            Id::Attachments,
            Kind::RequestShift,
            "requests with an attachment",
            &[Column::AttachmentCount],
            |row, give| flag(row.attachment_count.map(|count| count > 0), give),
        )
        .least_points(LEAST_POINTS_OF_INPUT),
    ];
    all.extend(contents(Part::User, Kind::RequestShift));
    all
}

fn tool_use() -> Vec<Signal> {
    let count =
        |id, label, columns, read| values(id, Kind::ToolShift, label, columns, read).harm().of_a_turn();
    let mut all = vec![
        count(
            Id::ToolErrors,
            "turns in which a tool failed",
            &[Column::ToolResults, Column::ToolErrors],
            |row, give| {
                flag(row.tool_errors.filter(|_| row.tool_results > Some(0)).map(|count| count > 0), give)
            },
        ),
        count(
            Id::InvalidToolCalls,
            "tool calls that do not fit their schema",
            &[Column::InvalidToolCalls],
            |row, give| flag(answer(row, row.invalid_tool_calls).map(|count| count > 0), give),
        ),
        count(
            Id::RepeatedToolCalls,
            "tool calls that repeat the last",
            &[Column::RepeatedToolCalls],
            |row, give| flag(answer(row, row.repeated_tool_calls).map(|count| count > 0), give),
        ),
        size(Part::Result, Kind::ToolShift, |row| real(row.result_chars)),
        of_part(Part::Result, Reader::Opening, Kind::ToolShift),
    ];
    all.extend(contents(Part::Result, Kind::ToolShift));
    all.extend([
        number(
            Id::Depth,
            Kind::ToolShift,
            "number of messages in a later turn",
            &[Column::MessageCount],
            0.3,
            Unit::Count,
            |row| real(row.message_count.filter(|count| *count > 1)),
        )
        .only_rises()
        .of_a_turn(),
        values(
            Id::LaterTurns,
            Kind::RequestShift,
            "requests with earlier turns",
            &[Column::MessageCount],
            |row, give| flag(row.message_count.map(|count| count > 1), give),
        )
        .least_points(0.3),
    ]);
    all
}

fn refusals() -> Vec<Signal> {
    let refusal = |id, label, columns, read| values(id, Kind::RefusalShift, label, columns, read).harm();
    vec![
        refusal(Id::Blocked, "calls that a guardrail blocks", &[], |row, give| {
            flag((row.outcome != Outcome::Error).then_some(row.outcome == Outcome::Blocked), give)
        }),
        refusal(
            Id::Abstained,
            "answers that say they do not know, or that their sources do not say",
            &[Column::Abstained],
            |row, give| flag(answer(row, row.abstained), give),
        ),
        // Fewer refusals may be a safeguard that has gone.
        refusal(Id::Refused, "answers that refuse", &[Column::Refused], |row, give| {
            flag(answer(row, row.refused), give)
        })
        .either_way(),
    ]
}

fn answers() -> Vec<Signal> {
    let shift = |id, label, columns, read| values(id, Kind::AnswerShift, label, columns, read);
    let field = |id, reader, read| {
        let like = of_part(Part::Answer, reader, Kind::AnswerShift);
        Signal {
            unnamed: like.unnamed,
            ..values(id, Kind::AnswerShift, &like.label, &[Column::AnswerFields], read)
        }
    };
    let mut all = vec![
        shift(Id::Language, "answers in the language {}", &[Column::Language], |row, give| {
            each(answer(row, row.language.as_ref()), give)
        }),
        shift(Id::StopReason, "answers that stop with {}", &[Column::StopReason], |row, give| {
            each(answer(row, row.stop_reason.as_ref()), give)
        }),
        shift(Id::Tools, "answers that call the tool {}", &[Column::ToolsCalled], |row, give| {
            if let Some(tools) = answer(row, row.tools_called.as_ref()) {
                give("");
                tools.iter().for_each(|tool| give(tool));
            }
        }),
        shift(Id::ToolCalls, "answers that call {}", &[Column::ToolsCalled], |row, give| {
            let count = answer(row, row.tools_called.as_ref()).map(Vec::len);
            count.iter().for_each(|count| give(["no tool", "one tool", "several tools"][2.min(*count)]))
        }),
        field(Id::Fields, Reader::Fields, |row, give| answer_fields(row, Reader::Fields, give)),
        field(Id::EmptyFields, Reader::EmptyFields, |row, give| {
            answer_fields(row, Reader::EmptyFields, give)
        }),
    ];
    all.extend(fields(Part::Answer, Kind::AnswerShift));
    all.push(field(Id::Labels, Reader::Labels, |row, give| answer_fields(row, Reader::Labels, give)));
    all.extend(contents(Part::Argument, Kind::ToolShift));
    all.push(size(Part::Argument, Kind::ToolShift, |row| real(answer(row, row.argument_chars))));
    all
}

fn wording() -> Vec<Signal> {
    let quality = |id, label, columns, read| values(id, Kind::QualityShift, label, columns, read).harm();
    let opening = of_part(Part::Answer, Reader::Opening, Kind::AnswerShift);
    vec![
        of_part(Part::Answer, Reader::Repeats, Kind::QualityShift).harm(),
        number(
            Id::Length,
            Kind::LengthShift,
            "number of characters in an answer",
            &[Column::ResponseChars, Column::ToolsCalled],
            0.1,
            Unit::Count,
            |row| {
                let is_tool_turn = row.response_chars == Some(0)
                    && row.tools_called.as_ref().is_some_and(|tools| !tools.is_empty());
                real(answer(row, row.response_chars).filter(|_| !is_tool_turn))
            },
        ),
        quality(
            Id::OffTopic,
            "answers that use hardly any of the question's words",
            &[Column::QuestionOverlap],
            |row, give| flag(answer(row, row.question_overlap).map(|share| share < OFF_TOPIC_BELOW), give),
        ),
        quality(
            Id::UnsourcedNumbers,
            "answers with a number that is not in the request",
            &[Column::UnsourcedNumbers],
            |row, give| flag(answer(row, row.unsourced_numbers).map(|count| count > 0), give),
        ),
        values(
            Id::Form,
            Kind::AnswerShift,
            "answers whose form is {}",
            &[Column::AnswerForm],
            |row, give| each(answer(row, row.answer_form.as_ref()), give),
        ),
        Signal {
            unnamed: opening.unnamed,
            ..values(Id::Opening, Kind::AnswerShift, &opening.label, &[Column::OpeningHash], |row, give| {
                each(answer(row, row.opening_hash.as_ref()), give)
            })
        },
        of_part(Part::Answer, Reader::Shapes, Kind::AnswerShift),
        number(
            Id::Overlap,
            Kind::QualityShift,
            "share of the question's words that an answer uses",
            &[Column::QuestionOverlap],
            0.15,
            Unit::Share,
            |row| answer(row, row.question_overlap),
        ),
    ]
}

fn usage() -> Vec<Signal> {
    const INPUTS: &[Column] = &[Column::InputTokens, Column::CacheReadTokens, Column::CacheWriteTokens];
    // A shared service has slow quarters of an hour, which hourly counts understate.
    let latency = |id, label, columns, of| Signal {
        least_margin: 0.6,
        ..number(id, Kind::LatencyShift, label, columns, 0.4, Unit::Ms, of).harm()
    };
    vec![
        values(Id::Cache, Kind::SpendShift, "calls that read the cache", INPUTS, |row, give| {
            flag(answer(row, row.input_tokens).map(|_| row.cache_read_tokens > Some(0)), give)
        })
        .harm()
        .only_falls(),
        number(Id::Cost, Kind::SpendShift, "cost of a call", &[Column::CostUsd], 0.25, Unit::Usd, |row| {
            answer(row, row.rough_cost_usd())
        })
        .only_rises(),
        number(
            Id::InputTokens,
            Kind::RequestShift,
            "number of tokens in a request",
            INPUTS,
            0.3,
            Unit::Count,
            |row| {
                let cached =
                    [row.cache_read_tokens, row.cache_write_tokens].into_iter().flatten().sum::<i64>();
                real(answer(row, row.input_tokens).map(|tokens| tokens + cached))
            },
        ),
        number(
            Id::OutputTokens,
            Kind::LengthShift,
            "number of tokens written",
            &[Column::OutputTokens],
            0.3,
            Unit::Count,
            |row| real(answer(row, row.output_tokens)),
        ),
        Signal {
            follows: Some(Id::Length),
            ..latency(Id::Latency, "latency", &[Column::LatencyMs], |row| real(answer(row, row.latency_ms)))
        },
        latency(Id::FirstByte, "time to the first byte", &[Column::FirstByteMs], |row| {
            real(answer(row, row.first_byte_ms))
        }),
        signal(
            Id::Calls,
            Kind::VolumeShift,
            "share of all calls",
            &slice_table::watched_columns(),
            Read::Slices,
        )
        .only_falls()
        .least_points(0.015),
    ]
}

fn real(count: Option<i64>) -> Option<f64> {
    count.map(|count| count as f64)
}

fn flag(is_set: Option<bool>, give: &mut dyn FnMut(&str)) {
    is_set.iter().for_each(|is_set| give(if *is_set { YES } else { "" }));
}

/// The words of a column that separates them with spaces.
fn each(words: Option<&String>, give: &mut dyn FnMut(&str)) {
    if let Some(words) = words {
        give("");
        words.split_ascii_whitespace().for_each(give);
    }
}

fn answer_fields(row: &Row, wanted: Reader, give: &mut dyn FnMut(&str)) {
    each(answer(row, row.answer_fields.as_ref()), &mut |field| {
        parts::read_field(field, |reader, value| give(if reader == wanted { value } else { "" }))
    });
}
