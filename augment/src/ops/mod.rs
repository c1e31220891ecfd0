//! Augmentations, with the names, arguments and meanings of torchvision's transforms.
//!
//! Unlike torchvision's, every op interpolates bilinearly by default. Arguments are checked when
//! the pipeline is built.

mod arguments;
mod crop;
mod flip;
mod normalize;
mod pad;
mod resize;

pub use arguments::{Channels, Extent, Interpolation, Padding, PaddingMode};
pub use crop::{CenterCrop, RandomCrop};
pub use flip::{RandomDihedral, RandomHorizontalFlip, RandomVerticalFlip, TurnIfTall};
pub use normalize::Normalize;
pub use pad::Pad;
pub use resize::{Letterbox, RandomResizedCrop, Resize};

/// Declares an op once, for Rust and for specs: the arguments of `new`, then the optional ones
/// with their defaults, each with a builder method.
///
/// An option's kind says what its method takes: `value` the type itself, `into` anything that
/// converts to it, and `pair` two numbers.
macro_rules! op {
    (
        $(#[$doc:meta])*
        $name:ident($($required:ident: $required_type:ty),*) {
            $($(#[$option_doc:meta])* $kind:ident $option:ident: $type:ty = $default:expr,)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name {
            $($required: $required_type,)*
            $($option: $type,)*
        }

        impl $name {
            /// The op with its other arguments at their defaults.
            #[allow(clippy::new_without_default)]
            pub fn new($($required: impl Into<$required_type>),*) -> Self {
                Self { $($required: $required.into(),)* $($option: $default,)* }
            }

            $($crate::ops::setter!($(#[$option_doc])* $kind $option: $type);)*
        }

        impl $crate::op::Stored for $name {
            fn read(#[allow(unused)] table: &mut $crate::op::Table) -> Result<Self> {
                table.allow(&[$(stringify!($required),)* $(stringify!($option),)*])?;
                Ok(Self {
                    $($required: table.required(stringify!($required))?,)*
                    $($option: table.optional(stringify!($option))?.unwrap_or($default),)*
                })
            }

            fn write(&self, #[allow(unused)] table: &mut $crate::op::Table) -> Result {
                $(table.set(stringify!($required), &self.$required)?;)*
                $(table.set(stringify!($option), &self.$option)?;)*
                Ok(())
            }
        }
    };
}

macro_rules! setter {
    ($(#[$doc:meta])* $name:ident($($argument:ident: $type:ty),*) => $value:expr) => {
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $($argument: $type),*) -> Self {
            self.$name = $value;
            self
        }
    };
    ($(#[$doc:meta])* value $name:ident: $type:ty) => {
        $crate::ops::setter!($(#[$doc])* $name($name: $type) => $name);
    };
    ($(#[$doc:meta])* into $name:ident: $type:ty) => {
        $crate::ops::setter!($(#[$doc])* $name($name: impl Into<$type>) => $name.into());
    };
    ($(#[$doc:meta])* pair $name:ident: $type:ty) => {
        $crate::ops::setter!($(#[$doc])* $name(low: f64, high: f64) => [low, high]);
    };
}

use {op, setter};
