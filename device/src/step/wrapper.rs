//! Turns a step written for one device into the program that is compiled.
//!
//! A new entry function calls the step's own. It splits inputs over the devices and replicates the
//! rest, from which the compiler derives the all-reduces. It lets results overwrite the state. And
//! it takes images flat, since a TPU stores arrays of many axes in an order of its own, which would
//! cost a transpose on the host with every upload.

use infeed_engine::{FieldShape, Result};

use super::Step;
use crate::failure;
use crate::hlo::{Type, list};

/// The shape in which one of `devices` devices takes its part of an input.
pub(crate) fn device_shape(input: &FieldShape, devices: usize) -> Vec<usize> {
    match input.shape() {
        [samples] => vec![samples / devices],
        shape => vec![shape[0] / devices, shape[1..].iter().product()],
    }
}

impl Step {
    /// The module to compile for `devices` devices, given the step's own.
    pub(crate) fn wrap(&self, text: &str, devices: usize) -> Result<String> {
        let batch_size = self.batch_size();
        if !batch_size.is_multiple_of(devices) {
            return Err(failure(format!(
                "a batch of {batch_size} does not split evenly over {devices} devices; use a batch \
                 size that is a multiple of {devices}, or fewer devices"
            )));
        }
        let (preamble, functions) = split_at_module(text).ok_or_else(|| {
            failure("its program has no `module {` line; write a whole StableHLO module as text")
        })?;
        let entries = ["func.func public @main(", "func.func @main("];
        let entry = entries.into_iter().find(|entry| functions.contains(entry));
        let entry = entry.ok_or_else(|| failure("its program has no function `@main`"))?;
        let functions = functions.replacen(entry, "func.func private @infeed_step(", 1);
        // On one line, so that the compiler's messages keep the file's line numbers.
        Ok(format!("{preamble}{}\n{functions}", self.module_header(devices)))
    }

    fn module_header(&self, devices: usize) -> String {
        let annotated = |of: &Type, split: bool, alias: Option<usize>| {
            let axis = |axis| if split && axis == 0 { r#"{"batch"}"# } else { "{}" };
            let axes = list((0..of.shape.len()).map(axis));
            let sharding = format!("sdy.sharding = #sdy.sharding<@infeed_mesh, [{axes}]>");
            let alias = alias.map(|result| format!("tf.aliasing_output = {result} : i32"));
            format!("{of} {{{}}}", list(alias.into_iter().chain((devices > 1).then_some(sharding))))
        };
        let of_field = |field: &FieldShape| Type::new(field.dtype(), field.shape());
        let state: Vec<_> = self.state().map(|(_, it)| Type::new(it.dtype(), it.shape())).collect();
        let takes: Vec<_> = state.iter().cloned().chain(self.inputs.iter().map(of_field)).collect();
        let gives: Vec<_> =
            state.iter().cloned().chain(self.metrics.iter().map(of_field)).collect();

        let (mut parameters, mut arguments, mut reshapes) = (Vec::new(), Vec::new(), String::new());
        for (index, of) in state.iter().enumerate() {
            parameters.push(format!("%state{index}: {}", annotated(of, false, Some(index))));
            arguments.push(format!("%state{index}"));
        }
        for (index, input) in self.inputs.iter().enumerate() {
            let (flat, shaped) =
                (Type::new(input.dtype(), &device_shape(input, 1)), of_field(input));
            parameters.push(format!("%flat{index}: {}", annotated(&flat, true, None)));
            reshapes +=
                &format!("%in{index} = stablehlo.reshape %flat{index} : ({flat}) -> {shaped} ");
            arguments.push(format!("%in{index}"));
        }
        let mesh = match devices {
            1 => String::new(),
            _ => format!(r#"sdy.mesh @infeed_mesh = <["batch"={devices}]>"#),
        };
        format!(
            "module @infeed attributes {{mhlo.num_partitions = {devices} : i32, \
             mhlo.num_replicas = 1 : i32}} {{ {mesh} \
             func.func public @main({parameters}) -> ({results}) {{ {reshapes}\
             %out:{count} = func.call @infeed_step({arguments}) : ({takes}) -> ({gives}) \
             return {outputs} : {gives} }}",
            parameters = list(parameters),
            results = list(gives.iter().map(|of| annotated(of, false, None))),
            count = gives.len(),
            arguments = list(arguments),
            takes = list(&takes),
            outputs = list((0..gives.len()).map(|index| format!("%out#{index}"))),
            gives = list(&gives),
        )
    }
}

/// The text before and after the line that opens the module.
fn split_at_module(text: &str) -> Option<(&str, &str)> {
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        if line.trim_start().starts_with("module") && line.trim_end().ends_with('{') {
            return Some((&text[..start], &text[start + line.len()..]));
        }
        start += line.len();
    }
    None
}
