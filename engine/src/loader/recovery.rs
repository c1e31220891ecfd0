//! What a reader thread does about a record that a worker could not use.

use std::mem;
use std::sync::Arc;

use infeed_formats::RecordReader;

use super::bad_records::BadRecord;
use super::budget::Budget;
use super::job::Job;
use super::task::{Content, Fault, Input, Task};
use crate::{Error, ErrorKind, OnError, Result};

/// If this many substitutes in a row are bad too, the dataset is beyond help.
const SUBSTITUTE_TRIES: u64 = 64;

/// Applies `on_error` to the task's next input, whose bytes have been dropped.
pub(super) fn recover(
    job: &Job,
    reader: &RecordReader,
    task: &mut Task,
    fault: Fault,
    substitutes: &Arc<Budget>,
) {
    let input = &mut task.inputs[0];
    let is_first_copy = !mem::replace(&mut input.was_read_again, true);
    let mut outcome = match fault {
        // A copy tells a changed shard from a damaged record, and may turn out whole.
        Fault::Unverified => read(job, reader, input, substitutes),
        // In a format with no checksums, this is how bytes that were harmed on their way show.
        Fault::Unusable(error)
            if error.kind() == ErrorKind::Data
                && is_first_copy
                && reader.is_remote(input.draw.id) =>
        {
            read(job, reader, input, substitutes)
        }
        Fault::Unusable(error) => Err(error),
    };
    input.content = loop {
        let on_error = job.snapshot.spec.on_error;
        let error = match outcome {
            Ok(content) => break content,
            // Storage that fails now may work later, so going on would make runs differ.
            Err(error) if error.kind() != ErrorKind::Data || on_error == OnError::Fail => {
                break Content::Failed(error);
            }
            Err(error) if input.substitutes == SUBSTITUTE_TRIES => {
                let place =
                    format!("{SUBSTITUTE_TRIES} substitutes in a row were bad too, the last");
                break Content::Failed(error.at(place));
            }
            Err(error) => error,
        };
        let id = input.draw.id;
        task.filled.bad_records.push(BadRecord::new(
            id,
            &job.shards().place(id),
            task.step,
            &error,
        ));
        if on_error == OnError::Mask {
            break Content::Masked;
        }
        input.draw.id = job.plan.substitute(task.step, input.draw.slot, input.substitutes);
        input.substitutes += 1;
        input.was_read_again = false;
        outcome = read(job, reader, input, substitutes);
    };
}

fn read(
    job: &Job,
    reader: &RecordReader,
    input: &Input,
    substitutes: &Arc<Budget>,
) -> Result<Content> {
    let (shards, id) = (job.shards(), input.draw.id);
    // Whoever holds this budget is on its way to a worker, which gives it back in any case.
    let lease =
        (input.substitutes > 0).then(|| substitutes.take(job.cost_of(shards.record_len(id))));
    Error::if_cancelled()?;
    let record = reader.read_verified(id).map_err(Error::storage)?;
    Ok(Content::Record(record, lease.flatten()))
}
