//! Applies a dataset's selections, weights and balancing.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};

use infeed_augment::Key;
use infeed_formats::{OpenOptions, ShardSet};

use super::cell::Cell;
use super::choice::Choice;
use super::column::Columns;
use super::folds::{self, Member};
use super::scan::Scanned;
use super::tree::Tree;
use crate::order::{Ids, Sampler};
use crate::spec::{Part, Selection, Test, ensure};
use crate::{Error, Filter, Fold, Result};

/// Works out which records a dataset keeps.
pub(super) fn choose(tree: &Tree, shards: &ShardSet, options: &OpenOptions) -> Result<Choice> {
    let mut features = vec![BTreeSet::new(); shards.shards().len()];
    tree.add_features(&mut features);
    let chooser = Chooser {
        shards,
        scanned: Scanned::new(shards, &features, options.threads)?,
        tolerate_damage: options.tolerate_damage,
        met_damage: AtomicBool::new(false),
    };
    let root = chooser.select(tree)?;
    let sampler = chooser.sampler(&root, root.ids.clone())?;
    let digest = sampler.digest(Key::new(0)).bits();
    Ok(Choice {
        ids: root.ids,
        sampler: sampler.into(),
        digest,
        met_damage: chooser.met_damage.into_inner(),
    })
}

struct Chooser<'a> {
    shards: &'a ShardSet,
    scanned: Scanned,
    tolerate_damage: bool,
    met_damage: AtomicBool,
}

/// A dataset with what is left after its own selections and its parts'.
struct Selected<'a> {
    tree: &'a Tree<'a>,
    parts: Vec<Self>,
    ids: Ids,
}

impl Chooser<'_> {
    fn select<'t>(&self, tree: &'t Tree) -> Result<Selected<'t>> {
        let parts = tree.parts.iter().map(|part| self.select(part)).collect::<Result<Vec<_>>>()?;
        let mut ids = if parts.is_empty() {
            let first_record = |shard: usize| {
                self.shards.shards().get(shard).map_or(self.shards.len(), |it| it.first_record())
            };
            Ids::All(first_record(tree.shards.start)..first_record(tree.shards.end))
        } else {
            Ids::joined(parts.iter().map(|part| &part.ids))
        };
        for selection in &tree.dataset.select {
            let keep = match selection {
                Selection::Filter(filter) => filter_keeps(&self.columns(tree), filter, &ids)?,
                Selection::Fold(fold) => self.fold_keeps(tree, fold, &ids)?,
                Selection::Fraction { start, stop, seed } => {
                    self.fraction_keeps(tree, *start, *stop, *seed, &ids)
                }
            };
            ids = Ids::Listed(
                ids.iter().zip(keep).filter_map(|(id, keep)| keep.then_some(id)).collect(),
            );
        }
        Ok(Selected { tree, parts, ids })
    }

    /// How an epoch draws from `ids`, the node's records that all enclosing selections keep.
    fn sampler(&self, node: &Selected, ids: Ids) -> Result<Sampler> {
        let dataset = node.tree.dataset;
        if !dataset.is_resampled() || ids.len() == 0 {
            return Ok(Sampler::Once(ids));
        }
        let mut total = ids.len();
        let mut parts = Vec::new();
        if let Some(feature) = &dataset.balance {
            let classes = classes(&self.columns(node.tree), feature, &ids)?;
            parts.extend(
                classes.into_iter().map(|ids| (1.0, Sampler::Once(Ids::Listed(ids.into())))),
            );
        } else if node.parts.is_empty() {
            parts.push((1.0, Sampler::Once(ids)));
        } else {
            for (number, part) in node.parts.iter().enumerate() {
                let sampler = self.sampler(part, ids.within_span_of(&part.ids))?;
                ensure(
                    sampler.len() > 0 || part.tree.dataset.weight.is_none(),
                    format_args!(
                        "part {number} of the mixture has a weight but no records; remove it"
                    ),
                )?;
                parts.push((part.tree.dataset.weight.unwrap_or(sampler.len() as f64), sampler));
            }
            parts.retain(|(_, sampler)| sampler.len() > 0);
            total = parts.iter().map(|(_, sampler)| sampler.len()).sum();
        }
        let total = dataset.samples_per_epoch.unwrap_or(total);
        let sampler = Sampler::weighted(parts, total);
        ensure(
            !sampler.starves_a_part(),
            format_args!(
                "an epoch of {total} samples leaves none for some class or part of the mixture; \
                 raise samples_per_epoch"
            ),
        )?;
        Ok(sampler)
    }

    fn columns<'s>(&'s self, tree: &'s Tree) -> Columns<'s> {
        Columns {
            shards: self.shards,
            scanned: &self.scanned,
            names: &tree.names,
            tolerate_damage: self.tolerate_damage,
            met_damage: &self.met_damage,
        }
    }

    /// A hash of each record's shard contents and, if `by_record`, its number there: equal for the
    /// copies of a repeated shard, and independent of the shards' order.
    fn identities(&self, tree: &Tree, key: Key, ids: &Ids, by_record: bool) -> Vec<u64> {
        let mut identities = Vec::with_capacity(ids.len() as usize);
        for shard in &self.shards.shards()[tree.shards.clone()] {
            self.met_damage.fetch_or(shard.lost_bytes() > 0, Ordering::Relaxed);
            let (first, key) = (shard.first_record(), key.with(shard.fingerprint()));
            let records =
                (ids.rank(first)..ids.rank(first + shard.records())).map(|i| ids.get(i) - first);
            identities
                .extend(records.map(|record| key.with(if by_record { record } else { 0 }).bits()));
        }
        identities
    }

    fn fraction_keeps(
        &self,
        tree: &Tree,
        start: f64,
        stop: f64,
        seed: u64,
        ids: &Ids,
    ) -> Vec<bool> {
        let identities = self.identities(tree, Key::new(seed).named("fraction"), ids, true);
        let mut sorted = identities.clone();
        sorted.sort_unstable();
        let bound = |share: f64| sorted.get((share * sorted.len() as f64).round() as usize);
        let (low, high) = (bound(start), bound(stop));
        let keeps =
            |hash| low.is_some_and(|low| hash >= low) && high.is_none_or(|high| hash < high);
        identities.iter().map(keeps).collect()
    }

    fn fold_keeps(&self, tree: &Tree, fold: &Fold, ids: &Ids) -> Result<Vec<bool>> {
        let (key, columns) = (Key::new(fold.seed).named("fold"), self.columns(tree));
        let groups = match &fold.group {
            Some(feature) => {
                let cells = columns.read_complete(feature, ids)?;
                cells.into_iter().map(|cell| key.named(cell.encode()).bits()).collect()
            }
            None => self.identities(tree, key, ids, !fold.by_shard),
        };
        let mut members: Vec<_> =
            groups.into_iter().map(|group| Member { group, class: 0 }).collect();
        if let Some(feature) = &fold.stratify {
            let cells = columns.read_complete(feature, ids)?;
            let mut classes = cells.clone();
            classes.sort_unstable();
            classes.dedup();
            for (member, cell) in members.iter_mut().zip(cells) {
                member.class = classes.partition_point(|&class| class < cell);
            }
        }
        let assigned = folds::assign(&members, fold.count).map_err(|groups| {
            let what = match (&fold.group, fold.by_shard) {
                (Some(feature), _) => format!("values of {feature:?}"),
                (None, true) => "different shards".into(),
                (None, false) => "records".into(),
            };
            Error::spec(format!(
                "{groups} {what} cannot fill {} folds; use fewer folds",
                fold.count
            ))
        })?;
        let held_out = fold.part == Part::Validation;
        Ok(assigned.into_iter().map(|number| (number == fold.index) == held_out).collect())
    }
}

fn filter_keeps(columns: &Columns, filter: &Filter, ids: &Ids) -> Result<Vec<bool>> {
    let cells = columns.read(&filter.feature, ids)?;
    let refusal =
        |index: usize| columns.refusal(&filter.feature, ids.get(index as u64), cells[index]);
    let is_text = |cell: &Cell| matches!(cell, Cell::Text(_));
    let mut keep = Vec::with_capacity(cells.len());
    for (index, &cell) in cells.iter().enumerate() {
        keep.push(match (cell, filter.present) {
            (Cell::Missing, None) => return Err(refusal(index)),
            (Cell::Unreadable, _) | (_, None) => true,
            (_, Some(present)) => (cell != Cell::Missing) == present,
        });
    }
    for test in filter.tests() {
        let values = match test {
            Test::OneOf(values) | Test::NoneOf(values) => values,
            Test::Bound(value, _) => std::slice::from_ref(value),
        };
        let wanted: HashSet<Cell> = values.iter().map(Cell::equal_to).collect();
        let (texts, numbers) = (wanted.iter().any(is_text), !wanted.iter().all(is_text));
        for (index, cell) in cells.iter().enumerate() {
            let comparable = wanted.is_empty() || if is_text(cell) { texts } else { numbers };
            keep[index] &= match (cell, &test) {
                (Cell::Missing | Cell::Unreadable, _) => true,
                _ if *cell == Cell::Several || !comparable => return Err(refusal(index)),
                (_, Test::OneOf(_)) => wanted.contains(cell),
                (_, Test::NoneOf(_)) => !wanted.contains(cell),
                (_, Test::Bound(bound, holds)) => {
                    cell.compare(Cell::equal_to(bound)).is_some_and(holds)
                }
            };
        }
    }
    Ok(keep)
}

/// The records of each value of a feature.
fn classes(columns: &Columns, feature: &str, ids: &Ids) -> Result<Vec<Vec<u64>>> {
    let mut classes = BTreeMap::<Cell, Vec<u64>>::new();
    for (id, cell) in ids.iter().zip(columns.read_complete(feature, ids)?) {
        classes.entry(cell).or_default().push(id);
    }
    // As a class of their own, a few bad records would be drawn over and over.
    if classes.len() > 1
        && let Some(bad) = classes.remove(&Cell::Unreadable)
        && let Some(largest) = classes.values_mut().max_by_key(|class| class.len())
    {
        largest.extend(bad);
        largest.sort_unstable();
    }
    Ok(classes.into_values().collect())
}
