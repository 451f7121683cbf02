//! The tables' files as they were listed at one moment. Every panel then sees the same calls, no panel waits for a
//! listing, and nothing can be written.

use std::sync::Arc;

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;
use seismo_store::{Error, Expect, Listed, Object, Put, Store};
use seismo_tables::{CALLER_HOURLY, FINDINGS, GRADES, INVOCATIONS, SPEND_ROLLUP, Tables};

const FOLDERS: [&str; 5] = [CALLER_HOURLY, FINDINGS, GRADES, INVOCATIONS, SPEND_ROLLUP];
const MAX_CACHED_BYTES: usize = 1 << 30;

/// The files that were read last, by key.
pub struct Cache {
    objects: LruCache<String, Object>,
    bytes: usize,
}

impl Default for Cache {
    fn default() -> Self {
        Self { objects: LruCache::unbounded(), bytes: 0 }
    }
}

impl Cache {
    fn keep(&mut self, key: &str, object: Object) {
        self.bytes += object.bytes.len();
        self.bytes -= self.objects.put(key.to_owned(), object).map_or(0, |old| old.bytes.len());
        while self.bytes > MAX_CACHED_BYTES
            && let Some((_, oldest)) = self.objects.pop_lru()
        {
            self.bytes -= oldest.bytes.len();
        }
    }
}

pub struct Snapshot {
    live: Arc<Tables>,
    /// In key order.
    files: Vec<Listed>,
    cache: Option<Arc<Mutex<Cache>>>,
}

impl Snapshot {
    pub fn take(live: Arc<Tables>, cache: Option<Arc<Mutex<Cache>>>) -> Result<Self, Error> {
        let mut files = Vec::new();
        for folder in FOLDERS {
            files.extend(live.store().list(folder)?);
        }
        files.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(Self { live, files, cache })
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.files == other.files
    }

    fn listed_from(&self, key: &str) -> &[Listed] {
        &self.files[self.files.partition_point(|file| file.key.as_str() < key)..]
    }

    fn refuse<T>(&self, key: &str) -> Result<T, Error> {
        Err(Error::new("write", self.locate(key), "the dashboard only reads"))
    }
}

impl Store for Snapshot {
    fn list(&self, folder: &str) -> Result<Vec<Listed>, Error> {
        if !FOLDERS.iter().any(|listed| folder.split('/').next() == Some(listed)) {
            return self.live.store().list(folder);
        }
        let prefix = format!("{folder}/");
        Ok(self
            .listed_from(&prefix)
            .iter()
            .take_while(|file| file.key.starts_with(&prefix))
            .cloned()
            .collect())
    }

    fn get(&self, key: &str) -> Result<Option<Object>, Error> {
        let listed = self.listed_from(key).first().filter(|file| file.key == key);
        let Some((listed, cache)) = listed.zip(self.cache.as_ref()) else {
            return self.live.store().get(key);
        };
        if let Some(kept) = cache.lock().objects.get(key).filter(|kept| kept.tag == listed.tag) {
            return Ok(Some(kept.clone()));
        }
        let object = self.live.store().get(key)?;
        object.iter().for_each(|object| cache.lock().keep(key, object.clone()));
        Ok(object)
    }

    fn tail(&self, key: &str, length: u64) -> Result<Option<Bytes>, Error> {
        self.live.store().tail(key, length)
    }

    fn put(&self, key: &str, _: Bytes, _: Expect<'_>) -> Result<Put, Error> {
        self.refuse(key)
    }

    fn delete(&self, key: &str) -> Result<(), Error> {
        self.refuse(key)
    }

    fn locate(&self, key: &str) -> String {
        self.live.store().locate(key)
    }
}
