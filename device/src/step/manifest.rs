//! `step.json`.

use infeed_engine::{FieldShape, Result};
use infeed_tensor::DType;
use serde::{Deserialize, Serialize};

use crate::{Devices, failure};

pub(super) const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Manifest {
    pub version: u64,
    pub state: Vec<String>,
    pub inputs: Vec<Entry>,
    pub metrics: Vec<Entry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flops: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compiled: Option<Target>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
}

/// The devices that an executable was compiled for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Target {
    pub device_kind: String,
    pub devices: usize,
}

impl Target {
    pub(crate) fn of(devices: &Devices) -> Self {
        Self { device_kind: devices.kind().into(), devices: devices.count() }
    }
}

impl Manifest {
    pub(super) fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let Versioned { version } = serde_json::from_slice(json).map_err(failure)?;
        if version != VERSION {
            return Err(failure(format!(
                "it has version {version}, but this infeed reads version {VERSION}; upgrade infeed"
            )));
        }
        let manifest: Self = serde_json::from_slice(json).map_err(failure)?;
        manifest.check().map_err(failure)?;
        Ok(manifest)
    }

    fn check(&self) -> Result<(), String> {
        let first = self.inputs.first().ok_or("\"inputs\" is empty; name at least one field")?;
        for Entry { name, shape, .. } in &self.inputs {
            if shape.first().is_none_or(|&samples| samples == 0) || shape[0] != first.shape[0] {
                return Err(format!(
                    "input {name:?} has shape {shape:?}; every input's first axis must be the \
                     batch size"
                ));
            }
        }
        for Entry { name, dtype, shape } in self.inputs.iter().chain(&self.metrics) {
            if shape.iter().try_fold(dtype.size(), |len, &axis| len.checked_mul(axis)).is_none() {
                return Err(format!("{name:?} has shape {shape:?}, which no memory can hold"));
            }
        }
        let mut earlier = std::collections::HashSet::new();
        if let Some(name) = self.state.iter().find(|name| !earlier.insert(*name)) {
            return Err(format!("\"state\" names {name:?} twice; give each tensor its own name"));
        }
        match self.flops {
            Some(flops) if flops <= 0.0 => Err("\"flops\" must be positive, or left out".into()),
            _ => Ok(()),
        }
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a manifest has only string keys") + "\n"
    }
}

impl From<Entry> for FieldShape {
    fn from(entry: Entry) -> Self {
        Self::new(entry.name, entry.dtype, entry.shape)
    }
}

impl From<&FieldShape> for Entry {
    fn from(field: &FieldShape) -> Self {
        Self { name: field.name().into(), dtype: field.dtype(), shape: field.shape().into() }
    }
}
