use std::fs;
use std::process::Command;

use infeed::{ExampleBuilder, Image, Pipeline, ops};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{outcome, picture, write_shard};

/// Two shards of 35 records in `data`. `left` is always a JPEG, and `right` is a PNG in five.
fn dataset() -> TempDir {
    let folder = TempDir::new().unwrap();
    for shard in 0..2 {
        let examples = (shard * 35..shard * 35 + 35).map(|i| {
            let (jpeg, png) = picture(i);
            let example = ExampleBuilder::new().bytes("left", [&jpeg]).bytes("id", [i.to_string()]);
            example.bytes("right", [if i < 5 { png } else { jpeg }])
        });
        write_shard(&folder.path().join(format!("data/{shard}.tfrec")), examples);
    }
    folder
}

/// Runs `infeed index` in `folder`, and gives its exit status, output and errors.
fn index(folder: &TempDir, cache: &str, args: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_infeed"));
    command.current_dir(folder).env("INFEED_CACHE", cache).arg("index").args(args);
    outcome(command)
}

fn report(folder: &TempDir, cache: &str, args: &[&str]) -> Value {
    let (status, output, errors) = index(folder, cache, &[args, &["--json"]].concat());
    assert_eq!((status, errors.as_str()), (0, ""));
    serde_json::from_str(&output).unwrap()
}

#[test]
fn every_feature_with_jpegs_gets_seek_points_once() {
    let folder = dataset();
    let first = report(&folder, "cache", &["data", "data/0.tfrec", "--threads", "3"]);
    let expected = json!({
        "shards": 2,
        "records": 70,
        "cache": folder.path().canonicalize().unwrap().join("cache"),
        "features": [
            {"name": "left", "jpegs": 70, "seekable": 70, "created": 70},
            {"name": "right", "jpegs": 65, "seekable": 65, "created": 65},
        ],
        "measured": null,
        "exported": [],
        "bad_records": 0,
        "problems": [],
    });
    assert_eq!(first, expected);
    assert!(!folder.path().join("data/.infeed").exists());

    let (status, text, _) = index(&folder, "cache", &["data/*.tfrec", "--feature", "right"]);
    let start = "Indexed 70 records in 2 shards.\n\
                 Feature \"right\": seek points for 65 of 65 JPEGs (0 new).\nCache: ";
    assert!(status == 0 && text.starts_with(start), "{text}");
}

#[test]
fn a_pipeline_on_another_host_uses_what_is_beside_the_shards() {
    let folder = dataset();
    let exported = &report(&folder, "cache", &["data", "--beside"])["exported"];
    assert_eq!(exported.as_array().unwrap().len(), 6);
    fs::rename(folder.path().join("data"), folder.path().join("moved")).unwrap();
    assert_eq!(report(&folder, "other", &["moved"])["features"][0]["created"], 0);
    assert!(!folder.path().join("other").exists());

    let pipeline = Pipeline::builder(infeed::tfrecord([folder.path().join("moved")]))
        .field("image", Image::new("left").op(ops::RandomResizedCrop::new(32)))
        .batch_size(10)
        .build()
        .unwrap();
    let mut loader = pipeline.load().unwrap();
    assert_eq!(loader.by_ref().map(Result::unwrap).count(), 7);
    assert_eq!((loader.stats().seek_hits, loader.stats().seek_misses), (70, 0));
}

#[test]
fn bad_records_are_listed_and_the_rest_is_indexed() {
    let folder = TempDir::new().unwrap();
    let jpeg = picture(0).0;
    let images = [&jpeg[..], &jpeg[..jpeg.len() / 2], &jpeg, &jpeg];
    let path = folder.path().join("a.tfrec");
    write_shard(&path, images.map(|image| ExampleBuilder::new().bytes("image", [image])));
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() - 9]).unwrap();

    let (status, output, errors) = index(&folder, "cache", &["a.tfrec", "--json"]);
    let report: Value = serde_json::from_str(&output).unwrap();
    assert_eq!((status, &report["bad_records"]), (1, &json!(2)));
    assert_eq!(report["features"][0]["seekable"], 2);
    let errors: Vec<_> = errors.lines().collect();
    assert!(errors[0].contains("a.tfrec, record 1 ") && errors[0].contains("feature \"image\""));
    assert!(errors[1].contains("a.tfrec, record 3 ") && errors[1].contains("truncated"));
    assert!(errors[2].contains("2 bad records"));
}

#[test]
fn shards_without_jpegs_get_indexes_alone() {
    let folder = TempDir::new().unwrap();
    write_shard(&folder.path().join("empty"), []);
    write_shard(&folder.path().join("ints"), (0..3).map(|i| ExampleBuilder::new().ints("i", [i])));
    let report = report(&folder, "cache", &["empty", "ints", "--beside"]);
    assert_eq!((&report["records"], &report["features"]), (&json!(3), &json!([])));
    assert_eq!(report["exported"].as_array().unwrap().len(), 2);

    let bytes = fs::read(folder.path().join("ints")).unwrap();
    fs::write(folder.path().join("ints"), &bytes[..bytes.len() - 1]).unwrap();
    let (status, _, errors) = index(&folder, "cache", &["ints"]);
    assert!(status == 1 && errors.contains("record 2") && errors.contains("truncated"), "{errors}");
}

#[test]
fn mistakes_are_named() {
    let folder = dataset();
    fs::write(folder.path().join("note"), "some text").unwrap();
    let cases: [(_, &[_], _, _); 6] = [
        ("cache", &[], 2, "<SHARDS>"),
        ("cache", &["data", "--threads", "0"], 2, "--threads"),
        ("cache", &["data/train-*"], 1, "no file matches"),
        ("cache", &["note"], 1, "not a TFRecord"),
        ("cache", &["data", "--feature", "image"], 1, r#"["id", "left", "right"]"#),
        ("note/cache", &["data"], 1, "set INFEED_CACHE"),
    ];
    for (cache, args, expected, phrase) in cases {
        let (status, output, errors) = index(&folder, cache, args);
        assert_eq!((status, output.as_str()), (expected, ""), "{args:?}");
        assert!(errors.contains(phrase), "{errors}");
    }
}
