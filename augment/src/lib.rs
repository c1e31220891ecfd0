//! Pixels to pixels.
//!
//! A [`Chain`] is a field's validated list of [`Op`]s. For each sample it draws a [`Plan`] from the
//! image's size alone, so that the decoder knows which region is needed. The plan then runs its
//! passes over that region, and the last of them writes straight into the batch. A
//! [`Collage`] holds the plans of a sample that may be made of several records.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.

mod affine;
mod chain;
mod collage;
mod custom;
mod error;
mod facts;
mod fit;
mod follow;
mod form;
mod geometry;
mod kernels;
mod lower;
mod mix;
mod op;
pub mod ops;
mod pass;
mod plan;
mod random;
mod run;
mod scratch;
mod step;

pub use chain::{Chain, Input};
pub use collage::{Canvases, Collage};
pub use custom::{CustomOp, ImageMut, ValuesMut};
pub use error::Error;
pub use facts::{Facts, Needs};
pub use fit::{Fit, Target as FitTarget, patch_grid};
pub use follow::{MaskFormat, PlacedBox};
pub use form::Layout;
pub use kernels::stack::interleave;
pub use mix::{Mix, Mixer, Pair};
pub use op::Op;
pub use plan::{Drawn, Plan};
pub use random::{Key, Rng};
pub use scratch::Scratch;
