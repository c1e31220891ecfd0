//! Masking and substitution, and storage that changes under a loader.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use infeed::{Bytes, ErrorKind, IoMode, LoadOptions, OnError, Remainder};

use crate::support::*;

fn with_broken_images(records: usize, is_broken: impl Fn(usize) -> bool) -> Shards {
    Shards::new(&[records], |n| match is_broken(n) {
        true => numbered(n).bytes("image", ["not an image"]),
        false => png_record(coordinates(8, 8))
            .ints("label", [n as i64])
            .bytes("id", [format!("record {n}")]),
    })
}

#[test]
fn failing_delivers_the_earlier_batches_and_then_nothing() {
    let shards = with_broken_images(12, |n| n == 6 || n == 7);
    let pipeline = training(shards.dataset(), 4).shuffle(false).build().unwrap();
    let mut loader = pipeline.load_with(quietly().threads(4)).unwrap();
    assert!(loader.next().unwrap().is_ok());
    assert_refused(loader.next().unwrap(), ErrorKind::Data, &["record 6"]);
    assert!(loader.next().is_none());
    assert_eq!(loader.state().step(), 1);
}

#[test]
fn a_masked_slot_is_zero_reported_and_warned_of_once() {
    let shards = with_broken_images(4, |n| n == 2);
    let builder =
        training(shards.dataset(), 4).field("id", Bytes::new("id")).shuffle(false).epochs(3);
    let warnings = Arc::new(AtomicUsize::new(0));
    let heard = Arc::clone(&warnings);
    let options = LoadOptions::new().on_warning(move |_| _ = heard.fetch_add(1, Ordering::Relaxed));
    let mut loader = builder.on_error(OnError::Mask).build().unwrap().load_with(options).unwrap();
    for batch in loader.by_ref().map(Result::unwrap) {
        assert_eq!(batch.valid(), [true, true, false, true]);
        assert_eq!(values::<i64>(&batch, "label"), [0, 1, 0, 3]);
        assert_eq!(batch.bytes("id").unwrap()[2..], [&b""[..], b"record 3"]);
        assert!(
            values::<u8>(&batch, "image")
                .chunks(24 * 24 * 3)
                .nth(2)
                .unwrap()
                .iter()
                .all(|&v| v == 0)
        );
    }
    let report = loader.bad_records();
    assert_eq!((report.len(), report[0].record, &report[0].path), (1, 2, &shards.path(0)));
    assert!(report[0].cause.contains("\"image\""));
    assert_eq!(warnings.load(Ordering::Relaxed), 1);
}

#[test]
fn substitutes_shift_nothing_and_are_the_same_however_the_pipeline_runs() {
    let (clean, broken) =
        (with_broken_images(24, |_| false), with_broken_images(24, |n| n % 3 == 0));
    let builder =
        training(broken.dataset(), 8).on_error(OnError::Substitute).max_bad_records(99).epochs(2);
    let pipeline = builder.clone().build().unwrap();
    let batches = load_on_hosts(&pipeline, 1, &quietly().threads(1));
    assert_eq!(load_on_hosts(&pipeline, 4, &quietly().threads(3)), batches);
    let intended = valid_ids(&run(builder.dataset(clean.dataset())).unwrap());
    for (id, intended) in batches.iter().flat_map(|batch| &batch.ids).zip(intended) {
        assert!(id % 3 != 0 && (*id == intended || intended % 3 == 0));
    }
    assert!(batches.iter().all(|batch| batch.valid == [true; 8]));
}

#[test]
fn too_many_bad_records_end_the_run_unless_allowed() {
    let builder =
        |shards: &Shards| training(shards.dataset(), 10).on_error(OnError::Mask).epochs(3);
    let (ten, eleven) =
        (with_broken_images(100, |n| n >= 90), with_broken_images(100, |n| n >= 89));
    assert!(run(builder(&ten)).is_ok());
    assert_refused(
        run(builder(&eleven)),
        ErrorKind::Data,
        &["11 records were bad", "max_bad_fraction"],
    );
    assert!(run(builder(&eleven).max_bad_fraction(0.2)).is_ok());
    assert!(run(builder(&eleven).max_bad_records(11)).is_ok());
    let all = with_broken_images(10, |_| true);
    let oversampled = builder(&all).dataset(all.dataset().samples_per_epoch(5000));
    assert_refused(run(oversampled), ErrorKind::Data, &["giving up"]);
    assert_refused(
        run(builder(&all).on_error(OnError::Substitute).max_bad_records(99)),
        ErrorKind::Data,
        &["substitutes"],
    );
}

#[test]
fn one_flipped_bit_anywhere_loses_at_most_one_record() {
    let shards = Shards::numbered(&[4]);
    let pipeline = labels(shards.dataset(), 4)
        .on_error(OnError::Mask)
        .remainder(Remainder::Pad)
        .build()
        .unwrap();
    let intact = std::fs::read(shards.path(0)).unwrap();
    for bit in 0..intact.len() * 8 {
        shards.damage(0, |bytes| {
            bytes.clone_from(&intact);
            bytes[bit / 8] ^= 1 << (bit % 8);
        });
        let batches = load(&pipeline, quietly().threads(1));
        let ids = valid_ids(&batches);
        assert_eq!((batches.len(), ids.len()), (1, 3), "bit {bit}");
        assert!(
            ids.iter().all(|&id| values::<i64>(&batches[0], "label")[id as usize] == id),
            "bit {bit}"
        );
    }
}

#[test]
fn a_shard_that_changes_while_in_use_is_an_error_even_when_masking() {
    let shrink = |shards: &Shards| {
        std::fs::OpenOptions::new().write(true).open(shards.path(0)).unwrap().set_len(100).unwrap();
    };
    let vanish = |shards: &Shards| std::fs::remove_file(shards.path(0)).unwrap();
    let replace = |shards: &Shards| shards.damage(0, |bytes| bytes.extend_from_within(..));
    for io in [IoMode::Mmap, IoMode::Read] {
        for change in [shrink, vanish, replace] {
            let shards = Shards::numbered(&[2000]);
            let pipeline = labels(shards.dataset(), 10).on_error(OnError::Mask).build().unwrap();
            let mut loader = pipeline.load_with(quietly().io(io).prefetch(1)).unwrap();
            // With its only batch ready the loader is idle, so the change races with nothing.
            assert!(loader.wait(std::time::Duration::MAX));
            change(&shards);
            assert_refused(
                loader.collect::<Result<Vec<_>, _>>(),
                ErrorKind::Io,
                &["shard-0.tfrec"],
            );
        }
    }
}
