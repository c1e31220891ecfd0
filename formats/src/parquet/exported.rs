//! A table of rows beside its file, followed by the XXH3 of the columns that it keeps copies of.
//!
//! Without that, a label that was mended in the file would go on being read from the table.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, iter};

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
    let mut pieces =
        iter::zip(0.., ranges).map(|(number, range)| Piece { number, range }).peekable();
    let mut digest = Xxh3Default::new();
    while pieces.peek().is_some() {
        let some = pieces.by_ref().take(PIECES_AT_ONCE).collect();
        Arc::clone(file.object()).read(some)()?.iter().for_each(|bytes| digest.update(bytes));
    }
    Ok(digest.digest().to_le_bytes())
}
