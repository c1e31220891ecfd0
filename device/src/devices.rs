//! The devices of this host.

use std::ops::ControlFlow;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use infeed_engine::{Error, ErrorKind, Result};
use infeed_runtime::{warn, with_timer};

use crate::discovery::{cuda_libraries, platform_of};
use crate::pjrt::{Client, Plugin, Setting, preload};
use crate::{DeviceOptions, at, failure};

/// The share of a GPU's memory that the plugin may take. The rest is left for CUDA's libraries.
const GPU_MEMORY_FRACTION: f32 = 0.95;
/// How long devices may take to open before the user is told what they may be waiting for.
const PATIENCE: Duration = Duration::from_secs(15);

/// A family of devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Platform {
    /// The host's processor, through XLA's CPU plugin.
    Cpu,
    /// NVIDIA GPUs, through JAX's CUDA plugin.
    Cuda,
    /// Google TPUs, through libtpu.
    Tpu,
    /// Whatever another plugin drives.
    Other,
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Tpu => "tpu",
            Self::Other => "other",
        })
    }
}

impl FromStr for Platform {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [Self::Cpu, Self::Cuda, Self::Tpu];
        known.into_iter().find(|platform| platform.to_string() == name).ok_or_else(|| {
            Error::new(
                ErrorKind::Spec,
                format!("no platform is called {name:?}; use cpu, cuda or tpu"),
            )
        })
    }
}

/// Some of this host's devices, opened through a PJRT plugin. Clones share the connection.
#[derive(Clone)]
pub struct Devices {
    pub(crate) client: Arc<Client>,
    pub(crate) cached: bool,
    platform: Platform,
    kind: String,
    count: usize,
}

impl Devices {
    /// Finds a plugin, loads it and connects to its devices.
    pub fn open(options: &DeviceOptions) -> Result<Self> {
        if options.count == Some(0) {
            return Err(Error::new(ErrorKind::Spec, "the number of devices must be at least 1"));
        }
        let path = options.find_plugin()?;
        let expected = platform_of(&path).or(options.platform);
        let client = noting_delay(expected, || connect(&path, expected, options))?;

        let platform = client.platform_name()?.to_lowercase().parse().unwrap_or(Platform::Other);
        if let Some(wanted) = options.platform.filter(|&wanted| wanted != platform) {
            return Err(failure(format!(
                "{} drives {platform} devices, not {wanted}; name another plugin or platform",
                path.display()
            )));
        }
        let devices = client.devices()?;
        let count = options.count.unwrap_or(devices.len()).max(1);
        if count > devices.len() {
            return Err(failure(format!(
                "{count} devices were asked for, but {} offers {}; ask for fewer",
                path.display(),
                devices.len()
            )));
        }
        Ok(Self { kind: devices[0].kind()?, client, cached: !options.uncached, platform, count })
    }

    /// The devices' family.
    pub fn platform(&self) -> Platform {
        self.platform
    }

    /// The devices' model, as the plugin names it: `TPU v5 lite`, for instance.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// How many devices each batch is split over.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether the compiler's count of operations can be believed. For a GPU it leaves out the
    /// calls to cuBLAS and cuDNN, which do nearly all of the work.
    pub(crate) fn counts_all_flops(&self) -> bool {
        self.platform != Platform::Cuda
    }
}

fn connect(
    path: &Path,
    platform: Option<Platform>,
    options: &DeviceOptions,
) -> Result<Arc<Client>> {
    let mut settings = Vec::new();
    match platform {
        Some(Platform::Cpu) => {
            const MOST: usize = 256;
            let count = options.count.unwrap_or(1).min(MOST);
            settings.push(("cpu_device_count", Setting::Int(count as i64)));
        }
        Some(Platform::Cuda) => {
            // Otherwise the plugin claims its whole share of every GPU's memory at once.
            settings.push(("preallocate", Setting::Bool(false)));
            settings.push(("memory_fraction", Setting::Float(gpu_memory_fraction()?)));
            for library in cuda_libraries(path).iter().filter(|library| !preload(library)) {
                tracing::debug!("could not load {}", library.display());
            }
        }
        _ => {}
    }
    Client::create(Plugin::load(path)?, &settings)
        .map_err(at(format_args!("{} could not open its devices", path.display())))
}

/// JAX's variables are read by its Python, not by the plugin.
fn gpu_memory_fraction() -> Result<f32> {
    let names = ["XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"];
    let set = |name| Some((name, env::var(name).ok().filter(|text| !text.is_empty())?));
    let Some((name, text)) = names.into_iter().find_map(set) else {
        return Ok(GPU_MEMORY_FRACTION);
    };
    text.trim().parse().ok().filter(|&share: &f32| share > 0.0 && share.is_finite()).ok_or_else(
        || {
            let way_out = "set it to a share of the GPU's memory, such as 0.9";
            Error::new(ErrorKind::Spec, format!("{name} is {text:?}; {way_out}"))
        },
    )
}

/// Runs `open`, and warns if it takes long: on one host of a pod it never returns.
fn noting_delay<T>(platform: Option<Platform>, open: impl FnOnce() -> T) -> T {
    let cause = match platform {
        Some(Platform::Tpu) => {
            "On one host of a pod, libtpu waits for all the others. To use this host's chips \
             alone, set TPU_PROCESS_BOUNDS=1,1,1 and TPU_CHIPS_PER_PROCESS_BOUNDS to their layout, \
             such as 2,2,1."
        }
        _ => "Their driver may be starting, or another process may hold them.",
    };
    let warn_once = || {
        warn(&format!(
            "the devices have not opened after {PATIENCE:?}. {cause} `pipeline-bench --device \
             none` measures the feed without them."
        ));
        ControlFlow::Break(())
    };
    with_timer(PATIENCE, warn_once, open)
}

impl fmt::Debug for Devices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Devices({} x {})", self.count, self.kind)
    }
}
