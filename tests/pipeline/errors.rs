//! Bad input names the place, the cause and the way out.

use infeed::{ErrorKind, ExampleBuilder, Int, OnError, RecordWriter};

use crate::support::*;

#[test]
fn a_pattern_that_matches_nothing() {
    let shards = Shards::numbered(&[1]);
    let dataset = infeed::tfrecord([shards.folder().join("train-*.tfrec")]);
    assert_refused(run(labels(dataset, 1)), ErrorKind::Spec, &["train-*.tfrec", "match"]);
}

#[test]
fn a_file_that_is_no_tfrecord() {
    let shards = Shards::numbered(&[1, 1]);
    shards.damage(1, |bytes| *bytes = b"id,label\n1,daisy\n2,rose\n".to_vec());
    for on_error in [OnError::Fail, OnError::Mask] {
        let batches = run(labels(shards.dataset(), 1).on_error(on_error));
        assert_refused(batches, ErrorKind::Data, &["shard-1.tfrec", "not a TFRecord"]);
    }
}

#[test]
fn a_truncated_shard() {
    let shards = Shards::numbered(&[3]);
    shards.damage(0, |bytes| bytes.truncate(bytes.len() - 9));
    assert_refused(
        run(labels(shards.dataset(), 1)),
        ErrorKind::Data,
        &["shard-0.tfrec, record 2", "on_error"],
    );
}

#[test]
fn a_bad_checksum() {
    let shards = Shards::numbered(&[3]);
    shards.damage(0, |bytes| *bytes.iter_mut().rev().nth(6).unwrap() ^= 4);
    assert_refused(
        run(labels(shards.dataset(), 1)),
        ErrorKind::Data,
        &["shard-0.tfrec, record 2 (byte ", "CRC"],
    );
}

#[test]
fn a_missing_feature_lists_those_present() {
    let shards = Shards::numbered(&[3]);
    let batches = run(labels(shards.dataset(), 1).field("class", Int::new("class")));
    assert_refused(
        batches,
        ErrorKind::Data,
        &["shard-0.tfrec, record 0", "\"class\"", "\"id\", \"label\""],
    );
}

#[test]
fn a_payload_that_is_no_example() {
    let shards = Shards::numbered(&[0]);
    let mut writer = RecordWriter::create(shards.path(0)).unwrap();
    writer.write(b"\xff plain text").unwrap();
    writer.finish().unwrap();
    assert_refused(run(labels(shards.dataset(), 1)), ErrorKind::Data, &["record 0", "Example"]);
}

#[test]
fn a_broken_image() {
    let jpeg = encode(textured(64, 64, 0), image::ImageFormat::Jpeg);
    let shards =
        Shards::of(&[photo_record(0), numbered(1).bytes("image", [&jpeg[..jpeg.len() / 2]])]);
    let batches = run(training(shards.dataset(), 2));
    assert_refused(
        batches,
        ErrorKind::Data,
        &["shard-0.tfrec, record 1", "field \"image\"", "JPEG"],
    );
}

#[test]
fn a_dataset_smaller_than_one_dropped_batch() {
    let shards = Shards::numbered(&[3]);
    let batches = run(labels(infeed::tfrecord([shards.path(0)]), 8).shuffle(true));
    assert_refused(
        batches,
        ErrorKind::Spec,
        &["shard-0.tfrec", "3 records", "batch of 8", "remainder=\"pad\""],
    );
}

#[test]
fn another_type_in_a_later_shard_is_found_before_step_0() {
    let record =
        |n| if n < 100 { numbered(n) } else { ExampleBuilder::new().floats("label", [0.5]) };
    let shards = Shards::new(&[50, 50, 50], record);
    for on_error in [OnError::Fail, OnError::Mask] {
        let loader = labels(shards.dataset(), 2).on_error(on_error).build().unwrap().load();
        assert_refused(
            loader,
            ErrorKind::Data,
            &["shard-2.tfrec, record 0", "use Float(\"label\")"],
        );
    }
}

#[test]
fn sizes_beyond_a_limit_name_it() {
    let shards = Shards::photos(&[2]);
    let builder = || training(shards.dataset(), 2);
    assert_refused(
        run(builder().max_record_bytes(100)),
        ErrorKind::Data,
        &["record", "max_record_bytes"],
    );
    assert_refused(
        run(builder().max_image_pixels(100)),
        ErrorKind::Data,
        &["record", "max_image_pixels"],
    );
}
