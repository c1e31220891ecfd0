//! The command line.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, Parser, ValueEnum};
use infeed::device::{DeviceOptions, Platform};
use infeed::internal::measure::{TPUS, Tpu};
use infeed::{IoMode, LoadOptions, Result, parse_bytes};

use super::refusal;

/// The self-test has data and steps of its own.
const NOT_FOR_THE_SELFTEST: [&str; 18] = [
    "inputs",
    "batch_size",
    "image_size",
    "image_feature",
    "label_feature",
    "disk_cache",
    "cache",
    "cold",
    "step",
    "step_gflops",
    "no_double_buffering",
    "simulation",
    "compile_for",
    "sweep",
    "html",
    "trace",
    "save_compiled",
    "print_spec",
];

/// Measures an input pipeline against a device, and says which of them is holding the other up.
#[derive(Debug, Parser)]
#[command(name = "pipeline-bench", version, group(ArgGroup::new("simulation").conflicts_with_all(["plugin", "compile_for", "save_compiled"])))]
pub struct Args {
    /// A pipeline's TOML spec, or shards or a folder of images to crop and flip
    #[arg(value_name = "SPEC.toml | SHARDS", value_parser = without_query, required_unless_present_any = ["compile_for", "save_compiled", "selftest"])]
    pub inputs: Vec<String>,

    /// Prove the whole path on this machine's devices, with no data, and write a report to FILE
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "infeed-selftest.json", conflicts_with_all = NOT_FOR_THE_SELFTEST)]
    pub selftest: Option<PathBuf>,

    /// Samples in a batch [default: the spec's, the step's, or 64]
    #[arg(long, value_name = "N", value_parser = count(), help_heading = "Feed")]
    pub batch_size: Option<usize>,
    /// The side of the crop that is taken from shards [default: the step's, or 224]
    #[arg(long, value_name = "PIXELS", value_parser = count(), help_heading = "Feed")]
    pub image_size: Option<usize>,
    /// The shards' feature that holds the image [default: the largest image]
    #[arg(long, value_name = "NAME", help_heading = "Feed")]
    pub image_feature: Option<String>,
    /// The shards' feature that holds the label [default: guessed from the names]
    #[arg(long, value_name = "NAME", help_heading = "Feed")]
    pub label_feature: Option<String>,
    /// Decoding threads [default: this rank's share of the cores]
    #[arg(long, value_name = "N", value_parser = count(), help_heading = "Feed")]
    pub threads: Option<usize>,
    /// The cap on the loader's memory, such as 2GiB
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Feed")]
    memory: Option<u64>,
    /// How shards are read
    #[arg(long, default_value = "auto", help_heading = "Feed")]
    io: Io,
    /// Keep up to this much of what is downloaded from a bucket on disk, such as 200GiB
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Feed")]
    disk_cache: Option<u64>,
    /// Keep up to this much of the decoded samples in memory, such as 8GiB
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Feed")]
    cache: Option<u64>,
    /// Evict the shards from the page cache before the first pass
    #[arg(long, help_heading = "Feed")]
    pub cold: bool,

    /// The device to feed; none measures the feed alone [default: the best that is installed]
    #[arg(long, help_heading = "Device")]
    pub device: Option<Device>,
    /// Split each batch over this many devices [default: all, or one CPU]
    #[arg(long, value_name = "N", value_parser = count(), help_heading = "Device")]
    pub devices: Option<usize>,
    /// A PJRT plugin's file, in place of a search
    #[arg(long, value_name = "FILE", help_heading = "Device")]
    pub plugin: Option<PathBuf>,
    /// A step's folder [default: the built-in classifier]
    #[arg(long, value_name = "DIR", help_heading = "Device")]
    pub step: Option<PathBuf>,
    /// The built-in or modelled step's cost per sample [default: 0.025 on a CPU, else 24]
    #[arg(long, value_name = "GFLOPS", value_parser = positive, conflicts_with = "step", help_heading = "Device")]
    pub step_gflops: Option<f64>,
    /// Upload each batch only when the step before it has finished
    #[arg(long, help_heading = "Device")]
    pub no_double_buffering: bool,

    /// Feed a modelled device that takes this many samples a second
    #[arg(long, value_name = "SAMPLES_PER_SECOND", value_parser = positive, group = "simulation", conflicts_with = "step_gflops", help_heading = "Without hardware")]
    pub simulate_rate: Option<f64>,
    /// Feed modelled TPUs of this generation, such as v5e; give --devices and the step's cost too
    #[arg(long, value_name = "NAME", value_parser = tpu, group = "simulation", help_heading = "Without hardware")]
    pub simulate_tpu: Option<&'static Tpu>,
    /// The share of its peak that a modelled device reaches while busy [default: 0.5 for a TPU, else 1]
    #[arg(long, value_name = "SHARE", value_parser = share, requires = "simulation", help_heading = "Without hardware")]
    pub efficiency: Option<f64>,
    /// What the modelled devices' link carries in a second, in all [default: 16GB for each device]
    #[arg(long, value_name = "SIZE", value_parser = size, requires = "simulation", help_heading = "Without hardware")]
    pub simulate_upload: Option<u64>,
    /// Only compile the step with libtpu for a topology, such as v5e:2x4, and report on it
    #[arg(long, value_name = "TOPOLOGY", conflicts_with_all = ["device", "html", "trace", "sweep"], help_heading = "Without hardware")]
    pub compile_for: Option<String>,

    /// How long each of the main measurements runs
    #[arg(long, value_name = "S", default_value = "5", value_parser = seconds, help_heading = "Output")]
    pub seconds: Duration,
    /// Also measure at fewer threads and at throttled feed rates
    #[arg(long, help_heading = "Output")]
    pub sweep: bool,
    /// Print JSON
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// Sweep, and write a self-contained page with plots
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub html: Option<PathBuf>,
    /// Write a timeline that opens in Perfetto
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub trace: Option<PathBuf>,
    /// Only compile the step, and save it as a folder that loads without compiling
    #[arg(long, value_name = "DIR", conflicts_with_all = ["html", "trace", "sweep"], help_heading = "Output")]
    pub save_compiled: Option<PathBuf>,
    /// Only print the pipeline as a TOML spec
    #[arg(long, conflicts_with_all = ["json", "html", "trace", "compile_for", "save_compiled"], help_heading = "Output")]
    pub print_spec: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Device {
    Cpu,
    Cuda,
    Tpu,
    None,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Io {
    Auto,
    Mmap,
    Read,
}

/// A URL's query may be signed, and must reach no report.
fn without_query(input: &str) -> Result<String, std::convert::Infallible> {
    Ok(infeed::internal::hide_query(input))
}

impl Args {
    /// Refuses what clap cannot, before any time is spent on measuring.
    pub fn check(&self) -> Result<()> {
        let modelled = self.simulate_rate.is_some() || self.simulate_tpu.is_some();
        if modelled && self.device.is_some_and(|device| device != Device::None) {
            return Err(refusal("a modelled device takes the place of a real one; drop --device"));
        }
        if self.device == Some(Device::None) && !modelled && self.needs_device() {
            return Err(refusal("--device none runs no step; drop it, or the flags that need one"));
        }
        [&self.html, &self.trace, &self.selftest]
            .into_iter()
            .flatten()
            .try_for_each(|path| check_output(path))
    }

    /// Whether any flag makes sense only with a device.
    pub fn needs_device(&self) -> bool {
        let paths = [&self.plugin, &self.step, &self.save_compiled, &self.selftest];
        paths.iter().any(|path| path.is_some())
            || self.devices.is_some()
            || self.step_gflops.is_some()
    }

    pub fn load_options(&self) -> LoadOptions {
        let mut options = LoadOptions::new().host(0, 1).io(match self.io {
            Io::Auto => IoMode::Auto,
            Io::Mmap => IoMode::Mmap,
            Io::Read => IoMode::Read,
        });
        if let Some(threads) = self.threads {
            options = options.threads(threads);
        }
        let options = self.disk_cache.into_iter().fold(options, LoadOptions::disk_cache);
        let options = self.cache.into_iter().fold(options, LoadOptions::cache);
        self.memory.into_iter().fold(options, LoadOptions::memory)
    }

    pub fn device_options(&self) -> DeviceOptions {
        let options = match self.device {
            Some(Device::Cpu) => DeviceOptions::new().platform(Platform::Cpu),
            Some(Device::Cuda) => DeviceOptions::new().platform(Platform::Cuda),
            Some(Device::Tpu) => DeviceOptions::new().platform(Platform::Tpu),
            Some(Device::None) | None => DeviceOptions::new(),
        };
        let options = self.devices.into_iter().fold(options, DeviceOptions::devices);
        self.plugin.iter().fold(options, DeviceOptions::plugin)
    }
}

/// With the name forgotten, `--html shards/*` would otherwise overwrite the first shard.
fn check_output(path: &Path) -> Result<()> {
    let is_report = path
        .extension()
        .is_some_and(|it| ["html", "htm", "json"].contains(&&*it.to_string_lossy()));
    let is_precious =
        path.metadata().is_ok_and(|file| file.is_dir() || (file.len() > 0 && !is_report));
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    match (is_precious, folder) {
        (true, _) => Err(refusal(format!(
            "{} exists and does not look like a report; name another file to write",
            path.display()
        ))),
        (_, Some(folder)) if !folder.is_dir() => Err(refusal(format!(
            "cannot write {}: its folder does not exist; make it first",
            path.display()
        ))),
        _ => Ok(()),
    }
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1 << 24)
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&value: &f64| value > 0.0 && value.is_finite())
        .ok_or("give a number above 0")
}

fn share(text: &str) -> Result<f64, &'static str> {
    positive(text).ok().filter(|&share| share <= 1.0).ok_or("give a number above 0 and up to 1")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = positive(text).ok().filter(|&seconds| seconds <= 1e6);
    seconds.map(Duration::from_secs_f64).ok_or("give a number above 0 and up to a million")
}

fn size(text: &str) -> Result<u64> {
    parse_bytes(text.trim_end_matches("/s"))
        .and_then(|bytes| if bytes > 0 { Ok(bytes) } else { Err(refusal("give a size above 0")) })
}

fn tpu(name: &str) -> Result<&'static Tpu, String> {
    Tpu::named(name).ok_or_else(|| format!("use one of {}", TPUS.map(|tpu| tpu.name).join(", ")))
}
