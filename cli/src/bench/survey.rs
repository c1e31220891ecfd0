//! The order of the measurements: the feed alone, both together, then the step alone.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use infeed::device::Step;
use infeed::{LoadOptions, Pipeline, Result};

use super::args::{Args, Device};
use super::diagnosis::diagnose;
use super::input::{Input, one_shape};
use super::report::{FeedReport, MemoryReport, Pass, Report};
use super::run::{Feed, Stretch};
use super::sweep::sweep;
use super::system;
use super::target::Target;

/// A line on the terminal that says what is being measured. It is hidden where there is none.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {msg}");
        let bar = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
        bar.enable_steady_tick(Duration::from_millis(150));
        Self(bar.with_finish(ProgressFinish::AndClear))
    }

    pub fn show(&self, message: impl Into<String>) {
        self.0.set_message(message.into());
    }
}

/// Starts loaders over the records that are being measured.
pub struct Feeds {
    pub pipeline: Pipeline,
    pub options: LoadOptions,
}

impl Feeds {
    pub fn start(&self, threads: Option<usize>) -> Result<Feed> {
        let options = threads.into_iter().fold(self.options.clone(), LoadOptions::threads);
        self.pipeline.load_with(options).map(Feed::new)
    }
}

pub fn survey(
    args: &Args,
    input: Input,
    step: Option<Step>,
    progress: &Progress,
) -> Result<Report> {
    let mut report = Report::on(input.report.clone());
    // The device comes first, so that a mistake about it costs no measuring time.
    progress.show("Compiling the step");
    let mut target = match one_shape(&input.pipeline) {
        Ok(shapes) => Target::open(args, step, shapes, &mut report.warnings)?,
        Err(_) if args.device == Some(Device::None) => None,
        Err(error) => return Err(error),
    };

    let loader_warnings = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&loader_warnings);
    let options = args.load_options().on_warning(move |warning| {
        let mut seen = sink.lock().expect("no holder of the lock panics");
        if !seen.iter().any(|seen| seen == warning) {
            seen.push(warning.to_owned());
        }
    });

    progress.show("Measuring the first pass over the data");
    let (feeds, first_pass) = first_pass(args, input, options)?;
    progress.show("Measuring the feed alone");
    let stretch = Stretch::lasting(args.seconds);
    let mut feed = feeds.start(None)?;
    let later = feed.warmed_alone(stretch)?;
    let (batch, stats) = (feed.batch()?, feed.stats());
    report.timeline = std::mem::take(&mut feed.timeline);
    drop(feed);
    report.feed = FeedReport {
        threads: stats.threads,
        records_measured: feeds.pipeline.records()?.len(),
        later,
        first_pass,
        first_pass_cold: args.cold,
    };

    if let Some(target) = &mut target {
        progress.show("Measuring the feed and the step together");
        let mut feed = feeds.start(None)?;
        target.measure_together(&mut feed, stretch)?;
        report.timeline = std::mem::take(&mut feed.timeline);
        drop(feed);
        // This comes second because it overfits the state to one batch.
        progress.show("Measuring the step alone");
        target.measure_alone(&batch, args.seconds / 3, &mut report.warnings)?;
    }
    if args.sweep || args.html.is_some() {
        report.sweep = sweep(&feeds, &report.feed, target.as_mut(), args.seconds / 4, progress)?;
    }
    report.device = target.map(|target| target.report);
    report.memory = MemoryReport {
        peak_resident_bytes: system::peak_resident_bytes(),
        loader_peak_bytes: stats.memory_peak_bytes,
    };
    report.warnings.append(&mut loader_warnings.lock().expect("no holder of the lock panics"));
    diagnose(&mut report);
    Ok(report)
}

/// Measures the feed on records that it has not seen. Returns feeds over records that it has: all
/// of them, or a random sample if an epoch would take too long.
fn first_pass(args: &Args, input: Input, options: LoadOptions) -> Result<(Feeds, Pass)> {
    let dataset = input.pipeline.dataset().clone();
    let whole = Feeds { pipeline: input.endless(dataset.clone())?, options };
    let batch_size = whole.pipeline.batch_size() as u64;
    let epoch = whole.pipeline.steps_per_epoch()?;
    let shards: Vec<_> =
        input.records.shards().shards().iter().map(|it| it.path().into()).collect();
    // The system evicts no page that is still mapped.
    drop(input);
    if args.cold {
        system::evict(&shards)?;
    }

    let mut feed = whole.start(None)?;
    let first = Stretch { most: epoch, ..Stretch::lasting(args.seconds / 2) };
    let pass = feed.alone(first)?;
    let done = pass.samples / batch_size;
    let all_of = |batches| Stretch { time: Duration::ZERO, least: batches, most: batches };
    if epoch <= 2 * done {
        feed.alone(all_of(epoch - done))?;
        return Ok((whole, pass));
    }
    drop(feed);

    let sample = dataset.fraction(0.0..done.max(1) as f64 / epoch as f64, 0);
    let pipeline = whole.pipeline.to_builder().dataset(sample).build()?;
    if pipeline.steps_per_epoch().is_err() {
        // So few records were drawn that they fill no batch, or leave a part of a mixture empty.
        return Ok((whole, pass));
    }
    // This frees any sample cache of the whole.
    let sample = Feeds { pipeline, options: { whole }.options };
    sample.start(None)?.alone(all_of(done + 1))?;
    Ok((sample, pass))
}
