//! What a feeder drives: real devices, or a stand-in that only takes time.

mod compiled;
mod stand_in;

use std::time::Instant;

use infeed_engine::Result;
use infeed_tensor::Array;

pub(crate) use compiled::CompiledStep;
pub(crate) use stand_in::StandIn;

use crate::Step;
use crate::pjrt::Lend;

/// Devices with a step loaded. No method but [`Self::snapshot`] waits for them.
pub(crate) trait Backend: Send {
    /// Starts uploading a step's inputs, behind those already uploaded.
    fn upload(&mut self, inputs: &[Array], lend: Lend) -> Result<Box<dyn Pending>>;

    /// Queues a step on the oldest uploaded inputs.
    fn launch(&mut self) -> Result<Box<dyn Pending>>;

    /// Lets go of the oldest uploaded inputs.
    fn release(&mut self);

    /// The step with its present state.
    fn snapshot(&self) -> Result<Step>;
}

/// An upload or a step that has been queued.
pub(crate) trait Pending: Send {
    fn has_ended(&self) -> bool;

    /// Waits for the end, and leaves the outcome to [`Self::wait`].
    fn settle(&self);

    /// Waits for the end. Returns when that was, and a step's metrics.
    fn wait(self: Box<Self>) -> Result<(Instant, Vec<(String, Array)>)>;
}
