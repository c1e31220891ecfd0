use std::fs;

use super::*;

fn saved(workshop: &Workshop, name: &str) -> Value {
    serde_json::from_slice(&fs::read(workshop.path(name)).unwrap()).unwrap()
}

fn outcomes(report: &Value) -> Vec<String> {
    let checks = report["checks"].as_array().unwrap().iter();
    checks.map(|it| format!("{} {}", it["name"], it["outcome"]).replace('"', "")).collect()
}

#[test]
fn it_passes_on_one_and_eight_devices() {
    let workshop = Workshop::empty();
    let text = workshop.text("--selftest --device cpu --threads 3 --seconds 0.05");
    assert_contains(&text, &["1 x cpu", "came back", "infeed-selftest.json"]);
    let eight =
        workshop.json("--selftest eight.json --device cpu --devices 8 --threads 3 --seconds 0.05");
    assert_eq!(eight, saved(&workshop, "eight.json"));

    for (report, count) in [(saved(&workshop, "infeed-selftest.json"), 1), (eight, 8)] {
        let names = ["devices", "feed", "bytes", "executable", "overlap", "loss"];
        assert_eq!(outcomes(&report), names.map(|name| format!("{name} passed")));
        assert_eq!(report["passed"], true);
        let figures = |index: usize| &report["checks"][index]["figures"];
        assert_eq!(figures(0)["count"], count);
        let points = figures(1)["scaling"].as_array().unwrap().iter();
        assert_eq!(points.map(|it| number(&it["threads"])).collect::<Vec<_>>(), [1.0, 2.0, 3.0]);
        let per_sample = 3 * (211 * 211 + 45 * 45 * 2 + 19 * 19 * 4) + 4 + 4 * 4;
        assert_eq!(figures(2)["bytes"], 24 * 16 * per_sample);
    }
}

#[test]
fn it_fails_against_a_plugin_that_flips_one_bit_of_an_upload() {
    let workshop = Workshop::empty();
    workshop.write_faulty_plugin("cpu.so", "CORRUPT_UPLOAD");
    let args = "--selftest --plugin cpu.so --device cpu --threads 1 --seconds 0.05";
    workshop.assert_refused(args, &["failed at: bytes;", "infeed-selftest.json"]);
    let report = saved(&workshop, "infeed-selftest.json");
    assert_eq!(report["passed"], false);
    let found =
        serde_json::json!({"step": 2, "field": "image", "first_byte": 77777, "differing_bytes": 1});
    assert_eq!(report["checks"][2]["figures"], found);
}

#[test]
fn without_devices_it_fails_and_still_measures_the_feed() {
    let workshop = Workshop::empty();
    workshop
        .assert_refused("--selftest --plugin absent.so --seconds 0.05", &["failed at: devices"]);
    let report = saved(&workshop, "infeed-selftest.json");
    assert_eq!(outcomes(&report), ["devices failed", "feed passed"]);
    assert_contains(report["checks"][0]["text"].as_str().unwrap(), &["absent.so"]);
}

#[test]
fn it_takes_no_data_and_overwrites_none() {
    let workshop = Workshop::with_photos(4, 16);
    workshop.assert_refused("--selftest a.tfrec", &["a.tfrec exists"]);
    workshop.assert_refused("a.tfrec --selftest", &["cannot be used with"]);
    workshop.assert_refused("--selftest --simulate-rate 5", &["cannot be used with"]);
    workshop.assert_refused("--selftest --device none", &["runs no step"]);
}
