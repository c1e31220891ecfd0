//! `--selftest`: the whole path, from JPEGs to a falling loss, on whatever devices there are.

mod checks;
mod data;

use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use infeed::device::Devices;
use infeed::{Error, ErrorKind, Result};
use serde::Serialize;
use serde_json::{Value, json};

use super::args::Args;
use super::summary::wrapped;
use super::{json, print, write};
use checks::Finding;
use data::Shard;

/// The settings that change how a plugin or the engine behaves. None of them is a secret.
const VARIABLES: [&str; 9] = [
    "CUDA_VISIBLE_DEVICES",
    "INFEED_SIMD",
    "LIBTPU_INIT_ARGS",
    "TPU_ACCELERATOR_TYPE",
    "TPU_CHIPS_PER_PROCESS_BOUNDS",
    "TPU_PROCESS_BOUNDS",
    "XLA_CLIENT_MEM_FRACTION",
    "XLA_FLAGS",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
];

#[derive(Serialize)]
struct Report {
    version: u32,
    passed: bool,
    host: Value,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    /// `passed`, `failed`, or `unfinished` if the process ended during it.
    outcome: &'static str,
    text: String,
    seconds: f64,
    figures: Value,
}

/// A report that is on disk at every moment, since a faulty plugin may end the process.
struct Log<'a> {
    report: Report,
    path: &'a Path,
    quiet: bool,
}

/// Runs every check that can run. A failed one is an error, after the report has been written.
pub fn run(args: &Args, path: &Path) -> Result<()> {
    let report = Report { version: 1, passed: false, host: host(), checks: Vec::new() };
    let mut log = Log { report, path, quiet: args.json };
    let (mut devices, mut shard) = (None, None);
    log.check("devices", || {
        Ok(checks::devices(devices.insert(Devices::open(&args.device_options())?), args))
    })?;
    let count = devices.as_ref().map_or(1, Devices::count);
    log.check("feed", || {
        checks::feed(shard.insert(Shard::write(args.load_options(), count)?), args)
    })?;
    if let Some((devices, shard)) = devices.as_ref().zip(shard.as_ref()) {
        log.check("bytes", || checks::bytes(devices, shard))?;
        log.check("executable", || checks::executable(devices, shard))?;
        log.check("overlap", || checks::overlap(devices, shard))?;
        log.check("loss", || checks::loss(devices, shard))?;
    }

    let Log { mut report, .. } = log;
    let failed = report.checks.iter().filter(|it| it.outcome != "passed").map(|it| it.name);
    let failed: Vec<_> = failed.collect();
    report.passed = failed.is_empty();
    write(path, &json(&report))?;
    let path = path.display();
    print(&if args.json { json(&report) } else { format!("\nThe report is in {path}.\n") })?;
    if report.passed {
        return Ok(());
    }
    let message = format!("the self-test failed at: {}; attach {path} to a bug", failed.join(", "));
    Err(Error::new(ErrorKind::Device, message))
}

impl Log<'_> {
    fn check(&mut self, name: &'static str, check: impl FnOnce() -> Result<Finding>) -> Result<()> {
        let (text, figures) = (String::new(), json!({}));
        self.report.checks.push(Check { name, outcome: "unfinished", text, seconds: 0.0, figures });
        write(self.path, &json(&self.report))?;

        let start = Instant::now();
        let Finding { passed, text, figures } = check().unwrap_or_else(|error| Finding {
            passed: false,
            text: error.to_string(),
            figures: json!({}),
        });
        let outcome = if passed { "passed" } else { "failed" };
        let line = wrapped(&format!("{outcome}  {name:<11} "), &text);
        self.report.checks.pop();
        let seconds = start.elapsed().as_secs_f64();
        self.report.checks.push(Check { name, outcome, text, seconds, figures });
        if self.quiet { Ok(()) } else { print(&line) }
    }
}

fn host() -> Value {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let processors = read("/proc/cpuinfo");
    let model = processors.lines().find_map(|it| it.strip_prefix("model name")?.split_once(": "));
    let set = |name: &'static str| Some((name.to_owned(), env::var(name).ok()?.into()));
    json!({
        "infeed": env!("CARGO_PKG_VERSION"),
        "system": format!("{} {} {}", env::consts::ARCH, env::consts::OS, read("/proc/sys/kernel/osrelease")).trim(),
        "processor": model.map(|(_, name)| name),
        "cores": std::thread::available_parallelism().ok(),
        "environment": Value::Object(VARIABLES.into_iter().filter_map(set).collect()),
    })
}
