//! From figures to a verdict.

mod advice;

use super::report::{Bottleneck, DeviceReport, Pass, Report};
use crate::text::{count, number, percent, prefixed, rate, time};

/// A device that is busy this much of the time has nothing to gain from its input.
const SATURATED: f64 = 0.95;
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
        let Some(device) = self.device else { return self.slowest_stage() };
        let (feed, step) = (self.feed.samples_per_second, device.capacity_samples_per_second);
        let upload = self.upload_rate(device);
        // Busy time alone proves nothing: a CPU device's steps stretch when the feed takes its cores.
        if device.fed.busy_fraction >= SATURATED && feed >= SATURATED * step {
            return Bottleneck::Model;
        }
        let through_link =
            if device.double_buffered { upload } else { 1.0 / (1.0 / upload + 1.0 / step) };
        if feed <= step.min(through_link) {
            self.slowest_stage()
        } else if through_link < SATURATED * step {
            Bottleneck::Transfer
        } else {
            Bottleneck::Model
        }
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
        device.upload_bytes_per_second / device.upload_bytes_per_step as f64
            * self.report.dataset.batch_size as f64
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
                time(device.upload_bytes_per_step as f64 / device.upload_bytes_per_second),
                time(self.report.dataset.batch_size as f64 / device.capacity_samples_per_second)
            ),
            _ => format!(
                "The {modelled}device could take {step}, but the feed gives {feed}; {cause}."
            ),
        }
    }

    fn modelled(&self) -> &'static str {
        if self.report.is_modelled() { "modelled " } else { "" }
    }

    fn warnings(&self) -> Vec<String> {
        let Report { dataset, feed, .. } = self.report;
        let mut warnings = Vec::new();
        if !dataset.fits_in_memory && feed.records_measured < dataset.records {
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
        let cores = later.samples_per_second / later.samples_per_core_second;
        let working = 1.0 - later.storage_wait_fraction - later.memory_wait_fraction;
        if cores < 0.75 * working * feed.threads as f64 {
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
                 than either alone. To plan for an accelerator, use `--simulate-tpu` or `--simulate-rate`."
                    .into(),
            );
        }
        warnings
    }
}

#[cfg(test)]
mod tests {
    use infeed::DType;

    use super::*;
    use crate::bench::report::{DatasetReport, Fed, FeedReport, FieldReport};

    /// One core that makes 1,000 samples a second of large photos, for a device that takes 3,500.
    fn starved_device() -> Report {
        let later = Pass {
            samples_per_second: 1000.0,
            samples_per_core_second: 1000.0,
            read_bytes_per_second: 1e8,
            seek_hit_fraction: Some(1.0),
            stage_cpu_seconds_per_sample: [("decode", 8e-4), ("augment", 2e-4)].into(),
            ..Pass::default()
        };
        let image =
            FieldReport { name: "x".into(), dtype: DType::Float32, shape: vec![64, 3, 224, 224] };
        let device = DeviceReport {
            double_buffered: true,
            fed: Fed { busy_fraction: 0.29, ..Fed::default() },
            capacity_samples_per_second: 3500.0,
            upload_bytes_per_step: image.bytes(),
            upload_bytes_per_second: image.bytes() as f64 * 100.0,
            ..DeviceReport::default()
        };
        let dataset = DatasetReport {
            records: 1_000_000,
            bytes: 100_000_000_000,
            mean_shorter_side: Some(512),
            fits_in_memory: true,
            batch_size: 64,
            fields: vec![image],
            ..DatasetReport::default()
        };
        let first_pass =
            Pass { samples_per_second: 500.0, seek_hit_fraction: Some(0.0), ..later.clone() };
        let feed = FeedReport {
            threads: 1,
            records_measured: 2000,
            later,
            first_pass,
            first_pass_cold: false,
        };
        Report { dataset, feed, device: Some(device), ..Report::default() }
    }

    #[test]
    fn advice_follows_from_the_figures() {
        let mut report = starved_device();
        diagnose(&mut report);
        assert_eq!(report.bottleneck, Bottleneck::Decode);
        let predictions = report
            .advice
            .iter()
            .map(|it| (it.topic, it.predicted_samples_per_second.unwrap().round()));
        // At 256 pixels a quarter of the decoding is left: 0.2 ms, beside 0.2 ms of augmentation.
        let expected =
            [("cores", 2000.0), ("resize", 2500.0), ("uint8", 25_600.0), ("index", 1000.0)];
        assert_eq!(predictions.collect::<Vec<_>>(), expected);
        assert!(report.advice[0].text.contains("needs 4 cores"));
        assert_eq!(report.warnings, [""; 0]);
    }

    #[test]
    fn a_device_that_is_busy_only_because_it_shares_cores_does_not_excuse_the_feed() {
        let mut report = starved_device();
        report.device.as_mut().unwrap().fed.busy_fraction = 0.99;
        report.feed.later.memory_wait_fraction = 0.5;
        diagnose(&mut report);
        assert_eq!(report.bottleneck, Bottleneck::Decode);
        assert_eq!(report.advice[0].topic, "memory");
        assert!(report.advice.iter().all(|advice| advice.topic != "cores"));
    }

    #[test]
    fn uploads_are_to_blame_when_slow_or_when_they_take_turns_with_the_step() {
        // The link's rate in samples a second, beside a step that takes 500.
        for (link, double_buffered, bottleneck, topic, predicted) in [
            (200.0, true, Bottleneck::Transfer, "uint8", Some(800.0)),
            (650.0, false, Bottleneck::Transfer, "double_buffering", Some(500.0)),
            (650.0, true, Bottleneck::Model, "model", None),
        ] {
            let mut report = starved_device();
            let device = report.device.as_mut().unwrap();
            (device.capacity_samples_per_second, device.double_buffered) = (500.0, double_buffered);
            device.upload_bytes_per_second = device.upload_bytes_per_step as f64 / 64.0 * link;
            device.fed.busy_fraction = if bottleneck == Bottleneck::Model { 1.0 } else { 0.5 };
            diagnose(&mut report);
            let advice = &report.advice[0];
            assert_eq!((report.bottleneck, advice.topic), (bottleneck, topic));
            assert_eq!(advice.predicted_samples_per_second.map(f64::round), predicted);
        }
    }

    #[test]
    fn a_dataset_beyond_memory_is_judged_by_its_first_pass() {
        for (fits_in_memory, bottleneck) in
            [(true, Bottleneck::Model), (false, Bottleneck::Storage)]
        {
            let mut report = starved_device();
            report.dataset.fits_in_memory = fits_in_memory;
            report.feed.first_pass.storage_wait_fraction = 0.5;
            let device = report.device.as_mut().unwrap();
            (device.capacity_samples_per_second, device.fed.busy_fraction) = (800.0, 1.0);
            diagnose(&mut report);
            assert_eq!(report.bottleneck, bottleneck);
            let warned = report.warnings.iter().any(|it| it.contains("dataset's 100 GB will not"));
            assert_eq!(warned, !fits_in_memory);
        }
    }
}
