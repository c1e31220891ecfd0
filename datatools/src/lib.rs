//! Tools that work on whole datasets.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.

mod control;
mod convert;
mod index;
mod inspect;
mod ordered;
mod preview;
mod raw;
mod records;
mod repair;
mod sink;
mod survey;
mod types;
mod verify;

use control::{bad_data, misuse, unreadable};
pub use convert::{
    ConvertOptions, ConvertReport, Coordinator, DatasetFormat, ImageFormat, ShardWriter, convert,
};
pub use index::{IndexOptions, IndexReport, IndexedFeature, index};
pub use inspect::{
    InspectOptions, InspectReport, InspectedClass, InspectedFeature, InspectedImages,
    InspectedShard, InspectedSplit, inspect,
};
pub use preview::{Sheet, Shown, Values, preview};
pub use repair::{RepairOptions, RepairReport, repair};
pub use verify::{Damage, VerifyOptions, VerifyReport, verify};
