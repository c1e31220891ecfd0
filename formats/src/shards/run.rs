//! Records of one shard that are read together.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use infeed_tensor::sync::Mutex;

use super::fetch::{Fetched, with_retries};
use super::mirror::Mirror;
use super::plain::IoMode;
use super::shard::{Access, Shard};
use super::source::Home;
use crate::error::{ErrorKind, Result};
use crate::remote::Transfer;
use crate::seek::SeekDownload;
use crate::stream::Stream;
use crate::tfrecord::scan::Span;

/// Records in rising order, and end to end unless the shard is compressed.
pub struct Run {
    shard: Arc<Shard>,
    records: Vec<(u64, Span)>,
    mode: IoMode,
    mirror: Option<Mirror>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_in_mirror: bool,
    download: Option<Transfer<Vec<Vec<u8>>>>,
    seek_points: Vec<SeekDownload>,
    /// Each record with its frame, until it is taken; none where they are in the shard's mapping.
    frames: Option<io::Result<Vec<Vec<u8>>>>,
}

impl Run {
    /// Starts what needs no thread: the requests to a bucket.
    pub(super) fn start(
        shard: &Arc<Shard>,
        records: Vec<(u64, Span)>,
        mode: IoMode,
        mirror: Option<Mirror>,
        seek_points: impl Iterator<Item = SeekDownload>,
    ) -> Self {
        let is_in_mirror =
            mirror.as_ref().is_some_and(|it| it.holds(records.iter().map(|it| it.0)));
        let run = Self { shard: Arc::clone(shard), records, mode, mirror, state: Mutex::default() };
        let (download, seek_points) =
            if is_in_mirror { (None, Vec::new()) } else { (run.download(), seek_points.collect()) };
        *run.state.lock() = State { is_in_mirror, download, seek_points, frames: None };
        run
    }

    /// Whether nothing is read until a thread calls [`finish`](Self::finish).
    pub(super) fn needs_thread(&self) -> bool {
        self.state.lock().download.is_none()
    }

    /// Blocks until the records are in memory. A failure is left for each of them to report.
    pub fn finish(&self) {
        let state = &mut *self.state.lock();
        if state.frames.is_some() {
            return;
        }
        let mirrored = self.mirror.as_ref().filter(|_| state.is_in_mirror);
        let frames =
            mirrored.and_then(|mirror| mirror.read(&self.records)).map(Ok).unwrap_or_else(|| {
                let frames = self.read(state.download.take())?;
                self.mirror.iter().for_each(|mirror| mirror.write(&self.records, &frames));
                Ok(frames)
            });
        if frames.is_ok() {
            state.seek_points.drain(..).for_each(SeekDownload::keep);
        }
        state.frames = Some(frames);
    }

    /// Hands over the record at `index`, which must happen only once.
    pub(super) fn take(&self, index: usize) -> Result<Fetched> {
        self.finish();
        let (record, span) = self.records[index];
        match self.state.lock().frames.as_mut().expect("the run is finished") {
            Ok(frames) => Ok(Fetched::of(
                &self.shard,
                record,
                span,
                frames.get_mut(index).map(std::mem::take),
            )),
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.shard.is_remote() => {
                let cause =
                    format!("the object vanished while in use; {}", super::plain::LEAVE_ALONE);
                Err(self.shard.error(ErrorKind::Io, record, span, &cause))
            }
            Err(error) => Err(self.shard.error(
                ErrorKind::Io,
                record,
                span,
                &format!("cannot be read: {error}"),
            )),
        }
    }

    fn range(&self) -> Range<u64> {
        self.records[0].1.start..self.records[self.records.len() - 1].1.end
    }

    fn lens(&self) -> impl Iterator<Item = usize> {
        self.records.iter().map(|(_, span)| (span.end - span.start) as usize)
    }

    fn download(&self) -> Option<Transfer<Vec<Vec<u8>>>> {
        let (Access::Object, Home::Object(object, version)) =
            (&self.shard.access, &self.shard.source.home)
        else {
            return None;
        };
        Some(object.read_pieces(*version, self.range().start, self.lens().collect()))
    }

    fn read(&self, started: Option<Transfer<Vec<Vec<u8>>>>) -> io::Result<Vec<Vec<u8>>> {
        let Shard { source, summary, access, .. } = &*self.shard;
        match access {
            Access::Object => started.or_else(|| self.download()).expect("it is an object").wait(),
            Access::File(file) => with_retries(|| {
                file.load_pieces(self.range().start as usize, self.lens(), self.mode)
            }),
            Access::Compressed(checkpoints) => with_retries(|| {
                let mut plain = checkpoints.open_at(source, summary.compression, self.range())?;
                let read = |((_, span), len): (&(u64, Span), usize)| {
                    let mut bytes = crate::os::zeroed(len)?;
                    plain.read_at(&mut bytes, span.start).map(|_| bytes)
                };
                self.records.iter().zip(self.lens()).map(read).collect()
            }),
        }
    }
}
