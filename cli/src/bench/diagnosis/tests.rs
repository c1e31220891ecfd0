//! The verdict and the advice for given figures.

use infeed::DType;

use super::*;
use crate::bench::leeway::{Cacheable, Leeway};
use crate::bench::report::{DatasetReport, Fed, FeedReport, FieldReport};

/// One core that makes 1,000 samples a second of large photos, for a device that takes 3,500.
fn starved_device() -> Report {
    let later = Pass {
        samples_per_second: 1000.0,
        samples_per_core_second: 1000.0,
        read_bytes_per_second: 1e8,
        seek_hit_fraction: Some(1.0),
        stage_cpu_seconds_per_sample: [("decode".into(), 8e-4), ("augment".into(), 2e-4)].into(),
        ..Pass::default()
    };
    let image =
        FieldReport { name: "x".into(), dtype: DType::Float32, shape: vec![64, 3, 224, 224] };
    let device = DeviceReport {
        double_buffered: true,
        fed: Fed { busy_fraction: 0.29, ..Fed::default() },
        capacity_samples_per_second: 3500.0,
        upload_bytes_per_step: image.bytes(),
        upload_bytes_per_second: Some(image.bytes() as f64 * 100.0),
        busy_fraction_with_perfect_feed: 1.0,
        ..DeviceReport::default()
    };
    let dataset = DatasetReport {
        records: 1_000_000,
        bytes: 100_000_000_000,
        mean_shorter_side: Some(512),
        fits_in_memory: true,
        batch_size: 64,
        fields: vec![image],
        leeway: Leeway { shorter_side: Some(256), uint8: vec!["x".into()], cache: None },
        ..DatasetReport::default()
    };
    let first_pass =
        Pass { samples_per_second: 500.0, seek_hit_fraction: Some(0.0), ..later.clone() };
    let feed = FeedReport {
        threads: 1,
        records_measured: 2000,
        later,
        first_pass,
        first_pass_cold: false,
    };
    Report { dataset, feed, device: Some(device), ..Report::default() }
}

#[test]
fn advice_follows_from_the_figures() {
    let mut report = starved_device();
    diagnose(&mut report);
    assert_eq!(report.bottleneck, Bottleneck::Decode);
    let predictions =
        report.advice.iter().map(|it| (it.topic, it.predicted_samples_per_second.unwrap().round()));
    // At 256 pixels a quarter of the decoding is left: 0.2 ms, beside 0.2 ms of augmentation.
    let expected = [("cores", 2000.0), ("resize", 2500.0), ("uint8", 25_600.0), ("index", 1000.0)];
    assert_eq!(predictions.collect::<Vec<_>>(), expected);
    assert!(report.advice[0].text.contains("needs 4 cores"));
    assert_eq!(report.warnings, [""; 0]);
}

#[test]
fn a_device_that_is_busy_only_because_it_shares_cores_does_not_excuse_the_feed() {
    let mut report = starved_device();
    report.device.as_mut().unwrap().fed.busy_fraction = 0.99;
    report.feed.later.memory_wait_fraction = 0.5;
    diagnose(&mut report);
    assert_eq!(report.bottleneck, Bottleneck::Decode);
    assert_eq!(report.advice[0].topic, "memory");
    assert!(report.advice.iter().all(|advice| advice.topic != "cores"));
}

#[test]
fn uploads_are_to_blame_when_slow_or_when_they_take_turns_with_the_step() {
    // The link's rate in samples a second, beside a step that takes 500.
    for (link, double_buffered, bottleneck, topic, predicted) in [
        (200.0, true, Bottleneck::Transfer, "uint8", Some(800.0)),
        (650.0, false, Bottleneck::Transfer, "double_buffering", Some(500.0)),
        (650.0, true, Bottleneck::Model, "model", None),
    ] {
        let mut report = starved_device();
        let device = report.device.as_mut().unwrap();
        (device.capacity_samples_per_second, device.double_buffered) = (500.0, double_buffered);
        device.upload_bytes_per_second = Some(device.upload_bytes_per_step as f64 / 64.0 * link);
        device.fed.busy_fraction = if bottleneck == Bottleneck::Model { 1.0 } else { 0.5 };
        diagnose(&mut report);
        let advice = &report.advice[0];
        assert_eq!((report.bottleneck, advice.topic), (bottleneck, topic));
        assert_eq!(advice.predicted_samples_per_second.map(f64::round), predicted);
    }
}

#[test]
fn a_dataset_beyond_memory_is_judged_by_its_first_pass() {
    for (fits_in_memory, bottleneck) in [(true, Bottleneck::Model), (false, Bottleneck::Storage)] {
        let mut report = starved_device();
        report.dataset.fits_in_memory = fits_in_memory;
        report.feed.first_pass.storage_wait_fraction = 0.5;
        let device = report.device.as_mut().unwrap();
        (device.capacity_samples_per_second, device.fed.busy_fraction) = (800.0, 1.0);
        diagnose(&mut report);
        assert_eq!(report.bottleneck, bottleneck);
        let warned = report.warnings.iter().any(|it| it.contains("dataset's 100 GB will not"));
        assert_eq!(warned, !fits_in_memory);
    }
}

fn topics(report: &Report) -> Vec<&str> {
    report.advice.iter().map(|advice| advice.topic).collect()
}

/// The same feed for an accelerator whose step takes this many samples a second, and which is busy
/// this much with the feed and without it.
fn judged(step: f64, [busy, alone]: [f64; 2], change: impl FnOnce(&mut Report)) -> Report {
    let mut report = starved_device();
    report.feed.first_pass = report.feed.later.clone();
    let device = report.device.as_mut().unwrap();
    (device.platform, device.kind, device.count) = ("tpu".into(), "TPU v5 lite".into(), 1);
    (device.capacity_samples_per_second, device.busy_fraction_with_perfect_feed) = (step, alone);
    (device.fed.busy_fraction, device.fed.samples_per_second) = (busy, step * busy / alone);
    change(&mut report);
    diagnose(&mut report);
    report
}

#[test]
fn advice_that_the_pipeline_does_not_allow_is_not_given() {
    let report = judged(3500.0, [0.29, 1.0], |it| it.dataset.leeway = Leeway::default());
    assert_eq!(topics(&report), ["cores"]);
    let small = judged(3500.0, [0.29, 1.0], |it| it.dataset.mean_shorter_side = Some(200));
    assert_eq!(topics(&small), ["cores", "uint8"]);
}

#[test]
fn a_cache_is_advised_where_enough_of_the_dataset_fits() {
    let advised = |gib: usize, is_finished, hits| {
        let report = judged(3500.0, [0.29, 1.0], |it| {
            it.dataset.records = 1 << 14;
            it.dataset.leeway.cache =
                Some(Cacheable { bytes: (1 << 20) - 300, is_finished, room: gib << 30 });
            it.feed.later.cache_hit_fraction = hits;
        });
        let advice = report.advice.into_iter().find(|advice| advice.topic == "cache")?;
        let size = advice.text.split('"').nth(1)?.to_owned();
        Some((size, advice.predicted_samples_per_second?.round()))
    };
    // Of a sample's 1 ms, 0.8 go to decoding, and the dataset takes 16 GiB.
    assert_eq!(advised(64, false, None), Some(("18GiB".into(), 5000.0)));
    assert_eq!(advised(8, false, None), Some(("8GiB".into(), 1667.0)));
    assert_eq!(advised(8, true, None), Some(("8GiB".into(), 2000.0)));
    assert_eq!(advised(1, false, None), None);
    assert_eq!(advised(64, false, Some(0.0)), None);
}

#[test]
fn a_sample_that_fits_the_cache_does_not_pass_for_the_dataset() {
    let report = judged(3500.0, [0.29, 1.0], |it| {
        it.dataset.leeway.cache = Some(Cacheable { bytes: 500_000, is_finished: false, room: 0 });
        it.feed.later.cache_hit_fraction = Some(1.0);
    });
    assert!(report.warnings.iter().any(|it| it.contains("about 500 GB")), "{:?}", report.warnings);
}

#[test]
fn a_device_that_waits_beside_a_fast_enough_feed_is_explained() {
    let shared = judged(800.0, [0.61, 1.0], |_| {});
    assert_eq!((shared.bottleneck, topics(&shared)[0]), (Bottleneck::Decode, "sharing"));
    assert!(shared.verdict.contains("together they reach 488 samples/s"), "{}", shared.verdict);

    let brief = judged(800.0, [0.61, 0.62], |it| it.in_python = true);
    assert_eq!((brief.bottleneck, topics(&brief)[0]), (Bottleneck::Dispatch, "dispatch"));
    assert!(brief.verdict.contains("waits for Python") && brief.advice[0].text.contains("jax.jit"));

    // A feed a hundred times as fast as the step cannot cost it two fifths.
    assert_eq!(judged(10.0, [0.61, 1.0], |_| {}).bottleneck, Bottleneck::Dispatch);
}

#[test]
fn the_input_is_cleared_only_beside_a_busy_device_and_blamed_only_beside_a_slowed_one() {
    for step in [10.0, 200.0, 900.0, 1000.0, 1100.0, 6000.0, 1e5] {
        for alone in [0.05, 0.5, 0.85, 1.0] {
            for kept in (1..=20).map(|twentieths| f64::from(twentieths) / 20.0) {
                let report = judged(step, [alone * kept, alone], |_| {});
                let cleared = report.verdict.contains("not to blame");
                assert_eq!(cleared, report.bottleneck == Bottleneck::Model);
                assert!(!cleared || alone * kept >= WELL_FED, "{}", report.verdict);
                let blamed = !cleared && report.bottleneck != Bottleneck::Dispatch;
                assert!(!blamed || step >= 1000.0 || kept < 0.95, "{}", report.verdict);
                assert!(!report.advice.is_empty(), "{}", report.verdict);
            }
        }
    }
}

#[test]
fn a_python_function_is_named_only_if_it_sets_the_pace() {
    let with = |blur: f64, handover: f64| {
        judged(3500.0, [0.29, 1.0], |report| {
            let feed = &mut report.feed.later;
            feed.function_seconds_per_sample =
                [("blur".into(), blur), ("cast".into(), 1e-5)].into();
            feed.handover_seconds_per_sample = handover;
            report.feed.threads = 4;
        })
    };
    let slow = with(9e-4, 4e-5);
    assert_eq!(slow.bottleneck, Bottleneck::Python);
    assert!(slow.verdict.contains("`blur` takes 900 µs a sample"), "{}", slow.verdict);
    // Four threads at 1 ms a sample.
    assert_eq!(slow.advice[0].predicted_samples_per_second, Some(4000.0));
    assert_eq!(slow.warnings, [""; 0]);
    assert_eq!(with(1e-4, 4e-5).bottleneck, Bottleneck::Decode);
    assert_eq!(with(1e-4, 8e-4).bottleneck, Bottleneck::Transfer);
}

#[test]
fn a_slow_step_is_set_against_the_peak_and_the_matrix_unit() {
    let with = |kind: &str, count, achieved| {
        judged(100.0, [1.0, 1.0], |report| {
            let device = report.device.as_mut().unwrap();
            (device.kind, device.count) = (kind.into(), count);
            assert_eq!(device.rate_against_peak(achieved, || Err(())), Ok(None));
        })
    };
    let report = with("TPU v5e", 8, 31.52e12);
    assert_eq!(topics(&report), ["model", "batch"]);
    let [model, batch] = [0, 1].map(|index| &report.advice[index].text);
    assert!(model.contains("31.5 TFLOP/s of a peak of 1.58 PFLOP/s, an MXU utilisation of 2.0%"));
    assert!(batch.contains("8 samples a step") && batch.contains("16 times as large"), "{batch}");
    assert!(with("TPU v6 lite", 1, 1e12).advice[1].text.contains("256 wide"));
    assert_eq!(topics(&with("TPU v5e", 1, 100e12)), ["model"]);
}
