//! Parts of splits, such as `train[:80%]+test[100:200]`.

use std::ops::Range;
use std::path::Path;

use crate::ShardInfo;

/// Some sources, or a part of one split.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// Files, folders and patterns, with no slice.
    pub sources: Vec<String>,
    slice: Option<Slice>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Slice {
    bounds: [Option<f64>; 2],
    unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Unit {
    Records,
    Percent,
    Shards,
}

impl Part {
    /// All the records of some sources.
    pub fn whole(sources: &[String]) -> Self {
        Self { sources: sources.into(), slice: None }
    }

    /// One part for all the sources, unless some name slices or sums of splits.
    pub fn all_of(sources: &[String]) -> Vec<Self> {
        let mut parts = Vec::<Self>::new();
        for source in sources {
            let whole = || vec![Self::whole(std::slice::from_ref(source))];
            for part in of_splits(source).unwrap_or_else(whole) {
                match parts.last_mut().filter(|last| last.slice.is_none() && part.slice.is_none()) {
                    Some(last) => last.sources.extend(part.sources),
                    None => parts.push(part),
                }
            }
        }
        parts
    }

    /// Which records it keeps of its shards, counted from their first, or why it cannot.
    pub fn records(&self, shards: &[ShardInfo]) -> Result<Range<u64>, String> {
        let in_shards = |count: usize| shards[..count].iter().map(ShardInfo::records).sum::<u64>();
        let total = in_shards(shards.len());
        let Some(Slice { bounds, unit }) = self.slice else { return Ok(0..total) };
        let (most, noun) = match unit {
            Unit::Records => (total as f64, "records"),
            Unit::Percent => (100.0, "percent"),
            Unit::Shards => (shards.len() as f64, "shards"),
        };
        if bounds.iter().flatten().any(|bound| bound.abs() > most) {
            let source = &self.sources[0];
            return Err(format!(
                "{source}: the slice goes beyond the split's {most} {noun}; shorten it"
            ));
        }
        let from_start = |bound: f64, len: f64| if bound < 0.0 { len + bound } else { bound };
        let record = |bound: f64| match unit {
            Unit::Records => from_start(bound, most) as u64,
            // TFDS rounds as Python does, and before it counts from the end.
            Unit::Percent => {
                from_start((bound * total as f64 / 100.0).round_ties_even(), total as f64) as u64
            }
            Unit::Shards => in_shards(from_start(bound, most) as usize),
        };
        let start = bounds[0].map_or(0, record);
        Ok(start..bounds[1].map_or(total, record).max(start))
    }
}

/// The parts of `folder:train[:80%]+test`, if that is what the source is.
fn of_splits(source: &str) -> Option<Vec<Part>> {
    let name_start = source.rfind('/').map_or(0, |slash| slash + 1);
    let colon = name_start + source[name_start..].find(':')?;
    let (folder, splits) = (&source[..colon], &source[colon + 1..]);
    if !splits.contains(['[', '+']) || Path::new(source).exists() {
        return None;
    }
    let part = |text: &str| {
        let (split, slice) = match text.trim().split_once('[') {
            Some((split, rest)) => (split, Some(Slice::parse(rest.strip_suffix(']')?)?)),
            None => (text.trim(), None),
        };
        let is_name = split.chars().all(|it| it.is_alphanumeric() || "_-".contains(it));
        is_name.then(|| Part { sources: vec![format!("{folder}:{split}")], slice })
    };
    splits.split('+').map(part).collect()
}

impl Slice {
    fn parse(text: &str) -> Option<Self> {
        let (start, end) = text.split_once(':')?;
        let (mark, unit) = [("%", Unit::Percent), ("shard", Unit::Shards), ("", Unit::Records)]
            .into_iter()
            .find(|(mark, _)| text.contains(mark))?;
        let bound = |text: &str| match text.trim() {
            "" => Some(None),
            text => {
                let number: f64 = text.strip_suffix(mark)?.replace('_', "").parse().ok()?;
                (number.is_finite() && (unit == Unit::Percent || number.fract() == 0.0))
                    .then_some(Some(number))
            }
        };
        Some(Self { bounds: [bound(start)?, bound(end)?], unit })
    }
}
