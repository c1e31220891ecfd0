//! Records that no file holds in one piece, such as a photo with its row of a table.
//!
//! Each is kept as a *template*: its serialised example, with a hole wherever a large value already
//! lies in one of the user's files. [`Spliced`] fills the holes as it is read.

mod object;
mod table;
mod template;

pub use object::{Filler, Holes, Spliced, may_be_hole};
pub use table::{Table, TableWriter};
pub use template::{Hole, Template};
