//! The loops over pixels. They know nothing of ops or plans.
//!
//! Every kernel gives the same bytes on every CPU: vector code repeats its portable twin's
//! arithmetic operation for operation, and neither fuses a multiplication with an addition.

pub(crate) mod convert;
mod isa;
pub(crate) mod orient;
pub(crate) mod pad;
pub(crate) mod resize;
mod value;

pub(crate) use isa::Isa;
