//! What a reader thread does about a record that a worker could not use.

use std::mem;
use std::sync::Arc;

use infeed_formats::RecordReader;

use super::bad_records::BadRecord;
use super::budget::Budget;
use super::job::Job;
use super::task::{Content, Fault, Input, Task, set_back};
use crate::{Error, ErrorKind, OnError, Result};

/// If this many substitutes in a row are bad too, the dataset is beyond help.
const SUBSTITUTE_TRIES: u64 = 64;

/// Applies `on_error` to a part of the task's next slot, which has been [`set_back`].
pub(super) fn recover(
    job: &Job,
    reader: &RecordReader,
    task: &mut Task,
    fault: Fault,
    substitutes: &Arc<Budget>,
) {
    let (count, on_error) = (task.parts_of(task.inputs[0].draw.slot), job.snapshot.spec.on_error);
    let parts = &mut task.inputs.make_contiguous()[..count];
    let is_first_copy = !mem::replace(&mut parts[fault.part()].was_read_again, true);
    let mut outcome = match fault {
        // A copy tells a changed shard from a damaged record, and may turn out whole.
        Fault::Unverified(_) => read(job, reader, parts, substitutes),
        // In a format with no checksums, this is how bytes that were harmed on their way show.
        Fault::Unusable(part, error)
            if error.kind() == ErrorKind::Data
                && is_first_copy
                && reader.is_remote(parts[part].draw.id) =>
        {
            read(job, reader, parts, substitutes)
        }
        Fault::Unusable(part, error) => Err((part, error)),
    };
    while let Err((part, error)) = outcome {
        set_back(parts, part);
        let input = &mut parts[part];
        // Storage that fails now may work later, so going on would make runs differ.
        if error.kind() != ErrorKind::Data || on_error == OnError::Fail {
            input.content = Content::Failed(error);
            return;
        }
        if input.substitutes == SUBSTITUTE_TRIES {
            let place = format!("{SUBSTITUTE_TRIES} substitutes in a row were bad too, the last");
            input.content = Content::Failed(error.at(place));
            return;
        }
        let id = input.draw.id;
        let bad = BadRecord::new(id, &job.shards().place(id), task.step, &error);
        let is_start = input.draw.segment.start == 0;
        task.filled.bad_records.push((bad, is_start));
        if on_error == OnError::Mask {
            input.content = Content::Masked;
            return;
        }
        input.draw.id = job.plan.substitute(task.step, input.draw.slot, part, input.substitutes);
        input.substitutes += 1;
        input.was_read_again = false;
        outcome = read(job, reader, parts, substitutes);
    }
}

/// Reads the parts that are pending, up to the first that fails.
fn read(
    job: &Job,
    reader: &RecordReader,
    parts: &mut [Input],
    substitutes: &Arc<Budget>,
) -> Result<(), (usize, Error)> {
    let cost = |input: &Input| match input.substitutes {
        0 => 0,
        _ => job.cost_of(job.shards().record_len(input.draw.id)),
    };
    // Whoever holds this budget is on its way to a worker, which gives it back in any case.
    let bytes: usize = parts.iter().map(cost).sum();
    let mut lease = (bytes > 0).then(|| substitutes.take(bytes)).flatten();
    for (part, input) in parts.iter_mut().enumerate() {
        if matches!(input.content, Content::Pending) {
            let record = Error::if_cancelled()
                .and_then(|()| reader.read_verified(input.draw.id).map_err(Error::storage))
                .map_err(|error| (part, error))?;
            let share = lease.as_mut().map(|lease| lease.split_off(cost(input)));
            input.content = Content::Record(record, share);
        }
    }
    Ok(())
}
