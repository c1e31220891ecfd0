//! How a format marks its records out, and checks them.

use std::borrow::Cow;
use std::io;

use infeed_storage::Stream;

use crate::span::{Flaw, Span};
use crate::{Format, arrayrecord, tfrecord, webdataset};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Tfrecord,
    /// An ArrayRecord file with one record in each chunk.
    Chunks,
    /// Any other, through a copy of its records as a TFRecord file.
    Regrouped,
    Tar,
}

impl Framing {
    pub const ALL: [Self; 4] = [Self::Tfrecord, Self::Chunks, Self::Regrouped, Self::Tar];

    pub fn format(self) -> Format {
        match self {
            Self::Tfrecord => Format::Tfrecord,
            Self::Chunks | Self::Regrouped => Format::Arrayrecord,
            Self::Tar => Format::Webdataset,
        }
    }

    /// What an index of it starts with.
    pub fn magic(self) -> [u8; 8] {
        *match self {
            Self::Tfrecord => b"infdidx1",
            Self::Chunks => b"infdarx1",
            Self::Regrouped => b"infdarg1",
            Self::Tar => b"infdtar1",
        }
    }

    /// Whether its records are TFRecords, which leave no gaps and whose spans give their lengths.
    pub const fn is_dense(self) -> bool {
        matches!(self, Self::Tfrecord | Self::Regrouped)
    }

    /// Calls `visit` with each span in order. Returns false if the stream has another framing.
    pub fn scan(self, stream: &mut dyn Stream, visit: impl FnMut(Span)) -> io::Result<bool> {
        match self {
            Self::Tfrecord | Self::Regrouped => tfrecord::scan(stream, visit),
            Self::Chunks => arrayrecord::scan(stream, visit),
            Self::Tar => webdataset::scan(stream, visit).map(|()| true),
        }
    }

    /// The payload in a record's bytes, if they are what the span says.
    #[inline]
    pub fn payload(self, span: Span, bytes: &[u8]) -> Result<Cow<'_, [u8]>, Flaw> {
        match self {
            Self::Tfrecord => tfrecord::frame::payload(span, bytes).map(Cow::Borrowed),
            Self::Regrouped => match tfrecord::frame::payload(span, bytes) {
                Err(Flaw::Damaged(_)) => Err(arrayrecord::damaged_chunk()),
                payload => payload.map(Cow::Borrowed),
            },
            Self::Chunks => arrayrecord::payload(span, bytes),
            Self::Tar => webdataset::payload(span, bytes).map(Cow::Owned),
        }
    }
}
