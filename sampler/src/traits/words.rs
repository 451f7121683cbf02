//! One pass over the two ends of a text, which serves every reader of its words.

use std::ops::Range;

use super::shape::{self, Class};

/// Read from each end of a text, so that the cost does not grow with it.
const END_BYTES: usize = 1024;
const MAX_SHAPES: usize = 16;
/// Shorter words recur in any two texts.
const LONG_WORD_LETTERS: usize = 5;
const LEAST_LONG_WORDS: u32 = 3;
/// Words are compared by their first six letters, so that their endings hardly matter.
const STEM: u64 = 0xffff_ffff_ffff;
const MAX_NUMBERS: usize = 4;
/// Smaller numbers count and order things, and need no source.
const LEAST_DIGITS: usize = 3;
/// About 512 characters.
const WORDS_FOR_REPEATS: usize = 90;
const LEAST_TRIPLES: usize = 16;
const EVERY_BYTE: u64 = 0x0101_0101_0101_0101;

#[derive(Default)]
pub struct Words {
    /// Each begins with a space.
    shapes: String,
    shape_count: usize,
    /// The key of each word.
    all: Vec<u64>,
    /// Of the longer words.
    stems: Box<Seen>,
    /// As they are written.
    pub numbers: Vec<String>,
    /// The hash of each, without its names and numbers, and where it is in its text.
    pub sentences: Vec<(u64, Range<usize>)>,
    bytes_read: usize,
}

#[derive(Clone, Copy)]
struct Word {
    /// Its first eight letters in lower case, or else a hash.
    key: u64,
    is_long: bool,
}

/// A set of hashes that may take one in a few dozen for a member.
struct Seen([u64; 128]);

impl Default for Seen {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Seen {
    /// Whether it is new. Takes a flag, since a branch on one word in two is mostly mispredicted.
    #[inline]
    fn insert_if(&mut self, is_wanted: bool, key: u64) -> bool {
        let bit = mix(0, key) >> 51;
        let (word, mask) = (&mut self.0[bit as usize / 64], u64::from(is_wanted) << (bit % 64));
        std::mem::replace(word, *word | mask) & mask == 0
    }
}

fn mix(hash: u64, more: u64) -> u64 {
    (hash.rotate_left(29) ^ more).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// How many ASCII letters `bytes` begins with, and the first eight in lower case. Tests eight bytes at a time.
#[inline]
fn leading_letters(bytes: &[u8]) -> (usize, u64) {
    let eight = bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 8];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    });
    let lower = u64::from_le_bytes(eight) | (0x20 * EVERY_BYTE);
    let ascii = lower & (0x7f * EVERY_BYTE);
    // A byte's top bit is set by the first sum from `a` on, and by the second after `z`.
    let letters = (ascii + 0x1f * EVERY_BYTE) & !(ascii + 0x05 * EVERY_BYTE) & !lower;
    match (!letters & (0x80 * EVERY_BYTE)).trailing_zeros() as usize / 8 {
        8 => (8 + bytes[8..].iter().take_while(|byte| byte.is_ascii_alphabetic()).count(), lower),
        count => (count, lower & ((1 << (8 * count)) - 1)),
    }
}

/// Goes on from [`leading_letters`] through the letters that take two bytes, from accented Latin to Arabic. Returns the
/// bytes, the letters and the key of the whole word.
fn with_wider_letters(bytes: &[u8], mut letters: usize, mut key: u64) -> (usize, usize, u64) {
    let mut at = letters;
    loop {
        let (folded, width) = match bytes[at..] {
            // × and ÷
            [0xc3, 0x97 | 0xb7, ..] => break,
            // In most of these alphabets, a capital differs from its small letter only in higher bits.
            [0xc3..=0xdb, second, ..] => (0x80 | (second & 0x1f), 2),
            [letter, ..] if letter.is_ascii_alphabetic() => (letter | 0x20, 1),
            _ => break,
        };
        if letters < 8 {
            key |= u64::from(folded) << (8 * letters);
        }
        (at, letters) = (at + width, letters + 1);
    }
    (at, letters, key)
}

fn ends_sentence(c: char) -> bool {
    matches!(c, '.' | '!' | '?' | ':' | '。' | '！' | '？' | '：')
}

impl Words {
    /// Takes several texts in turn, such as the strings of some JSON, until two ends' worth have been read.
    pub fn read(&mut self, text: &str) {
        let end_bytes = END_BYTES.saturating_sub(self.bytes_read / 2);
        self.bytes_read += text.len();
        if text.len() <= 2 * end_bytes {
            return self.read_range(text, 0..text.len());
        }
        // A word or a sentence that is cut would have a shape or a hash of its own.
        let (head, tail) =
            (text.floor_char_boundary(end_bytes), text.ceil_char_boundary(text.len() - end_bytes));
        self.read_range(text, 0..text[..head].rfind(' ').unwrap_or(head));
        let whole = self.sentences.len();
        self.read_range(text, tail + text[tail..].find(' ').unwrap_or(0)..text.len());
        if self.sentences.len() > whole {
            self.sentences.remove(whole);
        }
    }

    fn read_range(&mut self, text: &str, range: Range<usize>) {
        let (bytes, mut at) = (&text.as_bytes()[..range.end], range.start);
        let (mut sentence, mut start, mut scratch) = (0, at, String::new());
        // Of the last word beyond ASCII, so that its script is not looked up for every word.
        let mut script = 0;
        self.all.reserve(range.len() / 5);
        while at < bytes.len() {
            let (mut letters, mut key) = leading_letters(&bytes[at..]);
            let is_name = letters > 1 && sentence != 0 && bytes[at] < b'a' && bytes[at + 1] >= b'a';
            let mut end = at + letters;
            // Shorter words in capitals are mostly abbreviations.
            if letters >= LONG_WORD_LETTERS
                && bytes[end - 1] < b'a'
                && bytes[at..end].iter().all(u8::is_ascii_uppercase)
            {
                self.add_shape("A");
            }
            if let [lead @ 0xc3..=0xdb, ..] = bytes[end..] {
                if std::mem::replace(&mut script, lead / 2) != lead / 2
                    && let Some(Class::Script(name)) = text[end..].chars().next().map(shape::class)
                {
                    self.add_shape(name);
                }
                let length;
                (length, letters, key) = with_wider_letters(&bytes[at..], letters, key);
                end = at + length;
            }
            let (word, is_filled_in, ends, next) = match bytes[end..] {
                [space @ 0..=b' ', ..] => {
                    let word = Word { key, is_long: letters >= LONG_WORD_LETTERS };
                    ((letters > 0).then_some(word), is_name, space == b'\n', end + 1)
                }
                [mark @ (b',' | b'.'), b' ', ..] if letters > 0 => (
                    Some(Word { key, is_long: letters >= LONG_WORD_LETTERS }),
                    is_name,
                    mark == b'.',
                    end + 2,
                ),
                _ => {
                    let rest = &text[at..range.end];
                    let is_last = |c| matches!(c, '。' | '！' | '？' | '：' | '，' | '、');
                    let last = rest.char_indices().find(|(_, c)| *c <= ' ' || is_last(*c));
                    let token =
                        &rest[..last.map_or(rest.len(), |(i, c)| i + if c > ' ' { c.len_utf8() } else { 0 })];
                    let (word, is_filled_in) = self.read_token(token, &mut scratch);
                    (Some(word), is_filled_in || is_name, token.ends_with(ends_sentence), at + token.len())
                }
            };
            if let Some(word) = word {
                self.all.push(word.key);
                self.stems.insert_if(word.is_long, word.key & STEM);
                if !is_filled_in {
                    sentence = mix(sentence, word.key ^ letters as u64) | 1;
                }
            }
            at = next;
            if ends || at == text.len() {
                self.sentences.extend((sentence != 0).then_some((sentence, start..at)));
                (sentence, start) = (0, at);
            }
        }
    }

    /// For one that is not a plain word. Also says whether it is a number or an address.
    fn read_token(&mut self, token: &str, shape: &mut String) -> (Word, bool) {
        let bare = token.trim_end_matches(|c| ends_sentence(c) || matches!(c, ',' | ';' | '，' | '、'));
        let bare = if bare.is_empty() { token } else { bare };
        let mut is_unspaced = false;
        shape.clear();
        shape::write(bare, shape, |name| {
            is_unspaced |= matches!(name, "(han)" | "(kana)" | "(thai)");
            self.add_shape(name);
        });
        if !matches!(shape.as_str(), "" | "a") {
            self.add_shape(shape);
        }
        let has_digits = bare.bytes().any(|byte| byte.is_ascii_digit());
        if has_digits && !shape.contains('a') {
            self.add_number(bare.trim_matches(|c: char| !c.is_ascii_digit()));
        }
        let core = bare.trim_matches(|c| matches!(shape::class(c), Class::Mark | Class::Named(_)));
        let (letters, key) = leading_letters(core.as_bytes());
        let (length, letters, key) = with_wider_letters(core.as_bytes(), letters, key);
        let word = if (core.is_ascii() || length == core.len()) && !has_digits && !core.is_empty() {
            Word { key, is_long: letters >= LONG_WORD_LETTERS }
        } else {
            let key = core.bytes().fold(1, |hash, byte| mix(hash, byte.to_ascii_lowercase().into()));
            Word { key, is_long: !has_digits && !is_unspaced && core.chars().count() >= LONG_WORD_LETTERS }
        };
        (word, has_digits || shape.contains("a@a") || shape.contains("://"))
    }

    fn add_shape(&mut self, shape: &str) {
        let is_known =
            || self.shapes.as_bytes().split(|byte| *byte == b' ').any(|known| known == shape.as_bytes());
        // A script's name is never crowded out.
        let is_name = shape.len() > 4 && shape.starts_with('(') && shape.as_bytes()[2].is_ascii_lowercase();
        if (self.shape_count < MAX_SHAPES || is_name) && !is_known() {
            self.shape_count += 1;
            self.shapes.extend([" ", shape]);
        }
    }

    pub fn add_number(&mut self, written: &str) {
        if self.numbers.len() < MAX_NUMBERS
            && written.bytes().filter(u8::is_ascii_digit).count() >= LEAST_DIGITS
        {
            self.numbers.push(written.to_owned());
        }
    }

    pub fn shapes(&self) -> impl Iterator<Item = &str> {
        self.shapes.split_ascii_whitespace()
    }

    /// Whether over 40% of the last runs of three words are repeats, as when a model goes round in a loop.
    pub fn is_repetitive(&self) -> bool {
        let triples = self.all[self.all.len().saturating_sub(WORDS_FOR_REPEATS)..].windows(3);
        let count = triples.len();
        count >= LEAST_TRIPLES && {
            let mut seen = Seen::default();
            let repeats =
                triples.filter(|three| !seen.insert_if(true, mix(mix(three[0], three[1]), three[2])));
            repeats.count() * 5 > count * 2
        }
    }

    /// The share of its longer words that `other` has too.
    pub fn share_used_by(&self, other: &Self) -> Option<f64> {
        let all: u32 = self.stems.0.iter().map(|own| own.count_ones()).sum();
        let used: u32 =
            self.stems.0.iter().zip(&other.stems.0).map(|(own, more)| (own & more).count_ones()).sum();
        (all >= LEAST_LONG_WORDS).then(|| f64::from(100 * used / all) / 100.0)
    }
}
