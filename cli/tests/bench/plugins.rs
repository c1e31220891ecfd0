//! Opening an accelerator, with test plugins that are named like the real ones.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::*;

#[test]
fn a_gpu_may_use_nearly_all_of_its_memory_or_what_jaxs_variables_say() {
    let workshop = Workshop::with_photos(4, 16);
    workshop.write_faulty_plugin("cuda.so", "NO_CLIENT");
    for (name, value, expected) in [
        ("XLA_CLIENT_MEM_FRACTION", "", "memory_fraction=0.95"),
        ("XLA_CLIENT_MEM_FRACTION", "0.5", "memory_fraction=0.50"),
        ("XLA_PYTHON_CLIENT_MEM_FRACTION", ".25", "memory_fraction=0.25"),
        ("XLA_CLIENT_MEM_FRACTION", "90%", "XLA_CLIENT_MEM_FRACTION is \"90%\""),
    ] {
        let output =
            workshop.command(PROGRAM, "a.tfrec --plugin cuda.so").env(name, value).output();
        assert_contains(&String::from_utf8_lossy(&output.unwrap().stderr), &[expected]);
    }
}

#[test]
fn devices_that_do_not_open_leave_the_feed_to_be_measured_alone() {
    let workshop = Workshop::with_photos(16, 16);
    workshop.write_faulty_plugin("tpu.so", "NO_CLIENT");
    let mut command = workshop.command(PROGRAM, "a.tfrec --batch-size 8 --image-size 8");
    let report = json(command.env("INFEED_PJRT_PLUGIN", workshop.path("tpu.so")));
    assert!(report["device"].is_null());
    assert_contains(
        &report["warnings"].to_string(),
        &["Only the feed", "could not open its devices"],
    );
}

#[test]
fn one_host_of_a_pod_is_told_what_it_is_waiting_for() {
    let workshop = Workshop::empty();
    workshop.write_faulty_plugin("tpu.so", "POD");
    let mut command = workshop.command(PROGRAM, "--selftest --plugin tpu.so");
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let warning = lines.find(|line| line.contains("warning"));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_contains(&warning.unwrap(), &["pod", "TPU_PROCESS_BOUNDS=1,1,1", "--device none"]);

    // The self-test was cut short, and its report says where.
    let report = std::fs::read_to_string(workshop.path("infeed-selftest.json")).unwrap();
    assert_contains(&report, &["\"passed\": false", "\"devices\"", "\"unfinished\""]);
}
