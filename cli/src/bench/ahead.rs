//! Compiling a step without running it: `--compile-for` and `--save-compiled`.

use infeed::Result;
use infeed::device::{Devices, Platform, Step};
use infeed::internal::measure::{self, Compilation, Tpu};
use serde_json::json;

use super::args::Args;
use super::summary::Section;
use super::survey::Progress;
use super::target::step_or_built_in;
use super::{input, json};
use crate::text::{number, prefixed, rate};

/// Returns what to print.
pub fn compile(args: &Args, step: Option<Step>) -> Result<String> {
    let shapes = input::shapes(args, step.as_ref())?;
    let progress = Progress::new();
    progress.show("Compiling the step");
    let compilation = match &args.compile_for {
        Some(topology) => {
            let step = step_or_built_in(args, step, Platform::Tpu, &shapes)?;
            measure::compile_for(&args.device_options(), topology, &step, &shapes)?
        }
        None => {
            let devices = Devices::open(&args.device_options())?;
            let step = step_or_built_in(args, step, devices.platform(), &shapes)?;
            measure::compile_on(&devices, &step, &shapes)?
        }
    };
    if let Some(folder) = &args.save_compiled {
        compilation.step.save(folder)?;
    }
    let peak = Tpu::named(&compilation.device_kind).map(|tpu| tpu.peak_flops(compilation.devices));
    if !args.json {
        return Ok(text(&compilation, peak));
    }
    Ok(json(&json!({
        "version": 1,
        "device_kind": compilation.device_kind,
        "devices": compilation.devices,
        "flops_per_step": compilation.flops,
        "compiler_flops_per_step": compilation.compiler_flops,
        "peak_flops_per_second": peak,
        "bytes_per_device": compilation.bytes_per_device,
        "inputs": compilation.inputs,
    })))
}

fn text(compilation: &Compilation, peak: Option<f64>) -> String {
    let Compilation { device_kind, devices, flops, .. } = compilation;
    let batch_size = compilation.step.inputs()[0].shape()[0] as f64;
    let ceiling =
        peak.zip(*flops).map(|(peak, flops)| rate(peak / flops * batch_size) + " (modelled)");
    let step = Section::new(format!("Compiled for {devices} x {device_kind}"))
        .row("work in a step", flops.map(|flops| prefixed(flops, "FLOP")))
        .row(
            "the compiler's count",
            compilation.compiler_flops.map(|flops| prefixed(flops, "FLOP")),
        )
        .row("rate at the peak", ceiling)
        .row("memory on each device", prefixed(compilation.bytes_per_device as f64, "B"));
    let inputs =
        compilation.inputs.iter().fold(Section::new("Inputs on each device"), |section, input| {
            let order = if input.row_major { "" } else { ", transposed on upload" };
            let padding = number(input.padding);
            section.row(
                &input.name,
                format!("{:?} {}, {padding} times its size{order}", input.shape, input.layout),
            )
        });
    format!("{}{}\n", step.text(), inputs.text().trim_end())
}
