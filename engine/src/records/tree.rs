//! A dataset's tree of mixtures, with each part's place among the shards.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Names;
use crate::Dataset;
use crate::spec::Selection;

/// A dataset, or a part of a mixture.
pub(super) struct Tree<'a> {
    pub(super) dataset: &'a Dataset,
    pub(super) parts: Vec<Self>,
    pub(super) shards: Range<usize>,
    /// What its own selections call the features of those shards.
    pub(super) names: Vec<Names>,
}

impl<'a> Tree<'a> {
    /// `shard_counts` has an item for each dataset that names shards itself.
    pub(super) fn new(
        dataset: &'a Dataset,
        first_shard: usize,
        shard_counts: &mut dyn Iterator<Item = usize>,
    ) -> Self {
        let (mut parts, mut end) = (Vec::<Self>::new(), first_shard);
        for part in &dataset.mixture {
            parts.push(Self::new(part, end, shard_counts));
            end = parts[parts.len() - 1].shards.end;
        }
        let mut names: Vec<_> = parts.iter().flat_map(|part| part.names.clone()).collect();
        if parts.is_empty() {
            end += shard_counts.next().expect("every dataset of shards was listed");
            names.push(Names::new(first_shard..end));
        }
        names.iter_mut().for_each(|names| names.rename(&dataset.rename));
        Self { dataset, parts, shards: first_shard..end, names }
    }

    /// Whether any part has a selection or is balanced, which takes a look at every record.
    pub(super) fn selects(&self) -> bool {
        !self.dataset.select.is_empty()
            || self.dataset.balance.is_some()
            || self.parts.iter().any(Self::selects)
    }

    /// Adds, for each shard, the stored names of the features that selections and balancing read.
    pub(super) fn add_features<'t>(&'t self, by_shard: &mut [BTreeSet<&'t str>]) {
        let selected = self.dataset.select.iter().flat_map(|selection| match selection {
            Selection::Filter(filter) => [Some(&filter.feature), None],
            Selection::Fold(fold) => [fold.group.as_ref(), fold.stratify.as_ref()],
            Selection::Fraction { .. } => [None, None],
        });
        for feature in selected.flatten().chain(&self.dataset.balance) {
            for names in &self.names {
                let stored = names.stored_name(feature);
                by_shard[names.shards.clone()].iter_mut().for_each(|it| _ = it.insert(stored));
            }
        }
        self.parts.iter().for_each(|part| part.add_features(by_shard));
    }
}

/// The datasets that name shards themselves, in order.
pub(super) fn leaves(dataset: &Dataset) -> Vec<&Dataset> {
    if dataset.mixture.is_empty() {
        vec![dataset]
    } else {
        dataset.mixture.iter().flat_map(leaves).collect()
    }
}
