use std::collections::HashSet;
use std::fs;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use infeed::{ConvertOptions, Image, Pipeline, ops};
use serde_json::{Value, json};

use crate::support::{Sandbox, outcome, picture};

#[test]
fn folders_come_back_byte_for_byte_through_every_format() {
    let sandbox = Sandbox::with_photos(20);
    sandbox.write("photos/cat/deep/er/é 1.2.PNG", picture(1).1);
    sandbox.write("photos/dog/really-a-png.jpg", picture(2).1);
    let original = sandbox.tree("photos");
    for clutter in [".DS_Store", "cat/._0.jpg", "__MACOSX/cat/0.jpg", "dog/Thumbs.db", "NOTES.txt"]
    {
        sandbox.write(&format!("photos/{clutter}"), "clutter");
    }
    let report = sandbox.report("convert photos shards --shard-size 50kB");
    assert_eq!(report["classes"], json!(["cat", "dog", "emu"]));
    assert_eq!(report["features"], json!(["id", "image", "label"]));
    assert_eq!(sandbox.records("shards")["dog/4.jpg"], json!({"label": 1}));

    sandbox.report("convert shards back --output-format folders");
    assert!(sandbox.tree("back") == original);
    sandbox.report("convert shards resharded --seed 1");
    sandbox.report("convert resharded tars --output-format webdataset --shard-size 90kB");
    sandbox.report("convert tars again --output-format folders");
    assert!(sandbox.tree("again") == original);
}

#[test]
fn shards_are_shuffled_sized_indexed_and_the_same_for_any_threads() {
    let sandbox = Sandbox::with_photos(60);
    let report = sandbox.report("convert photos one --shard-size 100kB --resize 64 --threads 1");
    sandbox.report("convert photos five --shard-size 100kB --resize 64 --threads 5");
    assert!(sandbox.tree("one") == sandbox.tree("five"));
    for name in report["shards"].as_array().unwrap() {
        let path = format!("one/{}", name.as_str().unwrap());
        assert!((60_000..115_000).contains(&fs::metadata(sandbox.path(&path)).unwrap().len()));
        assert_eq!(
            sandbox.report(&format!("inspect {path}"))["classes"].as_array().unwrap().len(),
            3
        );
    }

    sandbox.report("convert photos copied --shard-size 100kB");
    let pipeline = Pipeline::builder(infeed::tfrecord([sandbox.path("copied")]))
        .field("image", Image::new("image").op(ops::RandomResizedCrop::new(32)))
        .batch_size(10)
        .build()
        .unwrap();
    let mut loader = pipeline.load().unwrap();
    assert_eq!(loader.by_ref().map(Result::unwrap).count(), 6);
    assert_eq!((loader.stats().seek_hits, loader.stats().seek_misses), (60, 0));
}

#[test]
fn several_writers_give_the_files_of_one_also_when_stopped_and_resumed() {
    let sandbox = Sandbox::with_photos(60);
    let convert = |output, options: ConvertOptions| {
        infeed::convert([sandbox.path("photos")], sandbox.path(output), &options.shard_size(40_000))
    };
    let shards = convert("one", ConvertOptions::new().threads(1)).unwrap().shards.len();
    convert("many", ConvertOptions::new().threads(100)).unwrap();
    assert!(sandbox.tree("many") == sandbox.tree("one"));

    let stop = Arc::new(AtomicBool::new(false));
    let stopping = ConvertOptions::new().threads(40).stop_when(Arc::clone(&stop));
    let stopping = stopping.progress(move |done, _| _ = stop.fetch_or(done > 40, Ordering::SeqCst));
    assert_eq!(convert("resumed", stopping).unwrap_err().to_string(), "interrupted");
    let resumed = convert("resumed", ConvertOptions::new().threads(70)).unwrap().resumed_shards;
    assert!(0 < resumed && resumed < shards, "{resumed} of {shards}");
    assert!(sandbox.tree("resumed") == sandbox.tree("one"));
}

#[test]
fn the_same_threads_work_through_all_the_shards() {
    let sandbox = Sandbox::with_photos(90);
    let seen = Arc::new(Mutex::new(HashSet::new()));
    let threads = Arc::clone(&seen);
    let note = move |_, _| _ = threads.lock().unwrap().insert(std::thread::current().id());
    let options = ConvertOptions::new().threads(3).shard_size(40_000).resize(80).progress(note);
    let report = infeed::convert([sandbox.path("photos")], sandbox.path("out"), &options).unwrap();
    assert!(report.shards.len() > 5);
    assert!((1..=3).contains(&seen.lock().unwrap().len()));
}

#[test]
fn the_manifest_is_version_one() {
    let sandbox = Sandbox::with_photos(4);
    sandbox.report("convert photos shards --rename label=class");
    let written: Value =
        serde_json::from_slice(&fs::read(sandbox.path("shards/manifest.json")).unwrap()).unwrap();
    let name = "shard-00000-of-00001.tfrec";
    let bytes = fs::metadata(sandbox.path("shards").join(name)).unwrap().len();
    let feature = |kind| json!({"type": kind, "records": 4, "length": [1, 1]});
    let expected = json!({
        "infeed_manifest": 1,
        "records": 4,
        "shards": [{"name": name, "records": 4, "bytes": bytes}],
        "features": {"class": feature("int"), "id": feature("bytes"), "image": feature("bytes")},
        "label": "class",
        "classes": ["cat", "dog", "emu"],
        "label_counts": {"0": 2, "1": 1, "2": 1},
        "reencoded": false,
    });
    assert_eq!(written, expected);
}

#[test]
fn a_run_killed_at_any_point_resumes_to_the_same_files() {
    let sandbox = Sandbox::with_photos(90);
    let line = |output| format!("convert photos {output} --shard-size 40kB --resize 80");
    let start = Instant::now();
    sandbox.report(&line("whole"));
    let (duration, whole) = (start.elapsed(), sandbox.tree("whole"));
    for twentieths in 0..20 {
        let mut child = sandbox.command(&line("broken")).stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(duration * twentieths / 20);
        child.kill().unwrap();
        child.wait().unwrap();
        for entry in fs::read_dir(sandbox.path("broken")).into_iter().flatten().flatten() {
            let name = std::path::PathBuf::from(entry.file_name());
            assert!(name.starts_with(".infeed") || fs::read(entry.path()).unwrap() == whole[&name]);
        }
        sandbox.report(&line("broken"));
        assert!(sandbox.tree("broken") == whole, "killed after {twentieths}/20");
        fs::remove_dir_all(sandbox.path("broken")).unwrap();
    }
}

#[test]
fn existing_output_is_replaced_only_when_asked() {
    let sandbox = Sandbox::with_photos(9);
    let shards = sandbox.report("convert photos out --shard-size 30kB")["shards"].clone();
    let before = sandbox.tree("out");
    let again = sandbox.report("convert photos out --shard-size 30kB");
    assert_eq!(again["resumed_shards"], shards.as_array().unwrap().len());
    sandbox.assert_fails("convert photos out", &["already holds", "--overwrite"]);
    sandbox.assert_fails("convert out out --overwrite", &["write to another folder"]);
    sandbox.assert_fails("convert out photos --output-format folders", &["--overwrite"]);
    sandbox.write("photos/cat/new.jpg", picture(99).0);
    sandbox.assert_fails("convert photos out --shard-size 30kB", &["has changed", "--overwrite"]);
    assert!(sandbox.tree("out") == before);

    sandbox.report("convert photos out --overwrite");
    sandbox.report("convert photos fresh");
    assert!(sandbox.tree("out") == sandbox.tree("fresh"));
}

#[test]
fn unreadable_images_are_all_reported_and_skipped_only_on_request() {
    let sandbox = Sandbox::with_photos(30);
    let (jpeg, png) = picture(0);
    sandbox.write("photos/cat/cut.jpg", &jpeg[..jpeg.len() / 2]);
    sandbox.write("photos/dog/cut.png", &png[..png.len() / 2]);
    sandbox.write("photos/emu/empty.jpg", "");
    let names = ["3 problems", "--skip-bad", "cat/cut.jpg", "dog/cut.png", "emu/empty.jpg"];
    sandbox.assert_fails("convert photos quick --no-seek-points", &names);
    sandbox.assert_fails("convert photos out --shard-size 30kB", &names);
    sandbox.assert_fails("verify out", &["has not finished"]);

    let report = sandbox.report("convert photos out --shard-size 30kB --skip-bad");
    assert_eq!((&report["records"], report["skipped"].as_array().unwrap().len()), (&json!(30), 3));
    assert!(report["resumed_shards"].as_u64() > Some(0));
    assert_eq!(fs::read_to_string(sandbox.path("out/skipped.txt")).unwrap().lines().count(), 3);
    assert_eq!(sandbox.report("verify out")["images"], 30);
}

#[test]
fn a_failed_write_is_an_error_and_leaves_no_part_of_a_shard() {
    let sandbox = Sandbox::with_photos(30);
    let fails = |arguments| {
        let mut command = Command::new("sh");
        let script = format!("trap '' XFSZ; ulimit -f 64; exec \"$0\" convert photos {arguments}");
        command.current_dir(sandbox.path("")).args(["-c", &script, env!("CARGO_BIN_EXE_infeed")]);
        let (status, _, errors) = outcome(command);
        let names_the_first = errors.contains("shard-00000-");
        assert!(
            status == 1 && names_the_first && errors.contains(".tfrec: cannot be written"),
            "{errors}"
        );
    };
    fails("out");
    fails("many --shard-size 90kB --threads 64");
    for output in ["out", "many"] {
        assert!(sandbox.tree(output).keys().all(|name| name.ends_with("conversion")));
    }
    assert_eq!(sandbox.report("convert photos out")["records"], 30);
}

#[test]
fn a_test_set_reuses_the_classes() {
    let sandbox = Sandbox::with_photos(3);
    sandbox.report("convert photos train");
    sandbox.write("test/emu/a.jpg", picture(0).0);
    sandbox.report("convert test one --classes train");
    assert_eq!(sandbox.records("one")["emu/a.jpg"]["label"], 2);
    sandbox.write("classes.txt", "\u{feff}yak\r\nemu\r\n");
    sandbox.report("convert test two --classes classes.txt");
    assert_eq!(sandbox.records("two")["emu/a.jpg"]["label"], 1);
    sandbox.assert_fails("convert train two both", &["number their classes"]);
    sandbox.write("test/yak/a.jpg", picture(0).0);
    sandbox.assert_fails(
        "convert test three --classes train",
        &["yak/a.jpg", "not among those given"],
    );
}

#[test]
fn mistakes_are_named() {
    let sandbox = Sandbox::with_photos(3);
    sandbox.write("splits/train/cat/a.jpg", picture(0).0);
    sandbox.write("splits/val/cat/a.jpg", picture(0).0);
    sandbox.write("notes/a.txt", "text");
    for (arguments, phrase) in [
        ("nowhere out", "no such file or folder"),
        ("notes out", "no images"),
        ("splits out", "splits, not classes"),
        ("photos/cat/0.jpg out", "one image"),
        ("photos out --quality 0", "from 1 to 100"),
        ("photos out --format png --quality 90", "JPEG only"),
        ("photos out --caption text", "there is no column"),
        ("photos out --rename id=label", "two features"),
        ("photos out --folds 4", "cannot fill 4 folds"),
        ("photos notes/a.txt/out", "cannot be written"),
    ] {
        sandbox.assert_fails(&format!("convert {arguments}"), &[phrase]);
        assert!(!sandbox.path("out").exists());
    }
    assert_eq!(sandbox.run("convert photos out --format gif").0, 2);
}
