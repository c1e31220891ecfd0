//! A source whose records gain features, or have some replaced.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use infeed_storage::{Error, Object, Result, StoredFile};

use crate::spliced::may_be_hole;
use crate::{Example, Extent, Format, RecordSource, Schema, Summary};

/// Features for each record of a source.
pub trait Extension: Send + Sync {
    /// A serialised example, or no bytes. Workers call this, so it must not touch storage.
    fn features(&self, record: u64, example: &Example) -> Cow<'_, [u8]>;

    /// A feature whose value it needs, which an outline may lack.
    fn key(&self) -> Option<&str> {
        None
    }

    /// The most bytes that it gives.
    fn most_bytes(&self) -> u64;

    /// Changes when what it gives does.
    fn digest(&self) -> u64;
}

/// A source with an [`Extension`]. It keeps the fingerprint, and so the saved states and the folds.
pub struct Extended {
    inner: Arc<dyn RecordSource>,
    extension: Arc<dyn Extension>,
}

impl Extended {
    /// Puts an extended source in the place of `source`.
    pub fn wrap(source: &mut Arc<dyn RecordSource>, extension: Arc<dyn Extension>) {
        *source = Arc::new(Self { inner: Arc::clone(source), extension });
    }

    /// Of two examples end to end, the later one's features win.
    fn extend<'a>(&self, record: u64, payload: Cow<'a, [u8]>) -> Cow<'a, [u8]> {
        match Example::parse(&payload).map(|example| self.extension.features(record, &example)) {
            Ok(more) if !more.is_empty() => [&*payload, &*more].concat().into(),
            _ => payload,
        }
    }
}

impl RecordSource for Extended {
    fn format(&self) -> Format {
        self.inner.format()
    }

    fn file(&self) -> &StoredFile {
        self.inner.file()
    }

    fn version(&self) -> u64 {
        self.inner.version().rotate_left(1) ^ self.extension.digest()
    }

    fn additions(&self) -> u64 {
        self.inner.additions().rotate_left(1) ^ self.extension.digest()
    }

    fn summary(&self) -> Summary {
        let summary = self.inner.summary();
        Summary { largest_record: summary.largest_record + self.extension.most_bytes(), ..summary }
    }

    fn schema(&self) -> Option<&Schema> {
        self.inner.schema()
    }

    fn object(&self) -> &Arc<dyn Object> {
        self.inner.object()
    }

    fn extent(&self, record: u64) -> Result<Extent> {
        let extent = self.inner.extent(record)?;
        let more = if extent.range.is_empty() { 0 } else { self.extension.most_bytes() };
        Ok(Extent { len: extent.len + more, ..extent })
    }

    fn place(&self, record: u64) -> Option<String> {
        self.inner.place(record)
    }

    fn payload<'a>(&self, record: u64, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        Some(self.extend(record, self.inner.payload(record, bytes)?))
    }

    fn outline(&self, record: u64) -> Option<Vec<u8>> {
        let outline = self.inner.outline(record)?;
        let key = self.extension.key().and_then(|key| Example::parse(&outline).ok()?.get(key));
        if may_be_hole(key) {
            return None;
        }
        Some(self.extend(record, outline.into()).into_owned())
    }

    fn explain(&self, record: u64, bytes: &[u8]) -> Error {
        self.inner.explain(record, bytes)
    }

    fn export_index(&self) -> Result<Vec<PathBuf>> {
        self.inner.export_index()
    }
}
