use std::fs;

use infeed_device::measure;
use infeed_tensor::DType;
use tempfile::TempDir;

use super::*;

/// A copy of the `linear` fixture with one piece of one file replaced.
fn edited(file: &str, from: &str, to: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(fixture("linear")).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    let text = fs::read_to_string(folder.path().join(file)).unwrap();
    assert!(text.contains(from));
    fs::write(folder.path().join(file), text.replacen(from, to, 1)).unwrap();
    folder
}

fn open(folder: &TempDir, devices: usize) -> infeed_engine::Result<Feeder> {
    Feeder::new(&cpus(devices), &Step::load(folder)?, &shapes(&linear_batch(0)))
}

#[test]
fn a_saved_step_continues_on_another_device_count() {
    let batches = || (0..6).map(linear_batch);
    let straight = series(&run(&mut linear_feeder(&cpus(1)), batches()), "loss");

    let mut first = linear_feeder(&cpus(8));
    batches().take(3).for_each(|batch| drop(first.push(&batch).unwrap()));
    let folder = tempfile::tempdir().unwrap();
    first.snapshot().unwrap().save(&folder).unwrap();
    let resumed = series(&run(&mut open(&folder, 2).unwrap(), batches().skip(3)), "loss");
    for (resumed, straight) in resumed.iter().zip(&straight[3..]) {
        assert!((resumed / straight - 1.0).abs() < 1e-5);
    }
}

#[test]
fn an_executable_stands_in_for_the_stablehlo_on_the_same_devices_only() {
    let folder = tempfile::tempdir().unwrap();
    let (step, fields) = (Step::load(fixture("linear")).unwrap(), shapes(&linear_batch(0)));
    let compilation = measure::compile_on(&cpus(2), &step, &fields).unwrap();
    assert_eq!(compilation.inputs[0].shape, [8, 64]);
    compilation.step.save(&folder).unwrap();
    assert!(!folder.path().join("step.mlir").exists());

    let mut feeder = open(&folder, 2).unwrap();
    assert!(feeder.flops_per_step().is_some());
    assert_eq!(series(&run(&mut feeder, vec![linear_batch(0); 2]), "loss"), [39680.0, 22320.0]);
    assert_fails(open(&folder, 4), &["compiled for 2 x cpu, not 4 x cpu"]);
    fs::write(folder.path().join("step.bin"), "something else").unwrap();
    assert_fails(open(&folder, 2), &["does not load"]);
}

#[test]
fn the_compilers_flops_match_a_hand_count_on_one_and_eight_devices() {
    let program = "module {
      func.func @main(%w: tensor<64x32xf32>, %x: tensor<16x8x8xf32>) -> (tensor<64x32xf32>, tensor<16x32xf32>) {
        %rows = stablehlo.reshape %x : (tensor<16x8x8xf32>) -> tensor<16x64xf32>
        %y = stablehlo.dot %rows, %w : (tensor<16x64xf32>, tensor<64x32xf32>) -> tensor<16x32xf32>
        return %w, %y : tensor<64x32xf32>, tensor<16x32xf32>
      }
    }";
    let manifest = r#"{"version": 1, "state": ["weights"],
        "inputs": [{"name": "x", "dtype": "float32", "shape": [16, 8, 8]}],
        "metrics": [{"name": "y", "dtype": "float32", "shape": [16, 32]}]}"#;
    let folder = edited("step.json", "", "");
    fs::write(folder.path().join("step.mlir"), program).unwrap();
    fs::write(folder.path().join("step.json"), manifest).unwrap();
    for count in [1, 8] {
        assert_eq!(open(&folder, count).unwrap().flops_per_step(), Some(2.0 * 16.0 * 64.0 * 32.0));
    }
}

#[test]
fn the_manifests_flops_win_over_the_compilers() {
    let folder = edited("step.json", "\"state\"", "\"flops\": 5e9, \"state\"");
    assert_eq!(open(&folder, 2).unwrap().flops_per_step(), Some(5e9));
}

#[test]
fn a_step_that_does_not_fit_the_batch_says_how() {
    let (devices, step) = (cpus(1), Step::load(fixture("linear")).unwrap());
    let misfit = |name, dtype, shape: &[usize], phrases: &[&str]| {
        let fields =
            [FieldShape::new(name, dtype, shape), FieldShape::new("y", DType::Int64, [16])];
        let common = ["fixtures/linear", "does not fit the batch", "\"x\""];
        assert_fails(Feeder::new(&devices, &step, &fields), &[&common, phrases].concat());
    };
    misfit("x", DType::Float32, &[16, 4, 16], &["float32[16, 8, 8]", "[16, 4, 16]", "layout"]);
    misfit("x", DType::Float32, &[32, 8, 8], &["batch size"]);
    misfit("x", DType::Int32, &[16, 8, 8], &["int32[16, 8, 8]", "dtype"]);
    misfit("image", DType::Float32, &[16, 8, 8], &["\"image\" float32[16, 8, 8]"]);

    let mut feeder = linear_feeder(&devices);
    assert_fails(feeder.push(&classifier::stripes(16, [8, 8, 1], 0)), &["does not fit"]);
    assert_fails(feeder.push(&linear_batch(1 << 31)), &["\"y\" as int32", "2147483648"]);
    assert_eq!(run(&mut feeder, [linear_batch(0)]).len(), 1);
}

#[test]
fn a_damaged_folder_is_explained() {
    let cases: [(_, _, _, &[&str]); 8] = [
        ("step.json", "\"version\": 1", "\"version\": 2", &["step.json", "version 2", "upgrade"]),
        ("step.json", "\"metrics\"", "\"outputs\"", &["step.json", "unknown field `outputs`"]),
        ("step.json", "[16, 8, 8]", "[]", &["step.json", "first axis"]),
        ("step.json", "\"weights\"", "\"w\"", &["state.safetensors", "\"w\"", "[\"weights\"]"]),
        ("step.json", "\"shape\": []", "\"shape\": [2]", &["does not compile", "mismatch"]),
        ("step.mlir", "@main", "@train", &["no function `@main`"]),
        ("step.mlir", "module @linear {", "", &["module"]),
        ("step.mlir", "stablehlo.subtract", "stablehlo.minus", &["does not compile", ":10:"]),
    ];
    for (file, from, to, phrases) in cases {
        assert_fails(open(&edited(file, from, to), 1), phrases);
    }
    assert_fails(Step::load(fixture("absent")), &["absent/step.json", "folder holds"]);
}
