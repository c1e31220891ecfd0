//! The names of a label's classes, over all the parts of a dataset.

use infeed_formats::{Schema, ShardSet};

use crate::{Error, Result};

/// Those that shards hold themselves, which cost no I/O.
pub(super) fn own_schemas(shards: &ShardSet) -> impl Iterator<Item = &Schema> {
    shards.shards().iter().filter_map(|shard| shard.source().schema())
}

/// The longest list, if the others are beginnings of it.
pub(super) fn classes_of<'a>(
    schemas: impl Iterator<Item = &'a Schema>,
    dataset: &str,
) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for classes in schemas.map(Schema::label_classes) {
        if let Some((a, b)) = all.iter().zip(classes).find(|(a, b)| a != b) {
            return Err(Error::data(format!(
                "{dataset}: one part calls a class {a:?} and another {b:?}; give all the same classes"
            )));
        }
        all.extend_from_slice(classes.get(all.len()..).unwrap_or_default());
    }
    Ok(all)
}
