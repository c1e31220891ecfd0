//! Keeping a dataset's splits apart.

use std::collections::BTreeSet;
use std::path::Path;

use infeed_runtime::quoted;
use infeed_storage::{Error, ErrorKind, Result};

use crate::names::SPLITS;

/// Refuses the files of a folder, named from there, if they belong to several splits. A downloaded
/// dataset has them all in one folder, and mixing them would spoil its tests.
pub fn check_one_split<'a>(folder: &Path, names: impl Iterator<Item = &'a str>) -> Result<()> {
    let named = names.filter_map(|name| {
        let words = name.split(|c: char| !c.is_ascii_alphabetic());
        Some((words.rev().find(|word| SPLITS.contains(word))?, name))
    });
    let named: Vec<_> = named.collect();
    let splits: BTreeSet<_> = named.iter().map(|(split, _)| *split).collect();
    let usual = named.iter().min_by_key(|(split, _)| *split != "train");
    let Some((split, name)) = usual.filter(|_| splits.len() > 1) else { return Ok(()) };
    let (start, rest) = name.split_at(name.rfind(split).unwrap_or(0) + split.len());
    let pattern = format!("{start}{}", if rest.contains('/') { "*/*" } else { "*" });
    let (splits, pattern) = (quoted(splits), folder.join(pattern));
    let cause = format!(
        "its files belong to the splits {splits}; name those that you mean with a pattern, such as '{}'",
        pattern.display()
    );
    Err(Error::new(ErrorKind::Path, folder.display(), cause))
}
