//! A column of text in the making. Most columns repeat a few labels, so each is held about once, and
//! Parquet's writer looks it up once for a batch instead of once for a row.

use std::any::Any;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, StringBuilder, UInt32Builder};
use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{ArrayRef, DictionaryArray};
use foldhash::fast::FixedState;

const SLOTS: usize = 256;

pub struct TextBuilder {
    keys: UInt32Builder,
    values: StringBuilder,
    /// By hash, the key of the last value that had it. A collision only means that a value is held twice.
    recent: Box<[u32; SLOTS]>,
}

impl TextBuilder {
    pub fn with_capacity(rows: usize) -> Self {
        Self {
            keys: UInt32Builder::with_capacity(rows),
            values: StringBuilder::with_capacity(0, 0),
            recent: Box::new([0; SLOTS]),
        }
    }

    pub fn append(&mut self, text: Option<&str>) {
        let key = text.map(|text| self.key_of(text));
        self.keys.append_option(key);
    }

    fn key_of(&mut self, text: &str) -> u32 {
        let key = &mut self.recent[FixedState::default().hash_one(text) as usize % SLOTS];
        match self.values.offsets_slice()[*key as usize..] {
            [start, end, ..]
                if self.values.values_slice()[start as usize..end as usize] == *text.as_bytes() => {}
            _ => {
                *key = self.values.len() as u32;
                self.values.append_value(text);
            }
        }
        *key
    }
}

impl ArrayBuilder for TextBuilder {
    fn len(&self) -> usize {
        self.keys.len()
    }

    fn finish(&mut self) -> ArrayRef {
        self.recent.fill(0);
        Arc::new(DictionaryArray::new(self.keys.finish(), Arc::new(self.values.finish())))
    }

    fn finish_cloned(&self) -> ArrayRef {
        Arc::new(DictionaryArray::new(self.keys.finish_cloned(), Arc::new(self.values.finish_cloned())))
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn into_box_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

/// Gives the text of a row that is not null, from a column that was built here or read from a file.
pub fn reader<'a>(column: &'a ArrayRef) -> impl Fn(usize) -> &'a str {
    let built = column.as_dictionary_opt::<UInt32Type>();
    let values = built.map_or(column, DictionaryArray::values).as_string::<i32>();
    move |row| values.value(built.map_or(row, |built| built.keys().value(row) as usize))
}

#[cfg(test)]
mod tests {
    use arrow_array::Array;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 50, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        /// There are more texts than slots, and the builder is used twice.
        #[test]
        fn every_row_keeps_its_text(texts in prop::collection::vec(prop::option::of("[a-dé]{0,5}"), 0..2000)) {
            let mut builder = TextBuilder::with_capacity(0);
            for part in [&texts[..texts.len() / 3], &texts] {
                part.iter().for_each(|text| builder.append(text.as_deref()));
                let column = builder.finish();
                let text_of = reader(&column);
                let read: Vec<_> = (0..column.len()).map(|row| column.is_valid(row).then(|| text_of(row).to_owned())).collect();
                prop_assert_eq!(read, part);
            }
        }
    }
}
