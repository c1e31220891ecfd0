//! The curve: what the device does at each feed rate.

use std::time::Duration;

use infeed::Result;

use super::report::{FeedReport, Point};
use super::run::Stretch;
use super::survey::{Feeds, Progress};
use super::target::Target;
use crate::text::rate;

/// Shares of the fastest useful feed rate.
const THROTTLES: [f64; 5] = [0.15, 0.3, 0.5, 0.7, 0.9];

/// The powers of two below `most`, and then that.
pub fn thread_counts(most: usize) -> impl Iterator<Item = usize> {
    let powers = (0..usize::BITS).map(|power| 1 << power);
    powers.take_while(move |&count| count < most).chain([most])
}

/// Measures for `time` at each power of two of threads, and then at each throttled rate.
pub fn sweep(
    feeds: &Feeds,
    full: &FeedReport,
    mut target: Option<&mut Target>,
    time: Duration,
    progress: &Progress,
) -> Result<Vec<Point>> {
    let mut settings: Vec<_> = thread_counts(full.threads).map(|threads| (threads, None)).collect();
    if let Some(target) = &target {
        // Reaching past the device's own rate shows where the curve levels off.
        let fastest =
            full.later.samples_per_second.min(1.5 * target.report.capacity_samples_per_second);
        settings.extend(THROTTLES.map(|share| (full.threads, Some(share * fastest))));
    }

    let (stretch, mut points) = (Stretch::lasting(time), Vec::new());
    for (index, &(threads, throttle)) in settings.iter().enumerate() {
        let setting = throttle.map_or_else(|| format!("{threads} threads"), rate);
        progress.show(format!("Sweeping, {} of {}: {setting}", index + 1, settings.len()));
        let feed_samples_per_second = match throttle {
            Some(rate) => rate,
            None if threads == full.threads => full.later.samples_per_second,
            None => feeds.start(Some(threads))?.warmed_alone(stretch)?.samples_per_second,
        };
        let (mut busy_fraction, mut mxu_utilization) = (None, None);
        if let Some(target) = &mut target {
            let fed = feeds.start(Some(threads))?.feeding(&mut target.feeder, stretch, throttle)?;
            busy_fraction = Some(fed.busy_fraction);
            mxu_utilization = target.report.mxu_at(fed.samples_per_second);
        }
        let throttled = throttle.is_some();
        points.push(Point {
            threads,
            throttled,
            feed_samples_per_second,
            busy_fraction,
            mxu_utilization,
        });
    }
    Ok(points)
}
