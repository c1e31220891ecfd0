//! One timed run: of the feed alone, or of the feed into a device.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use infeed::device::{Feeder, Metrics};
use infeed::{Batch, Loader, Result, Stats};

use super::mark::Mark;
use super::report::{Fed, Moment, Pass, Percentiles};

/// Enough for any plot or trace, and a bound on a long run's memory.
const MOST_MOMENTS: usize = 20_000;

/// When a stretch of a run ends: as soon as it has both lasted `time` and taken `least` batches,
/// or has taken `most`.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub time: Duration,
    pub least: u64,
    pub most: u64,
}

impl Stretch {
    pub fn lasting(time: Duration) -> Self {
        Self { time, least: 3, most: u64::MAX }
    }

    /// The stretch before this one, in which queues fill and buffers are first touched.
    pub fn warm_up(self) -> Self {
        Self::lasting((self.time / 5).min(Duration::from_secs(1)))
    }

    fn is_over(self, start: Instant, batches: u64) -> bool {
        batches >= self.most || (batches >= self.least && start.elapsed() >= self.time)
    }
}

/// A loader whose batches are timed.
pub struct Feed {
    loader: Loader,
    start: Instant,
    /// Where the next [`Pass`] begins.
    mark: Mark,
    pub timeline: Vec<Moment>,
}

impl Feed {
    /// Takes a loader that has only just started, and that never ends.
    pub fn new(loader: Loader) -> Self {
        let mark = Mark::now(0.0, 0, &Stats::default());
        Self { loader, start: Instant::now(), mark, timeline: Vec::new() }
    }

    pub fn stats(&self) -> Stats {
        self.loader.stats()
    }

    pub fn batch(&mut self) -> Result<Batch> {
        let asked = Instant::now();
        let batch = self.loader.next().expect("an endless loader stops only after an error")?;
        if self.timeline.len() < MOST_MOMENTS {
            let spans = [Some(self.seconds(asked..Instant::now())), None, None];
            self.timeline.push(Moment { step: batch.step(), spans });
        }
        Ok(batch)
    }

    fn seconds(&self, span: Range<Instant>) -> Range<f64> {
        (span.start - self.start).as_secs_f64()..(span.end - self.start).as_secs_f64()
    }

    /// Takes batches as fast as they come.
    pub fn alone(&mut self, stretch: Stretch) -> Result<Pass> {
        let (mut batches, mut samples) = (0, self.mark.samples);
        let start = self.start + Duration::from_secs_f64(self.mark.seconds);
        while !stretch.is_over(start, batches) {
            samples += self.batch()?.valid().len() as u64;
            batches += 1;
        }
        let now = Mark::now(self.start.elapsed().as_secs_f64(), samples, &self.stats());
        let pass = now.since(&self.mark);
        self.mark = now;
        Ok(pass)
    }

    /// Warms up, then measures the feed alone. The timeline keeps only the measured part.
    pub fn warmed_alone(&mut self, stretch: Stretch) -> Result<Pass> {
        self.alone(stretch.warm_up())?;
        self.timeline.clear();
        self.alone(stretch)
    }

    /// Warms up, then measures a device under this feed, or under at most `throttle` samples a
    /// second of it. The timeline keeps only the measured part.
    pub fn feeding(
        &mut self,
        feeder: &mut Feeder,
        stretch: Stretch,
        throttle: Option<f64>,
    ) -> Result<Fed> {
        let (mut steps, mut batch_size) = (Vec::new(), 0);
        let mut warm_steps = 0;
        for (is_warm_up, stretch) in [(true, stretch.warm_up()), (false, stretch)] {
            let (start, mut batches) = (Instant::now(), 0);
            let mut due = start;
            while !stretch.is_over(start, batches) {
                let batch = self.batch()?;
                batch_size = batch.valid().len();
                if let Some(rate) = throttle {
                    due += Duration::from_secs_f64(batch_size as f64 / rate);
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                }
                steps.extend(feeder.push(&batch)?.iter().map(Step::from));
                batches += 1;
            }
            warm_steps += usize::from(is_warm_up) * batches as usize;
        }
        steps.extend(feeder.finish()?.iter().map(Step::from));

        for (index, step) in steps.iter().enumerate().take(self.timeline.len()) {
            self.timeline[index].spans[1] = Some(self.seconds(step.upload.clone()));
            self.timeline[index].spans[2] = Some(self.seconds(step.compute.clone()));
        }
        self.timeline.drain(..warm_steps.min(self.timeline.len() / 2));
        // Each step is queued when the next batch arrives. The last did not wait for one, so it
        // is left out, and the clock starts a step earlier in its place.
        let (before, measured) = (&steps[warm_steps - 2], &steps[warm_steps - 1..steps.len() - 1]);
        let last = &measured[measured.len() - 1];
        let elapsed = (last.compute.end - before.compute.end).as_secs_f64();
        let times: Vec<_> =
            measured.iter().map(|it| (it.compute.end - it.compute.start).as_secs_f64()).collect();
        Ok(Fed {
            steps: measured.len(),
            samples_per_second: (measured.len() * batch_size) as f64 / elapsed,
            busy_fraction: (times.iter().sum::<f64>() / elapsed).min(1.0),
            step_seconds: Percentiles::of(times),
            first_loss: steps[0].loss,
            last_loss: last.loss,
        })
    }
}

/// What is kept of a step's metrics.
struct Step {
    upload: Range<Instant>,
    compute: Range<Instant>,
    loss: Option<f64>,
}

impl From<&Metrics> for Step {
    fn from(metrics: &Metrics) -> Self {
        Self { upload: metrics.upload(), compute: metrics.compute(), loss: metrics.scalar("loss") }
    }
}
