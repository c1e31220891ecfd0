//! The page's three plots, as inline SVG.

use super::escape;
use crate::bench::report::{Moment, Pass, Point, Report};
use crate::bench::summary::costs;
use crate::text::{count, number, percent, rate, time};

/// How many steps the timeline shows.
const TIMELINE_STEPS: usize = 12;

/// Maps values from 0 to a round number onto a run of pixels.
struct Axis {
    tick: f64,
    ticks: usize,
    pixels: [f64; 2],
}

impl Axis {
    fn covering(largest: f64, pixels: [f64; 2]) -> Self {
        let largest = largest.max(1e-9);
        let decade = 10f64.powf((largest / 5.0).log10().floor());
        let tick = [1.0, 2.0, 5.0, 10.0]
            .map(|it| it * decade)
            .into_iter()
            .find(|tick| tick * 6.0 >= largest);
        let tick = tick.unwrap_or(largest);
        Self { tick, ticks: (largest / tick - 1e-9).ceil() as usize, pixels }
    }

    fn end(&self) -> f64 {
        self.tick * self.ticks as f64
    }

    fn at(&self, value: f64) -> f64 {
        let pixel = self.pixels[0] + (self.pixels[1] - self.pixels[0]) * value / self.end();
        (pixel * 10.0).round() / 10.0
    }

    /// Each tick's pixel and label.
    fn marks(&self) -> impl Iterator<Item = (f64, String)> {
        (0..=self.ticks).map(|index| self.tick * index as f64).map(|value| {
            let label = number(value);
            let label = if label.contains('.') {
                label.trim_end_matches('0').trim_end_matches('.')
            } else {
                &label
            };
            (self.at(value), label.to_owned())
        })
    }

    /// Upright grid lines between two heights, with their labels and the axis's title below.
    fn below(&self, [top, bottom]: [f64; 2], title: &str) -> String {
        let mark = |(x, label): (f64, String)| {
            line("grid-line", [x, top, x, bottom]) + &text("middle", [x, bottom + 17.0], &label)
        };
        let middle = (self.pixels[0] + self.pixels[1]) / 2.0;
        self.marks().map(mark).collect::<String>() + &text("middle", [middle, bottom + 37.0], title)
    }
}

fn line(class: &str, [x1, y1, x2, y2]: [f64; 4]) -> String {
    format!(r#"<line class="{class}" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>"#)
}

fn text(anchor: &str, [x, y]: [f64; 2], text: &str) -> String {
    format!(r#"<text text-anchor="{anchor}" x="{x}" y="{y}">{}</text>"#, escape(text))
}

fn bar(class: &str, [left, right]: [f64; 2], top: f64, tip: &str) -> String {
    let (width, tip) = ((right - left).max(1.0), escape(tip));
    format!(
        r#"<rect class="{class}" x="{left}" y="{top}" width="{width:.1}" height="20"><title>{tip}</title></rect>"#
    )
}

fn figure(id: &str, title: &str, [width, height]: [f64; 2], svg: &str, caption: &str) -> String {
    format!(
        "<section id=\"{id}\"><h2>{title}</h2><svg viewBox=\"0 0 {width} {height}\" role=\"img\" \
         aria-label=\"{title}\">{svg}</svg><p class=\"caption\">{caption}</p></section>"
    )
}

/// MXU utilisation against feed rate, or without a device the feed rate against threads.
pub fn curve(report: &Report) -> String {
    let mark = if report.is_modelled() { " (modelled)" } else { "" };
    // The line on which the points would lie if nothing got in the way: a slope, up to a ceiling.
    let (title, x_title, caption, slope, ceiling) = match &report.device {
        Some(device) => {
            let best = device.mxu_utilization_with_perfect_feed;
            let name = if best.is_some() { "MXU utilisation" } else { "Busy time" };
            let ceiling = best.unwrap_or(1.0) * 100.0;
            let caption = format!(
                "Filled points vary the threads, and hollow ones throttle the feed. The dashed line \
                 is the best that this step can do: it levels off at {}, from {}.",
                percent(ceiling / 100.0),
                rate(device.capacity_samples_per_second)
            );
            let slope = ceiling / device.capacity_samples_per_second;
            (
                format!("{name} in %, against feed rate{mark}"),
                "samples/s from the feed",
                caption,
                slope,
                ceiling,
            )
        }
        None => {
            let (title, slope) =
                ("Samples/s against threads", report.feed.later.samples_per_core_second);
            (
                title.into(),
                "threads",
                "The dashed line gives each thread a whole core.".into(),
                slope,
                f64::INFINITY,
            )
        }
    };
    let place = |point: &Point| match point.mxu_utilization.or(point.busy_fraction) {
        Some(share) => [point.feed_samples_per_second, share * 100.0],
        None => [point.threads as f64, point.feed_samples_per_second],
    };
    let [widest, highest] =
        [0, 1].map(|axis| report.sweep.iter().map(|it| place(it)[axis]).fold(0.0, f64::max));
    // The knee is shown unless it lies so far out that the points would huddle in a corner.
    let knee = ceiling / slope;
    let widest = if knee < 8.0 * widest { widest.max(knee * 1.1) } else { widest };
    let x = Axis::covering(widest, [56.0, 500.0]);
    let y = Axis::covering(highest.max(ceiling.min(slope * x.end())) * 1.02, [250.0, 16.0]);

    let mut svg = x.below([16.0, 250.0], x_title);
    for (at, label) in y.marks() {
        svg += &(line("grid-line", [56.0, at, 500.0, at]) + &text("end", [48.0, at + 4.0], &label));
    }
    let (bend, top) = (x.at(knee.min(x.end())), y.at(ceiling.min(slope * x.end())));
    svg += &(line("ideal", [56.0, 250.0, bend, top]) + &line("ideal", [bend, top, 500.0, top]));
    let mut last_label = f64::MIN;
    for point in &report.sweep {
        let [across, up] = place(point);
        let (class, tip) = (
            if point.throttled { "hollow" } else { "filled" },
            [across, up].map(number).join(", "),
        );
        let [cx, cy] = [x.at(across), y.at(up)];
        svg += &format!(
            r#"<circle class="{class}" cx="{cx}" cy="{cy}" r="4.5"><title>{tip}</title></circle>"#
        );
        if !point.throttled && report.device.is_some() && cx > last_label + 56.0 {
            let below = if cy < 225.0 { 21.0 } else { -11.0 };
            svg += &text(
                "middle",
                [cx.min(490.0), cy + below],
                &count(point.threads as u64, "thread"),
            );
            last_label = cx;
        }
    }
    figure("curve", &title, [520.0, 295.0], &svg, &caption)
}

/// A bar for each stage and op.
pub fn stages(pass: &Pass) -> String {
    let costs = costs(pass);
    let total: f64 = pass.stage_cpu_seconds_per_sample.values().sum();
    let longest = costs.iter().map(|cost| cost.seconds).fold(1e-12, f64::max);
    let mut svg = String::new();
    for (row, cost) in costs.iter().enumerate() {
        let (top, right) =
            (10.0 + 30.0 * row as f64, 160.0 + (240.0 * cost.seconds / longest).round());
        let label = format!("{}, {}", time(cost.seconds), percent(cost.seconds / total));
        svg += &text("end", [152.0, top + 14.0], cost.name);
        svg += &bar(if cost.is_op { "op" } else { "stage" }, [160.0, right], top, &label);
        svg += &text("start", [right + 8.0, top + 14.0], &label);
    }
    let size = [520.0, 16.0 + 30.0 * costs.len() as f64];
    figure("stages", "CPU time per sample", size, &svg, "Pale bars are the parts of augment.")
}

/// A few steps from the middle of the run.
pub fn timeline(report: &Report) -> String {
    // The window follows the last track, which the others run ahead of.
    let middle = report.timeline.len().saturating_sub(TIMELINE_STEPS) / 2;
    let shown = report.timeline[middle..].iter().take(TIMELINE_STEPS);
    let spans: Vec<_> =
        shown.filter_map(|moment| moment.spans.iter().flatten().next_back()).collect();
    let start = spans.first().map_or(0.0, |span| span.start);
    let end = spans.last().map_or(start, |span| span.end);
    let x = Axis::covering((end - start) * 1e3, [110.0, 1060.0]);
    let end = start + x.end() / 1e3;

    let tracks: &[_] = match report.device {
        _ if report.in_python => &[Moment::TRACKS[0], "call of the step"],
        Some(_) => &Moment::TRACKS,
        None => &Moment::TRACKS[..1],
    };
    let bottom = 12.0 + 30.0 * tracks.len() as f64;
    let mut svg = x.below([4.0, bottom], "milliseconds");
    for (track, name) in tracks.iter().enumerate() {
        let top = 12.0 + 30.0 * track as f64;
        svg += &text("end", [100.0, top + 14.0], name);
        for moment in &report.timeline {
            let span = moment.spans[track].as_ref().filter(|it| it.end >= start && it.start <= end);
            let Some(span) = span else { continue };
            let tip = format!("batch {}: {}", moment.step, time(span.end - span.start));
            let ends = [span.start, span.end]
                .map(|seconds| x.at((seconds.clamp(start, end) - start) * 1e3));
            svg += &bar(&format!("batch{}", moment.step % 3), ends, top, &tip);
        }
    }
    let title = if report.is_modelled() { "Timeline (device modelled)" } else { "Timeline" };
    let caption = match report.device {
        _ if report.in_python => {
            "As Python sees it. A device may still be at work after a call has returned."
        }
        Some(_) => {
            "A batch keeps its colour from row to row. Gaps between steps are idle device time."
        }
        None => "Each bar is the wait for one batch.",
    };
    figure("timeline", title, [1080.0, bottom + 44.0], &svg, caption)
}
