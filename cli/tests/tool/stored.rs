//! A dataset that version 0.1 converted: its manifest, index and seek points still serve.

use std::path::Path;

use infeed::{Image, Pipeline, ops};
use serde_json::json;

use crate::support::{Sandbox, picture};

const DATASET: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tool/fixtures/dataset-v1");

fn with_dataset() -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, bytes) in sandbox.tree(DATASET) {
        sandbox.write(Path::new("old").join(name).to_str().unwrap(), bytes);
    }
    sandbox
}

#[test]
fn a_version_1_manifest_checks_its_shards_and_lends_its_classes() {
    let sandbox = with_dataset();
    assert_eq!(sandbox.report("verify old")["images"], 2);
    sandbox.write("photos/dog/a.jpg", picture(0).0);
    assert_eq!(
        sandbox.report("convert photos new --classes old")["classes"],
        json!(["cat", "dog"])
    );
    assert_eq!(sandbox.records("new")["dog/a.jpg"]["label"], 1);
}

#[test]
fn a_version_1_index_and_its_seek_points_are_used_and_not_made_again() {
    let sandbox = with_dataset();
    let feature = json!({"name": "image", "jpegs": 2, "seekable": 2, "created": 0});
    assert_eq!(sandbox.report("index old")["features"], json!([feature]));
    assert!(!sandbox.path(".cache").exists());

    let batch = |folder| {
        let builder = Pipeline::builder(infeed::tfrecord([sandbox.path(folder)]));
        let builder = builder.field("image", Image::new("image").op(ops::CenterCrop::new(20)));
        let mut loader = builder.batch_size(2).build().unwrap().load().unwrap();
        (loader.next().unwrap().unwrap().into_arrays(), loader.stats().seek_hits)
    };
    sandbox.report("convert old plain --no-shuffle --no-seek-points");
    let (from_the_start, _) = batch("plain");
    assert_eq!(batch("old"), (from_the_start, 2));
}
