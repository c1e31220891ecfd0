use std::fs;
use std::path::Path;

use infeed::{ExampleBuilder, Pipeline};
use serde_json::{Value, json};

use crate::support::{Sandbox, picture, write_shard};

/// Runs the suggested pipeline to its end, and gives the shapes of its fields.
fn run_suggestion(report: &Value) -> Value {
    let pipeline = Pipeline::from_toml(report["spec"].as_str().unwrap()).unwrap();
    let batch = pipeline.load().unwrap().map(Result::unwrap).last().unwrap();
    let shapes =
        ["image", "boxes", "label"].map(|name| Some(batch.array(name)?.shape()[1..].to_vec()));
    json!(shapes)
}

#[test]
fn features_labels_and_differences_are_described() {
    let sandbox = Sandbox::new();
    let example = |i: usize| {
        let (jpeg, png) = picture(i);
        let example =
            ExampleBuilder::new().ints("target", [i64::from(i == 0)]).ints("list", 0..i as i64);
        match i {
            ..4 => example.bytes("image", [jpeg]).ints("age", [30]).bytes("site", ["head\tneck"]),
            _ => example.bytes("image", [png]).floats("age", [0.5]),
        }
    };
    write_shard(&sandbox.path("data/a.tfrec"), (0..4).map(example));
    write_shard(&sandbox.path("data/b.tfrec"), (4..10).map(example));
    let report = sandbox.report(&format!("inspect {}", sandbox.path("data").display()));
    assert_eq!((&report["records"], &report["payloads"]), (&json!(10), &json!({"Example": 10})));
    let [age, image, list, ..] = &report["features"].as_array().unwrap()[..] else { panic!() };
    assert_eq!(
        (&age["types"], &age["range"]),
        (&json!({"float": 6, "int": 4}), &json!([0.5, 30.0]))
    );
    let images = json!({"formats": {"JPEG": 4, "PNG": 6}, "height": [96, 96], "width": [128, 128], "channels": [3, 3]});
    assert_eq!((&image["images"], &list["length"]), (&images, &json!([0, 9])));
    assert_eq!(run_suggestion(&report), json!([[128, 128, 3], null, []]));

    let (_, text, _) = sandbox.run("inspect data");
    for line in [
        "10 records in 2 shards",
        "  0  9  90.0%\n  1  1  10.0%",
        "feature \"age\": int in data/a.tfrec; float in data/b.tfrec",
        "feature \"image\": JPEG in data/a.tfrec; PNG in data/b.tfrec",
        "feature \"site\": bytes in data/a.tfrec; absent in data/b.tfrec",
        "\"label\": infeed.Int(\"target\"),",
    ] {
        assert!(text.contains(line), "{line} is not in {text}");
    }
}

#[test]
fn raw_pixels_without_a_shape_get_a_guess() {
    let sandbox = Sandbox::new();
    let cells =
        (0..3).map(|i| ExampleBuilder::new().bytes("image", [[i; 32 * 32 * 6]]).ints("sirna", [1]));
    write_shard(&sandbox.path("cells"), cells);
    let report = sandbox.report(&format!("inspect {}", sandbox.path("cells").display()));
    assert!(report["notes"][0].as_str().unwrap().contains("a guess"));
    assert_eq!(run_suggestion(&report), json!([[32, 32, 6], null, []]));
}

#[test]
#[ignore = "needs ../shared/data"]
fn real_datasets_are_counted_as_tensorflow_does_and_their_pipelines_run() {
    let sandbox = Sandbox::new();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/tfrecords");
    let inspect = |name: &str| sandbox.report(&format!("inspect {}", root.join(name).display()));
    let expected: Value =
        serde_json::from_slice(&fs::read(root.join("expected.json")).unwrap()).unwrap();
    for (name, expected) in expected.as_object().unwrap() {
        let report = inspect(name);
        assert_eq!(report["records"], expected["records"], "{name}");
        assert_eq!(report["shards"][0]["compression"], expected["compression"], "{name}");
        assert_eq!(report["spec"].is_null(), name.contains("fastq"), "{name}");
        if !report["spec"].is_null() {
            run_suggestion(&report);
        }
    }
    for (name, shapes) in [
        ("imagenet-style-a", json!([[224, 224, 3], null, []])),
        ("raw-bytes-dareblopy", json!([[32, 32, 3], null, null])),
        ("tfds-rlds-bridge", json!([[64, 64, 3], null, null])),
        ("datumaro-detection/train.tfrecord", json!([[16, 16, 3], [3, 4], [3]])),
    ] {
        assert_eq!(run_suggestion(&inspect(name)), shapes, "{name}");
    }
    assert_eq!(inspect("gzip-tfx-sequence")["payloads"], json!({"SequenceExample": 10_500}));
    assert_eq!(inspect("tfds-rlds-bridge")["splits"][1]["missing_shards"], 1);
}
