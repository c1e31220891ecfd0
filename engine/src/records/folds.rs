//! Deals groups of records out to folds. Saved states depend on the result.

use std::cmp::Reverse;

/// A record as a split sees it.
#[derive(Clone, Copy)]
pub struct Member {
    /// A keyed hash that is equal for records that must stay together.
    pub group: u64,
    /// The class, numbered from 0.
    pub class: usize,
}

/// The fold of each member, or the number of groups if there are fewer than folds.
///
/// Groups go largest first, each to the fold that so far holds the smallest share of the group's
/// classes, and among equals to the smallest fold. Without groups this deals each class out like
/// cards; without classes it evens out the folds' sizes.
pub fn assign(members: &[Member], folds: usize) -> Result<Vec<usize>, usize> {
    let mut by_group: Vec<usize> = (0..members.len()).collect();
    by_group.sort_unstable_by_key(|&index| (members[index].group, members[index].class));
    let mut groups: Vec<_> =
        by_group.chunk_by(|&a, &b| members[a].group == members[b].group).collect();
    if groups.len() < folds {
        return Err(groups.len());
    }
    groups.sort_by_key(|group| Reverse(group.len()));

    let classes = members.iter().map(|member| member.class + 1).max().unwrap_or(0);
    let mut totals = vec![0.0; classes];
    members.iter().for_each(|member| totals[member.class] += 1.0);
    let mut held = vec![vec![0.0; classes]; folds];
    let mut sizes = vec![0; folds];
    let mut assigned = vec![0; members.len()];
    for group in groups {
        // How much the sum of the squared shares of all classes would grow, less a constant.
        let cost = |fold: usize| -> f64 {
            let classes = group.iter().map(|&index| members[index].class);
            classes.map(|class| held[fold][class] / (totals[class] * totals[class])).sum()
        };
        let ranked = (0..folds).map(|fold| (cost(fold), sizes[fold], fold));
        let best = ranked.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let (_, _, fold) = best.expect("there are at least two folds");
        sizes[fold] += group.len();
        for &index in group {
            held[fold][members[index].class] += 1.0;
            assigned[index] = fold;
        }
    }
    Ok(assigned)
}
