//! A signal is a trait of calls that is compared with its own past. [`crate::SIGNALS`] lists them.

use std::fmt;
use std::sync::LazyLock;

use foldhash::HashMap;
use seismo_model::format::{count, dollars, percent};
use seismo_model::{Column, Outcome, Row};

use crate::figures::Move;
use crate::kind::Kind;
use crate::parts::{Part, Reader};
use crate::signal_table::SIGNALS;

/// Of a mean, as a share of itself.
const SLIGHT_CHANGE: f64 = 0.2;

/// Findings store its name, so that never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Id {
    Model,
    ModelId,
    Settings,
    ToolDefinitions,
    Errors,
    Attachments,
    LaterTurns,
    ToolErrors,
    InvalidToolCalls,
    RepeatedToolCalls,
    Depth,
    Blocked,
    Refused,
    Abstained,
    Language,
    StopReason,
    Tools,
    ToolCalls,
    Fields,
    EmptyFields,
    Labels,
    OffTopic,
    Overlap,
    UnsourcedNumbers,
    Length,
    Form,
    Opening,
    Cache,
    InputTokens,
    OutputTokens,
    Cost,
    Latency,
    FirstByte,
    Calls,
    Of(Part, Reader),
}

impl Id {
    pub fn signal(self) -> &'static Signal {
        SIGNALS.iter().find(|signal| signal.id == self).expect("each id that the code names is in the table")
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Of(part, reader) => write!(f, "{part}_{reader}"),
            own => f.write_str(own.into()),
        }
    }
}

pub struct Signal {
    pub id: Id,
    pub name: String,
    /// Its place in the table, where causes come before their effects.
    pub rank: usize,
    pub kind: Kind,
    /// What it measures, in a message. `{}` stands for a value.
    pub label: String,
    /// For a value that is stored as a hash: what to say when its words are not known.
    pub(crate) unnamed: Option<String>,
    pub columns: Vec<Column>,
    pub read: Read,
    pub(crate) nature: Nature,
    pub(crate) rises: bool,
    pub(crate) falls: bool,
    /// A smaller move of a share is not worth a message, however sure it is.
    pub(crate) least_points: f64,
    /// How far its shares may stray in healthy traffic at least, as an angle. 0.1 is five points at a share of a half.
    pub(crate) least_margin: f64,
    /// Only its commonest values are counted.
    pub(crate) values_kept: usize,
    /// It differs from turn to turn, so several turns of one conversation are evidence.
    pub(crate) is_of_a_turn: bool,
    /// For a number: another that it rises with, as latency does with the length of answers.
    pub(crate) follows: Option<Id>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nature {
    /// It may be how traffic is at some hours.
    Neutral,
    /// It is trouble however often it comes back.
    Harm,
    /// Somebody wrote it, and a new version is expected to change it.
    Edit,
}

pub type ReadValues = fn(&Row, &mut dyn FnMut(&str));

pub enum Read {
    /// `None` where it is unknown. A move of the mean by less than `least_change` of itself is not reported.
    Number { of: fn(&Row) -> Option<f64>, least_change: f64, unit: Unit },
    /// Gives each value that the call has. Where it is known and has none, it gives the empty text.
    Values(ReadValues),
    /// The values that one reader found in one part.
    PartValues(Part, Reader),
    /// A number for each field of a part.
    PartNumbers { part: Part, reader: Reader, least_change: f64 },
    /// The value of each of [`crate::SLICES`].
    Slices,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Share,
    Count,
    Ms,
    Usd,
    /// Of a field of JSON.
    Plain,
}

impl Unit {
    pub fn show(self, figure: f64) -> String {
        match self {
            Self::Share => percent(figure),
            Self::Count if figure >= 20.0 => count(figure.round() as u64),
            Self::Count | Self::Plain => significant(figure),
            Self::Ms if figure < 1000.0 => format!("{figure:.0} ms"),
            Self::Ms => format!("{:.1} s", figure / 1000.0),
            Self::Usd => dollars(figure),
        }
    }
}

impl Signal {
    pub fn named(name: &str) -> Option<&'static Self> {
        static BY_NAME: LazyLock<HashMap<&str, &Signal>> =
            LazyLock::new(|| SIGNALS.iter().map(|signal| (signal.name.as_str(), signal)).collect());
        BY_NAME.get(name).copied()
    }

    /// Every column that a signal reads.
    pub fn all_columns() -> Vec<Column> {
        SIGNALS.iter().flat_map(|signal| &signal.columns).copied().chain([Column::Outcome]).collect()
    }

    /// For a number: the least move of its mean that matters, as a share of itself.
    pub(crate) fn least_change(&self) -> Option<f64> {
        match self.read {
            Read::Number { least_change, .. } | Read::PartNumbers { least_change, .. } => Some(least_change),
            Read::Values(_) | Read::PartValues(..) | Read::Slices => None,
        }
    }

    pub fn unit(&self) -> Unit {
        match self.read {
            Read::Number { unit, .. } => unit,
            Read::PartNumbers { .. } => Unit::Plain,
            Read::Values(_) | Read::PartValues(..) | Read::Slices => Unit::Share,
        }
    }

    /// The call's number, or that of the field `value`; or 1 if it has `value`, and 0 if not. `None` where it is unknown.
    fn measure(&self, row: &Row, value: Option<&str>) -> Option<f64> {
        match self.read {
            Read::Number { of, .. } => of(row),
            Read::Values(read) => {
                let mut has_it = None;
                read(row, &mut |own| *has_it.get_or_insert(false) |= Some(own) == value);
                has_it.map(f64::from)
            }
            Read::PartValues(part, reader) => {
                Some(part.found(row, reader)?.iter().any(|own| Some(*own) == value).into())
            }
            Read::PartNumbers { part, reader, .. } => part
                .found(row, reader)?
                .iter()
                .find_map(|own| own.strip_prefix(value?)?.strip_prefix('=')?.parse().ok()),
            Read::Slices => {
                Some(crate::slice_table::watched(row).lines().any(|own| Some(own) == value).into())
            }
        }
    }
}

/// The text of an error or a guardrail's message is no answer.
pub(crate) fn answer<T>(row: &Row, value: Option<T>) -> Option<T> {
    value.filter(|_| row.outcome == Outcome::Ok)
}

impl Move {
    pub fn of(id: Id, value: Option<&str>, before: f64, after: f64) -> Self {
        Self { signal: id.to_string(), value: value.map(String::from), before, after, ..Self::default() }
    }

    /// `None` for a signal of another release.
    pub fn signal(&self) -> Option<&'static Signal> {
        Signal::named(&self.signal)
    }

    pub fn is(&self, id: Id) -> bool {
        self.signal().is_some_and(|signal| signal.id == id)
    }

    /// The lowest is the likeliest cause of the others. That is the table's order, but a slight move explains little.
    pub(crate) fn rank_as_cause(&self) -> usize {
        let Some(signal) = self.signal() else { return usize::MAX };
        let is_of_a_mean = signal.least_change().is_some() && self.at_least.or(self.below).is_none();
        let is_slight = is_of_a_mean && (self.after - self.before).abs() < SLIGHT_CHANGE * self.before.abs();
        signal.rank + if is_slight { SIGNALS.len() } else { 0 }
    }

    /// Whether somebody wrote it.
    pub fn is_edit(&self) -> bool {
        self.signal().is_some_and(|signal| signal.nature == Nature::Edit)
    }

    /// What one call adds to the figures `before` and `after`, which are means of this.
    pub fn measure(&self, row: &Row) -> Option<f64> {
        let own = self.signal()?.measure(row, self.value.as_deref())?;
        Some(match (self.at_least, self.below) {
            (Some(least), _) => (own >= least).into(),
            (_, Some(bound)) => (own < bound).into(),
            (None, None) => own,
        })
    }

    pub fn unit(&self) -> Unit {
        self.signal().filter(|_| self.at_least.or(self.below).is_none()).map_or(Unit::Share, Signal::unit)
    }

    /// Such as "answers in the language es".
    pub fn label(&self) -> String {
        let Some(signal) = self.signal() else { return self.signal.replace('_', " ") };
        let value = self.value.as_deref().unwrap_or_default();
        let label = match (&self.words, &signal.unnamed) {
            (Some(words), _) => signal.label.replace("{}", words),
            (None, Some(unnamed)) => unnamed.clone(),
            (None, None) => signal.label.replace("{}", &in_words(signal.id, value, self.after > self.before)),
        };
        match (self.at_least, self.below) {
            (Some(least), _) => format!("calls where the {label} is {} or more", signal.unit().show(least)),
            (_, Some(bound)) => format!("calls where the {label} is under {}", signal.unit().show(bound)),
            (None, None) => label,
        }
    }

    /// Whether its value is stored only as a hash.
    pub fn is_hashed(&self) -> bool {
        self.signal().is_some_and(|signal| signal.unnamed.is_some())
    }

    /// Puts words in place of the hashes that `word_for` knows.
    pub fn name_hashes(&mut self, word_for: impl Fn(&str) -> Option<String>) {
        let Some(value) = self.value.as_ref().filter(|_| self.is_hashed()) else { return };
        if value.split('=').any(|part| word_for(part).is_some()) {
            let word = |part| word_for(part).map_or("a certain value".into(), |word| format!("\"{word}\""));
            self.words = Some(value.split('=').map(word).collect::<Vec<_>>().join(" = "));
        }
    }
}

fn in_words(id: Id, value: &str, has_risen: bool) -> String {
    let age = if has_risen { "new" } else { "old" };
    match (id, value.split_once('=')) {
        (Id::Of(_, Reader::Shapes), _) => shape_in_words(value),
        (Id::Settings, Some((name, hash))) if hash.starts_with('#') => format!("the {age} {name}"),
        (Id::Settings, Some((name, number))) => format!("{name} {number}"),
        (Id::ToolDefinitions, Some((name, _))) => format!("the {age} definition of the tool {name}"),
        _ => value.to_owned(),
    }
}

fn shape_in_words(shape: &str) -> String {
    const FAMILIES: [(&str, &str); 10] = [
        ("{a", "an unfilled variable"),
        ("[9", "a citation"),
        ("a@a", "an email address"),
        ("://", "a link"),
        ("<a", "a tag"),
        ("</a", "a tag"),
        ("\\", "an escape"),
        ("\u{fffd}", "a broken character"),
        ("**", "bold text"),
        ("```", "a code fence"),
    ];
    let name = shape.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    match name.filter(|name| name.len() > 2 && name.bytes().all(|byte| byte.is_ascii_lowercase())) {
        Some("script") => "characters of a rare script".into(),
        Some(name) => format!("{name} characters"),
        None => {
            let family = FAMILIES.iter().find(|(mark, _)| shape.contains(mark));
            format!(
                "a word shaped like {shape}{}",
                family.map(|(_, name)| format!(" (such as {name})")).unwrap_or_default()
            )
        }
    }
}

/// To three digits, or the whole of a larger number.
fn significant(number: f64) -> String {
    let decimals = if number == 0.0 { 0.0 } else { (2.0 - number.abs().log10().floor()).clamp(0.0, 9.0) };
    format!("{number:.0$}", decimals as usize)
}
