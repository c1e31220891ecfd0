//! Compiled steps on PJRT devices.

use std::path::PathBuf;

use infeed::device::{self, DeviceOptions, Devices, Metrics, Step};
use infeed::{Array, Batch};
use pyo3::prelude::*;

use crate::calls::{brief, lengthy};
use crate::errors::exception;
use crate::loader::OfThisProcess;
use crate::memory::Memory;

type Named = Vec<(String, Memory)>;

#[pyclass(frozen, module = "infeed._native")]
pub struct Feeder {
    feeder: OfThisProcess<device::Feeder>,
    /// The name and type of each field that the step takes.
    #[pyo3(get)]
    inputs: Vec<(String, &'static str)>,
    /// The devices' platform, kind and number.
    #[pyo3(get)]
    devices: (String, String, usize),
}

impl Feeder {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        method: impl FnOnce(&mut device::Feeder) -> infeed::Result<T> + Send,
    ) -> PyResult<T> {
        let feeder = self.feeder.get("feeder")?;
        brief(py, || method(&mut feeder.lock()))
    }
}

#[pymethods]
impl Feeder {
    #[new]
    fn new(
        py: Python<'_>,
        folder: PathBuf,
        platform: Option<&str>,
        count: Option<usize>,
        plugin: Option<PathBuf>,
        packages: Vec<PathBuf>,
    ) -> PyResult<Self> {
        let mut options = packages.iter().fold(DeviceOptions::new(), DeviceOptions::search_folder);
        if let Some(name) = platform {
            options = options.platform(name.parse().map_err(exception)?);
        }
        if let Some(count) = count {
            options = options.devices(count);
        }
        if let Some(path) = plugin {
            options = options.plugin(path);
        }
        lengthy(py, move || {
            let step = Step::load(folder)?;
            let devices = Devices::open(&options)?;
            // Each batch is checked as it arrives, since users' functions may shape it.
            let feeder = device::Feeder::new(&devices, &step, step.inputs())?;
            Ok(Self {
                // NumPy can write to a batch's memory, so it is lent only while `push` runs.
                feeder: OfThisProcess::new(feeder.copying()),
                inputs: step
                    .inputs()
                    .iter()
                    .map(|it| (it.name().into(), it.dtype().name()))
                    .collect(),
                devices: (devices.platform().to_string(), devices.kind().into(), devices.count()),
            })
        })
    }

    fn push(&self, py: Python<'_>, fields: Vec<(String, Py<Memory>)>) -> PyResult<Vec<Named>> {
        let tensors = fields.iter().map(|(name, memory)| (name, memory.get().0.clone()));
        let batch = Batch::from_arrays(tensors);
        self.with(py, |feeder| feeder.push(&batch)).map(all_metrics)
    }

    fn finish(&self, py: Python<'_>) -> PyResult<Vec<Named>> {
        self.with(py, device::Feeder::finish).map(all_metrics)
    }

    fn state(&self, py: Python<'_>) -> PyResult<Named> {
        self.with(py, |feeder| Ok(named(feeder.snapshot()?.state())))
    }

    fn save(&self, py: Python<'_>, folder: PathBuf) -> PyResult<()> {
        self.with(py, |feeder| feeder.snapshot()?.save(folder))
    }

    /// Steps, elapsed seconds, the busy share and the operations in a step.
    fn stats(&self, py: Python<'_>) -> PyResult<(u64, f64, f64, Option<f64>)> {
        self.with(py, |feeder| {
            let (stats, flops) = (feeder.stats(), feeder.flops_per_step());
            Ok((stats.steps(), stats.elapsed().as_secs_f64(), stats.busy_fraction(), flops))
        })
    }
}

fn all_metrics(steps: Vec<Metrics>) -> Vec<Named> {
    steps.iter().map(|metrics| named(metrics.arrays())).collect()
}

fn named<'a>(tensors: impl Iterator<Item = (&'a str, &'a Array)>) -> Named {
    tensors.map(|(name, tensor)| (name.into(), Memory(tensor.clone()))).collect()
}
