//! A table's records with their holes filled, as an [`Object`].

use std::io;
use std::sync::Arc;

use infeed_storage::{Access, IoMode, Object, Pending, Piece, Stream, room_for};

use super::{Hole, Table};
use crate::Feature;

/// Appends the bytes of a hole, waiting for them if need be. An error of the kind `InvalidData` says
/// that they are damaged.
pub type Filler = Box<dyn FnMut(Hole, &mut Vec<u8>) -> io::Result<()> + Send>;

/// Where the bytes of holes come from.
pub trait Holes: Send + Sync {
    /// What reading them costs.
    fn access(&self, mode: IoMode) -> Access;

    /// Starts to read some holes, without waiting for storage.
    fn start(self: Arc<Self>, holes: &mut dyn Iterator<Item = Hole>) -> Filler;

    /// As for [`Object::was_modified`].
    fn was_modified(&self) -> bool {
        false
    }
}

/// Whether a feature of an [outline](Spliced::outline) may have zeros in place of a value.
pub fn may_be_hole(feature: Option<Feature>) -> bool {
    feature.into_iter().flat_map(|it| it.bytes()).any(|value| value.first() == Some(&0))
}

/// Whole records, one after the other. A damaged one reads as no bytes.
pub struct Spliced {
    table: Table,
    holes: Arc<dyn Holes>,
}

impl Spliced {
    /// Fills a table's holes.
    pub fn new(table: Table, holes: Arc<dyn Holes>) -> Self {
        Self { table, holes }
    }

    /// Its templates.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Reads one record, and says why if it is damaged.
    pub fn read_record(&self, record: u64) -> io::Result<Vec<u8>> {
        self.splice(record, self.room_for(record)?, &mut self.start([record].into_iter()))
    }

    /// A record with zeros in its holes.
    pub fn outline(&self, record: u64) -> Option<Vec<u8>> {
        let mut zeros: Filler = Box::new(|hole, out| {
            out.resize(out.len() + hole.len as usize, 0);
            Ok(())
        });
        self.splice(record, self.room_for(record).ok()?, &mut zeros)
            .ok()
            .filter(|_| !self.table.is_lost(record))
    }

    fn start(&self, records: impl Iterator<Item = u64>) -> Filler {
        let mut holes = records.flat_map(|record| self.table.parts(record)).filter_map(|it| it.1);
        Arc::clone(&self.holes).start(&mut holes)
    }

    fn room_for(&self, record: u64) -> io::Result<Vec<u8>> {
        room_for(self.table.extent(record).len as usize)
    }

    fn splice(&self, record: u64, mut bytes: Vec<u8>, fill: &mut Filler) -> io::Result<Vec<u8>> {
        let len = self.table.extent(record).len;
        for (part, hole) in self.table.parts(record) {
            bytes.extend_from_slice(part);
            match hole {
                Some(hole) if hole.len <= len => fill(hole, &mut bytes)?,
                _ => break,
            }
        }
        Ok(bytes)
    }
}

impl Object for Spliced {
    fn size(&self) -> u64 {
        let last = self.table.summary().records.checked_sub(1);
        last.map_or(0, |last| self.table.extent(last).range.end)
    }

    fn access(&self, mode: IoMode) -> Access {
        Access { is_mapped: false, widest_gap: 0, ..self.holes.access(mode) }
    }

    fn read(self: Arc<Self>, pieces: Vec<Piece>) -> Pending {
        let mut fill = self.start(pieces.iter().map(|piece| piece.number));
        // One thread's heap reuses its pages, where those of many readers keep growing and shrinking.
        let rooms: Vec<_> = pieces.iter().map(|piece| self.room_for(piece.number)).collect();
        Box::new(move || {
            let splice = |(piece, room): (&Piece, io::Result<_>)| match self.splice(
                piece.number,
                room?,
                &mut fill,
            ) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => Ok(Vec::new()),
                bytes => bytes,
            };
            pieces.iter().zip(rooms).map(splice).collect()
        })
    }

    fn stream(&self, _: usize) -> io::Result<Box<dyn Stream + '_>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn was_modified(&self) -> bool {
        self.holes.was_modified()
    }
}
