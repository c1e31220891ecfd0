//! What to do about a bottleneck, and what that would gain.

use infeed::internal::measure::Tpu;

use super::{AUGMENTING, Case, DECODING, READING, SATURATED, STARVED, WELL_FED};
use crate::bench::report::{Advice, Bottleneck, FieldReport};
use crate::text::{count, number, percent, prefixed, rate, time};

/// Advice that gains less than this factor is not given.
const WORTHWHILE: f64 = 1.15;
/// A step that reaches this much of the peak has little to gain from a larger batch.
const WELL_USED: f64 = 0.4;
/// The usual side of the tiles into which a GPU's libraries cut a matrix product.
const GPU_TILE: usize = 128;
/// About what the sample cache takes for a record, beside its pixels.
const CACHE_ENTRY: usize = 300;

impl Case<'_> {
    pub(super) fn advice(&self, bottleneck: Bottleneck) -> Vec<Advice> {
        let advice = match bottleneck {
            Bottleneck::Model => vec![self.headroom(), self.batch(), self.dispatch()],
            Bottleneck::Dispatch => vec![self.dispatch(), self.batch()],
            Bottleneck::Python => vec![self.function()],
            Bottleneck::Transfer => vec![self.double_buffering(), self.uint8(), self.link()],
            Bottleneck::Storage => vec![self.storage(), self.cache(), self.resize(), self.cores()],
            Bottleneck::Decode => {
                vec![self.memory(), self.cache(), self.cores(), self.resize(), self.uint8()]
            }
            Bottleneck::Augment => {
                vec![
                    self.memory(),
                    self.cache(),
                    self.cores(),
                    self.heaviest_op(),
                    self.resize(),
                    self.uint8(),
                ]
            }
        };
        let is_step = matches!(bottleneck, Bottleneck::Model | Bottleneck::Dispatch);
        let sharing = self.sharing().filter(|_| !is_step && bottleneck != Bottleneck::Transfer);
        [sharing]
            .into_iter()
            .chain(advice)
            .chain([self.first_epoch(bottleneck)])
            .flatten()
            .collect()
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
        let wanted = self.report.dataset.leeway.shorter_side.filter(|&side| side < stored)?;
        let kept = (wanted as f64 / stored as f64).powi(2);
        let predicted = match self.feed.storage_wait_fraction > STARVED {
            true => (self.feed.samples_per_second / kept)
                .min(self.feed.samples_per_second / (1.0 - self.feed.storage_wait_fraction)),
            false => self
                .rate_saving((self.feed.cost(&READING) + self.feed.cost(&DECODING)) * (1.0 - kept)),
        };
        let text = format!(
            "The stored images are {stored} pixels on the shorter side, and the pipeline shrinks \
             them at once. Converted with `infeed convert --resize {wanted}`, they would give about \
             {}, with less detail in small crops.",
            rate(predicted)
        );
        self.if_worthwhile("resize", text, predicted)
    }

    fn cache(&self) -> Option<Advice> {
        let dataset = &self.report.dataset;
        let kept = dataset.leeway.cache.filter(|_| self.feed.cache_hit_fraction.is_none())?;
        let needed = (kept.bytes + CACHE_ENTRY) as f64 * dataset.records as f64;
        // A tenth more allows for an estimate from few records.
        let size = (1.1 * needed).min(kept.room as f64);
        let share = (size / needed).min(1.0);
        let ops = if kept.is_finished { self.feed.cost(&AUGMENTING) } else { 0.0 };
        let spared = self.feed.cost(&READING) + self.feed.cost(&DECODING) + ops;
        let waiting = (share * self.feed.storage_wait_fraction).min(0.95);
        let predicted = self.rate_saving(share * spared) / (1.0 - waiting);
        let size = match size / f64::from(1 << 20) {
            mib @ ..4096.0 => format!("{}MiB", mib.ceil()),
            mib => format!("{}GiB", (mib / 1024.0).ceil()),
        };
        let text = format!(
            "{} would keep {} of the samples {} in memory, and give the same batches at up to {} \
             after the first epoch.",
            match self.report.in_python {
                true => format!("`cache=\"{size}\"`"),
                false => format!("`load(cache=\"{size}\")`, or `--cache {size}` here,"),
            },
            if share < 1.0 { percent(share) } else { "about all".into() },
            if kept.is_finished { "finished" } else { "decoded" },
            rate(predicted)
        );
        self.if_worthwhile("cache", text, predicted)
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
        let (image, device) = (self.image_for_uint8()?, self.device?);
        if self.upload_rate(device) > 2.0 * device.capacity_samples_per_second {
            return None;
        }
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
            "With {} the {}device would get {}.",
            match self.report.in_python {
                true => "uploads made ahead, by `infeed.jax.Loader` or `DataLoader(device=...)`,",
                false => "double buffering",
            },
            self.modelled(),
            rate(predicted)
        );
        advice("double_buffering", text, Some(predicted))
    }

    fn link(&self) -> Option<Advice> {
        let device = self.device?;
        let link = device.upload_bytes_per_second?;
        let short_by = device.capacity_samples_per_second / self.upload_rate(device);
        let text = format!(
            "The {}link carries {}, and the step needs {}: send fewer or smaller fields.",
            self.modelled(),
            prefixed(link, "B/s"),
            prefixed(link * short_by, "B/s")
        );
        advice("link", text, None).filter(|_| short_by > 1.0)
    }

    fn storage(&self) -> Option<Advice> {
        let per_sample = self.feed.read_bytes_per_second / self.feed.samples_per_second;
        let cores_allow = self.feed.samples_per_core_second * self.report.feed.threads as f64;
        let wanted =
            self.device.map_or(cores_allow, |it| it.capacity_samples_per_second.min(cores_allow));
        let text = format!(
            "Storage gave {}, and {} needs {}. Copy the shards to a local SSD, or for a bucket set \
             `disk_cache`.",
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
        let peak = device.peak_flops_per_second.filter(|_| !device.modelled);
        if let Some((peak, best)) = peak.zip(device.mxu_utilization_with_perfect_feed) {
            text += &format!(
                " With a perfect feed it does {} of a peak of {}, an MXU utilisation of {}. More \
                 must come from the step: a larger batch, wider layers or bfloat16.",
                prefixed(best * peak, "FLOP/s"),
                prefixed(peak, "FLOP/s"),
                percent(best)
            );
        }
        advice("model", text, None)
    }

    /// Whether each device's part of a batch is too small for its matrix unit.
    fn batch(&self) -> Option<Advice> {
        let device = self.device?;
        let (unit, side) = match device.platform.as_str() {
            "tpu" => ("its matrix unit is", Tpu::named(&device.kind)?.mxu_side),
            "cuda" => ("its matrix products run in tiles about", GPU_TILE),
            _ => return None,
        };
        let each = self.report.dataset.batch_size.div_ceil(device.count);
        let well_used = |&best: &f64| best >= WELL_USED && !device.modelled;
        if each >= side || device.mxu_utilization_with_perfect_feed.iter().any(well_used) {
            return None;
        }
        let text = format!(
            "Each {}device gets {} a step, and {unit} {side} wide: a layer with one row for each \
             sample fills {} of that. If memory allows, try a batch {} times as large, and tune \
             the learning rate for it.",
            self.modelled(),
            count(each as u64, "sample"),
            percent(each as f64 / side as f64),
            side.div_ceil(each)
        );
        advice("batch", text, None)
    }

    fn dispatch(&self) -> Option<Advice> {
        let device = self.device?;
        let keeps_busy_alone = device.busy_fraction_with_perfect_feed >= SATURATED;
        if keeps_busy_alone && device.fed.busy_fraction >= WELL_FED {
            return None;
        }
        let text = if keeps_busy_alone {
            "The step alone keeps the device busy, so its thread is being held up: look for other \
             work on the cores."
        } else if self.report.in_python {
            "Give the device more for each call: compile the whole step, with `jax.jit` or \
             `torch.compile`, or use a larger batch. Return the loss without reading it, since \
             `float(loss)` makes Python wait."
        } else {
            "The step is too short for the time that it takes to queue: use a larger batch."
        };
        advice("dispatch", text.into(), None)
    }

    fn function(&self) -> Option<Advice> {
        let Some((name, seconds)) = self.slowest_function() else {
            let text =
                "Python's cost is for each batch and field: use larger batches, or fewer fields.";
            return advice("function", text.into(), None);
        };
        let rest = self.function_seconds() - seconds + self.feed.handover_seconds_per_sample;
        let engine: f64 = self.feed.stage_cpu_seconds_per_sample.values().sum();
        let predicted = (1.0 / rest).min(self.report.feed.threads as f64 / engine);
        let text = format!(
            "`{name}` runs for {} of the feed's time. Were it free, the feed would give about {}. \
             Use ops in its place, do it in the step, or give `map_samples` more `threads` if it \
             releases the GIL.",
            percent((seconds * self.feed.samples_per_second).min(1.0)),
            rate(predicted)
        );
        advice("function", text, Some(predicted))
    }

    /// For a feed that is fast enough only while the step is not running.
    fn sharing(&self) -> Option<Advice> {
        let text = match self.device.filter(|_| self.feed_keeps_up_alone())?.platform.as_str() {
            "cpu" => "The feed and the step compete for the same cores. An accelerator would not.",
            _ if self.slowest_part() == Bottleneck::Python => {
                "The feed's Python and the step's take turns to hold the GIL."
            }
            _ => {
                "Batches come in bursts, or the feed takes the core that queues the steps. Raise \
                 `prefetch`, or leave a core or two out of `threads`."
            }
        };
        advice("sharing", text.into(), None)
    }

    /// What the first epoch loses against later ones, where that holds the device up.
    fn first_epoch(&self, bottleneck: Bottleneck) -> Option<Advice> {
        let (first, later) = (&self.report.feed.first_pass, &self.report.feed.later);
        // `infeed.diagnose` never leaves the first epoch of a large dataset.
        let all_new = self.report.in_python && later.seek_hit_fraction.is_some_and(|it| it < 0.5);
        if all_new && bottleneck == Bottleneck::Decode {
            let text = "These JPEGs are being seen for the first time. Later epochs decode faster, \
                        through seek points, and after `infeed index` the first one does too.";
            return advice("index", text.into(), None);
        }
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

    fn image_for_uint8(&self) -> Option<&FieldReport> {
        let dataset = &self.report.dataset;
        let fields = dataset.fields.iter().filter(|it| dataset.leeway.uint8.contains(&it.name));
        fields.filter(|it| it.dtype.is_float()).max_by_key(|it| it.bytes())
    }
}

fn advice(topic: &'static str, text: String, predicted: Option<f64>) -> Option<Advice> {
    Some(Advice { topic, text, predicted_samples_per_second: predicted })
}
