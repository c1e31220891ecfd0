//! What to do about a bottleneck, and what that would gain.

use super::{Case, DECODING, READING, STARVED};
use crate::bench::report::{Advice, Bottleneck, FieldReport};
use crate::text::{count, number, percent, prefixed, rate, time};

/// Advice that gains less than this factor is not given.
const WORTHWHILE: f64 = 1.15;

impl Case<'_> {
    pub(super) fn advice(&self, bottleneck: Bottleneck) -> Vec<Advice> {
        let advice = match bottleneck {
            Bottleneck::Model => vec![self.headroom()],
            Bottleneck::Transfer => vec![self.double_buffering(), self.uint8(), self.link()],
            Bottleneck::Storage => vec![self.storage(), self.resize(), self.cores()],
            Bottleneck::Decode => vec![self.memory(), self.cores(), self.resize(), self.uint8()],
            Bottleneck::Augment => {
                vec![self.memory(), self.cores(), self.heaviest_op(), self.resize(), self.uint8()]
            }
        };
        advice.into_iter().chain([self.first_epoch()]).flatten().collect()
    }

    fn cores(&self) -> Option<Advice> {
        if self.feed.storage_wait_fraction + self.feed.memory_wait_fraction > STARVED {
            return None;
        }
        let (per_core, threads) = (self.feed.samples_per_core_second, 2 * self.report.feed.threads);
        let doubled = per_core * threads as f64;
        let mut text = format!(
            "Each core makes {}, so {threads} threads on {threads} cores would give about {}.",
            rate(per_core),
            rate(doubled)
        );
        if let Some(device) = self.device {
            let cores =
                count((device.capacity_samples_per_second / per_core).ceil() as u64, "core");
            text += &format!(" Keeping the {}device busy needs {cores}.", self.modelled());
        }
        advice("cores", text, Some(doubled))
    }

    fn resize(&self) -> Option<Advice> {
        let stored = self.report.dataset.mean_shorter_side?;
        let mut axes = self.image()?.shape[1..].to_vec();
        axes.sort_unstable();
        // The usual margin for crops: 256 pixels stored for 224 used.
        let wanted = (axes[1] * 8).div_ceil(7).next_multiple_of(16);
        let kept = (wanted as f64 / stored as f64).powi(2);
        let predicted = match self.feed.storage_wait_fraction > STARVED {
            true => (self.feed.samples_per_second / kept)
                .min(self.feed.samples_per_second / (1.0 - self.feed.storage_wait_fraction)),
            false => self
                .rate_saving((self.feed.cost(&READING) + self.feed.cost(&DECODING)) * (1.0 - kept)),
        };
        let text = format!(
            "The stored images are {stored} pixels on the shorter side, for an output of {}. \
             Converted with `infeed convert --resize {wanted}`, they would give about {}.",
            axes[1],
            rate(predicted)
        );
        self.if_worthwhile("resize", text, predicted)
    }

    fn heaviest_op(&self) -> Option<Advice> {
        let (op, &seconds) =
            self.feed.op_cpu_seconds_per_sample.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
        let predicted = self.rate_saving(seconds);
        let text = format!(
            "`{op}` takes {} a sample, {} of the CPU time. Were it free, or done in the step, the \
             feed would give about {}.",
            time(seconds),
            percent(self.share_of_cpu(seconds)),
            rate(predicted)
        );
        self.if_worthwhile("op", text, predicted)
    }

    fn uint8(&self) -> Option<Advice> {
        let (image, device) = (self.image().filter(|it| it.dtype.is_float())?, self.device?);
        let (sent, saved) =
            (device.upload_bytes_per_step, image.bytes() - image.bytes() / image.dtype.size());
        let left = sent.checked_sub(saved).filter(|&left| left > 0)?;
        let predicted = self.upload_rate(device) * sent as f64 / left as f64;
        let text = format!(
            "Send {:?} as uint8 and normalise it in the step: a batch would be {} and not {}, and \
             the {}link would carry {}.",
            image.name,
            prefixed(left as f64, "B"),
            prefixed(sent as f64, "B"),
            self.modelled(),
            rate(predicted)
        );
        advice("uint8", text, Some(predicted))
    }

    fn double_buffering(&self) -> Option<Advice> {
        let device = self.device.filter(|device| !device.double_buffered)?;
        let predicted = device
            .capacity_samples_per_second
            .min(self.upload_rate(device))
            .min(self.feed.samples_per_second);
        let text = format!(
            "With double buffering the {}device would get {}.",
            self.modelled(),
            rate(predicted)
        );
        advice("double_buffering", text, Some(predicted))
    }

    fn link(&self) -> Option<Advice> {
        let device = self.device?;
        let short_by = device.capacity_samples_per_second / self.upload_rate(device);
        let text = format!(
            "The {}link carries {}, and the step needs {}: send fewer or smaller fields.",
            self.modelled(),
            prefixed(device.upload_bytes_per_second, "B/s"),
            prefixed(device.upload_bytes_per_second * short_by, "B/s")
        );
        advice("link", text, None).filter(|_| short_by > 1.0)
    }

    fn storage(&self) -> Option<Advice> {
        let per_sample = self.feed.read_bytes_per_second / self.feed.samples_per_second;
        let cores_allow = self.feed.samples_per_core_second * self.report.feed.threads as f64;
        let wanted =
            self.device.map_or(cores_allow, |it| it.capacity_samples_per_second.min(cores_allow));
        let text = format!(
            "Storage gave {}, and {} needs {}. Copy the shards to a local SSD, or store smaller \
             records.",
            prefixed(self.feed.read_bytes_per_second, "B/s"),
            rate(wanted),
            prefixed(wanted * per_sample, "B/s")
        );
        advice("storage", text, Some(wanted)).filter(|_| self.feed.storage_wait_fraction > STARVED)
    }

    fn memory(&self) -> Option<Advice> {
        let waiting = self.feed.memory_wait_fraction;
        let predicted = self.feed.samples_per_second / (1.0 - waiting.min(0.95));
        let text = format!(
            "The workers wait for memory {} of the time. A higher cap would give about {}.",
            percent(waiting),
            rate(predicted)
        );
        self.if_worthwhile("memory", text, predicted)
    }

    fn headroom(&self) -> Option<Advice> {
        let device = self.device?;
        let cores = device.capacity_samples_per_second / self.feed.samples_per_core_second;
        let mut text =
            format!("Feeding this {}step takes {} cores.", self.modelled(), number(cores));
        if let Some(best) = device.mxu_utilization_with_perfect_feed.filter(|_| !device.modelled) {
            text += &format!(
                " A perfect feed gives an MXU utilisation of {}. More must come from the step: a \
                 larger batch, wider layers or bfloat16.",
                percent(best)
            );
        }
        advice("model", text, None)
    }

    /// What the first epoch loses against later ones, where that holds the device up.
    fn first_epoch(&self) -> Option<Advice> {
        let (first, later) = (&self.report.feed.first_pass, &self.report.feed.later);
        let useful = self.device.map_or(f64::INFINITY, |device| device.capacity_samples_per_second);
        if later.samples_per_second.min(useful) < WORTHWHILE * first.samples_per_second {
            return None;
        }
        let (slow, fast) = (rate(first.samples_per_second), rate(later.samples_per_second));
        if first.storage_wait_fraction > STARVED {
            let text = format!(
                "The first epoch waits for storage and runs at {slow}. From the page cache the \
                 feed gives {fast}."
            );
            return advice("first_epoch", text, None);
        }
        let text = format!(
            "The first epoch runs at {slow} because it finds the JPEGs' seek points. After `infeed \
             index` it would run at about {fast}, as later ones do."
        );
        let finds_points = first.seek_hit_fraction? < 0.5 && later.seek_hit_fraction? > 0.5;
        advice("index", text, Some(later.samples_per_second)).filter(|_| finds_points)
    }

    fn if_worthwhile(&self, topic: &'static str, text: String, predicted: f64) -> Option<Advice> {
        advice(topic, text, Some(predicted))
            .filter(|_| predicted > WORTHWHILE * self.feed.samples_per_second)
    }

    /// The feed's rate if a sample took this many CPU seconds fewer.
    fn rate_saving(&self, seconds: f64) -> f64 {
        self.feed.samples_per_second
            / (1.0 - (seconds * self.feed.samples_per_core_second).min(0.95))
    }

    fn image(&self) -> Option<&FieldReport> {
        self.report
            .dataset
            .fields
            .iter()
            .filter(|it| it.shape.len() == 4)
            .max_by_key(|it| it.bytes())
    }
}

fn advice(topic: &'static str, text: String, predicted: Option<f64>) -> Option<Advice> {
    Some(Advice { topic, text, predicted_samples_per_second: predicted })
}
