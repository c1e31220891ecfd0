//! A table of rows beside its file, followed by the XXH3 of the columns that it keeps copies of.
//!
//! Without that, a label that was mended in the file would go on being read from the table.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use infeed_storage::{Piece, Result, StoredFile};
use xxhash_rust::xxh3::Xxh3Default;

use super::rows::Header;
use crate::spliced::Table;
use crate::{OpenOptions, indexed};

const SUFFIX: &str = ".rows";
const LONGEST_PIECE: u64 = 1 << 20;
const PIECES_AT_ONCE: usize = 32;

pub fn write(file: &StoredFile, table: &Table, header: &Header) -> Result<PathBuf> {
    let digest = digest_of_kept(file, header).map_err(|error| file.unreadable(error))?;
    file.export(SUFFIX, |out| [table.bytes(), &digest].iter().try_for_each(|it| out.write_all(it)))
}

/// `None` unless there is one that fits the file and how it is to be read.
pub fn read(file: &StoredFile, options: &OpenOptions) -> Option<Table> {
    let mut bytes = match file.request_beside(SUFFIX, None) {
        Some(download) => download().ok()?,
        None => fs::read(file.beside(SUFFIX)).ok()?,
    };
    let digest = bytes.split_off(bytes.len().checked_sub(8)?);
    let (table, header) = Table::parse::<Header>(bytes)?;
    let fits = (options.inflate_in_place || header.longest_page == 0)
        && indexed::probe(file) == Ok(header.probe)
        && header.kept.iter().all(|range| range.end <= file.size())
        && digest_of_kept(file, &header).ok()? == *digest;
    fits.then_some(table)
}

fn digest_of_kept(file: &StoredFile, header: &Header) -> io::Result<[u8; 8]> {
    let ranges = header.kept.iter().flat_map(|range| {
        let starts = range.clone().step_by(LONGEST_PIECE as usize);
        starts.map(|start| start..range.end.min(start + LONGEST_PIECE))
    });
    let request = |range| Arc::clone(file.object()).read(vec![Piece { number: 0, range }]);
    let (mut requests, mut digest) = (ranges.map(request).peekable(), Xxh3Default::new());
    while requests.peek().is_some() {
        for pending in requests.by_ref().take(PIECES_AT_ONCE).collect::<Vec<_>>() {
            digest.update(&pending()?[0]);
        }
    }
    Ok(digest.digest().to_le_bytes())
}
