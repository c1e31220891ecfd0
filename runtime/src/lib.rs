//! What any long piece of work needs, once for all of infeed: threads, locks, cancellation,
//! warnings, progress and retries.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.

mod backoff;
mod context;
mod parallel;
mod progress;
pub mod sync;
mod text;

pub use backoff::Backoff;
pub use context::{Cancel, Context, WarningHandler, check_cancelled, warn};
pub use parallel::{for_each_in_order, map_in_parallel};
pub use progress::{Progress, ProgressHandler};
pub use text::{Thousands, count, parse_size, quoted, some_of};
