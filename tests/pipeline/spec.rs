//! The TOML spec.

use infeed::{DType, ErrorKind, FieldShape, Int, Pipeline};

use crate::support::*;

const MINIMAL: &str = r#"
batch_size = 4
shuffle = true
dataset.tfrecord = "data"
fields.label = { type = "Int", feature = "label" }
fields.image = { type = "Image", feature = "image", ops = [{ op = "RandomResizedCrop", size = 24 }, { op = "RandomHorizontalFlip" }] }
"#;

#[test]
fn a_version_1_spec_opens_and_survives_saving() {
    let pipeline = Pipeline::from_toml(include_str!("../fixtures/spec-v1.toml")).unwrap();
    let expected = [
        FieldShape::new("image", DType::BFloat16, [8, 3, 224, 224]),
        FieldShape::new("cells", DType::UInt8, [8, 16, 16, 6]),
        FieldShape::new("label", DType::Float32, [8, 2]),
        FieldShape::new("age", DType::Float32, [8, 3]),
    ];
    assert_eq!((pipeline.shapes(), pipeline.epochs()), (&expected[..], None));
    let saved = Pipeline::from_toml(&pipeline.to_toml().unwrap()).unwrap();
    assert_eq!((&saved, saved.shapes()), (&pipeline, pipeline.shapes()));
    assert_eq!(
        serde_json::from_str::<Pipeline>(&serde_json::to_string(&pipeline).unwrap()).unwrap(),
        pipeline
    );
}

#[test]
fn toml_and_the_builder_describe_the_same_pipeline() {
    assert_eq!(Pipeline::from_toml(MINIMAL), training(infeed::tfrecord(["data"]), 4).build());
}

#[test]
fn files_are_read_as_windows_saves_them() {
    let text = format!("\u{feff}{}", MINIMAL.replace('\n', "\r\n"));
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(Pipeline::from_file(&file), Pipeline::from_toml(MINIMAL));
    }
    assert_refused(Pipeline::from_file("absent.toml"), ErrorKind::Spec, &["absent.toml"]);
}

#[test]
fn mistakes_are_named() {
    for (from, to, phrases) in [
        ("shuffle", "shufle", &["line 3", "shufle", "`shuffle`"][..]),
        ("\"Int\"", "\"Integer\"", &["Integer", "`Int`"]),
        ("feature = \"label\"", "feature = \"label\", dtype = \"int\"", &["line 5", "`int64`"]),
        ("RandomHorizontalFlip", "Flip", &["line 6", "Flip"]),
        ("size = 24", "size = 0", &["field \"image\"", "RandomResizedCrop"]),
        ("batch_size = 4", "batch_size = 0", &["batch_size"]),
        ("batch_size = 4", "batch_size = 9223372036854775807", &["fits in no memory"]),
        ("shuffle = true", "epochs = -1", &["\"endless\""]),
        ("shuffle = true", "version = 2\nnovelty = 1", &["version 2", "upgrade"]),
        ("fields.label", "fields.valid", &["field \"valid\"", "taken"]),
    ] {
        assert_refused(Pipeline::from_toml(&MINIMAL.replace(from, to)), ErrorKind::Spec, phrases);
    }
    let twice = labels(infeed::tfrecord(["data"]), 1).field("label", Int::new("class"));
    assert_refused(twice.build(), ErrorKind::Spec, &["two fields"]);
}
