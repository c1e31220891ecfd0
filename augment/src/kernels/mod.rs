//! The loops over pixels. They know nothing of ops or plans.
//!
//! Every kernel gives the same bytes on every CPU: vector code repeats its portable twin's
//! arithmetic operation for operation, and neither fuses a multiplication with an addition.

pub(crate) mod blur;
pub(crate) mod colour;
pub(crate) mod convert;
pub(crate) mod labels;
pub(crate) mod mix;
pub(crate) mod moments;
pub(crate) mod noise;
pub(crate) mod orient;
pub(crate) mod pad;
pub(crate) mod resize;
pub(crate) mod stack;
mod value;
pub(crate) mod warp;

pub(crate) use infeed_simd::Isa;
use infeed_simd::twins;

/// Evaluates `$body` with `$name` as a constant if it has one of the listed values, so that loops
/// over it unroll.
macro_rules! specialize {
    ($name:ident in [$($value:literal),*] => $body:expr) => {
        match $name {
            $($value => {
                let $name: usize = $value;
                $body
            })*
            _ => $body,
        }
    };
}

/// Specialises for the usual sizes of a pixel, which turns its copy from a call into a move or two.
macro_rules! for_pixel_len {
    ($pixel:ident => $body:expr) => {
        $crate::kernels::specialize!($pixel in [1, 2, 3, 4, 6, 8, 12] => $body)
    };
}

use {for_pixel_len, specialize};
