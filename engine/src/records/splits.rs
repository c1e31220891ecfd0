//! Which records a fraction or a fold keeps.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use infeed_augment::Key;
use infeed_runtime::warn;

use super::column::Columns;
use super::folds::{self, Member};
use crate::order::Ids;
use crate::spec::{Part, ensure};
use crate::{Error, Fold, Result};

/// A hash of each record's value of a feature.
fn hashes(columns: &Columns, feature: &str, key: Key, ids: &Ids) -> Result<Vec<u64>> {
    Ok(columns
        .read_complete(feature, ids)?
        .into_iter()
        .map(|cell| key.named(cell.encode()).bits())
        .collect())
}

/// A hash of each record's shard contents and, if `by_record`, its number there: equal for the
/// copies of a repeated shard, and independent of the shards' order.
fn identities(columns: &Columns, key: Key, ids: &Ids, by_record: bool) -> Vec<u64> {
    let mut identities = Vec::with_capacity(ids.len() as usize);
    for shard in
        columns.names.iter().flat_map(|names| &columns.shards.shards()[names.shards.clone()])
    {
        columns.met_damage.fetch_or(shard.lost_bytes() > 0, Ordering::Relaxed);
        let (first, key) = (shard.first_record(), key.with(shard.fingerprint()));
        let records =
            (ids.rank(first)..ids.rank(first + shard.records())).map(|i| ids.get(i) - first);
        identities
            .extend(records.map(|record| key.with(if by_record { record } else { 0 }).bits()));
    }
    identities
}

pub(super) fn fraction_keeps(
    columns: &Columns,
    [start, stop]: [f64; 2],
    seed: u64,
    feature: Option<&str>,
    ids: &Ids,
) -> Result<Vec<bool>> {
    let key = Key::new(seed).named("fraction");
    let identities = feature.map_or_else(
        || Ok(identities(columns, key, ids, true)),
        |it| hashes(columns, it, key, ids),
    )?;
    let mut sorted = identities.clone();
    sorted.sort_unstable();
    let bound = |share: f64| sorted.get((share * sorted.len() as f64).round() as usize);
    let (low, high) = (bound(start), bound(stop));
    let keeps = |hash| low.is_some_and(|low| hash >= low) && high.is_none_or(|high| hash < high);
    Ok(identities.iter().map(keeps).collect())
}

pub(super) fn fold_keeps(columns: &Columns, fold: &Fold, ids: &Ids) -> Result<Vec<bool>> {
    let (key, feature) =
        (Key::new(fold.seed).named("fold"), fold.group.as_ref().or(fold.key.as_ref()));
    let groups = feature.map_or_else(
        || Ok(identities(columns, key, ids, !fold.by_shard)),
        |it| hashes(columns, it, key, ids),
    )?;
    let mut members: Vec<_> = groups.into_iter().map(|group| Member { group, class: 0 }).collect();
    let mut class_keys = vec![key];
    if let Some(feature) = &fold.stratify {
        let cells = columns.read_complete(feature, ids)?;
        let mut classes = cells.clone();
        classes.sort_unstable();
        classes.dedup();
        for (member, cell) in members.iter_mut().zip(cells) {
            member.class = classes.partition_point(|&class| class < cell);
        }
        class_keys = classes.iter().map(|class| key.named("class").named(class.encode())).collect();
    }
    let assigned = match fold.key {
        Some(_) => by_rank(&members, &class_keys, fold.count),
        None => folds::assign(&members, fold.count),
    };
    let assigned = assigned.map_err(|groups| {
        let what = match (feature, fold.by_shard) {
            (Some(feature), _) => format!("values of {feature:?}"),
            (None, true) => "different shards".into(),
            (None, false) => "records".into(),
        };
        Error::spec(format!("{groups} {what} cannot fill {} folds; use fewer folds", fold.count))
    })?;
    if fold.key.is_some() {
        check_sizes(&assigned, fold.count)?;
    }
    let held_out = fold.part == Part::Validation;
    Ok(assigned.into_iter().map(|number| (number == fold.index) == held_out).collect())
}

/// Cuts that outlast changes to the data cannot make up for large groups or tiny classes.
fn check_sizes(assigned: &[usize], count: usize) -> Result<()> {
    let mut sizes = vec![0_usize; count];
    assigned.iter().for_each(|&fold| sizes[fold] += 1);
    let (least, most) = sizes.iter().fold((usize::MAX, 0), |(a, b), &it| (it.min(a), it.max(b)));
    let cause = format!(
        "the folds by key have from {least} to {most} records, since groups are large or classes \
         small; try another seed or fewer folds, or leave key out for even ones"
    );
    if least > 0 && most > 2 * least {
        warn(&cause);
    }
    ensure(least > 0, cause)
}

/// Lines each class's groups up by their hashes, and cuts that line into equal parts. A record that
/// is added, removed or relabelled therefore moves only those next to a cut. A group counts for the
/// rarest of its classes. It fails with the number of groups if they are too few.
fn by_rank(members: &[Member], class_keys: &[Key], count: usize) -> Result<Vec<usize>, usize> {
    let mut sizes = vec![0_usize; class_keys.len()];
    members.iter().for_each(|member| sizes[member.class] += 1);
    // Each group's class, its size, and then its fold.
    let mut groups = BTreeMap::new();
    for &Member { group, class } in members {
        let (rarest, size, _) = groups.entry(group).or_insert((class, 0_usize, 0));
        (*rarest, *size) = (std::cmp::min_by_key(*rarest, class, |&it| (sizes[it], it)), *size + 1);
    }
    if groups.len() < count {
        return Err(groups.len());
    }
    let (mut totals, mut before) = (vec![0; sizes.len()], vec![0; sizes.len()]);
    groups.values().for_each(|&(class, size, _)| totals[class] += size);
    for (class, size, fold) in groups.values_mut() {
        // Each class starts at a fold of its own, or all small ones would fall into the same.
        let first = class_keys[*class].rng().below(count as u64) as usize;
        *fold = (first + (2 * before[*class] + *size) * count / (2 * totals[*class])) % count;
        before[*class] += *size;
    }
    Ok(members.iter().map(|member| groups[&member.group].2).collect())
}
