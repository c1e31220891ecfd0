//! Compiling a step without running it, even for TPUs that are not there.

use infeed_engine::{Error, FieldShape, Result};

use crate::pjrt::{Executable, Plugin, Topology};
use crate::step::{Program, Target};
use crate::{DeviceOptions, Devices, Platform, Step, at, cache, failure, inputs};

/// What the compiler made of a step.
#[derive(Debug)]
pub struct Compilation {
    /// The devices' model.
    pub device_kind: String,
    /// How many devices the step is split over.
    pub devices: usize,
    /// One step's operations on all devices: the manifest's figure, or else the compiler's.
    pub flops: Option<f64>,
    /// The compiler's own figure.
    pub compiler_flops: Option<f64>,
    /// The memory that a step needs on each device.
    pub bytes_per_device: u64,
    /// How each input lies in a device's memory.
    pub inputs: Vec<InputLayout>,
    /// The step with the executable in place of its StableHLO.
    pub step: Step,
}

/// How one device stores its part of an input.
#[derive(Debug, serde::Serialize)]
pub struct InputLayout {
    /// The field's name.
    pub name: String,
    /// The shape that is uploaded.
    pub shape: Vec<u64>,
    /// The layout in XLA's notation.
    pub layout: String,
    /// Whether the axes lie in the host's order.
    pub row_major: bool,
    /// The size on the device over the size on the host.
    pub padding: f64,
}

/// Compiles a step for open devices, and for batches of these shapes.
pub fn compile_on(devices: &Devices, step: &Step, shapes: &[FieldShape]) -> Result<Compilation> {
    let module = module(step, shapes, devices.count())?;
    let loaded = cache::compile_afresh(devices, &module).map_err(failed(step))?;
    describe(step, Target::of(devices), &loaded.executable()?, devices.counts_all_flops())
}

/// Compiles a step with libtpu for a topology such as `v5e:2x4`, and for batches of these shapes.
pub fn compile_for(
    options: &DeviceOptions,
    topology: &str,
    step: &Step,
    shapes: &[FieldShape],
) -> Result<Compilation> {
    let plugin = Plugin::load(&options.clone().platform(Platform::Tpu).find_plugin()?)?;
    let unknown =
        format!("no topology {topology:?} (write one such as v3:2x2, v5e:2x4 or v6e:2x2)");
    let described = Topology::create(plugin, topology).map_err(at(unknown))?;
    let (device_kind, offered) = described.devices()?;
    let devices = options.count.unwrap_or(offered);
    if !(1..=offered).contains(&devices) {
        return Err(failure(format!(
            "{topology} has {offered} devices, not {devices}; ask for fewer"
        )));
    }
    let executable = described.compile(&module(step, shapes, devices)?, devices);
    describe(step, Target { device_kind, devices }, &executable.map_err(failed(step))?, true)
}

fn module(step: &Step, shapes: &[FieldShape], devices: usize) -> Result<String> {
    let origin = &step.origin;
    inputs::check(&step.inputs, shapes).map_err(inputs::misfit(origin))?;
    match &step.program {
        Program::StableHlo(text) => step.wrap(text, devices).map_err(at(origin)),
        Program::Compiled(..) => {
            Err(failure(format!("{origin} is compiled already; give its StableHLO")))
        }
    }
}

fn failed(step: &Step) -> impl FnOnce(Error) -> Error {
    at(format!("{} does not compile", step.origin))
}

fn describe(
    step: &Step,
    target: Target,
    executable: &Executable,
    counts_all_flops: bool,
) -> Result<Compilation> {
    let Target { device_kind, devices } = target.clone();
    let parameters = executable.parameters()?.into_iter().skip(step.state.len());
    let inputs = step.inputs.iter().zip(parameters).map(|(input, parameter)| InputLayout {
        name: input.name().into(),
        layout: parameter.layout(),
        row_major: parameter.is_row_major(),
        padding: parameter.padding(),
        shape: parameter.dimensions,
    });
    let compiler_flops = executable.flops_per_device().map(|flops| flops * devices as f64);
    let flops = step.flops.or(compiler_flops.filter(|_| counts_all_flops));
    let program = Program::Compiled(target, executable.serialize()?.into());
    Ok(Compilation {
        device_kind,
        devices,
        flops,
        compiler_flops,
        bytes_per_device: executable.bytes_per_device()?,
        inputs: inputs.collect(),
        step: Step { program, flops, ..step.clone() },
    })
}
