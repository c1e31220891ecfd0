//! An ArrayRecord file whose hashes hold, around data and counts that may be anything.
//!
//! The input is chunks, with `CHNK` between them. Each is its kind, its number of records, two bytes
//! of decoded length, and its data.
#![no_main]

use highway::{HighwayHash, HighwayHasher, Key};
use infeed_formats::ArrayRecordWriter;
use infeed_fuzz::files::read_whatever_opens;

fn hash(bytes: &[u8]) -> u64 {
    let [first, second] = [*b"Riegeli/", *b"records\n"].map(u64::from_le_bytes);
    HighwayHasher::new(Key([first, second, first, second])).hash64(bytes)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut file = Vec::new();
    ArrayRecordWriter::default().finish(&mut file).unwrap();
    file.truncate(64);
    let mut rest = input;
    while let Some((&[kind, records, low, high], after)) = rest.split_first_chunk() {
        let len = after.windows(4).position(|it| it == b"CHNK").unwrap_or(after.len());
        let (kind_and_records, decoded) = ([kind, records], [low, high]);
        let [kind_and_records, decoded] = [kind_and_records, decoded].map(u16::from_le_bytes);
        let words = [len as u64, hash(&after[..len]), kind_and_records.into(), decoded.into()];
        let header = words.map(u64::to_le_bytes);
        file.extend(hash(header.as_flattened()).to_le_bytes());
        file.extend(header.as_flattened().iter().chain(&after[..len]));
        rest = after.get(len + 4..).unwrap_or_default();
    }
    read_whatever_opens(&file);
});
