//! Reading compressed files at any offset: from a plain copy in the cache, or in place.

mod checkpoints;
mod compression;
mod copies;
mod in_place;
mod lock;
mod stream;

use infeed_runtime::Thousands;

pub use compression::{Compression, is_bad_stream};
pub use copies::InflatedCopies;
pub use in_place::InPlace;

use crate::{Error, ErrorKind, StoredFile};

fn too_large(file: &StoredFile, limit: u64) -> Error {
    let cause = format_args!(
        "inflates to more than max_inflated_bytes ({}); raise that limit if the shard is meant to \
         be so large",
        Thousands(limit)
    );
    Error::new(ErrorKind::Limit, file.path().display(), cause)
}
