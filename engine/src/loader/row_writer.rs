//! Filling a slot that is a packed row.

use super::slot_writer::SlotWriter;
use super::task::{Content, Fault, Input};
use crate::sample::{Output, Sample, Workspace};
use crate::{Parameter, Result};

impl SlotWriter<'_> {
    /// Fills the slot from those of its records that are not masked. With none, it is padding.
    pub(super) fn fill_row(
        &mut self,
        inputs: &[Input],
        workspace: &mut Workspace,
    ) -> Result<(), Fault> {
        let (snapshot, shards) = (&*self.job.snapshot, self.job.shards());
        let mut row = self.recipe.row().expect("the pipeline packs");
        let mut places = Vec::with_capacity(inputs.len());
        for (part, Input { draw, content, .. }) in inputs.iter().enumerate() {
            let Content::Record(record, _) = content else { continue };
            let payload = record.payload(shards.source_of(&record.location));
            let payload = payload.ok_or(Fault::Unverified(part))?;
            let place = self.attempt(workspace, |writer, workspace| {
                let features = snapshot.records.features(record.location.shard, &payload)?;
                let sample = Sample { encoders: &snapshot.encoders, ..Sample::bare(features) };
                row.push((draw.id, &sample), draw.segment, workspace, writer)
            });
            if !record.is_intact() {
                workspace.start_afresh(0);
                return Err(Fault::Unverified(part));
            }
            let place = place.map_err(|it| Fault::Unusable(part, it.at(shards.place(draw.id))))?;
            places.extend((!place.is_empty()).then_some((draw, place)));
        }
        let is_valid = row.finish(&snapshot.encoders, self).map_err(|it| Fault::Unusable(0, it))?;

        for (draw, place) in &places {
            for (tensor, numbering) in &snapshot.numberings {
                let index = numbering.index_of(draw.id).map_or(-1, |it| it as i64);
                self.tensor(*tensor).as_chunks_mut().0[place.clone()].fill(index.to_ne_bytes());
            }
            if self.job.traced {
                self.trace_record(draw.id, Parameter::of_segment(draw.segment));
            }
        }
        let first = places.first().map(|it| it.0).or(inputs.first().map(|it| &it.draw));
        self.filled.ids.push(first.map_or(-1, |draw| draw.id as i64));
        self.filled.valid.push(is_valid);
        Ok(())
    }
}
