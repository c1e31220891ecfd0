//! The report as titled lists of figures, for the terminal and for the page.

use super::report::{Bottleneck, DeviceReport, Pass, Point, Report};
use crate::text::{count, number, percent, prefixed, printable, rate, time};

const LINE_WIDTH: usize = 100;
/// The order in which a sample meets the stages.
const STAGES: [&str; 5] = ["read", "parse", "decode", "augment", "mix"];

pub struct Section {
    pub title: String,
    pub rows: Vec<(String, String)>,
}

impl Section {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), rows: Vec::new() }
    }

    /// Adds a row, unless the value is `None`.
    pub fn row(mut self, label: impl Into<String>, value: impl Into<Option<String>>) -> Self {
        self.rows.extend(value.into().map(|value| (label.into(), value)));
        self
    }

    pub fn text(&self) -> String {
        let row = |(label, value): &(String, String)| {
            format!("  {:<25} {}\n", printable(label), printable(value))
        };
        format!("{}\n{}\n", printable(&self.title), self.rows.iter().map(row).collect::<String>())
    }
}

pub fn render(report: &Report) -> String {
    let mut sections = figures(report);
    let total: f64 = report.feed.later.stage_cpu_seconds_per_sample.values().sum();
    let costs = costs(&report.feed.later).into_iter().fold(
        Section::new("CPU time per sample"),
        |section, cost| {
            let indent = if cost.is_op { "  " } else { "" };
            let value = format!("{:>8} {:>7}", time(cost.seconds), percent(cost.seconds / total));
            section.row(format!("{indent}{}", cost.name), value)
        },
    );
    sections.insert(2, costs);
    sections.extend(sweep(report));

    let mut text: String = sections.iter().map(Section::text).collect();
    text += &format!("Bottleneck: {}\n{}", name(report.bottleneck), wrapped("  ", &report.verdict));
    text.extend(report.advice.iter().map(|advice| wrapped("  - ", &advice.text)));
    text.extend(report.warnings.iter().map(|warning| format!("\n{}", wrapped("Note: ", warning))));
    text
}

pub fn name(bottleneck: Bottleneck) -> String {
    format!("{bottleneck:?}").to_lowercase()
}

pub fn figures(report: &Report) -> Vec<Section> {
    let Report { dataset, feed, memory, .. } = report;
    let more =
        (dataset.inputs.len() > 1).then(|| format!(" and {} more", dataset.inputs.len() - 1));
    let size = format!(
        "{} in {}, {}",
        count(dataset.records, "record"),
        count(dataset.shards as u64, "shard"),
        prefixed(dataset.bytes as f64, "B")
    );
    let fields = dataset.fields.iter().map(|it| format!("{} {}{:?}", it.name, it.dtype, it.shape));
    let data = Section::new("Data")
        .row("source", format!("{}{}", dataset.inputs[0], more.unwrap_or_default()))
        .row("size", size)
        .row("opened and indexed in", time(dataset.index_seconds))
        .row("batch", fields.collect::<Vec<_>>().join(", "));

    let pass = |pass: &Pass| {
        let kinds = [(pass.seek_hit_fraction, "seek"), (pass.cache_hit_fraction, "cache")];
        let hits = kinds.map(|(hits, kind)| Some(format!(", {:.0}% {kind} hits", hits? * 100.0)));
        let hits: String = hits.into_iter().flatten().collect();
        let reading = prefixed(pass.read_bytes_per_second, "B/s");
        format!("{} ({reading}{hits})", rate(pass.samples_per_second))
    };
    let sampled = feed.records_measured < dataset.records;
    let alone = Section::new(format!("Feed alone, on {}", count(feed.threads as u64, "thread")))
        .row(
            if feed.first_pass_cold { "first pass, cold" } else { "first pass" },
            pass(&feed.first_pass),
        )
        .row("later passes", pass(&feed.later))
        .row(
            "later passes read",
            sampled.then(|| format!("a sample of {}", count(feed.records_measured, "record"))),
        )
        .row("per core", rate(feed.later.samples_per_core_second))
        .row("waiting for storage", percent(feed.later.storage_wait_fraction));

    let memory = Section::new("Peak memory")
        .row("loader", prefixed(memory.loader_peak_bytes as f64, "B"))
        .row("process, with shards", memory.peak_resident_bytes.map(|it| prefixed(it as f64, "B")));
    let device = report.device.iter().flat_map(device);
    [data, alone].into_iter().chain(python(&feed.later)).chain(device).chain([memory]).collect()
}

fn python(pass: &Pass) -> Option<Section> {
    let functions = pass.function_seconds_per_sample.iter().map(|(name, &it)| (name.as_str(), it));
    let parts = functions.chain([("handing over", pass.handover_seconds_per_sample)]);
    let row = |section: Section, (name, seconds): (&str, f64)| {
        let share = percent((seconds * pass.samples_per_second).min(1.0));
        section.row(name, format!("{}, {share} of the feed's time", time(seconds)))
    };
    let section = parts.filter(|&(_, it)| it > 0.0).fold(Section::new("Python per sample"), row);
    (!section.rows.is_empty()).then_some(section)
}

fn device(device: &DeviceReport) -> [Section; 2] {
    let mark = if device.modelled { " (modelled)" } else { "" };
    let peak = device.peak_flops_per_second.zip(device.peak_source.as_ref());
    let upload = device.upload_bytes_per_second.map(|link| {
        format!(
            "{} a step at {}{}",
            prefixed(device.upload_bytes_per_step as f64, "B"),
            prefixed(link, "B/s"),
            if device.pinned_buffers > 0 { ", pinned" } else { "" }
        )
    });
    let counters = device.duty_cycle.zip(device.duty_cycle_source.as_ref());
    let alone = Section::new(format!("Step alone, on {} x {}{mark}", device.count, device.kind))
        .row("could take", rate(device.capacity_samples_per_second))
        .row("device busy", percent(device.busy_fraction_with_perfect_feed))
        .row("work in a step", device.flops_per_step.map(|flops| prefixed(flops, "FLOP")))
        .row("peak", peak.map(|(peak, source)| format!("{} ({source})", prefixed(peak, "FLOP/s"))))
        .row("MXU with a perfect feed", device.mxu_utilization_with_perfect_feed.map(percent))
        .row("upload", upload);

    let (fed, times) = (&device.fed, &device.fed.step_seconds);
    let losses = fed.first_loss.zip(fed.last_loss);
    let together = Section::new(format!("Together{mark}"))
        .row(
            "rate",
            format!("{} over {}", rate(fed.samples_per_second), count(fed.steps as u64, "step")),
        )
        .row("device busy", percent(fed.busy_fraction))
        .row(
            "by its own counters",
            counters.map(|(it, source)| format!("{} ({source})", percent(it))),
        )
        .row("MXU utilisation", device.mxu_utilization.map(percent))
        .row("step p50, p90, p99", [times.p50, times.p90, times.p99].map(time).join(", "))
        .row("loss", losses.map(|(first, last)| format!("{} to {}", number(first), number(last))));
    [alone, together]
}

pub fn sweep(report: &Report) -> Option<Section> {
    let row = |section: Section, point: &Point| {
        let device = [("busy", point.busy_fraction), ("MXU", point.mxu_utilization)];
        let device =
            device.map(|(name, share)| share.map(|it| format!(", {name} {}", percent(it))));
        let value =
            rate(point.feed_samples_per_second) + &device.into_iter().flatten().collect::<String>();
        section.row(
            if point.throttled {
                "throttled".into()
            } else {
                count(point.threads as u64, "thread")
            },
            value,
        )
    };
    let section =
        Section::new(if report.is_modelled() { "Sweep (device modelled)" } else { "Sweep" });
    (!report.sweep.is_empty()).then(|| report.sweep.iter().fold(section, row))
}

/// The CPU time per sample of a stage, or of an op within `augment`.
pub struct Cost<'a> {
    pub name: &'a str,
    pub seconds: f64,
    pub is_op: bool,
}

pub fn costs(pass: &Pass) -> Vec<Cost<'_>> {
    let mut costs = Vec::new();
    for name in STAGES.into_iter().filter(|&name| pass.cost(&[name]) > 0.0) {
        costs.push(Cost { name, seconds: pass.cost(&[name]), is_op: false });
        let ops = pass.op_cpu_seconds_per_sample.iter().filter(|_| name == "augment");
        costs.extend(ops.map(|(name, &seconds)| Cost { name, seconds, is_op: true }));
    }
    costs
}

/// A paragraph that hangs from `lead`.
pub fn wrapped(lead: &str, paragraph: &str) -> String {
    let (mut text, mut column) = (lead.to_owned(), lead.len());
    for word in printable(paragraph).split(' ') {
        let len = word.chars().count();
        if column > lead.len() && column + 1 + len > LINE_WIDTH {
            text += &format!("\n{}", " ".repeat(lead.len()));
            column = lead.len();
        } else if column > lead.len() {
            text.push(' ');
            column += 1;
        }
        text += word;
        column += len;
    }
    text + "\n"
}
