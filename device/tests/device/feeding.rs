use std::process::Command;
use std::time::Duration;

use infeed_device::{Classifier, measure};
use infeed_engine::{Error, ErrorKind};
use infeed_tensor::DType;

use super::*;

#[test]
fn every_device_count_gives_the_losses_worked_out_by_hand() {
    // The first loss is 32 times the sum of the squares of 0 to 15. Each step removes a quarter
    // of every error, which needs the gradients of all the devices.
    let expected: Vec<f64> = (0..4).map(|step| 32.0 * 1240.0 * 0.5625f64.powi(step)).collect();
    for count in [1, 2, 8] {
        let mut feeder = linear_feeder(&cpus(count));
        assert_eq!(series(&run(&mut feeder, vec![linear_batch(0); 4]), "loss"), expected);
        assert_eq!(feeder.stats().steps(), 4);
    }
}

#[test]
fn feeders_that_run_at_once_never_exchange_their_sums() {
    let losses = |mut feeder: Feeder, scale: i64| {
        series(&run(&mut feeder, (0..300).map(|n| linear_batch(n % 7 * scale))), "loss")
    };
    let shared = cpus(2);
    let alone = [1, 2, 3, 4].map(|scale| losses(linear_feeder(&shared), scale));
    let feeders = [&shared, &shared, &cpus(2), &cpus(2)].map(linear_feeder);
    std::thread::scope(|scope| {
        for ((feeder, scale), alone) in feeders.into_iter().zip(1..).zip(alone) {
            scope.spawn(move || assert!(losses(feeder, scale) == alone));
        }
    });
}

#[test]
fn metrics_come_back_in_order_with_samples_in_order() {
    let mut feeder = linear_feeder(&cpus(8));
    let mut steps: Vec<_> = (0..20).flat_map(|n| feeder.push(&linear_batch(n)).unwrap()).collect();
    assert!(steps.len() >= 17, "unfinished steps are bounded");
    steps.extend(feeder.finish().unwrap());
    assert_eq!(steps.len(), 20);
    for (n, metrics) in (0..).zip(&steps) {
        assert_eq!(metrics.step(), n as u64);
        let seen = metrics.array("seen").unwrap().as_slice::<i32>().unwrap();
        assert_eq!(seen, (n..n + 16).collect::<Vec<_>>());
        assert_eq!(metrics.scalar("seen"), None);
    }
}

#[test]
fn the_next_upload_overlaps_the_current_step() {
    let batch = classifier::stripes(16, [64, 64, 3], 0);
    let step =
        Classifier::new(Platform::Cpu).gflops_per_sample(0.1).build(&shapes(&batch)).unwrap();
    let mut feeder = Feeder::new(&cpus(2), &step, &shapes(&batch)).unwrap();
    let overlaps = |steps: Vec<Metrics>| {
        let was_running = |next: &Metrics| {
            steps[..next.step() as usize % 12].iter().any(|earlier| {
                earlier.compute().start < next.upload().end
                    && next.upload().start < earlier.compute().end
            })
        };
        steps.iter().filter(|next| was_running(next)).count()
    };
    assert!(overlaps(run(&mut feeder, vec![batch.clone(); 12])) > 0);
    measure::disable_double_buffering(&mut feeder);
    assert_eq!(overlaps(run(&mut feeder, vec![batch; 12])), 0);
}

#[test]
fn a_stand_in_is_never_idle_with_double_buffering_and_waits_for_uploads_without() {
    let batch = linear_batch(0);
    let (time, bytes) = (Duration::from_millis(100), 16.0 * (64.0 * 4.0 + 8.0));
    let mut feeder = measure::stand_in(&shapes(&batch), time, bytes * 20.0);
    let steps = run(&mut feeder, vec![batch.clone(); 3]);
    assert!(steps.windows(2).any(|pair| pair[0].compute().end == pair[1].compute().start));

    measure::disable_double_buffering(&mut feeder);
    let steps = run(&mut feeder, vec![batch; 3]);
    assert!(
        steps.windows(2).all(|pair| pair[1].compute().start >= pair[0].compute().end + time / 2)
    );
}

#[test]
fn a_loaders_error_comes_after_the_steps_before_it_and_spares_the_state() {
    let mut feeder = linear_feeder(&cpus(1));
    let broken = Err(Error::new(ErrorKind::Data, "a bad record"));
    let batches = [Ok(linear_batch(0)), Ok(linear_batch(0)), broken, Ok(linear_batch(0))];
    let outcomes: Vec<_> = feeder.run(batches).map(|it| it.map(|metrics| metrics.step())).collect();
    assert_eq!(outcomes, [Ok(0), Ok(1), Err(Error::new(ErrorKind::Data, "a bad record"))]);
    assert_eq!(run(&mut feeder, [linear_batch(0)])[0].step(), 2);
}

#[test]
fn a_feeder_moves_to_another_thread_and_outlives_its_devices() {
    let mut feeder = linear_feeder(&cpus(2));
    let thread = std::thread::spawn(move || {
        let steps = run(&mut feeder, vec![linear_batch(0); 2]);
        // Dropped with work still queued.
        (0..3).for_each(|n| drop(feeder.push(&linear_batch(n)).unwrap()));
        series(&steps, "loss")
    });
    assert_eq!(thread.join().unwrap(), [39680.0, 22320.0]);
}

#[test]
fn resident_memory_is_flat_over_ten_thousand_steps() {
    // Other tests would blur the figure, so this one runs itself again in a process of its own.
    const NAME: &str = "feeding::resident_memory_is_flat_over_ten_thousand_steps";
    if std::env::var_os("INFEED_TEST_ALONE").is_none() {
        let mut alone = Command::new(std::env::current_exe().unwrap());
        let output = alone.args(["--exact", NAME]).env("INFEED_TEST_ALONE", "1").output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("1 passed"), "{report}");
    }
    let mut feeder = linear_feeder(&cpus(2));
    let mut resident_pages_after = |steps| -> i64 {
        let batches = (0..steps).map(|n| Ok(linear_batch(n)));
        assert_eq!(feeder.run(batches).map(Result::unwrap).count() as i64, steps);
        let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
        statm.split(' ').nth(1).unwrap().parse().unwrap()
    };
    let (before, after) = (resident_pages_after(2_000), resident_pages_after(10_000));
    assert!(after - before < 128, "{before} pages grew to {after}");
}

#[test]
fn a_copying_feeder_is_done_with_a_batch_when_it_returns() {
    let fields = [FieldShape::new("x", DType::UInt8, [8, 1 << 17])];
    let mut feeder =
        Feeder::new(&cpus(2), &measure::echo_step(&fields), &fields).unwrap().copying();
    let mut x = Array::from_slice(fields[0].shape(), &vec![0u8; 1 << 20]).unwrap();
    let mut steps = Vec::new();
    for value in 1..=6 {
        steps.extend(feeder.push(&Batch::from_arrays([("x", x.clone())])).unwrap());
        // A CPU device that read in place would hold the array until its step had run, and that
        // step is not even queued yet.
        let is_free = |_| {
            std::thread::sleep(Duration::from_millis(1));
            x.as_bytes_mut().map(|bytes| bytes.fill(value)).is_some()
        };
        assert!((0..10_000).any(is_free));
    }
    steps.extend(feeder.finish().unwrap());
    let last_bytes = steps.iter().map(|it| it.array("x").unwrap().as_bytes()[(1 << 20) - 1]);
    assert_eq!(last_bytes.collect::<Vec<_>>(), [0, 1, 2, 3, 4, 5]);
}
