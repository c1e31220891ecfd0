//! Text to token ids.

#[cfg(feature = "text")]
mod json;
mod vocabulary;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use infeed_augment::Key;
use infeed_formats::manifest::{MANIFEST, Manifest};
use infeed_runtime::sync::Mutex;
use infeed_storage::{Storage, hide_query};

pub use vocabulary::Vocabulary;

use crate::spec::ensure;
use crate::{Error, Result, Text};

/// The largest published ones have a few tens of megabytes.
const MOST_FILE_BYTES: u64 = 256 << 20;

/// The last file that was parsed, with its digest. Every opening of a dataset asks for it again.
static LAST: Mutex<Option<(u64, Arc<dyn Tokenizer>)>> = Mutex::new(None);

trait Tokenizer: Send + Sync {
    /// Appends the ids of a text, with no special tokens around them.
    fn encode(&self, text: &str, ids: &mut Vec<u32>) -> Result<(), String>;
    fn id(&self, token: &str) -> Option<u32>;
    /// In the order of their ids.
    fn tokens(&self) -> Vec<String>;
    /// The ids that it would put before and after a text.
    fn start_and_end(&self) -> [Vec<u32>; 2];
    fn pad(&self) -> Option<u32>;
}

/// A `Text` field's tokenizer as it was on opening, with the field's settings.
pub(crate) struct Encoder {
    tokenizer: Arc<dyn Tokenizer>,
    /// Of the tokenizer's contents.
    pub(crate) digest: u64,
    lowercase: bool,
    start: Vec<u32>,
    end: Vec<u32>,
    pub(crate) pad: i32,
}

impl Encoder {
    pub(crate) fn open(field: &Text) -> Result<Self> {
        let path = hide_query(&field.tokenizer.to_string_lossy());
        Self::new(field).map_err(|error| error.at(format_args!("the tokenizer {path}")))
    }

    fn new(field: &Text) -> Result<Self> {
        let (digest, tokenizer) = load(&infeed_formats::expand_home(&field.tokenizer))?;
        let [start, end] =
            if field.special_tokens { tokenizer.start_and_end() } else { Default::default() };
        let chosen = |token: &Option<String>, own| match token {
            None => Ok(own),
            Some(token) => tokenizer.id(token).map(|id| vec![id]).ok_or_else(|| {
                Error::spec(format!(
                    "it has no token {token:?}; give start and end as it spells them"
                ))
            }),
        };
        let (start, end) = (chosen(&field.start, start)?, chosen(&field.end, end)?);
        let special = start.len() + end.len();
        ensure(
            field.length > special,
            format_args!("its {special} special tokens leave no room for text; raise length"),
        )?;
        let pad = field.pad.or(tokenizer.pad().map(u32::cast_signed)).unwrap_or(0);
        Ok(Self { tokenizer, digest, lowercase: field.lowercase, start, end, pad })
    }

    /// A digest of all that decides how many tokens a text has.
    pub(crate) fn length_key(&self) -> Key {
        let special = self.start.len() + self.end.len();
        Key::new(self.digest).with(self.lowercase.into()).with(special as u64)
    }

    /// Replaces `ids` with those of a text.
    pub(crate) fn encode(&self, text: &str, ids: &mut Vec<u32>) -> Result<(), String> {
        ids.clone_from(&self.start);
        match self.lowercase {
            true => self.tokenizer.encode(&text.to_lowercase(), ids)?,
            false => self.tokenizer.encode(text, ids)?,
        }
        ids.extend(&self.end);
        Ok(())
    }

    /// The ids that must go for `len` of them to fit into `length`. The end tokens stay.
    pub(crate) fn excess(&self, len: usize, length: usize) -> Range<usize> {
        if len > length { length - self.end.len()..len - self.end.len() } else { 0..0 }
    }

    /// All tokens, in the order of their ids.
    pub(crate) fn tokens(&self) -> Vec<String> {
        self.tokenizer.tokens()
    }
}

fn load(path: &Path) -> Result<(u64, Arc<dyn Tokenizer>)> {
    let bytes = read(path)?;
    if let Some(Manifest { vocabulary, token_pattern, .. }) = Manifest::parse(&bytes) {
        ensure(!vocabulary.is_empty(), "the manifest has no vocabulary; convert with --caption")?;
        let digest = vocabulary.iter().chain(&token_pattern).fold(Key::new(1), Key::named).bits();
        let vocabulary = Vocabulary::new(vocabulary, token_pattern.as_deref());
        return Ok((digest, Arc::new(vocabulary.map_err(Error::spec)?)));
    }
    let digest = Key::new(0).named(&bytes).bits();
    // Never wait for the lock: after a fork, the thread that held it may be gone.
    if let Some(last) = LAST.try_lock().and_then(|last| last.clone()).filter(|it| it.0 == digest) {
        return Ok(last);
    }
    let loaded = (digest, parse(&bytes)?);
    if let Some(mut last) = LAST.try_lock() {
        *last = Some(loaded.clone());
    }
    Ok(loaded)
}

/// The file at a path, or the one that a folder holds.
fn read(path: &Path) -> Result<Vec<u8>> {
    let storage = Storage::default();
    let is_file = path.is_file() || path.to_string_lossy().contains(".json") && !path.is_dir();
    let files = match is_file {
        true => vec![path.to_owned()],
        false => vec![path.join("tokenizer.json"), path.join(MANIFEST)],
    };
    let unreadable = |error| Error::new(crate::ErrorKind::Io, format!("cannot be read: {error}"));
    for file in files {
        if let Some(len) = storage.len_of(&file).map_err(unreadable)? {
            ensure(len <= MOST_FILE_BYTES, "it has over 256 MiB, so it is no tokenizer")?;
            return storage.read(&file).map_err(unreadable);
        }
    }
    Err(Error::spec(
        "there is none; give the path of a tokenizer.json, or of a folder that `convert --caption` \
         wrote. A model's name is not enough, so download its file first",
    ))
}

#[cfg(feature = "text")]
fn parse(bytes: &[u8]) -> Result<Arc<dyn Tokenizer>> {
    let text = crate::text::decode(bytes).map_err(|_| {
        Error::spec("it is not text; convert a SentencePiece model to a tokenizer.json")
    })?;
    Ok(Arc::new(json::parse(&text).map_err(Error::spec)?))
}

#[cfg(not(feature = "text"))]
fn parse(_: &[u8]) -> Result<Arc<dyn Tokenizer>> {
    Err(Error::spec(
        "this build cannot read a tokenizer.json; turn on infeed's cargo feature `text`",
    ))
}
