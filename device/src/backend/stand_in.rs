//! A modelled device: one link and one processor, each of which takes a fixed time per batch.

use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use infeed_engine::Result;
use infeed_tensor::Array;

use super::{Backend, Pending};
use crate::pjrt::Lend;
use crate::{Step, failure};

pub(crate) struct StandIn {
    step_time: Duration,
    upload_bytes_per_second: f64,
    link_free: Instant,
    processor_free: Instant,
    /// When each uploaded batch arrives.
    arrivals: VecDeque<Instant>,
}

impl StandIn {
    pub(crate) fn new(step_time: Duration, upload_bytes_per_second: f64) -> Self {
        let (now, arrivals) = (Instant::now(), VecDeque::new());
        Self { step_time, upload_bytes_per_second, link_free: now, processor_free: now, arrivals }
    }
}

impl Backend for StandIn {
    fn upload(&mut self, inputs: &[Array], _: Lend) -> Result<Box<dyn Pending>> {
        let bytes: usize = inputs.iter().map(|tensor| tensor.as_bytes().len()).sum();
        let time = Duration::from_secs_f64(bytes as f64 / self.upload_bytes_per_second);
        self.link_free = self.link_free.max(Instant::now()) + time;
        self.arrivals.push_back(self.link_free);
        Ok(Box::new(self.link_free))
    }

    fn launch(&mut self) -> Result<Box<dyn Pending>> {
        let start = self.processor_free.max(self.arrivals[0]).max(Instant::now());
        self.processor_free = start + self.step_time;
        Ok(Box::new(self.processor_free))
    }

    fn release(&mut self) {
        self.arrivals.pop_front();
    }

    fn snapshot(&self) -> Result<Step> {
        Err(failure("a modelled device has no state"))
    }
}

/// Work that ends at this moment.
impl Pending for Instant {
    fn has_ended(&self) -> bool {
        *self <= Instant::now()
    }

    fn settle(&self) {
        thread::sleep(self.saturating_duration_since(Instant::now()));
    }

    fn wait(self: Box<Self>) -> Result<(Instant, Vec<(String, Array)>)> {
        self.settle();
        Ok((*self, Vec::new()))
    }
}
