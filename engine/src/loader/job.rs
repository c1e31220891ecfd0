//! What one loader is to make: fixed before its threads start, and read by all of them.

use std::sync::Arc;

use infeed_formats::ShardSet;

use super::options::LoadOptions;
use super::sample_cache::SampleCache;
use super::sizing::Workload;
use crate::OnError;
use crate::plan::StepPlan;
use crate::snapshot::Snapshot;

/// What is kept for each record that is in memory or on its way, beside its bytes.
const RECORD_OVERHEAD: usize = 256;

pub(super) struct Job {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) plan: StepPlan,
    /// Whether to note each slot's record and parameters.
    pub(super) traced: bool,
    pub(super) cache: Option<Arc<SampleCache>>,
}

impl Job {
    pub(super) fn shards(&self) -> &Arc<ShardSet> {
        self.snapshot.records.shards()
    }

    /// What it needs, for sharing the memory cap out.
    pub(super) fn workload(&self, options: &LoadOptions) -> Workload {
        let (Snapshot { spec, recipe, .. }, plan, shards) =
            (&*self.snapshot, &self.plan, self.shards());
        // A second epoch that is requested with the first would miss the caches.
        let may_request_whole =
            plan.is_shuffled() && options.disk_cache.is_none() && self.cache.is_none();
        let mean = self.cost_of(shards.mean_record().min(shards.largest_record()));
        let (largest, [usual_draws, most_draws]) =
            (self.cost_of(shards.largest_record()), plan.draws_per_slot());
        let largest_slot = match spec.pack {
            // A row of many records has short ones, and parts of two long ones at most.
            Some(_) => (2 * largest + most_draws * mean).min(most_draws * largest),
            None => most_draws * largest,
        };
        Workload {
            slots: plan.slots(),
            slot_bytes: plan.largest_slot_lens().iter().sum(),
            group: recipe.group_size(),
            strings: (
                recipe.string_fields().map(|(_, count)| count).sum(),
                recipe.string_overhead(),
            ),
            mean_record: usual_draws.min(most_draws) * mean,
            largest_record: largest_slot,
            least_scratch: recipe.least_scratch(),
            has_substitutes: spec.on_error == OnError::Substitute,
            access: shards.access(options.io),
            block_steps: plan.steps_per_window(),
            shuffled_steps: may_request_whole.then(|| plan.steps_per_epoch()),
        }
    }

    /// The memory that a record of this length takes with its seek points, and with what any
    /// strings that are copied from it take beside their bytes.
    pub(super) fn cost_of(&self, len: u64) -> usize {
        let seek_points = self.snapshot.seek_features.len().min(1) * (len as usize / 16);
        len as usize + seek_points + RECORD_OVERHEAD + self.snapshot.recipe.string_overhead()
    }
}
