use std::fs;

use super::*;

const SMALL: &str = "a.tfrec --batch-size 8 --image-size 16";

#[test]
fn a_modelled_tpu_follows_from_its_peak_and_is_marked_everywhere() {
    let workshop = Workshop::with_photos(16, 16);
    let args = format!("{SMALL} --simulate-tpu v3 --devices 8 --step-gflops 300 --efficiency 0.25");
    let device = &workshop.json(&args)["device"];
    // Eight devices are four chips of 123 TFLOP/s.
    assert_eq!(number(&device["capacity_samples_per_second"]).round(), 410.0);
    assert_eq!(device["modelled"], true);
    let share = number(&device["mxu_utilization"]) / number(&device["busy_fraction"]);
    assert!((share - 0.25).abs() < 1e-6);

    let text = workshop.text(&format!("{args} --sweep"));
    let titles = ["8 x TPU v3 (modelled)", "Together (modelled)", "Sweep (device modelled)"];
    assert_contains(&text, &titles);
    assert_contains(&text.split_whitespace().collect::<Vec<_>>().join(" "), &["modelled device"]);
}

#[test]
fn the_sweep_covers_threads_and_throttled_rates() {
    let workshop = Workshop::with_photos(16, 16);
    let report = workshop.json(&format!("{SMALL} --simulate-rate 400 --threads 3 --sweep"));
    let (throttled, free): (Vec<_>, Vec<_>) =
        report["sweep"].as_array().unwrap().iter().partition(|point| point["throttled"] == true);
    assert_eq!(
        free.iter().map(|point| number(&point["threads"])).collect::<Vec<_>>(),
        [1.0, 2.0, 3.0]
    );
    assert_eq!(throttled.len(), 5);
    assert!(number(&throttled[0]["mxu_utilization"]) < number(&free[2]["mxu_utilization"]));
}

#[test]
fn the_trace_has_one_track_for_each_activity_with_no_overlaps() {
    let workshop = Workshop::with_photos(16, 16);
    workshop.text(&format!("{SMALL} --simulate-rate 400 --simulate-upload 200kB --trace t.json"));
    let trace: Value = serde_json::from_slice(&fs::read(workshop.path("t.json")).unwrap()).unwrap();
    for name in ["wait for batch", "upload", "step"] {
        let events = trace["traceEvents"].as_array().unwrap().iter();
        let slices: Vec<_> = events.filter(|it| it["ph"] == "X" && it["name"] == name).collect();
        assert!(slices.len() >= 3);
        for pair in slices.windows(2) {
            assert!(number(&pair[0]["ts"]) + number(&pair[0]["dur"]) <= number(&pair[1]["ts"]));
        }
    }
}

#[test]
fn a_shards_name_stays_text_on_the_page_and_in_the_terminal() {
    let workshop = Workshop::with_photos(16, 16);
    let name = "<b>&\x1b]0;.tfrec";
    fs::rename(workshop.path("a.tfrec"), workshop.path(name)).unwrap();
    let text = workshop.text(&format!("{name} --device none --batch-size 8 --html page.html"));
    assert!(text.contains("<b>&\\u{1b}]0;") && !text.contains('\x1b'));
    let page = fs::read_to_string(workshop.path("page.html")).unwrap();
    assert!(page.contains("&lt;b&gt;&amp;") && !page.contains("<b>&"));
    assert!(!page.contains("NaN") && !page.contains("\"inf"));
}
