//! The kinds of entry in the table of signals, and their defaults.

use seismo_model::{Column, Row};

use crate::kind::Kind;
use crate::parts::{Part, Reader};
use crate::signal::{Id, Nature, Read, ReadValues, Signal, Unit};

/// What users and tools write follows their topics, more than answers do.
pub(super) const LEAST_POINTS_OF_INPUT: f64 = 0.15;

/// What any part may hold.
pub(super) fn contents(part: Part, kind: Kind) -> impl Iterator<Item = Signal> {
    fields(part, kind).chain([Reader::Shapes, Reader::Repeats].map(|reader| of_part(part, reader, kind)))
}

pub(super) fn fields(part: Part, kind: Kind) -> impl Iterator<Item = Signal> {
    let readers = [Reader::Fields, Reader::EmptyFields, Reader::Items, Reader::Numbers, Reader::Labels];
    readers.into_iter().map(move |reader| of_part(part, reader, kind))
}

pub(super) fn of_part(part: Part, reader: Reader, kind: Kind) -> Signal {
    let (_, several) = part.nouns();
    let (label, unnamed) = match reader {
        Reader::Size => ("", None),
        Reader::Shapes => ("* with {}", None),
        Reader::Repeats => ("* that repeat themselves", None),
        Reader::Opening => ("* that open with the word {}", Some("* that open with a certain word")),
        Reader::NewSentence => ("* with the sentence {}", Some("* with a certain new sentence")),
        Reader::LostSentence => ("* with the sentence {}", Some("* with a sentence that nearly all had")),
        Reader::Fields => ("* with the field {}", Some("* with a certain field")),
        Reader::EmptyFields => ("* whose field {} is empty", Some("* in which a certain field is empty")),
        Reader::Labels => ("* with {}", Some("* in which a certain field has a certain value")),
        Reader::Numbers => ("number in the field {} of *", Some("number in a certain field of *")),
        Reader::Items => ("length of the list {} in *", Some("length of a certain list in *")),
    };
    let read = match reader {
        Reader::Numbers => Read::PartNumbers { part, reader, least_change: 0.15 },
        Reader::Items => Read::PartNumbers { part, reader, least_change: 0.2 },
        _ => Read::PartValues(part, reader),
    };
    let own = signal(Id::Of(part, reader), kind, &label.replace('*', several), &part.columns(), read);
    Signal {
        unnamed: unnamed.map(|label| label.replace('*', several)),
        least_points: if part == Part::Answer { own.least_points } else { LEAST_POINTS_OF_INPUT },
        values_kept: if reader == Reader::Shapes { 64 } else { own.values_kept },
        is_of_a_turn: matches!(part, Part::Result | Part::Argument),
        ..own
    }
}

pub(super) fn size(part: Part, kind: Kind, of: fn(&Row) -> Option<f64>) -> Signal {
    Signal {
        label: format!("number of characters in {}", part.nouns().0),
        read: Read::Number { of, least_change: 0.3, unit: Unit::Count },
        ..of_part(part, Reader::Size, kind)
    }
}

pub(super) fn signal(id: Id, kind: Kind, label: &str, columns: &[Column], read: Read) -> Signal {
    Signal {
        id,
        name: id.to_string(),
        rank: 0,
        kind,
        label: label.into(),
        unnamed: None,
        columns: columns.into(),
        read,
        nature: Nature::Neutral,
        rises: true,
        falls: true,
        least_points: 0.05,
        least_margin: 0.1,
        values_kept: 32,
        is_of_a_turn: false,
        follows: None,
    }
}

pub(super) fn values(id: Id, kind: Kind, label: &str, columns: &[Column], read: ReadValues) -> Signal {
    signal(id, kind, label, columns, Read::Values(read))
}

pub(super) fn number(
    id: Id,
    kind: Kind,
    label: &str,
    columns: &[Column],
    least_change: f64,
    unit: Unit,
    of: fn(&Row) -> Option<f64>,
) -> Signal {
    signal(id, kind, label, columns, Read::Number { of, least_change, unit })
}

impl Signal {
    pub(super) fn only_rises(self) -> Self {
        Self { rises: true, falls: false, ..self }
    }

    pub(super) fn only_falls(self) -> Self {
        Self { rises: false, falls: true, ..self }
    }

    pub(super) fn either_way(self) -> Self {
        Self { rises: true, falls: true, ..self }
    }

    pub(super) fn harm(self) -> Self {
        Self { nature: Nature::Harm, ..self.only_rises() }
    }

    pub(super) fn edit(self, least_points: f64) -> Self {
        Self { nature: Nature::Edit, least_points, ..self }
    }

    pub(super) fn least_points(self, least_points: f64) -> Self {
        Self { least_points, ..self }
    }

    pub(super) fn keeping(self, values_kept: usize) -> Self {
        Self { values_kept, ..self }
    }

    pub(super) fn of_a_turn(self) -> Self {
        Self { is_of_a_turn: true, ..self }
    }
}
