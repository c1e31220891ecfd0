//! A dataset's tree of mixtures, with each part's place among the shards.

use std::collections::BTreeSet;
use std::ops::Range;

use infeed_formats::Part;

use super::{Names, leaves};
use crate::Dataset;
use crate::spec::Selection;

/// A dataset, or a part of a mixture.
pub(super) struct Tree<'a> {
    pub(super) dataset: &'a Dataset,
    pub(super) parts: Vec<Self>,
    /// If it is no mixture: its own sources, each with its shards.
    pub(super) leaves: Vec<(Part, Range<usize>)>,
    pub(super) shards: Range<usize>,
    /// What its own selections call the features of those shards.
    pub(super) names: Vec<Names>,
}

impl<'a> Tree<'a> {
    /// `shard_counts` has an item for each leaf.
    pub(super) fn new(
        dataset: &'a Dataset,
        first_shard: usize,
        shard_counts: &mut dyn Iterator<Item = usize>,
    ) -> Self {
        let (mut parts, mut own, mut end) = (Vec::<Self>::new(), Vec::new(), first_shard);
        for part in &dataset.mixture {
            parts.push(Self::new(part, end, shard_counts));
            end = parts[parts.len() - 1].shards.end;
        }
        let mut names: Vec<_> = parts.iter().flat_map(|part| part.names.clone()).collect();
        if parts.is_empty() {
            for (leaf, count) in leaves(dataset).into_iter().zip(shard_counts) {
                own.push((leaf.part, end..end + count));
                end += count;
            }
            names.push(Names::new(first_shard..end));
        }
        names.iter_mut().for_each(|names| names.rename(&dataset.rename));
        Self { dataset, parts, leaves: own, shards: first_shard..end, names }
    }

    /// Its parts and theirs, and then itself.
    pub(super) fn nodes(&self) -> Vec<&Self> {
        self.parts.iter().flat_map(Self::nodes).chain([self]).collect()
    }

    /// Whether any part has a selection or draws by a feature, which takes a look at every record.
    pub(super) fn selects(&self) -> bool {
        let selects =
            |it: &Dataset| !it.select.is_empty() || it.balance.is_some() || it.weighted.is_some();
        self.nodes().iter().any(|node| selects(node.dataset))
    }

    /// For each shard, the stored names of the features that `wanted` gives for the datasets over it.
    pub(super) fn features<'t>(
        &'t self,
        wanted: impl Fn(&'a Dataset) -> Vec<&'a String>,
    ) -> Vec<BTreeSet<&'t str>> {
        let mut by_shard = vec![BTreeSet::new(); self.shards.end];
        for node in self.nodes() {
            for (feature, names) in wanted(node.dataset)
                .into_iter()
                .flat_map(|it| node.names.iter().map(move |names| (it, names)))
            {
                let stored = names.stored_name(feature);
                by_shard[names.shards.clone()].iter_mut().for_each(|it| _ = it.insert(stored));
            }
        }
        by_shard
    }
}

/// The features that a dataset's own selections, balancing and weights read.
pub(super) fn selected_features(dataset: &Dataset) -> Vec<&String> {
    let selected = dataset.select.iter().flat_map(|selection| match selection {
        Selection::Filter(filter) => [Some(&filter.feature), None, None],
        Selection::Fold(fold) => [fold.group.as_ref(), fold.stratify.as_ref(), fold.key.as_ref()],
        Selection::Fraction { key, .. } => [key.as_ref(), None, None],
        Selection::Take { .. } => [None; 3],
    });
    selected.flatten().chain(&dataset.balance).chain(&dataset.weighted).collect()
}
