use infeed::{Image, ops};

use super::*;

#[test]
fn the_image_and_the_label_are_found_whatever_their_names() {
    let workshop = Workshop::empty();
    let imagenet = ExampleBuilder::new()
        .bytes("image/encoded", [jpeg(64)])
        .bytes("image/thumbnail", [jpeg(8)])
        .bytes("image/class/text", ["cat"])
        .ints("image/height", [64])
        .ints("image/object/bbox/label", [3])
        .ints("image/class/label", [3]);
    let regression = ExampleBuilder::new().bytes("img", [jpeg(16)]).floats("target", [0.5]);
    let unlabelled = ExampleBuilder::new().bytes("x", [jpeg(16)]).ints("width", [16]);
    let cases = [
        (imagenet, "image/encoded", Some("type = \"Int\"\nfeature = \"image/class/label\"")),
        (regression, "img", Some("type = \"Float\"\nfeature = \"target\"")),
        (unlabelled, "x", None),
    ];
    for (index, (example, image, label)) in cases.into_iter().enumerate() {
        workshop.write_shard(&format!("{index}.tfrec"), [example]);
        let spec = workshop.text(&format!("{index}.tfrec --print-spec"));
        assert_contains(&spec, &[&format!("feature = {image:?}"), label.unwrap_or_default()]);
        let pipeline = Pipeline::from_toml(&spec).unwrap();
        assert_eq!(pipeline.shapes()[0].shape(), [64, 224, 224, 3]);
        assert_eq!(pipeline.shapes().len(), 1 + usize::from(label.is_some()));
    }
}

#[test]
fn shards_smaller_than_a_batch_are_repeated_with_a_warning() {
    let report = Workshop::with_photos(3, 16).json("a.tfrec --device none --image-size 8");
    assert_eq!(report["dataset"]["records"], 3);
    assert_contains(&report["warnings"].to_string(), &["smaller than one batch"]);
}

#[test]
fn a_spec_is_known_by_its_extension_in_any_letter_case() {
    let workshop = Workshop::with_photos(8, 16);
    workshop.write_spec(Image::new("image").op(ops::CenterCrop::new(12)));
    std::fs::rename(workshop.path("spec.toml"), workshop.path("SPEC.TOML")).unwrap();
    assert_contains(&workshop.text("SPEC.TOML --print-spec"), &["CenterCrop"]);
}

#[test]
fn the_first_pass_is_kept_apart_from_later_ones() {
    let workshop = Workshop::with_photos(256, 128);
    let report = workshop.json("a.tfrec --device none --batch-size 4 --image-size 32 --cold");
    let feed = &report["feed"];
    assert_eq!(feed["first_pass_cold"], true);
    assert!(number(&feed["first_pass"]["samples"]) <= 256.0);
    assert!(number(&feed["first_pass"]["seek_hit_fraction"]) < 0.5, "{feed:#}");
    assert!(number(&feed["seek_hit_fraction"]) > 0.5, "{feed:#}");
}

#[test]
fn later_passes_over_a_long_epoch_go_round_a_sample() {
    let workshop = Workshop::with_photos(5000, 16);
    let image = Image::new("image").op(ops::Resize::new((256, 256)));
    workshop.write_spec(image.op(ops::GaussianBlur::new(15)));
    let report = workshop.json("spec.toml --device none --threads 1 --seconds 0.05");
    assert_eq!(report["dataset"]["records"], 5000);
    assert!((8.0..2500.0).contains(&number(&report["feed"]["records_measured"])));
}

#[test]
fn with_no_plugin_the_feed_is_measured_alone_unless_a_device_was_asked_for() {
    let workshop = Workshop::with_photos(16, 16);
    // Outside the checkout, with no environment, there is nowhere to find a plugin. One in the
    // working folder does not count.
    let stranger = workshop.path(".plugins/xla_plugins/xla_cpu_pjrt");
    std::fs::create_dir_all(&stranger).unwrap();
    std::fs::write(stranger.join("xla_cpu_pjrt.so"), "").unwrap();
    stdout(Command::new("cp").arg(PROGRAM).arg(workshop.path("bench")));
    let bare = |args| {
        let mut command = workshop.command(workshop.path("bench"), args);
        command.env_clear().env("INFEED_CACHE", workshop.path("cache"));
        command
    };
    let report = json(&mut bare("a.tfrec --batch-size 8 --image-size 8"));
    assert!(report["device"].is_null() && number(&report["feed"]["samples_per_second"]) > 0.0);
    assert_contains(&report["warnings"].to_string(), &["pip install", "INFEED_PJRT_PLUGIN"]);

    let refused = bare("a.tfrec --device cpu").output().unwrap();
    assert_eq!(refused.status.code(), Some(1));
    assert_contains(&String::from_utf8_lossy(&refused.stderr), &["pip install xla-cpu-pjrt"]);
}

#[test]
fn mistakes_are_explained() {
    let workshop = Workshop::with_photos(16, 16);
    workshop.write_spec(Image::new("image").shape([16, 16, 3]));
    workshop.write_shard("empty.tfrec", []);
    workshop.write_shard("raw.tfrec", [ExampleBuilder::new().bytes("pixels", [[0; 12]])]);
    let good = ExampleBuilder::new().bytes("image", [jpeg(16)]);
    workshop.write_shard("broken.tfrec", [ExampleBuilder::new().bytes("image", ["no"]), good]);
    let cases: [(_, &[&str]); 15] = [
        ("absent-*.tfrec", &["absent-*.tfrec"]),
        ("absent.toml", &["absent.toml", "cannot read"]),
        ("empty.tfrec", &["empty.tfrec", "no records"]),
        ("raw.tfrec", &["raw.tfrec", "[\"pixels\"]", "TOML spec"]),
        ("broken.tfrec --device none", &["broken.tfrec, record 0"]),
        ("a.tfrec --device none --label-feature class", &["\"class\"", "label"]),
        ("spec.toml a.tfrec", &["give it alone"]),
        ("spec.toml --image-size 8", &["drop the flags"]),
        ("a.tfrec --seconds 0", &["above 0"]),
        ("a.tfrec --simulate-rate 1e-9", &["ten minutes"]),
        ("a.tfrec --simulate-tpu v9", &["v5e"]),
        ("a.tfrec --simulate-rate 5 --device cpu", &["drop --device"]),
        ("a.tfrec --device cpu --devices 3", &["batch of 64", "3 devices"]),
        ("--html a.tfrec raw.tfrec", &["a.tfrec exists"]),
        ("a.tfrec --trace absent/trace.json", &["folder does not exist"]),
    ];
    for (args, phrases) in cases {
        workshop.assert_refused(args, phrases);
    }
}
