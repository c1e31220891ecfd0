//! Compiling for TPUs without having them.

use infeed_engine::{FieldShape, Result};

use crate::pjrt::{Plugin, Topology};
use crate::step::{Program, Target};
use crate::{DeviceOptions, Platform, Step, at, failure, inputs};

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

/// Compiles a step with libtpu for a topology such as `v5e:2x4`, and for batches of these shapes.
pub fn compile_for(
    options: &DeviceOptions,
    topology: &str,
    step: &Step,
    shapes: &[FieldShape],
) -> Result<Compilation> {
    let origin = &step.origin;
    inputs::check(&step.inputs, shapes).map_err(at(format!("{origin} does not fit the batch")))?;
    let Program::StableHlo(text) = &step.program else {
        return Err(failure(format!("{origin} is compiled already; give its StableHLO")));
    };
    let plugin = Plugin::load(&options.clone().platform(Platform::Tpu).find_plugin()?)?;
    let unknown =
        format!("no topology {topology:?} (write one such as v3:2x2, v5e:2x4 or v6e:2x2)");
    let topology = Topology::create(plugin, topology).map_err(at(unknown))?;
    let (device_kind, devices) = topology.devices()?;
    let devices = options.count.unwrap_or(devices).max(1);

    let module = step.wrap(text, devices).map_err(at(origin))?;
    let executable =
        topology.compile(&module, devices).map_err(at(format!("{origin} does not compile")))?;
    let parameters = executable.parameters()?.into_iter().skip(step.state.len());
    let inputs = step.inputs.iter().zip(parameters).map(|(input, parameter)| InputLayout {
        name: input.name().into(),
        layout: parameter.layout(),
        row_major: parameter.is_row_major(),
        padding: parameter.padding(),
        shape: parameter.dimensions,
    });
    let compiler_flops = executable.flops_per_device().map(|flops| flops * devices as f64);
    let flops = step.flops.or(compiler_flops);
    let target = Target { device_kind: device_kind.clone(), devices };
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
