//! What the self-test checks. An error from a check is a failure too.

use std::collections::VecDeque;
use std::time::Duration;
use std::{iter, thread};

use infeed::device::{Classifier, Devices, Feeder, Metrics, Platform, Step};
use infeed::internal::measure;
use infeed::{Array, DType, Int, Result};
use serde_json::{Value, json};

use super::data::{CLASSES, RECORDS, Shard, crop};
use crate::bench::args::Args;
use crate::bench::run::Stretch;
use crate::bench::survey::Feeds;
use crate::bench::sweep::thread_counts;
use crate::bench::target::unused_hardware;
use crate::text::{count, number, percent, prefixed, time};

pub struct Finding {
    pub passed: bool,
    pub text: String,
    pub figures: Value,
}

/// Fails if the machine has an accelerator that was passed over, since that is the one to prove.
pub fn devices(devices: &Devices, args: &Args) -> Finding {
    let (plugin, unused) = (measure::plugin(devices), unused_hardware(args, devices));
    let (platform, kind, count) = (devices.platform().to_string(), devices.kind(), devices.count());
    let found =
        format!("{count} x {kind}, through {} (PJRT {}).", plugin.path, plugin.pjrt_version);
    Finding {
        passed: unused.is_empty(),
        text: iter::once(found).chain(unused).collect::<Vec<_>>().join(" "),
        figures: json!({"platform": platform, "kind": kind, "count": count, "plugin": plugin}),
    }
}

/// Measures the feed from one thread to all cores. The rates are reported, not judged.
pub fn feed(shard: &Shard, args: &Args) -> Result<Finding> {
    let cores = args.threads.or(thread::available_parallelism().ok().map(usize::from));
    let batch_size = (16 * cores.unwrap_or(1)).min(256);
    let feeds = shard.feeds(shard.training(224, batch_size))?;
    let mut first = feeds.start(None)?;
    // One pass finds the seek points.
    let batches = RECORDS.div_ceil(batch_size) as u64;
    first.alone(Stretch { time: Duration::ZERO, least: batches, most: batches })?;
    let counts: Vec<_> = thread_counts(first.stats().threads).collect();
    drop(first);

    let stretch = Stretch::lasting((args.seconds * 4 / counts.len() as u32).min(args.seconds));
    let (mut points, mut rates) = (Vec::new(), Vec::new());
    for threads in counts {
        let pass = feeds.start(Some(threads))?.warmed_alone(stretch)?;
        rates.push(format!("{} on {threads}", number(pass.samples_per_second)));
        points.push(json!({
            "threads": threads,
            "samples_per_second": pass.samples_per_second,
            "samples_per_core_second": pass.samples_per_core_second,
        }));
    }
    let text = format!("Samples/s by threads: {}.", rates.join(", "));
    Ok(Finding { passed: true, text, figures: json!({"scaling": points}) })
}

/// Sends batches of every common type to the devices and back, for long enough that the loader's
/// buffers are reused and pinned. Sizes are odd, since a device may pad them.
pub fn bytes(devices: &Devices, shard: &Shard) -> Result<Finding> {
    let pipeline = shard
        .training(211, 16)
        .field("bfloat16", crop(45).dtype(DType::BFloat16))
        .field("float32", crop(19).dtype(DType::Float32))
        .field("one_hot", Int::new("label").one_hot(CLASSES));
    let feeds = shard.feeds(pipeline)?;
    echo(devices, &measure::echo_step(feeds.pipeline.shapes()), &feeds, 24)
}

/// Does the same with a step that was serialised and loaded again, as the cache's are.
pub fn executable(devices: &Devices, shard: &Shard) -> Result<Finding> {
    let feeds = shard.feeds(shard.training(32, 8))?;
    let shapes = feeds.pipeline.shapes();
    let compiled = measure::compile_on(devices, &measure::echo_step(shapes), shapes)?;
    let finding = echo(devices, &compiled.step, &feeds, 2)?;
    Ok(Finding { text: format!("A saved executable loads. {}", finding.text), ..finding })
}

fn echo(devices: &Devices, step: &Step, feeds: &Feeds, batches: usize) -> Result<Finding> {
    let mut feeder = Feeder::new(devices, step, feeds.pipeline.shapes())?;
    let mut feed = feeds.start(None)?;
    // Copies, so that the buffers go back to the loader as they do in training.
    let mut sent: VecDeque<Vec<Vec<u8>>> = VecDeque::new();
    let (mut compared, mut pinned) = (0, 0);
    for index in 0..=batches {
        let returned = if index < batches {
            let batch = feed.batch()?;
            let fields = step.inputs().iter().filter_map(|input| batch.array(input.name()));
            sent.push_back(fields.map(|array| array.as_bytes().to_vec()).collect());
            feeder.push(&batch)?
        } else {
            feeder.finish()?
        };
        pinned = pinned.max(measure::pinned_buffers(devices));
        for (metrics, fields) in returned.iter().zip(sent.drain(..returned.len())) {
            for ((name, array), bytes) in metrics.arrays().zip(fields) {
                if let Some(finding) = difference(metrics.step(), name, &bytes, array) {
                    return Ok(finding);
                }
                compared += bytes.len();
            }
        }
    }
    Ok(Finding {
        passed: sent.is_empty(),
        text: format!(
            "{} came back from the devices unchanged, in {}.",
            prefixed(compared as f64, "B"),
            count((batches - sent.len()) as u64, "step")
        ),
        figures: json!({"bytes": compared, "pinned_buffers": pinned}),
    })
}

fn difference(step: u64, name: &str, sent: &[u8], returned: &Array) -> Option<Finding> {
    let back = Some(returned.as_bytes()).filter(|&back| back != sent)?;
    let at = iter::zip(sent, back).position(|(sent, back)| sent != back)?;
    let differing = iter::zip(sent, back).filter(|(sent, back)| sent != back).count();
    Some(Finding {
        passed: false,
        text: format!(
            "In step {step}, {name:?} ({returned:?}) came back from the devices with {} changed; \
             byte {at} was {} and is {}.",
            count(differing as u64, "byte"),
            sent[at],
            back[at]
        ),
        figures: json!({"step": step, "field": name, "first_byte": at, "differing_bytes": differing}),
    })
}

/// Runs steps on a batch that is always ready, so that only the link can hold them up.
pub fn overlap(devices: &Devices, shard: &Shard) -> Result<Finding> {
    let is_cpu = devices.platform() == Platform::Cpu;
    let (side, samples, gflops, steps) =
        if is_cpu { (64, 16, 0.1, 16) } else { (224, 256 * devices.count(), 6.0, 200) };
    let feeds = shard.feeds(shard.training(side, samples))?;
    let (batch, shapes) = (feeds.start(None)?.batch()?, feeds.pipeline.shapes());
    let step = Classifier::new(devices.platform()).gflops_per_sample(gflops).build(shapes)?;
    let mut feeder = Feeder::new(devices, &step, shapes)?;
    let alone = period(&measure::step_alone(&mut feeder, &batch, Duration::from_millis(500))?);
    let (bytes, upload) = measure::upload_alone(&mut feeder, &batch)?;
    let steps: Vec<_> = feeder.run(iter::repeat_n(Ok(batch), steps)).collect::<Result<_>>()?;
    let (upload, together) = (upload.as_secs_f64(), period(&steps));

    let met_a_step = |&index: &usize| {
        let upload = steps[index].upload();
        let mut earlier = steps[..index].iter().map(Metrics::compute);
        earlier.any(|step| step.start < upload.end && upload.start < step.end)
    };
    let overlapping = (1..steps.len()).filter(met_a_step).count() as f64 / (steps.len() - 1) as f64;
    // An upload that is merely queued during a step meets it too, so the time saved counts as well,
    // where there is a link and an upload is long enough to show in it.
    let saved = (alone + upload - together) / alone.min(upload);
    let hidden = (!is_cpu && upload > 0.1 * alone).then(|| saved.clamp(0.0, 1.0));
    Ok(Finding {
        passed: overlapping >= 0.25 && hidden.is_none_or(|share| share >= 0.25),
        text: format!(
            "{} of the uploads ran during a step. A step takes {}, an upload of {} takes {}, and \
             both together {}.",
            percent(overlapping),
            time(alone),
            prefixed(bytes as f64, "B"),
            time(upload),
            time(together)
        ),
        figures: json!({
            "overlapping_fraction": overlapping,
            "hidden_fraction": hidden,
            "step_seconds": alone,
            "upload_seconds": upload,
            "together_seconds": together,
            "upload_bytes": bytes,
        }),
    })
}

/// The median time from the end of one step to the end of the next.
fn period(steps: &[Metrics]) -> f64 {
    let gap = |pair: &[Metrics]| pair[1].compute().end - pair[0].compute().end;
    let mut gaps: Vec<_> = steps.windows(2).map(gap).collect();
    gaps.sort_unstable();
    gaps[gaps.len() / 2].as_secs_f64()
}

/// Trains the built-in step, in the devices' usual precision, on fresh crops.
pub fn loss(devices: &Devices, shard: &Shard) -> Result<Finding> {
    const STEPS: usize = 40;
    let feeds = shard.feeds(shard.training(32, 16))?;
    let (mut feed, shapes) = (feeds.start(None)?, feeds.pipeline.shapes());
    let classifier = Classifier::new(devices.platform()).gflops_per_sample(0.002).classes(CLASSES);
    let mut feeder = Feeder::new(devices, &classifier.build(shapes)?, shapes)?;
    let steps = feeder.run(iter::repeat_with(|| feed.batch()).take(STEPS));
    let losses = steps.map(|metrics| Ok(metrics?.scalar("loss").unwrap_or(f64::NAN)));
    let losses: Vec<_> = losses.collect::<Result<_>>()?;
    let (first, last) = (losses[0], losses[STEPS - 5..].iter().sum::<f64>() / 5.0);
    Ok(Finding {
        passed: last < first / 2.0,
        text: format!("The loss went from {} to {} in {STEPS} steps.", number(first), number(last)),
        figures: json!({"losses": losses}),
    })
}
