//! Groups rows by labels that are borrowed, so that a key is made once for a group and not once for a row.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use foldhash::HashMap;

#[derive(Clone)]
pub struct Groups<K, V> {
    places: HashMap<Box<[u8]>, usize>,
    groups: Vec<(K, V)>,
    spelling: Spelling,
}

/// The bytes that `Hash` gives for a value. Unequal values of one type give unequal bytes.
#[derive(Clone, Default)]
struct Spelling(Vec<u8>);

impl Hasher for Spelling {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("only the bytes are used")
    }
}

impl<K, V> Default for Groups<K, V> {
    fn default() -> Self {
        Self { places: HashMap::default(), groups: Vec::new(), spelling: Spelling::default() }
    }
}

impl<K, V> Groups<K, V> {
    /// `labels` must be equal just when the keys would be.
    pub fn entry(&mut self, labels: impl Hash, key: impl FnOnce() -> K) -> &mut V
    where
        V: Default,
    {
        self.spelling.0.clear();
        labels.hash(&mut self.spelling);
        let place = self.places.get(&*self.spelling.0).copied().unwrap_or_else(|| {
            self.places.insert(self.spelling.0.as_slice().into(), self.groups.len());
            self.groups.push((key(), V::default()));
            self.groups.len() - 1
        });
        &mut self.groups[place].1
    }

    /// Takes over the groups of `other`, whose labels must be of the same type. `combine` joins those that both have.
    pub fn merge(&mut self, other: Self, mut combine: impl FnMut(&mut V, V)) {
        let mut spellings: Vec<_> = other.places.into_iter().collect();
        spellings.sort_unstable_by_key(|(_, place)| *place);
        for ((spelling, _), (key, value)) in spellings.into_iter().zip(other.groups) {
            match self.places.get(&spelling) {
                Some(&place) => combine(&mut self.groups[place].1, value),
                None => {
                    self.places.insert(spelling, self.groups.len());
                    self.groups.push((key, value));
                }
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.groups.iter()
    }

    pub fn sorted(&self) -> BTreeMap<&K, &V>
    where
        K: Ord,
    {
        self.groups.iter().map(|(key, value)| (key, value)).collect()
    }
}

impl<K, V> IntoIterator for Groups<K, V> {
    type Item = (K, V);
    type IntoIter = std::vec::IntoIter<(K, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.groups.into_iter()
    }
}
