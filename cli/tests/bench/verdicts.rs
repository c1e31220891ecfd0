//! Each stage's cost reaches the verdict. The device is either out of any feed's reach or far
//! behind it, so no measured rate decides; close calls are tested on figures, in `diagnosis`.

use infeed::{Image, ops};

use super::*;

#[track_caller]
fn assert_verdict(report: &Value, bottleneck: &str, topic: &str) -> String {
    assert_eq!(report["bottleneck"], bottleneck, "{report:#}");
    let advice = report["advice"].as_array().unwrap().iter().find(|it| it["topic"] == topic);
    advice.unwrap_or_else(|| panic!("no {topic} in {report:#}"))["text"].as_str().unwrap().into()
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn slow_storage() {
    let workshop = Workshop::with_photos(32, 32);
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/slow_storage.c");
    let library = workshop.path("slow.so");
    stdout(Command::new("cc").args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(&library));

    let args = "a.tfrec --io read --batch-size 8 --image-size 16 --simulate-rate 1e8 --threads 1";
    let report = json(workshop.command(PROGRAM, args).env("LD_PRELOAD", library));
    assert_contains(&assert_verdict(&report, "storage", "storage"), &["B/s", "local SSD"]);
}

#[test]
fn large_jpegs() {
    let workshop = Workshop::with_photos(8, 768);
    let report =
        workshop.json("a.tfrec --batch-size 4 --image-size 56 --simulate-rate 1e8 --simulate-upload 1000GB --threads 1");
    assert_contains(&assert_verdict(&report, "decode", "resize"), &["768 pixels", "--resize 64"]);
    assert_contains(&assert_verdict(&report, "decode", "cores"), &["2 threads", "busy needs"]);
}

#[test]
fn heavy_ops() {
    let workshop = Workshop::with_photos(16, 32);
    let image = Image::new("image").op(ops::Resize::new((192, 192)));
    workshop.write_spec(image.op(ops::GaussianBlur::new(31)));
    let report =
        workshop.json("spec.toml --simulate-rate 1e8 --simulate-upload 1000GB --threads 1");
    assert_contains(&assert_verdict(&report, "augment", "op"), &["`GaussianBlur`"]);
}

#[test]
fn the_link_and_the_buffering_reach_the_report() {
    let workshop = Workshop::with_photos(16, 32);
    workshop.write_spec(Image::new("image").shape([32, 32, 3]).dtype(DType::Float32));
    let args = "spec.toml --simulate-rate 1000 --simulate-upload 2MB --no-double-buffering";
    let device = &workshop.json(args)["device"];
    assert_eq!(device["upload_bytes_per_step"], 8 * (32 * 32 * 3 * 4 + 8));
    assert_eq!(device["upload_bytes_per_second"], 2e6);
    assert_eq!(device["double_buffered"], false);
}

#[test]
fn a_heavy_step() {
    let workshop = Workshop::with_photos(16, 32);
    let report =
        workshop.json("a.tfrec --batch-size 8 --image-size 32 --device cpu --step-gflops 0.2");
    assert_verdict(&report, "model", "model");
    assert_contains(report["verdict"].as_str().unwrap(), &["not to blame"]);
}
