//! The most arithmetic that devices can do, which MXU utilisation is measured against.

use std::time::Duration;

use infeed_engine::{Batch, FieldShape, Result};
use infeed_tensor::{Array, DType};

use crate::hlo::{Function, random_matrix};
use crate::step::Program;
use crate::{Devices, Feeder, Platform, Step, failure};

/// A generation of TPU.
#[derive(Debug)]
pub struct Tpu {
    /// Its name in a topology, such as `v5e`.
    pub name: &'static str,
    /// Its names in PJRT, the usual one first.
    pub device_kinds: &'static [&'static str],
    /// One chip's published `bfloat16` operations per second.
    pub chip_flops: f64,
    /// How many PJRT devices one chip shows as.
    pub devices_per_chip: usize,
    /// The side of its matrix unit.
    pub mxu_side: usize,
}

/// Every known generation.
pub const TPUS: [Tpu; 9] = [
    Tpu::new("v2", &["TPU v2"], 46e12, 2, 128),
    Tpu::new("v3", &["TPU v3"], 123e12, 2, 128),
    Tpu::new("v4", &["TPU v4"], 275e12, 1, 128),
    Tpu::new("v4i", &["TPU v4 lite"], 137e12, 1, 128),
    Tpu::new("v5e", &["TPU v5 lite", "TPU v5e"], 197e12, 1, 128),
    Tpu::new("v5p", &["TPU v5", "TPU v5p"], 459e12, 1, 128),
    Tpu::new("v6e", &["TPU v6 lite", "TPU v6e"], 918e12, 1, 256),
    Tpu::new("tpu7x", &["TPU7x", "TPU7"], 2307e12, 2, 256),
    Tpu::new("tpu8i", &["TPU8i"], 1101e12, 2, 256),
];

impl Tpu {
    const fn new(
        name: &'static str,
        device_kinds: &'static [&'static str],
        chip_flops: f64,
        devices_per_chip: usize,
        mxu_side: usize,
    ) -> Self {
        Self { name, device_kinds, chip_flops, devices_per_chip, mxu_side }
    }

    /// The generation that PJRT or a topology calls by this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        TPUS.iter().find(|tpu| tpu.name == name || tpu.device_kinds.contains(&name))
    }

    /// The published operations per second of this many devices.
    pub fn peak_flops(&self, devices: usize) -> f64 {
        self.chip_flops * devices as f64 / self.devices_per_chip as f64
    }
}

/// The best operations per second that all the devices reach at once on large matrix products, in
/// the type that the built-in step uses on them.
pub fn probe_peak_flops(devices: &Devices, time: Duration) -> Result<f64> {
    // An accelerator needs milliseconds of work in a step before launching it costs nothing.
    let (dtype, tile, tiles, products) = match devices.platform() {
        Platform::Cpu => (DType::Float32, 768, 1, 16usize.div_ceil(devices.count()).min(8)),
        _ => (DType::BFloat16, 1024, 8, 24),
    };
    let side = tile * tiles;
    let function = Function::default();
    let seed = function.parameter(DType::Float32, &[tile, tile]);
    let matrix = seed.to(dtype).broadcast(&[tiles, tile, tiles, tile], &[1, 3]).reshape(&[side; 2]);
    let power = (0..products).fold(matrix, |power, _| power.matmul(1, matrix, 0));
    let module = function.module(&[seed, power.to(DType::Float32).max(&[0, 1])]);

    // The gain keeps the powers of the tiled matrix from overflowing or vanishing.
    let seed = random_matrix([tile; 2], 1.0 / tiles as f32, 0);
    let step = Step {
        origin: "the matrix product probe".into(),
        program: Program::StableHlo(module.into()),
        state: vec![("seed".into(), seed.ok_or_else(|| failure("no host memory for a probe"))?)],
        inputs: Vec::new(),
        metrics: vec![FieldShape::new("largest", DType::Float32, [])],
        flops: None,
    };
    let nothing = Batch::from_arrays(Vec::<(String, Array)>::new());
    let steps = super::step_alone(&mut Feeder::new(devices, &step, &[])?, &nothing, time)?;
    // A late report of one step's end shortens the next, so the very fastest is not believed.
    let mut times: Vec<_> =
        steps.iter().map(|step| step.compute.end - step.compute.start).collect();
    times.sort_unstable();
    // With no input to split, every device does all of the work.
    Ok(function.matmul_flops() * devices.count() as f64 / times[times.len() / 4].as_secs_f64())
}
