//! Applies a dataset's selections, weights and balancing.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::AtomicBool;

use infeed_augment::Key;
use infeed_formats::{OpenOptions, ShardSet};

use super::cell::Cell;
use super::choice::Choice;
use super::column::Columns;
use super::scan::Scanned;
use super::splits::{fold_keeps, fraction_keeps};
use super::tree::{Tree, selected_features};
use crate::order::{Ids, Sampler};
use crate::spec::{Selection, Test, ensure};
use crate::{Error, Filter, Result};

/// Works out which records a dataset keeps.
pub(super) fn choose(tree: &Tree, shards: &ShardSet, options: &OpenOptions) -> Result<Choice> {
    let chooser = Chooser {
        shards,
        scanned: Scanned::new(shards, &tree.features(selected_features), options.threads)?,
        tolerate_damage: options.tolerate_damage,
        met_damage: AtomicBool::new(false),
    };
    let root = chooser.select(tree)?;
    let sampler = chooser.sampler(&root, root.ids.clone())?;
    let digest = sampler.digest(Key::new(0)).bits();
    Ok(Choice {
        ids: root.ids,
        order: root.order,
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
    /// The same as they were taken, if that is not once each and rising.
    order: Option<Ids>,
}

impl Selected<'_> {
    /// Some of its records, in its order.
    fn ordered(&self, ids: Ids) -> Ids {
        let kept = |order: &Ids| Ids::Listed(order.iter().filter(|&id| ids.contains(id)).collect());
        self.order.as_ref().map(kept).unwrap_or(ids)
    }

    fn take(&mut self, indices: &[u64]) -> Result<()> {
        let all = self.order.as_ref().unwrap_or(&self.ids);
        if let Some(index) = indices.iter().find(|&&index| index >= all.len()) {
            return Err(Error::spec(format!(
                "take: there is no record {index} among {}",
                all.len()
            )));
        }
        let mut ids: Vec<_> = indices.iter().map(|&index| all.get(index)).collect();
        self.order = Some(Ids::Listed(ids.as_slice().into()));
        ids.sort_unstable();
        ids.dedup();
        self.ids = Ids::Listed(ids.into());
        Ok(())
    }
}

impl Chooser<'_> {
    fn select<'t>(&self, tree: &'t Tree) -> Result<Selected<'t>> {
        let parts = tree.parts.iter().map(|part| self.select(part)).collect::<Result<Vec<_>>>()?;
        let mut own = Vec::new();
        for (part, shards) in &tree.leaves {
            let shards = &self.shards.shards()[shards.clone()];
            let (first, kept) =
                (shards[0].first_record(), part.records(shards).map_err(Error::spec)?);
            own.push(Ids::All(first + kept.start..first + kept.end));
        }
        let ids = Ids::joined(own.iter().chain(parts.iter().map(|part| &part.ids)));
        let in_order =
            parts.iter().flat_map(|part| part.order.as_ref().unwrap_or(&part.ids).iter());
        let order =
            parts.iter().any(|part| part.order.is_some()).then(|| Ids::Listed(in_order.collect()));
        let (mut node, columns) = (Selected { tree, parts, ids, order }, self.columns(tree));
        for selection in &tree.dataset.select {
            let keep = match selection {
                Selection::Filter(filter) => filter_keeps(&columns, filter, &node.ids)?,
                Selection::Fold(fold) => fold_keeps(&columns, fold, &node.ids)?,
                Selection::Fraction { start, stop, seed, key } => {
                    fraction_keeps(&columns, [*start, *stop], *seed, key.as_deref(), &node.ids)?
                }
                Selection::Take { indices } => {
                    node.take(indices)?;
                    continue;
                }
            };
            node.ids = Ids::Listed(
                node.ids.iter().zip(keep).filter_map(|(id, keep)| keep.then_some(id)).collect(),
            );
            node.order = node.order.is_some().then(|| node.ordered(node.ids.clone()));
        }
        Ok(node)
    }

    /// How an epoch draws from `ids`, the node's records that all enclosing selections keep.
    fn sampler(&self, node: &Selected, ids: Ids) -> Result<Sampler> {
        let dataset = node.tree.dataset;
        if !dataset.is_resampled() || ids.len() == 0 {
            return Ok(Sampler::Once(node.ordered(ids)));
        }
        let in_order = node.ordered(ids.clone());
        let mut total = in_order.len();
        if let Some(feature) = &dataset.weighted {
            let weights = weights(&self.columns(node.tree), feature, &ids)?;
            let weights: Vec<_> =
                in_order.iter().map(|id| weights[ids.rank(id) as usize]).collect();
            return Ok(Sampler::proportional(
                in_order,
                &weights,
                dataset.samples_per_epoch.unwrap_or(total),
            ));
        }
        let mut parts = Vec::new();
        if let Some(feature) = &dataset.balance {
            let classes = classes(&self.columns(node.tree), feature, &ids, &in_order)?;
            parts.extend(
                classes.into_iter().map(|ids| (1.0, Sampler::Once(Ids::Listed(ids.into())))),
            );
        } else if node.parts.is_empty() || node.order.is_some() && !dataset.has_resampled_part() {
            parts.push((1.0, Sampler::Once(in_order)));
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

/// The records of each value of a feature, with the repeats that they have `in_order`.
fn classes(columns: &Columns, feature: &str, ids: &Ids, in_order: &Ids) -> Result<Vec<Vec<u64>>> {
    let mut classes = BTreeMap::<Cell, Vec<u64>>::new();
    let cells = columns.read_complete(feature, ids)?;
    for id in in_order.iter() {
        classes.entry(cells[ids.rank(id) as usize]).or_default().push(id);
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

/// A bad record has no weight to be drawn by.
fn weights(columns: &Columns, feature: &str, ids: &Ids) -> Result<Vec<f64>> {
    let weight = |(id, cell): (u64, Cell)| match cell.number() {
        Some(weight) if weight.is_finite() && weight >= 0.0 => Ok(weight),
        None if cell == Cell::Unreadable => Ok(0.0),
        _ => Err(Error::data(format!(
            "the weight in feature {feature:?} must be a number from 0 up"
        ))
        .at(columns.shards.place(id))),
    };
    let weights: Vec<_> =
        ids.iter().zip(columns.read_complete(feature, ids)?).map(weight).collect::<Result<_>>()?;
    ensure(
        weights.iter().any(|&it| it > 0.0),
        format_args!("all the weights in feature {feature:?} are 0"),
    )
    .map(|()| weights)
}
