//! The hardware's own count of the time that it was busy, to set beside ours.
//!
//! The counters are optional: where they are absent or fail, there is no figure and no error.

mod nvml;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use crate::Platform;

const GPU_INTERVAL: Duration = Duration::from_millis(100);

/// A share of the time from 0 to 1, and when it was read.
type Reading = (Instant, f64);

/// Reads the devices' counters in the background, until it is dropped.
pub struct DutyCycle {
    source: &'static str,
    readings: Receiver<Reading>,
    /// Dropping it ends the thread that reads NVML.
    _running: Sender<()>,
    /// The process that reads `tpu-info`.
    child: Option<Child>,
}

impl DutyCycle {
    /// Starts reading the GPUs with these CUDA ordinals, or all of this host's TPUs through the
    /// `tpu-info` package of the interpreter `python`. That takes a second or so to start.
    pub fn watch(platform: Platform, ordinals: Vec<usize>, python: &Path) -> Option<Self> {
        let (sender, readings) = mpsc::channel();
        let record = move |share: f64| {
            if (0.0..=1.0).contains(&share) {
                let _ = sender.send((Instant::now(), share));
            }
        };
        let (_running, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("duty-cycle".into());
        let mut this = Self { source: "nvml", readings, _running, child: None };
        let started = match platform {
            Platform::Cuda => thread.spawn(move || {
                let Some(gpus) = nvml::Gpus::open(&ordinals) else { return };
                while stopped.recv_timeout(GPU_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    gpus.busy_fraction().into_iter().for_each(&record);
                }
            }),
            Platform::Tpu => {
                this.source = "tpu-info";
                let lines = BufReader::new(this.child.insert(tpu_info(python)?).stdout.take()?);
                let shares = lines.lines().map_while(Result::ok).flat_map(|line| line.parse());
                thread.spawn(move || shares.for_each(record))
            }
            _ => return None,
        };
        started.ok().map(|_| this)
    }

    /// `nvml` or `tpu-info`.
    pub fn source(&self) -> &'static str {
        self.source
    }

    /// The mean duty cycle over a run that has just ended, and took `time`.
    ///
    /// A reading describes up to a second before it, so those of the first half are left out.
    pub fn over_last(&self, time: Duration) -> Option<f64> {
        let recent = self.readings.try_iter().filter(|(at, _)| at.elapsed() <= time / 2);
        let shares: Vec<_> = recent.map(|(_, share)| share).collect();
        (!shares.is_empty()).then(|| shares.iter().sum::<f64>() / shares.len() as f64)
    }
}

impl Drop for DutyCycle {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// A process of its own keeps gRPC's threads, its hangs and its Python out of the measurement.
fn tpu_info(python: &Path) -> Option<Child> {
    let mut command = Command::new(python);
    command.args(["-c", include_str!("read_tpus.py")]);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()
}
