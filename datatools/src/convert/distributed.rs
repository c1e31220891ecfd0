//! One conversion over many processes, which share the input and the output.
//!
//! A [`Coordinator`] holds the output. Each [`ShardWriter`] makes the same plan for itself, and
//! writes the shards that it is told to. A shard's bytes depend on the plan alone, so one whose
//! writer was lost may be written again by any other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use infeed_engine::Result;
use infeed_runtime::some_of;

use super::output::resume::is_claimed_for;
use super::output::shard::{Receipt, find_receipt, write_shard};
use super::plan::Plan;
use super::{ConvertOptions, ConvertReport};
use crate::sink::{HIDDEN, Sink, not_shared};
use crate::{bad_data, misuse};

/// What two processes compare to know that they have one plan: its digest and its shard count.
type Ticket = (u64, usize);

/// The process that claims the output, and finishes it once the shards are written.
pub struct Coordinator {
    inputs: Vec<PathBuf>,
    plan: Plan,
    sink: Sink,
    /// For each shard, what an earlier run left.
    found: Vec<Option<Receipt>>,
}

impl Coordinator {
    /// Takes the arguments of [`convert`](super::convert).
    pub fn start(inputs: Vec<PathBuf>, output: &Path, options: &ConvertOptions) -> Result<Self> {
        let (plan, sink) = super::begin(&inputs, output, options)?;
        let found = (0..plan.shards).map(|index| find_receipt(&sink, index)).collect();
        Ok(Self { inputs, plan, sink, found })
    }

    /// What a writer needs to join.
    pub fn ticket(&self) -> Ticket {
        (self.plan.digest(), self.plan.shards)
    }

    /// The number of each shard that is still to be written, and of its samples.
    pub fn missing(&self) -> Vec<(usize, usize)> {
        let missing = (0..self.plan.shards).filter(|&index| self.found[index].is_none());
        missing.map(|index| (index, self.plan.positions(index).len())).collect()
    }

    /// Takes what [`ShardWriter::write`] returned for each missing shard.
    pub fn finish(self, written: &BTreeMap<usize, String>) -> Result<ConvertReport> {
        let Self { inputs, plan, sink, found } = self;
        // Listing makes a network file system forget that the receipts were not there before.
        sink.list("").and_then(|_| sink.list(HIDDEN))?;
        let resumed = found.iter().flatten().count();
        let receive = |index: usize| {
            let receipt = written.get(&index).and_then(|text| serde_json::from_str(text).ok());
            let receipt: Receipt =
                receipt.ok_or_else(|| misuse(format_args!("shard {index} was not written")))?;
            if receipt.is_kept(&plan) && find_receipt(&sink, index).is_none() {
                return Err(not_shared(&sink.path("")));
            }
            Ok(receipt)
        };
        let receipts = found.into_iter().enumerate();
        let receipts = receipts.map(|(index, found)| found.map_or_else(|| receive(index), Ok));
        let receipts = receipts.collect::<Result<Vec<_>>>()?;
        super::finish(&inputs, plan, &sink, &receipts, resumed)
    }
}

/// A process that writes some of a [`Coordinator`]'s shards.
pub struct ShardWriter {
    plan: Plan,
    digest: u64,
    sink: Sink,
}

impl ShardWriter {
    /// Takes the coordinator's arguments and its ticket.
    pub fn join(
        inputs: &[PathBuf],
        output: &Path,
        options: &ConvertOptions,
        ticket: Ticket,
    ) -> Result<Self> {
        options.check()?;
        let sink = Sink::join(output)?;
        let plan = super::make_plan(inputs, &sink, options)?;
        if (plan.digest(), plan.shards) != ticket {
            return Err(bad_data(
                some_of(inputs.iter().map(|input| input.display()), 2),
                "a worker sees other files, sizes or times here than the program that started it; \
                 keep the input unchanged, on storage that all nodes share",
            ));
        }
        // A bucket that refuses this worker says why here.
        sink.list(HIDDEN)?;
        if !is_claimed_for(&sink, ticket.0) {
            return Err(not_shared(output));
        }
        Ok(Self { plan, digest: ticket.0, sink })
    }

    /// Writes a shard unless it is there already, and returns its receipt.
    pub fn write(&self, index: usize) -> Result<String> {
        let Self { plan, digest, sink } = self;
        if index >= plan.shards {
            return Err(misuse(format_args!("there is no shard {index} of {}", plan.shards)));
        }
        let receipt = match find_receipt(sink, index) {
            Some(receipt) => receipt,
            None => {
                let meter = plan.options.control.meter(plan.positions(index).len() as u64);
                let shard = write_shard(plan, index, sink, &meter)?;
                let receipt = shard.receipt.clone();
                // A bucket has no lock, and the caller may have given up and begun another.
                if !is_claimed_for(sink, *digest) {
                    return Err(not_shared(&sink.path("")));
                }
                if receipt.is_kept(plan) {
                    shard.publish(sink)?;
                }
                receipt
            }
        };
        Ok(serde_json::to_string(&receipt).expect("it is plain data"))
    }
}
