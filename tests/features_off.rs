//! What a program that was built with `--no-default-features` does. `make test-slow` runs it so.
#![cfg(not(any(feature = "buckets", feature = "parquet")))]

use std::fs;

use infeed::{Dataset, ExampleBuilder, FolderLayout, Int, Join, Pipeline, RecordWriter};
use tempfile::TempDir;

const PARQUET: &str = "tests/fixtures/parquet-v1/a.parquet";

fn shard_of_labels() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = RecordWriter::create(folder.path().join("a.tfrec")).unwrap();
    for label in 0..4 {
        writer.write(&ExampleBuilder::new().ints("label", [label]).encode()).unwrap();
    }
    writer.finish().unwrap();
    folder
}

/// Through TOML, since a spec must parse whatever it needs.
fn pipeline(dataset: Dataset) -> Pipeline {
    let builder = Pipeline::builder(dataset).field("label", Int::new("label")).batch_size(4);
    Pipeline::from_toml(&builder.build().unwrap().to_toml().unwrap()).unwrap()
}

#[track_caller]
fn assert_needs(feature: &str, place: &str, dataset: Dataset) {
    let message = pipeline(dataset).load().unwrap_err().to_string();
    let cause =
        format!("cargo feature `{feature}`, which this program was built without; turn it on");
    assert!(message.contains(place) && message.contains(&cause), "{message}");
}

#[test]
fn local_shards_are_read() {
    let shards = shard_of_labels();
    let batch =
        pipeline(infeed::tfrecord([shards.path()])).load().unwrap().next().unwrap().unwrap();
    assert_eq!(batch.array("label").unwrap().as_slice::<i64>().unwrap(), [0, 1, 2, 3]);
}

#[test]
fn a_url_names_the_feature_that_it_needs() {
    for url in ["gs://bucket/a-*.tfrec", "s3://bucket/shards/", "http://127.0.0.1:9/a-{0..1}.tar"] {
        let origin = &url[..10];
        assert_needs("buckets", origin, infeed::tfrecord([url]));
        assert_needs("buckets", origin, infeed::webdataset([url]));
        assert_needs("buckets", origin, infeed::folder([url]));
    }
    let (shards, table) = (shard_of_labels(), "s3://bucket/folds.csv");
    let joined = infeed::tfrecord([shards.path()]).join(Join::new(table, "label"));
    assert_needs("buckets", table, joined);
}

#[test]
fn a_parquet_file_names_the_feature_that_it_needs() {
    assert_needs("parquet", PARQUET, infeed::parquet([PARQUET]));

    let folder = shard_of_labels();
    let joined = infeed::tfrecord([folder.path()]).join(Join::new(PARQUET, "label"));
    assert_needs("parquet", PARQUET, joined);

    let photos = tempfile::tempdir().unwrap();
    fs::write(photos.path().join("a.jpg"), "not opened before its labels are").unwrap();
    let labelled = infeed::folder([photos.path()]).layout(FolderLayout::new().labels(PARQUET));
    assert_needs("parquet", PARQUET, labelled);
}
