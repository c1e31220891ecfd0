//! From figures to a verdict.

mod advice;
#[cfg(test)]
mod tests;

use super::report::{Bottleneck, DeviceReport, Pass, Report};
use crate::text::{count, number, percent, prefixed, rate, time};

/// A device that is busy this much of the time has nothing to gain from its input.
const SATURATED: f64 = 0.95;
/// A device that is busy less than this is waiting for something, which the verdict must name.
const WELL_FED: f64 = 0.8;
/// A loss of less than this share is within a measurement's noise.
const NOTICEABLE: f64 = 0.1;
/// A part of the feed that runs on one thread, and for this much of the time, sets the feed's pace.
const PACING: f64 = 0.6;
/// Workers that wait this much of their time would not go faster with more cores.
const STARVED: f64 = 0.2;

const READING: [&str; 2] = ["read", "parse"];
const DECODING: [&str; 1] = ["decode"];
const AUGMENTING: [&str; 2] = ["augment", "mix"];

/// Fills in the report's bottleneck, verdict, advice and last warnings.
pub fn diagnose(report: &mut Report) {
    let case = Case::of(report);
    let bottleneck = case.bottleneck();
    let advice = case.advice(bottleneck);
    let (verdict, warnings) = (case.verdict(bottleneck), case.warnings());
    (report.bottleneck, report.verdict, report.advice) = (bottleneck, verdict, advice);
    report.warnings.extend(warnings);
}

struct Case<'a> {
    report: &'a Report,
    device: Option<&'a DeviceReport>,
    /// The pass that stands for a long training run.
    feed: &'a Pass,
}

impl<'a> Case<'a> {
    fn of(report: &'a Report) -> Self {
        // A dataset that outgrows the page cache is read from storage in every epoch.
        let first = &report.feed.first_pass;
        let always_cold = !report.dataset.fits_in_memory && first.storage_wait_fraction > STARVED;
        let feed = if always_cold { first } else { &report.feed.later };
        Self { report, device: report.device.as_ref(), feed }
    }

    fn bottleneck(&self) -> Bottleneck {
        let Some(device) = self.device else { return self.slowest_part() };
        let (feed, step) = (self.feed.samples_per_second, device.capacity_samples_per_second);
        let (upload, busy) = (self.upload_rate(device), device.fed.busy_fraction);
        // Busy time alone proves nothing: a CPU device's steps stretch when the feed takes its cores.
        if busy >= SATURATED && feed >= SATURATED * step {
            return Bottleneck::Model;
        }
        let through_link =
            if device.double_buffered { upload } else { 1.0 / (1.0 / upload + 1.0 / step) };
        if feed <= step.min(through_link) {
            return self.slowest_part();
        }
        // Of two losses the larger is named: the input's, or what the step loses even without it.
        let own_loss = 1.0 - device.busy_fraction_with_perfect_feed;
        if through_link < SATURATED.min(1.0 - own_loss) * step {
            return Bottleneck::Transfer;
        }
        // Each part alone keeps up. At worst they take turns, which bounds what the input can cost.
        let lost = 1.0 - busy / device.busy_fraction_with_perfect_feed;
        let at_worst = 1.0 - 1.0 / (1.0 + step / feed + step / upload);
        if lost.min(at_worst) > NOTICEABLE.max(own_loss) {
            if upload < feed { Bottleneck::Transfer } else { self.slowest_part() }
        } else if busy < WELL_FED {
            Bottleneck::Dispatch
        } else {
            Bottleneck::Model
        }
    }

    /// What sets the feed's pace: Python's one thread if that is always at work, or else a stage.
    fn slowest_part(&self) -> Bottleneck {
        // An adapter's uploads share their thread with the functions.
        let (functions, handover) =
            (self.function_seconds(), self.feed.handover_seconds_per_sample);
        let uploads = self.device.is_some_and(|it| it.double_buffered && it.platform != "cpu");
        if (functions + handover) * self.feed.samples_per_second < PACING {
            self.slowest_stage()
        } else if uploads && handover > functions {
            Bottleneck::Transfer
        } else {
            Bottleneck::Python
        }
    }

    fn function_seconds(&self) -> f64 {
        self.feed.function_seconds_per_sample.values().sum()
    }

    /// The user's slowest function with its time for a sample, unless handing over takes longer.
    fn slowest_function(&self) -> Option<(&str, f64)> {
        let functions = self.feed.function_seconds_per_sample.iter();
        let (name, &seconds) = functions.max_by(|a, b| a.1.total_cmp(b.1))?;
        (self.function_seconds() >= self.feed.handover_seconds_per_sample)
            .then_some((name, seconds))
    }

    fn slowest_stage(&self) -> Bottleneck {
        let [reading, decoding, augmenting] =
            [&READING[..], &DECODING, &AUGMENTING].map(|it| self.feed.cost(it));
        if self.feed.storage_wait_fraction > STARVED || reading > decoding.max(augmenting) {
            Bottleneck::Storage
        } else if decoding >= augmenting {
            Bottleneck::Decode
        } else {
            Bottleneck::Augment
        }
    }

    fn upload_rate(&self, device: &DeviceReport) -> f64 {
        let (bytes, samples) = (device.upload_bytes_per_step, self.report.dataset.batch_size);
        device
            .upload_bytes_per_second
            .map_or(f64::INFINITY, |it| it / bytes as f64 * samples as f64)
    }

    fn share_of_cpu(&self, seconds: f64) -> f64 {
        seconds / self.feed.stage_cpu_seconds_per_sample.values().sum::<f64>()
    }

    fn verdict(&self, bottleneck: Bottleneck) -> String {
        let (feed, modelled) = (rate(self.feed.samples_per_second), self.modelled());
        let stage = |name, stages: &[&str]| {
            format!(
                "{name} takes {} of the feed's CPU time",
                percent(self.share_of_cpu(self.feed.cost(stages)))
            )
        };
        let cause = match bottleneck {
            Bottleneck::Storage if self.feed.storage_wait_fraction > STARVED => {
                format!(
                    "the workers wait for records {} of the time",
                    percent(self.feed.storage_wait_fraction)
                )
            }
            Bottleneck::Storage => stage("reading and checking records", &READING),
            Bottleneck::Python => match self.slowest_function() {
                Some((name, seconds)) => {
                    format!("the Python function `{name}` takes {} a sample", time(seconds))
                }
                None => format!(
                    "Python takes {} to hand each batch over",
                    time(self.batch_size() * self.feed.handover_seconds_per_sample)
                ),
            },
            Bottleneck::Decode => stage("decoding", &DECODING),
            _ => stage("augmentation", &AUGMENTING),
        };
        let Some(device) = self.device else { return format!("The feed gives {feed}; {cause}.") };
        let (step, busy) =
            (rate(device.capacity_samples_per_second), percent(device.fed.busy_fraction));
        match bottleneck {
            Bottleneck::Model => format!(
                "The input is not to blame: the {modelled}device is busy {busy} of the time. It \
                 takes {step}, and the feed can give {feed}."
            ),
            Bottleneck::Transfer => format!(
                "The {modelled}device waits for uploads: each takes {}, and a step {}.",
                time(
                    self.batch_size()
                        * self.feed.handover_seconds_per_sample.max(1.0 / self.upload_rate(device))
                ),
                time(self.batch_size() / device.capacity_samples_per_second)
            ),
            Bottleneck::Dispatch => format!(
                "The {modelled}device waits for {} to queue its work: it is busy {busy} of the time, \
                 and {} on a batch that is already there. The step takes {step}, and the feed can \
                 give {feed}.",
                if self.report.in_python { "Python" } else { "the host" },
                percent(device.busy_fraction_with_perfect_feed)
            ),
            _ if self.feed_keeps_up_alone() => format!(
                "The {modelled}device could take {step} and the feed alone gives {feed}, but \
                 together they reach {}, and the device is busy {busy} of the time; {cause}.",
                rate(device.fed.samples_per_second)
            ),
            _ => format!(
                "The {modelled}device could take {step}, but the feed gives {feed}; {cause}."
            ),
        }
    }

    fn batch_size(&self) -> f64 {
        self.report.dataset.batch_size as f64
    }

    fn feed_keeps_up_alone(&self) -> bool {
        self.device.is_some_and(|it| self.feed.samples_per_second > it.capacity_samples_per_second)
    }

    fn modelled(&self) -> &'static str {
        if self.report.is_modelled() { "modelled " } else { "" }
    }

    fn warnings(&self) -> Vec<String> {
        let Report { dataset, feed, .. } = self.report;
        let mut warnings = Vec::new();
        if !dataset.fits_in_memory
            && feed.records_measured < dataset.records
            && !self.report.in_python
        {
            warnings.push(format!(
                "The {} that were measured fit in memory, but the dataset's {} will not: every epoch \
                 will read from storage, at {} for the later passes' rate. The first pass {}shows \
                 what storage gives.",
                count(feed.records_measured, "record"),
                prefixed(dataset.bytes as f64, "B"),
                prefixed(feed.later.read_bytes_per_second, "B/s"),
                if feed.first_pass_cold { "" } else { "with `--cold` " }
            ));
        }
        let later = &feed.later;
        let sampled_hits =
            later.cache_hit_fraction.filter(|_| feed.records_measured < dataset.records);
        if let Some((hits, kept)) = sampled_hits.filter(|&it| it > 0.0).zip(dataset.leeway.cache) {
            warnings.push(format!(
                "The cache gave {} of the {} that were measured. To hold the whole dataset it needs \
                 about {}.",
                percent(hits),
                count(feed.records_measured, "record"),
                prefixed(kept.bytes as f64 * dataset.records as f64, "B")
            ));
        }
        let cores = later.samples_per_second / later.samples_per_core_second;
        let working = 1.0 - later.storage_wait_fraction - later.memory_wait_fraction;
        let waits_for_python =
            matches!(self.slowest_part(), Bottleneck::Python | Bottleneck::Transfer);
        if cores < 0.75 * working * feed.threads as f64 && !waits_for_python {
            warnings.push(format!(
                "The feed's {} got only {} cores' time. Other processes are using the cores, or \
                 there are fewer cores than threads.",
                count(feed.threads as u64, "thread"),
                number(cores)
            ));
        }
        if dataset.records < dataset.batch_size as u64 {
            warnings.push(
                "The dataset is smaller than one batch, so batches hold repeats or padding.".into(),
            );
        }
        if self.device.is_some_and(|device| device.platform == "cpu") {
            warnings.push(
                "The CPU device and the feed share the same cores, so together they are slower \
                 than either alone. To plan for an accelerator, use `pipeline-bench` with \
                 `--simulate-tpu` or `--simulate-rate`."
                    .into(),
            );
        }
        warnings
    }
}
