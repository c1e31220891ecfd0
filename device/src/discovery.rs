//! Which plugin to load, and where it is.

use std::env;
use std::path::{Path, PathBuf};

use infeed_engine::Result;

use crate::{Platform, failure};

/// Which devices [`Devices::open`](crate::Devices::open) should open.
///
/// By default: all the TPUs, or else all the NVIDIA GPUs, or else one CPU device.
#[derive(Clone, Debug, Default)]
pub struct DeviceOptions {
    pub(crate) platform: Option<Platform>,
    pub(crate) count: Option<usize>,
    pub(crate) uncached: bool,
    plugin: Option<PathBuf>,
    folders: Vec<PathBuf>,
}

impl DeviceOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The kind of device to use.
    #[must_use]
    pub fn platform(mut self, platform: Platform) -> Self {
        self.platform = Some(platform);
        self
    }

    /// How many devices each batch is split over. The CPU plugin makes as many as are asked for.
    #[must_use]
    pub fn devices(mut self, count: usize) -> Self {
        self.count = Some(count);
        self
    }

    /// The plugin's file, in place of a search.
    #[must_use]
    pub fn plugin(mut self, path: impl Into<PathBuf>) -> Self {
        self.plugin = Some(path.into());
        self
    }

    /// Adds a folder of Python packages, which is searched for plugins before the usual places.
    #[must_use]
    pub fn search_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folders.push(folder.into());
        self
    }

    /// Whether compiled steps are kept on disk for the next run. They are by default.
    #[must_use]
    pub fn cache(mut self, enabled: bool) -> Self {
        self.uncached = !enabled;
        self
    }

    /// The plugin that these options select, without loading it.
    pub fn find_plugin(&self) -> Result<PathBuf> {
        if let Some(path) = &self.plugin {
            return Ok(path.clone());
        }
        let fits = |path: &PathBuf| {
            self.platform.zip(platform_of(path)).is_none_or(|(wanted, found)| wanted == found)
        };
        if let Some(path) = variable("INFEED_PJRT_PLUGIN").filter(fits) {
            return Ok(path);
        }
        // libtpu contacts a metadata server as it loads, so it is never picked without a TPU.
        let present = [Platform::Tpu, Platform::Cuda, Platform::Cpu].into_iter().filter(is_present);
        let platforms: Vec<_> = self.platform.map_or_else(|| present.collect(), |one| vec![one]);
        let folders = self.package_folders();
        platforms.iter().find_map(|&platform| installed(platform, &folders)).ok_or_else(|| {
            failure(format!(
                "found no PJRT plugin; install one with `pip install {}` in the active Python \
                 environment{}, or set INFEED_PJRT_PLUGIN to a plugin's path",
                package(platforms[0]),
                match platforms[0] {
                    Platform::Cpu => " or with `scripts/install-plugin` in infeed's checkout",
                    Platform::Tpu => " or with `scripts/install-plugin tpu` in infeed's checkout",
                    Platform::Cuda => " (cuda12 for a driver before 580, a P100 or a V100)",
                    _ => "",
                }
            ))
        })
    }

    /// Every folder that may hold a plugin's package, best first. The working folder is not one: it
    /// may be someone else's dataset, and a plugin is code.
    fn package_folders(&self) -> Vec<PathBuf> {
        let program = env::current_exe().unwrap_or_default();
        let python = env::split_paths(&variable("PATH").unwrap_or_default())
            .find(|folder| folder.join("python3").is_file());
        let environments = [
            variable("VIRTUAL_ENV"),
            variable("CONDA_PREFIX"),
            program.ancestors().nth(2).map(Path::to_owned),
            variable("HOME").map(|home| home.join(".local")),
            python.and_then(|folder| Some(folder.parent()?.to_owned())),
            Some("/usr/local".into()),
        ];

        let mut folders = self.folders.clone();
        folders.extend(variable("PYTHONPATH").iter().flat_map(env::split_paths));
        // A checkout holds the program, the package that Cargo is running, or a folder of packages.
        let package = variable("CARGO_MANIFEST_DIR");
        let built = [Some(&program), package.as_ref()]
            .into_iter()
            .flatten()
            .filter_map(|it| it.ancestors().find(is_checkout));
        let imported = folders.iter().filter_map(|folder| folder.parent().filter(is_checkout));
        let checkouts: Vec<_> = built.chain(imported).map(|it| it.join(".plugins")).collect();
        for environment in environments.iter().flatten() {
            folders.extend(matches(environment, "lib/python3*/*-packages"));
        }
        folders.extend(checkouts);
        folders
    }
}

fn is_checkout(folder: &&Path) -> bool {
    folder.join("Cargo.lock").is_file()
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The paths under `folder` that match `pattern`, in order.
fn matches(folder: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten()
}

fn installed(platform: Platform, folders: &[PathBuf]) -> Option<PathBuf> {
    let (pattern, named) = match platform {
        Platform::Tpu => ("libtpu/libtpu.so", variable("TPU_LIBRARY_PATH")),
        Platform::Cuda => ("jax_plugins/xla_cuda*/xla_cuda_plugin.so", None),
        _ => ("xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so", None),
    };
    named.or_else(|| folders.iter().find_map(|folder| matches(folder, pattern).last()))
}

fn package(platform: Platform) -> &'static str {
    match platform {
        Platform::Tpu => "libtpu",
        Platform::Cuda => "'jax[cuda13]'",
        _ => "xla-cpu-pjrt",
    }
}

/// What a plugin's file name says that it drives.
pub(crate) fn platform_of(plugin: &Path) -> Option<Platform> {
    let name = plugin.file_name()?.to_string_lossy();
    let clues = [("tpu", Platform::Tpu), ("cuda", Platform::Cuda), ("cpu", Platform::Cpu)];
    clues.into_iter().find_map(|(clue, platform)| name.contains(clue).then_some(platform))
}

/// Whether this machine has such hardware.
pub(crate) fn is_present(platform: &Platform) -> bool {
    match platform {
        Platform::Tpu => has_tpu(Path::new("/sys/bus/pci/devices")),
        Platform::Cuda => {
            ["/dev/nvidiactl", "/dev/dxg"].iter().any(|node| Path::new(node).exists())
        }
        _ => true,
    }
}

fn has_tpu(pci_devices: &Path) -> bool {
    const GOOGLE: &str = "0x1ae0";
    // Google's network cards and disks have the same vendor, so only these devices count.
    const CHIPS: [&str; 9] =
        ["0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076", "0x007c", "0x0083"];
    matches(pci_devices, "*").any(|device| {
        let read = |file| std::fs::read_to_string(device.join(file)).unwrap_or_default();
        read("vendor").trim() == GOOGLE && CHIPS.contains(&read("device").trim())
    })
}

/// The libraries that pip installed beside a CUDA plugin, which JAX would have loaded from Python.
pub(crate) fn cuda_libraries(plugin: &Path) -> Vec<PathBuf> {
    const NAMES: [&str; 12] = [
        "cudart",
        "nvJitLink",
        "nvrtc",
        "cublasLt",
        "cublas",
        "nccl",
        "cupti",
        "cusparse",
        "cusolver",
        "cufft",
        "nvshmem_host",
        "cudnn",
    ];
    let Some(packages) = plugin.ancestors().nth(3) else { return Vec::new() };
    let find = |name| matches(packages, &format!("nvidia/*/lib/lib{name}.so.*"));
    NAMES.into_iter().flat_map(find).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn write(path: PathBuf, contents: &str) -> PathBuf {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    #[test]
    fn an_accelerators_plugin_is_picked_only_when_present_or_asked_for() {
        let packages = tempfile::Builder::new().prefix("odd [name]").tempdir().unwrap();
        let install = |file| write(packages.path().join(file), "");
        let tpu = install("libtpu/libtpu.so");
        let cuda = install("jax_plugins/xla_cuda13/xla_cuda_plugin.so");
        let options = DeviceOptions::new().search_folder(packages.path());

        for (platform, plugin) in [(Platform::Tpu, tpu), (Platform::Cuda, cuda)] {
            assert_eq!(platform_of(&plugin), Some(platform));
            assert_eq!(options.clone().platform(platform).find_plugin().unwrap(), plugin);
            assert!(is_present(&platform) || options.find_plugin().ok() != Some(plugin));
        }
    }

    #[test]
    fn a_checkouts_plugins_are_found_from_its_python_package() {
        let checkout = tempfile::tempdir().unwrap();
        let options = DeviceOptions::new().search_folder(checkout.path().join("python"));
        assert!(!options.package_folders().contains(&checkout.path().join(".plugins")));
        write(checkout.path().join("Cargo.lock"), "");
        assert!(options.package_folders().contains(&checkout.path().join(".plugins")));
    }

    #[test]
    fn a_google_network_card_is_not_a_tpu() {
        let bus = tempfile::tempdir().unwrap();
        let plug_in = |slot: &str, device| {
            write(bus.path().join(slot).join("vendor"), "0x1ae0\n");
            write(bus.path().join(slot).join("device"), device);
        };
        plug_in("0000:00:03.0", "0x0042\n");
        assert!(!has_tpu(bus.path()));
        plug_in("0000:00:04.0", "0x0063\n");
        assert!(has_tpu(bus.path()));
    }
}
