use std::process::Command;

use infeed_device::{Classifier, measure};

use super::*;

/// Opens the real plugin through a wrapper that is compiled with one fault.
fn faulty(fault: &str) -> infeed_engine::Result<Devices> {
    let real = options().find_plugin().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let plugin = folder.path().join("faulty.so");
    let status = Command::new("cc")
        .args(["-shared", "-fPIC", &format!("-D{fault}"), &format!("-DREAL={real:?}"), "-I"])
        .args([real.with_file_name("include"), fixture("faulty_plugin.c")])
        .args(["-ldl", "-lpthread", "-o"])
        .arg(&plugin)
        .status();
    assert!(status.unwrap().success());
    Devices::open(&options().plugin(plugin))
}

#[test]
fn a_plugin_that_is_too_old_missing_or_no_plugin_is_refused() {
    assert_fails(faulty("TOO_OLD"), &["faulty.so", "PJRT 0.54", "upgrade"]);
    assert_fails(Devices::open(&options().plugin("absent.so")), &["absent.so", "No such file"]);
    assert_fails(Devices::open(&options().plugin(fixture("faulty_plugin.c"))), &["ELF"]);
    assert_fails(Devices::open(&options().devices(0)), &["at least 1"]);
    let cpu_as_tpu = options().plugin(options().find_plugin().unwrap()).platform(Platform::Tpu);
    assert_fails(Devices::open(&cpu_as_tpu), &["drives cpu devices, not tpu"]);
}

#[test]
fn a_failed_upload_or_step_ends_the_run_for_good() {
    let faults = [
        ("FAILED_UPLOAD", "the upload for step 5 failed"),
        ("REFUSED_STEP", ": step 5 failed"),
        ("FAILED_STEP", ": step 5 failed"),
    ];
    for (fault, phrase) in faults {
        let mut feeder = linear_feeder(&faulty(fault).unwrap());
        let mut outcomes: Vec<_> = feeder.run((0..).map(|n| Ok(linear_batch(n)))).collect();
        assert_fails(outcomes.pop().unwrap(), &["fixtures/linear", phrase]);
        assert!(outcomes.len() <= 5 && outcomes.iter().all(Result::is_ok));
        assert_fails(feeder.push(&linear_batch(0)), &[phrase]);
        assert_fails(feeder.snapshot(), &[phrase]);
    }
}

#[test]
fn steps_that_finished_before_a_failure_are_still_reported() {
    let mut feeder = linear_feeder(&faulty("FAILED_STEP").unwrap());
    let reported = (0..).map_while(|n| feeder.push(&linear_batch(n)).ok()).flatten();
    assert_eq!(reported.map(|metrics| metrics.step()).collect::<Vec<_>>(), [0, 1, 2, 3, 4]);
    assert_fails(feeder.finish(), &["step 5 failed"]);
}

#[test]
fn reused_buffers_are_pinned_where_the_plugin_allows_and_unpinned_before_they_are_freed() {
    for (devices, pinned) in [(faulty("PINS").unwrap(), 1), (cpus(1), 0)] {
        let batch = classifier::stripes(4, [512, 512, 1], 0);
        let step = Classifier::new(Platform::Cpu).build(&shapes(&batch)).unwrap();
        let mut feeder = Feeder::new(&devices, &step, &shapes(&batch)).unwrap();
        run(&mut feeder, [batch.clone()]);
        assert_eq!(measure::pinned_buffers(&devices), 0);
        run(&mut feeder, vec![batch.clone(); 2]);
        assert_eq!(measure::pinned_buffers(&devices), pinned);
        drop((batch, feeder));
        // The plugin's own thread is the last to let go of the batch, and aborts if it unpins it.
        let unpinned = |_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            measure::pinned_buffers(&devices) == 0
        };
        assert!((0..1000).any(unpinned));
    }
}
