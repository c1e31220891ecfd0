use std::fs;

use infeed::FieldShape;
use infeed::device::Classifier;

use super::*;

#[test]
fn utilisation_is_the_hand_counted_work_over_the_peak_on_one_and_eight_devices() {
    let workshop = Workshop::with_photos(32, 16);
    for devices in [1, 8] {
        let args = "a.tfrec --batch-size 16 --image-size 16 --device cpu --step-gflops 0.0005";
        let report = workshop.json(&format!("{args} --devices {devices}"));
        let device = &report["device"];
        assert_eq!((&device["count"], &device["modelled"]), (&devices.into(), &false.into()));
        assert!(number(&device["steps"]) >= 3.0 && number(&device["busy_fraction"]) <= 1.0);
        assert!(number(&device["last_loss"]) < number(&device["first_loss"]));

        // 16 patches of 48 values; a width of 32, 4 blocks and 1,000 classes.
        let per_sample = f64::from(16 * (4 * 48 * 32 + 4 * 6 * 32 * 32) + 6 * 32 * 1000);
        assert_eq!(number(&device["flops_per_step"]), 16.0 * per_sample);
        let achieved = per_sample * number(&device["samples_per_second"]);
        let expected = achieved / number(&device["peak_flops_per_second"]);
        assert!((number(&device["mxu_utilization"]) / expected - 1.0).abs() < 1e-9);
    }
}

/// Saves a step that takes other names, sizes and types than the default pipeline gives.
fn save_step(workshop: &Workshop) {
    let fields = [
        FieldShape::new("pixels", DType::Float32, [4, 1, 12, 20]),
        FieldShape::new("class", DType::Int32, [4]),
    ];
    let step = Classifier::new(Platform::Cpu).gflops_per_sample(1e-4).build(&fields);
    step.unwrap().save(workshop.path("step")).unwrap();
}

#[test]
fn shards_are_shaped_for_the_step_and_its_executable_is_cached() {
    let workshop = Workshop::with_photos(16, 16);
    save_step(&workshop);
    let run = || workshop.json("a.tfrec --step step --device cpu --seconds 0.05");
    let entries = || {
        let files =
            fs::read_dir(workshop.path("cache/executables-v1")).unwrap().map(Result::unwrap);
        let mut entries: Vec<_> =
            files.map(|it| (it.path(), it.metadata().unwrap().modified().unwrap())).collect();
        entries.sort();
        entries
    };
    let first = run();
    assert_eq!(first["dataset"]["fields"][0]["shape"], serde_json::json!([4, 1, 12, 20]));
    let cached = entries();
    assert_eq!(run()["device"]["first_loss"], first["device"]["first_loss"]);
    assert_eq!(entries(), cached, "nothing was compiled again");

    cached.iter().for_each(|(path, _)| fs::write(path, [7; 100]).unwrap());
    assert_eq!(run()["device"]["first_loss"], first["device"]["first_loss"]);
    workshop.assert_refused("a.tfrec --step step --device cpu --batch-size 8", &["does not fit"]);
}

#[test]
fn a_modelled_device_takes_only_the_steps_inputs_at_any_batch_size() {
    let workshop = Workshop::with_photos(16, 16);
    save_step(&workshop);
    let args = "a.tfrec --step step --simulate-rate 1000 --batch-size 8 --seconds 0.05";
    assert_eq!(workshop.json(args)["device"]["upload_bytes_per_step"], 8 * (240 * 4 + 4 + 1));
    workshop.assert_refused(&format!("{args} --image-size 8"), &["does not fit", "\"pixels\""]);
}

#[test]
fn a_compiled_step_is_saved_and_runs() {
    let workshop = Workshop::with_photos(16, 16);
    save_step(&workshop);
    let report = workshop.json("--step step --device cpu --devices 2 --save-compiled compiled");
    assert_eq!(report["inputs"][0]["shape"], serde_json::json!([2, 240]));
    let report = workshop.json("a.tfrec --step compiled --device cpu --devices 2 --seconds 0.05");
    assert!(number(&report["device"]["last_loss"]).is_finite());
    workshop.assert_refused("a.tfrec --step compiled --device cpu", &["compiled for 2 x cpu"]);
}
