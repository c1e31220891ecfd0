use infeed_device::Classifier;
use infeed_tensor::DType;

use super::*;

/// Noisy images in which the label, 0 to 3, sets the period of the stripes.
pub fn stripes(samples: usize, sample: [usize; 3], seed: usize) -> Batch {
    let len: usize = sample.iter().product();
    let labels: Vec<i64> = (0..samples).map(|slot| ((slot + seed) % 4) as i64).collect();
    let pixel = |at: usize| {
        let noise = (at + seed * 7919).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58;
        ((((at % len) >> labels[at / len]) & 1) * 160 + noise) as u8
    };
    let pixels: Vec<u8> = (0..samples * len).map(pixel).collect();
    let image = Array::from_slice(&[&[samples][..], &sample].concat(), &pixels).unwrap();
    Batch::from_arrays([
        ("image", image),
        ("label", Array::from_slice(&[samples], &labels).unwrap()),
    ])
}

fn with(batch: &Batch, name: &str, tensor: Option<Array>) -> Batch {
    let others = batch.arrays().filter(|&(other, _)| other != name);
    Batch::from_arrays(
        others.map(|(name, it)| (name, it.clone())).chain(tensor.map(|it| (name, it))),
    )
}

fn small(platform: Platform) -> Classifier {
    Classifier::new(platform).gflops_per_sample(0.001).classes(4)
}

fn train(classifier: &Classifier, devices: usize, batches: Vec<Batch>) -> Vec<Metrics> {
    let step = classifier.build(&shapes(&batches[0])).unwrap();
    run(&mut Feeder::new(&cpus(devices), &step, &shapes(&batches[0])).unwrap(), batches)
}

#[test]
fn the_loss_falls_and_one_and_eight_devices_agree() {
    let batches: Vec<_> = (0..60).map(|seed| stripes(16, [32, 32, 3], seed)).collect();
    let [one, eight] = [1, 8].map(|count| train(&small(Platform::Cpu), count, batches.clone()));
    let losses = series(&one, "loss");
    assert!((losses[0] - 4f64.ln()).abs() < 0.2 && losses[59] < 0.05, "{losses:?}");
    assert_eq!(series(&one, "accuracy")[59], 1.0);
    for (one, eight) in losses.iter().zip(series(&eight, "loss")) {
        assert!((one - eight).abs() < 1e-3, "{one} against {eight}");
    }
}

#[test]
fn it_learns_from_every_shape_type_and_precision() {
    let base = stripes(6, [19, 24, 2], 0);
    let pixels = base.array("image").unwrap().as_bytes();
    let huge: Vec<f32> = pixels.iter().map(|&pixel| f32::from(pixel) * 1e4).collect();
    let soft: Vec<f32> = (0..6 * 4).map(|at| f32::from(at / 4 % 4 == at % 4)).collect();
    let cases = [
        (Platform::Tpu, 3, base.clone()),
        (Platform::Cpu, 1, stripes(6, [3, 16, 32], 0)),
        (Platform::Cpu, 2, with(&base, "image", Array::from_slice(&[6, 19 * 48], pixels))),
        (Platform::Cpu, 1, with(&base, "image", Array::from_slice(&[6, 19, 48], &huge))),
        (Platform::Cpu, 1, with(&base, "label", Array::from_slice(&[6, 4], &soft))),
        (Platform::Cpu, 1, with(&base, "label", None)),
    ];
    for (platform, devices, batch) in cases {
        let losses = series(&train(&small(platform), devices, vec![batch.clone(); 40]), "loss");
        assert!(losses[39] < losses[0] / 2.0, "{:?}: {losses:?}", shapes(&batch));
    }
}

#[test]
fn labels_out_of_range_wrap_and_are_counted_and_invalid_slots_are_ignored() {
    let base = stripes(4, [8, 8, 1], 0);
    let flagged = |labels: [i64; 4], valid: [u8; 4]| {
        let batch = with(&base, "label", Array::from_slice(&[4], &labels));
        let batch = with(&batch, "valid", Array::from_bytes(DType::Bool, &[4], &valid));
        let steps = train(&small(Platform::Cpu), 2, vec![batch; 3]);
        (series(&steps, "loss"), series(&steps, "wrapped_labels")[0])
    };
    let (losses, wrapped) = flagged([0, 1, 2, 3], [1, 1, 1, 0]);
    assert_eq!(wrapped, 0.0);
    assert_eq!(flagged([1 << 40, -3, 2, 9], [1, 1, 1, 0]), (losses, 2.0));
    assert_eq!(flagged([0, 1, 2, 3], [0; 4]).0, [0.0; 3]);
}

#[test]
fn the_flops_match_a_hand_count_and_follow_the_knob() {
    let fields = shapes(&stripes(8, [64, 64, 3], 0));
    // 16 patches of 768 values; a width of 64, 4 blocks and 10 classes.
    let per_sample = f64::from(16 * (4 * 768 * 64 + 4 * 6 * 64 * 64) + 6 * 64 * 10);
    let classifier = Classifier::new(Platform::Cpu).classes(10).gflops_per_sample(per_sample / 1e9);
    let step = classifier.build(&fields).unwrap();
    for count in [1, 8] {
        let feeder = Feeder::new(&cpus(count), &step, &fields).unwrap();
        assert_eq!(feeder.flops_per_step(), Some(8.0 * per_sample));
    }
}

#[test]
fn impossible_settings_are_refused() {
    let fields = shapes(&stripes(6, [8, 8, 1], 0));
    let classifier = small(Platform::Cpu);
    assert_fails(classifier.build(&fields[1..]), &["needs an image", "\"label\" int64[6]"]);
    assert_fails(classifier.clone().gflops_per_sample(f64::NAN).build(&fields), &["positive"]);
    let step = classifier.build(&fields).unwrap();
    assert_fails(Feeder::new(&cpus(4), &step, &fields), &["batch of 6", "4 devices"]);
}
