//! The loops over pixels. They know nothing of ops or plans.
//!
//! Every kernel gives the same bytes on every CPU: vector code repeats its portable twin's
//! arithmetic operation for operation, and neither fuses a multiplication with an addition.

pub(crate) mod blur;
pub(crate) mod colour;
pub(crate) mod convert;
mod isa;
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
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use isa::Isa;
use isa::twins;

/// Evaluates `$body` with `$pixel` as a constant where it is a usual size, which turns the copy of
/// a pixel from a call into a move or two.
macro_rules! for_pixel_len {
    ($pixel:ident => $body:expr) => {
        $crate::kernels::for_pixel_len!($pixel => $body, 1 2 3 4 6 8 12)
    };
    ($pixel:ident => $body:expr, $($len:literal)*) => {
        match $pixel {
            $($len => {
                let $pixel = $len;
                $body
            })*
            _ => $body,
        }
    };
}
use for_pixel_len;
