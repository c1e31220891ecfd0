//! The devices of this host.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use infeed_engine::{Error, ErrorKind, Result};

use crate::discovery::{cuda_libraries, platform_of};
use crate::pjrt::{Client, Plugin, Setting, preload};
use crate::{DeviceOptions, at, failure};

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
        let mut settings = Vec::new();
        match platform_of(&path).or(options.platform) {
            Some(Platform::Cpu) => {
                const MOST: usize = 256;
                let count = options.count.unwrap_or(1).min(MOST);
                settings.push(("cpu_device_count", Setting::Int(count as i64)));
            }
            Some(Platform::Cuda) => {
                // Otherwise the plugin claims three quarters of every GPU's memory at once.
                settings.push(("preallocate", Setting::Bool(false)));
                for library in cuda_libraries(&path).iter().filter(|library| !preload(library)) {
                    tracing::debug!("could not load {}", library.display());
                }
            }
            _ => {}
        }
        let client = Client::create(Plugin::load(&path)?, &settings)
            .map_err(at(format_args!("{} could not open its devices", path.display())))?;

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
}

impl fmt::Debug for Devices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Devices({} x {})", self.count, self.kind)
    }
}
