//! What the machine and the process launcher allow.

use std::num::NonZero;
use std::path::Path;
use std::{env, fs, thread};

/// Variables in which torchrun, PyTorch/XLA, MPI, Slurm and launch scripts count a job's processes.
const WORLD_SIZES: [&str; 5] =
    ["WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "JAX_NUM_PROCESSES"];

/// Variables in which launchers count the processes on this machine.
const LOCAL_SIZES: [&str; 5] = [
    "LOCAL_WORLD_SIZE",
    "PJRT_LOCAL_PROCESS_COUNT",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_TASKS_PER_NODE",
];

/// The cores that this process may use, within its affinity mask and its cgroup's quota.
pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// This process's even share of its cores, among the ranks on this machine that may use them too.
pub(crate) fn default_threads() -> usize {
    let allowed =
        |process: &str| allowed_cores(&fs::read_to_string(format!("/proc/{process}/status")).ok()?);
    let masks = || allowed("self").zip(allowed(&std::os::unix::process::parent_id().to_string()));
    match local_ranks() {
        1 => cores(),
        ranks => share_of_cores(cores(), ranks, masks().unwrap_or((1, 1))),
    }
}

/// Slurm and MPI may give each rank a part of the launcher's cores, which is then its share already.
fn share_of_cores(cores: usize, ranks: usize, (own_mask, launchers_mask): (usize, usize)) -> usize {
    cores.div_ceil((ranks * own_mask).div_ceil(launchers_mask.max(own_mask)))
}

/// The cores in the affinity mask that a `/proc/PID/status` shows.
fn allowed_cores(status: &str) -> Option<usize> {
    let mask = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed:"))?;
    let cores: u32 = mask.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum();
    (cores > 0).then_some(cores as usize)
}

fn local_ranks() -> usize {
    LOCAL_SIZES.iter().map(|name| process_count(name)).max().unwrap_or(1).max(1)
}

/// The variable that shows this process to be one of several, and their number.
pub(crate) fn launcher() -> Option<(&'static str, usize)> {
    let counts = WORLD_SIZES.iter().chain(&LOCAL_SIZES).map(|&name| (name, process_count(name)));
    counts.chain([tpu_pod()]).find(|&(_, count)| count > 1)
}

/// The processes of a TPU job as JAX counts them: those of one slice, times the slices.
fn tpu_pod() -> (&'static str, usize) {
    const SLICES: &str = "MEGASCALE_NUM_SLICES";
    let listed = |name| Some((name, host_count(&env::var(name).ok()?)));
    let slices = process_count(SLICES).max(1);
    match listed("TPU_PROCESS_ADDRESSES").or_else(|| listed("TPU_WORKER_HOSTNAMES")) {
        Some((name, hosts)) if hosts > 1 => (name, hosts.saturating_mul(slices)),
        _ => (SLICES, slices),
    }
}

/// Where libtpu cannot learn the hosts, it puts a sentence with commas in place of their list.
fn host_count(list: &str) -> usize {
    let hosts = || list.split(',').map(str::trim).filter(|host| !host.is_empty());
    if hosts().any(|host| host.contains(char::is_whitespace)) { 1 } else { hosts().count() }
}

/// This process's even share of the memory that the machine or the cgroup has.
pub fn memory_share() -> usize {
    const IF_UNKNOWN: usize = 8 << 30;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = [physical_memory(), cgroup_limit(Path::new("/sys/fs/cgroup"), &groups)];
    limits.into_iter().flatten().min().unwrap_or(IF_UNKNOWN) / local_ranks()
}

/// The number that a variable starts with; Slurm writes `8(x2)`.
fn process_count(variable: &str) -> usize {
    let value = env::var(variable).unwrap_or_default();
    value.split(|c: char| !c.is_ascii_digit()).next().and_then(|n| n.parse().ok()).unwrap_or(0)
}

fn physical_memory() -> Option<usize> {
    let info = fs::read_to_string("/proc/meminfo").ok()?;
    let total = info.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    Some(total.split_whitespace().next()?.parse::<usize>().ok()? << 10)
}

/// The tightest limit on the process's memory cgroup or any above it, in either version.
fn cgroup_limit(root: &Path, groups: &str) -> Option<usize> {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let levels = Path::new(group.trim_start_matches('/')).ancestors();
        let read = |level| fs::read_to_string(root.join(mount).join(level).join(file)).ok();
        levels.filter_map(|level| read(level)?.trim().parse().ok()).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(root: &Path, file: &str, text: &str) {
        let path = root.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    #[test]
    fn ranks_share_the_cores_unless_the_launcher_has_shared_them_out() {
        assert_eq!(allowed_cores("Name:\tx\nCpus_allowed:\t0000ff00,00000003\n"), Some(10));
        assert_eq!(share_of_cores(240, 8, (240, 240)), 30);
        assert_eq!(share_of_cores(30, 8, (30, 240)), 30);
        // Four ranks on each of two sockets, and a quota on a container.
        assert_eq!(share_of_cores(120, 8, (120, 240)), 30);
        assert_eq!(share_of_cores(16, 8, (240, 240)), 2);
        assert_eq!(share_of_cores(2, 8, (2, 2)), 1);
    }

    #[test]
    fn the_tightest_enclosing_cgroup_counts() {
        let root = tempfile::tempdir().unwrap();
        write(root.path(), "pod/memory.max", "1000\n");
        write(root.path(), "pod/job/memory.max", "max\n");
        assert_eq!(cgroup_limit(root.path(), "0::/pod/job\n"), Some(1000));
        assert_eq!(cgroup_limit(root.path(), "0::/other\n"), None);
    }

    #[test]
    fn a_version_one_container_sees_its_limit_at_the_mount() {
        let root = tempfile::tempdir().unwrap();
        write(root.path(), "memory/memory.limit_in_bytes", "2000\n");
        assert_eq!(cgroup_limit(root.path(), "3:cpu:/x\n2:memory:/docker/abc\n"), Some(2000));
    }
}
