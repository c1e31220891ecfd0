use infeed_storage::{ErrorKind, IoMode};
use proptest::prelude::*;

use crate::support::*;

#[test]
fn any_one_flipped_bit_loses_exactly_its_own_record() {
    let site = Site::new();
    // A payload that is itself a shard must not be mistaken for records.
    let nested = shard(&payloads(1, &[1, 2]));
    for records in [vec![noise(0, 3)], vec![nested.clone(), vec![], noise(0, 9), nested]] {
        let clean = shard(&records);
        let owners = records.iter().enumerate().flat_map(|(i, record)| vec![i; record.len() + 16]);
        for (byte, owner) in owners.enumerate() {
            let mut expected: Vec<_> = records.iter().cloned().map(Some).collect();
            expected[owner] = None;
            for bit in 0..8 {
                let mut bytes = clean.clone();
                bytes[byte] ^= 1 << bit;
                let set = site.open_tolerantly(&site.write(&format!("{byte}.{bit}"), &bytes));
                assert_eq!(read_masked(&set.unwrap()), expected, "byte {byte}, bit {bit}");
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn an_overwritten_stretch_loses_only_the_records_that_it_touches(
        len in prop_oneof![20..100_usize, 90_000..100_000_usize],
        start in 0.0..2.0_f64,
        extent in 0.0..2.0,
        zeros: bool,
    ) {
        let site = Site::new();
        let records = payloads(0, &[len; 6]);
        let mut bytes = shard(&records);
        let offset = |records: f64| (records * (len + 16) as f64) as usize;
        let stretch = offset(start.floor())..offset(start + extent) + 1;
        let junk = if zeros { vec![0; stretch.len()] } else { noise(99, stretch.len()) };
        bytes[stretch.clone()].copy_from_slice(&junk);

        let read = read_masked(&site.open_tolerantly(&site.write("a", &bytes)).unwrap());
        let (before, after) = (&records[..start as usize], &records[stretch.end.div_ceil(len + 16)..]);
        let some = |records: &[Vec<u8>]| records.iter().cloned().map(Some).collect::<Vec<_>>();
        prop_assert_eq!(read, [some(before), vec![None], some(after)].concat());
    }
}

#[test]
fn a_damaged_length_fails_on_opening_unless_it_is_tolerated() {
    let site = Site::new();
    let path = site.write("a.tfrec", &shard(&payloads(0, &[1000, 2000, 30])));
    flip_bit(&path, 1016 + 5);
    let place = "a.tfrec, record 1 (byte 1,016)";
    let refusal = [place, "length field", "on_error=\"mask\""];
    assert_fails(site.open(&path), ErrorKind::Invalid, &refusal);

    let set = site.open_tolerantly(&path).unwrap();
    assert_eq!((set.len(), set.shards()[0].lost_bytes(), set.record_len(1)), (3, 2016, 0));
    assert_fails(read(&set, 1, IoMode::Auto), ErrorKind::Damaged, &[place, "2,016 bytes are lost"]);
    assert_fails(site.open(&path), ErrorKind::Invalid, &refusal);
}

#[test]
fn a_damaged_payload_is_found_when_it_is_read() {
    let site = Site::new();
    let path = site.write("a.tfrec", &shard(&payloads(0, &[10, 10])));
    flip_bit(&path, 40);
    let set = site.open(&path).unwrap();
    for mode in MODES {
        assert!(read(&set, 0, mode).is_ok());
        assert_fails(read(&set, 1, mode), ErrorKind::Damaged, &["record 1 (byte 26)", "bad CRC"]);
    }
}

#[test]
fn a_shard_cut_anywhere_keeps_its_whole_records() {
    let site = Site::new();
    let records = payloads(0, &[20, 20]);
    let bytes = shard(&records);
    for len in 37..bytes.len() {
        let path = site.write(&format!("{len}"), &bytes[..len]);
        assert_fails(site.open(&path), ErrorKind::Invalid, &["record 1 (byte 36)", "truncated"]);
        let set = site.open_tolerantly(&path).unwrap();
        assert_eq!(read_masked(&set), [Some(records[0].clone()), None]);
        assert_eq!(set.shards()[0].lost_bytes(), len as u64 - 36);
    }
    let first_cut = site.write("first", &bytes[..20]);
    assert_fails(site.open(&first_cut), ErrorKind::Invalid, &["record 0", "truncated"]);
}

#[test]
fn records_appended_after_a_truncated_one_are_found() {
    let site = Site::new();
    let later = payloads(1, &[5, 6]);
    let bytes = [&shard(&payloads(0, &[5000]))[..100], &shard(&later)].concat();
    let set = site.open_tolerantly(&site.write("a", &bytes)).unwrap();
    assert_eq!(read_masked(&set), [None, Some(later[0].clone()), Some(later[1].clone())]);
}

#[test]
fn a_file_that_is_no_tfrecord_fails_even_when_damage_is_tolerated() {
    let site = Site::new();
    let records = shard(&payloads(0, &[50, 50]));
    let files: [(&[u8], _); 9] = [
        (&[b"\xff\xd8\xff\xe0", &noise(0, 900)[..]].concat(), "a JPEG image"),
        (&[b"PK\x03\x04", &records[..]].concat(), "a zip archive"),
        (&gzip(b"PK\x03\x04 and more"), "gzip data holding a zip archive"),
        (b"id,label\n1,cat\n", "text"),
        (b"x^2 starts like zlib data\n", "text"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (&noise(1, 600_000), "no record starts"),
        (&[0; 5000], "no record starts"),
        (&[1, 2, 3], "no record starts"),
    ];
    for (i, (bytes, looks)) in files.into_iter().enumerate() {
        let path = site.write(&format!("{i}.tfrec"), bytes);
        let phrases = [".tfrec: not a TFRecord file", looks];
        assert_fails(site.open(&path), ErrorKind::Invalid, &phrases);
        assert_fails(site.open_tolerantly(&path), ErrorKind::Invalid, &phrases);
    }
}
