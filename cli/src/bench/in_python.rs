//! The report for `infeed.diagnose`, whose Python half has timed the user's own loop.

use std::time::Instant;

use infeed::{Pipeline, Result};
use serde::Deserialize;

use super::diagnosis::diagnose;
use super::input::Input;
use super::mark::Mark;
use super::report::{DeviceReport, Fed, FeedReport, MemoryReport, Moment, Percentiles, Report};
use super::{json, page, refusal, summary, system};

/// A call that returns within this share of a step's time runs ahead of the device.
const RUNS_AHEAD: f64 = 0.85;

/// One report in each of its forms.
pub struct Diagnosis {
    /// What `pipeline-bench --json` prints.
    pub json: String,
    /// What it prints otherwise.
    pub text: String,
    /// What `--html` writes.
    pub html: String,
}

/// Everything is for one process: its rows of each batch, and its devices.
#[derive(Deserialize)]
struct Measurements {
    source: String,
    rows: usize,
    first_pass: [Mark; 2],
    later: [Mark; 2],
    platform: String,
    kind: String,
    count: usize,
    alone: Alone,
    together: Together,
    flops: Option<f64>,
    probe_flops_per_second: Option<f64>,
    upload_bytes: usize,
    upload_seconds: Option<f64>,
    /// Whether the step is given its batches on the host, and must upload them itself.
    step_uploads: bool,
    /// The figure and its source.
    duty_cycle: Option<(f64, String)>,
    warnings: Vec<String>,
}

/// The step on a resident batch.
#[derive(Clone, Copy, Default, Deserialize)]
struct Alone {
    /// From one step to the next, in a long run.
    seconds: f64,
    /// The device's part of that, if the framework can time it.
    device_seconds: Option<f64>,
    /// One call on an idle device, where calls only queue the work.
    call: Option<Call>,
}

#[derive(Clone, Copy, Deserialize)]
struct Call {
    seconds: f64,
    /// Python's own work in it, without any wait for the device.
    cpu_seconds: f64,
    /// How long the device went on afterwards.
    tail_seconds: f64,
}

#[derive(Default, Deserialize)]
struct Together {
    /// Until the devices had finished.
    seconds: f64,
    /// For each step: when its batch was asked for, when that came, and when the call returned.
    moments: Vec<[f64; 3]>,
    first_loss: Option<f64>,
    last_loss: Option<f64>,
}

impl Alone {
    fn busy_fraction(self) -> f64 {
        let on_device = match (self.device_seconds, self.call) {
            (Some(seconds), _) => seconds,
            // Either the call waits for the device, which works while Python does not, or Python
            // is the slower of the two, and the device is left with what the last call queued.
            (_, Some(call))
                if call.seconds
                    >= RUNS_AHEAD * self.seconds.min(call.seconds + call.tail_seconds) =>
            {
                (self.seconds - call.cpu_seconds).max(call.tail_seconds)
            }
            _ => self.seconds,
        };
        (on_device / self.seconds).clamp(1e-3, 1.0)
    }
}

impl Together {
    fn fed(&self, rows: usize, alone: Alone, is_cpu: bool) -> Fed {
        let steps = self.moments.len();
        // An accelerator takes the same time for a step whatever the host does. A CPU's steps
        // stretch when the feed takes its cores, but it is idle only while the loop waits.
        let waited: f64 = self.moments.iter().map(|[asked, got, _]| got - asked).sum();
        let working =
            (steps as f64 * alone.seconds).max(if is_cpu { self.seconds - waited } else { 0.0 });
        Fed {
            steps,
            samples_per_second: (steps * rows) as f64 / self.seconds,
            busy_fraction: (working / self.seconds).min(1.0) * alone.busy_fraction(),
            step_seconds: Percentiles::of(
                self.moments.iter().map(|[_, got, end]| end - got).collect(),
            ),
            first_loss: self.first_loss,
            last_loss: self.last_loss,
        }
    }
}

/// Judges the measurements, given as JSON, of a loop over this pipeline.
pub fn diagnose_in_python(pipeline: Pipeline, measurements: &str) -> Result<Diagnosis> {
    let mut measured: Measurements = serde_json::from_str(measurements).map_err(refusal)?;
    let mut dataset = Input::of(pipeline, vec![measured.source.clone()], Instant::now())?.report;
    dataset.batch_size = measured.rows;
    dataset.fields.iter_mut().for_each(|field| field.shape[0] = measured.rows);
    let [first_pass, later] = [&measured.first_pass, &measured.later].map(|[a, b]| b.since(a));
    let Mark { samples, totals, .. } = &measured.later[1];
    if !totals.function_seconds.is_empty() {
        // The functions would be given other values.
        dataset.leeway.uint8.clear();
    }
    let moment = |(step, &[asked, got, end]): (u64, &[f64; 3])| Moment {
        step,
        spans: [Some(asked..got), Some(got..end), None],
    };
    let mut report = Report {
        in_python: true,
        feed: FeedReport {
            threads: totals.threads,
            records_measured: dataset.records.min(*samples),
            later,
            first_pass,
            first_pass_cold: false,
        },
        memory: MemoryReport {
            peak_resident_bytes: system::peak_resident_bytes(),
            loader_peak_bytes: totals.memory_peak_bytes,
        },
        timeline: (0..).zip(&measured.together.moments).map(moment).collect(),
        device: Some(measured.device()),
        warnings: measured.warnings,
        ..Report::on(dataset)
    };
    diagnose(&mut report);
    Ok(Diagnosis {
        json: json(&report),
        text: summary::render(&report),
        html: page::render(&report),
    })
}

impl Measurements {
    fn device(&mut self) -> DeviceReport {
        let (duty_cycle, duty_cycle_source) = self.duty_cycle.clone().unzip();
        let mut device = DeviceReport {
            platform: self.platform.clone(),
            kind: self.kind.clone(),
            count: self.count,
            double_buffered: !self.step_uploads,
            fed: self.together.fed(self.rows, self.alone, self.platform == "cpu"),
            duty_cycle,
            duty_cycle_source,
            capacity_samples_per_second: self.rows as f64 / self.alone.seconds,
            busy_fraction_with_perfect_feed: self.alone.busy_fraction(),
            flops_per_step: self.flops,
            upload_bytes_per_step: self.upload_bytes,
            upload_bytes_per_second: self.upload_seconds.map(|it| self.upload_bytes as f64 / it),
            ..DeviceReport::default()
        };
        let probe = || self.probe_flops_per_second.ok_or("the device's peak could not be measured");
        let flops = self.flops.ok_or("no matrix products were counted in the step; pass `flops=`");
        match flops.and_then(|flops| device.rate_against_peak(flops / self.alone.seconds, probe)) {
            Ok(doubt) => self.warnings.extend(doubt),
            Err(cause) => self.warnings.push(format!("MXU utilisation is unknown: {cause}.")),
        }
        device
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_devices_part_of_a_step_follows_from_how_the_call_returns() {
        // A step every 10 ms. The call's time, Python's work in it, and the device's time after it.
        for (what, [seconds, cpu_seconds, tail_seconds], busy) in [
            ("one queued program", [0.2, 0.2, 10.0], 1.0),
            ("many operations, which Python queues ahead", [6.0, 6.0, 4.0], 1.0),
            ("a call that reads its loss", [10.0, 1.0, 0.0], 0.9),
            ("slow Python before a short program", [10.0, 10.0, 0.5], 0.05),
            ("slow Python before a long one", [10.0, 10.0, 6.0], 0.6),
        ] {
            let call = Some(Call { seconds, cpu_seconds, tail_seconds });
            let alone = Alone { seconds: 10.0, device_seconds: None, call };
            assert_eq!(alone.busy_fraction(), busy, "{what}");
        }
        let timed = Alone { seconds: 10.0, device_seconds: Some(2.5), call: None };
        assert_eq!(timed.busy_fraction(), 0.25);
    }

    #[test]
    fn a_loop_that_waits_for_batches_may_still_keep_an_accelerator_busy() {
        // Calls return at once, so Python spends nine tenths of its time asking for batches.
        let moments = (0..10).map(f64::from).map(|at| [at, at + 0.9, at + 1.0]).collect();
        let together = Together { seconds: 10.0, moments, ..Together::default() };
        let busy =
            |seconds| together.fed(8, Alone { seconds, ..Alone::default() }, false).busy_fraction;
        assert_eq!([busy(1.0), busy(0.25)], [1.0, 0.25]);
    }
}
