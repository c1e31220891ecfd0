//! What any long piece of work needs, once for all of infeed: threads, locks, cancellation,
//! warnings, progress, retries and the panics of libraries.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.

mod backoff;
mod context;
mod panics;
mod parallel;
mod progress;
pub mod sync;
mod text;
mod timer;

pub use backoff::Backoff;
pub use context::{Cancel, Context, WarningHandler, check_cancelled, warn};
pub use panics::{contain_panic, panic_message};
pub use parallel::{for_each_in_order, map_in_parallel};
pub use progress::{Progress, ProgressHandler};
pub use text::{Thousands, count, parse_size, quoted, some_of};
pub use timer::with_timer;
