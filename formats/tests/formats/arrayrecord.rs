//! ArrayRecord files that we write. The interop tests have those of the `array-record` package.

use infeed_formats::{ArrayRecordWriter, OpenOptions};
use infeed_storage::{ErrorKind, IoMode};

use crate::support::*;

fn file(records: &[Vec<u8>]) -> Vec<u8> {
    let (mut writer, mut bytes) = (ArrayRecordWriter::default(), Vec::new());
    records.iter().for_each(|record| writer.write(&mut bytes, record).unwrap());
    writer.finish(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_block_header_may_interrupt_a_chunk_anywhere() {
    let site = Site::new();
    for first in 65_200..65_440 {
        let records = payloads(0, &[first, 0, 20]);
        let bytes = file(&records);
        assert_eq!(bytes.len() % (1 << 16), 0);
        let set = site.open(&site.write(&first.to_string(), &bytes)).unwrap();
        assert_eq!(read_all(&set, IoMode::Auto), records, "{first}");
    }
}

#[test]
fn a_file_that_is_cut_anywhere_before_its_footer_is_refused() {
    let (site, records) = (Site::new(), payloads(0, &[10; 3]));
    let bytes = file(&records);
    for len in 64..64 + 3 * 53 + 40 {
        let path = site.write(&len.to_string(), &bytes[..len]);
        assert_fails(site.open(&path), ErrorKind::Invalid, &["truncated"]);
    }
}

#[test]
fn a_record_beyond_the_limit_is_refused_on_opening() {
    let site = Site::new();
    let path = site.write("a", &file(&payloads(0, &[10, 500])));
    let options = OpenOptions { max_record_bytes: 499, ..site.options() };
    assert_fails(open(&path, &options), ErrorKind::Limit, &["record 1", "500 bytes"]);
}
