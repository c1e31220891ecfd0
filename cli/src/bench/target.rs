//! The device to feed: a real one with a step compiled for it, or a model of one.

use std::path::Path;
use std::time::Duration;

use infeed::device::{Classifier, Devices, Feeder, Platform, Step};
use infeed::internal::measure::{self, DutyCycle};
use infeed::{Batch, FieldShape, Result};

use super::args::{Args, Device};
use super::refusal;
use super::report::{DeviceReport, FieldReport};
use super::run::{Feed, Stretch};

/// PCI Express 3.0 with 16 lanes.
const MODELLED_LINK_BYTES_PER_SECOND: f64 = 16e9;
const MODELLED_TPU_EFFICIENCY: f64 = 0.5;
const LONGEST_MODELLED_SECONDS: f64 = 600.0;

pub struct Target {
    pub feeder: Feeder,
    pub report: DeviceReport,
    devices: Option<Devices>,
}

impl Target {
    /// The device that the arguments ask for, if any.
    pub fn open(
        args: &Args,
        step: Option<Step>,
        shapes: &[FieldShape],
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        let mut target = if args.simulate_rate.is_some() || args.simulate_tpu.is_some() {
            Self::modelled(args, step, shapes)?
        } else if args.device == Some(Device::None) {
            return Ok(None);
        } else {
            // There may be no plugin, or a notebook may hold the TPUs.
            match Devices::open(&args.device_options()) {
                Ok(devices) => Self::real(args, devices, step, shapes, warnings)?,
                Err(error) if args.device.is_some() || args.needs_device() => return Err(error),
                Err(error) => {
                    warnings.push(format!("Only the feed was measured: {error}."));
                    return Ok(None);
                }
            }
        };
        target.report.double_buffered = !args.no_double_buffering;
        if args.no_double_buffering {
            measure::disable_double_buffering(&mut target.feeder);
        }
        Ok(Some(target))
    }

    fn real(
        args: &Args,
        devices: Devices,
        step: Option<Step>,
        shapes: &[FieldShape],
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        warnings.extend(unused_hardware(args, &devices));
        let step = step_or_built_in(args, step, devices.platform(), shapes)?;
        let feeder = Feeder::new(&devices, &step, shapes)?;
        let report = DeviceReport {
            platform: devices.platform().to_string(),
            kind: devices.kind().into(),
            count: devices.count(),
            flops_per_step: feeder.flops_per_step(),
            ..DeviceReport::default()
        };
        Ok(Self { feeder, report, devices: Some(devices) })
    }

    fn modelled(args: &Args, step: Option<Step>, shapes: &[FieldShape]) -> Result<Self> {
        let inputs =
            step.as_ref().map(|step| measure::inputs_at_batch_size(step, shapes)).transpose()?;
        let shapes = inputs.as_deref().unwrap_or(shapes);
        let (count, tpu) = (args.devices.unwrap_or(1), args.simulate_tpu);
        let batch_size = shapes.first().map_or(0, |field| field.shape()[0]) as f64;
        let efficiency = args.efficiency.unwrap_or(tpu.map_or(1.0, |_| MODELLED_TPU_EFFICIENCY));
        let flops_per_step = match (tpu, &step) {
            (None, _) => None,
            (_, None) => Some(args.step_gflops.unwrap_or(measure::RESNET_50_GFLOPS) * 1e9 * batch_size),
            (_, Some(step)) => Some(measure::stated_flops_per_sample(step).map(|it| it * batch_size).ok_or_else(|| {
                refusal("the step's manifest states no \"flops\"; give --step-gflops in place of --step")
            })?),
        };
        let peak = tpu.map(|tpu| tpu.peak_flops(count));
        let at_peak = peak.zip(flops_per_step).map(|(peak, flops)| peak / flops * batch_size);
        let rate = args.simulate_rate.or(at_peak.map(|rate| rate * efficiency)).unwrap_or_default();

        let bytes = shapes.iter().map(|field| FieldReport::from(field).bytes()).sum();
        let link = args
            .simulate_upload
            .map_or(MODELLED_LINK_BYTES_PER_SECOND * count as f64, |it| it as f64);
        if (batch_size / rate).max(bytes as f64 / link) > LONGEST_MODELLED_SECONDS {
            return Err(refusal(
                "the modelled device would take over ten minutes a batch; check its rates",
            ));
        }
        let step_time = Duration::from_secs_f64(batch_size / rate).max(Duration::from_nanos(1));
        let report = DeviceReport {
            modelled: true,
            platform: tpu.map_or("other", |_| "tpu").into(),
            kind: tpu.map_or("stand-in", |tpu| tpu.device_kinds[0]).into(),
            count,
            capacity_samples_per_second: rate,
            busy_fraction_with_perfect_feed: 1.0,
            mxu_utilization_with_perfect_feed: Some(efficiency),
            flops_per_step,
            peak_flops_per_second: peak,
            peak_source: peak.map(|_| "published".into()),
            upload_bytes_per_step: bytes,
            upload_bytes_per_second: Some(link),
            ..DeviceReport::default()
        };
        Ok(Self { feeder: measure::stand_in(shapes, step_time, link), report, devices: None })
    }

    /// Measures the step under a feed.
    pub fn measure_together(&mut self, feed: &mut Feed, stretch: Stretch) -> Result<()> {
        let counters = self.devices.as_ref().and_then(|devices| {
            DutyCycle::watch(
                devices.platform(),
                (0..devices.count()).collect(),
                Path::new("python3"),
            )
        });
        let report = &mut self.report;
        report.fed = feed.feeding(&mut self.feeder, stretch, None)?;
        report.mxu_utilization = report.mxu_at(report.fed.samples_per_second);
        report.pinned_buffers = self.devices.as_ref().map_or(0, measure::pinned_buffers);
        if let Some(counters) = counters {
            report.duty_cycle = counters.over_last(stretch.time);
            report.duty_cycle_source = report.duty_cycle.map(|_| counters.source().into());
        }
        Ok(())
    }

    /// Measures the upload alone, the step alone and the peak. A model has them from the start.
    pub fn measure_alone(
        &mut self,
        batch: &Batch,
        time: Duration,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let (Some(devices), report) = (&self.devices, &mut self.report) else { return Ok(()) };
        let (bytes, upload_time) = measure::upload_alone(&mut self.feeder, batch)?;
        report.upload_bytes_per_step = bytes;
        report.upload_bytes_per_second = Some(bytes as f64 / upload_time.as_secs_f64());

        let steps = measure::step_alone(&mut self.feeder, batch, time)?;
        let elapsed = steps[steps.len() - 1].compute().end - steps[0].compute().start;
        let steps_per_second = steps.len() as f64 / elapsed.as_secs_f64();
        report.capacity_samples_per_second = steps_per_second * batch.valid().len() as f64;
        let busy: Duration = steps.iter().map(|it| it.compute().end - it.compute().start).sum();
        report.busy_fraction_with_perfect_feed = busy.div_duration_f64(elapsed);

        let Some(achieved) = report.flops_per_step.map(|flops| flops * steps_per_second) else {
            warnings
                .push("MXU utilisation is unknown: add \"flops\" to the step's manifest.".into());
            return Ok(());
        };
        match report.rate_against_peak(achieved, || measure::probe_peak_flops(devices, time / 2)) {
            Ok(doubt) => warnings.extend(doubt),
            Err(error) => warnings.push(format!("MXU utilisation is unknown: {error}.")),
        }
        Ok(())
    }
}

/// A note for each kind of accelerator that the machine has, and that lacks its plugin.
pub fn unused_hardware(args: &Args, devices: &Devices) -> Vec<String> {
    let is_idle = |&platform: &Platform| {
        args.device.is_none() && platform != devices.platform() && measure::is_present(platform)
    };
    let note = |idle| {
        let missing = args.device_options().platform(idle).find_plugin().err()?;
        Some(format!("This machine's {idle} devices were not used: {missing}."))
    };
    [Platform::Tpu, Platform::Cuda].into_iter().filter(is_idle).filter_map(note).collect()
}

pub fn step_or_built_in(
    args: &Args,
    step: Option<Step>,
    platform: Platform,
    shapes: &[FieldShape],
) -> Result<Step> {
    let classifier =
        args.step_gflops.into_iter().fold(Classifier::new(platform), Classifier::gflops_per_sample);
    step.map_or_else(|| classifier.build(shapes), Ok)
}
