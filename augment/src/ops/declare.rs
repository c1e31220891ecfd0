//! The one declaration from which an op gets its builder and its stored form.

/// Declares the arguments of `new`, then the optional ones with their defaults.
///
/// `new` takes anything that converts to an argument's type, or with `value` that type alone. An
/// option's kind says what its builder method takes: `value` the type itself, `into` anything that
/// converts to it, `some` the same for an `Option`, and `pair` or `xy` two numbers.
macro_rules! op {
    ($(#[$doc:meta])* $name:ident($($required:ident: $type:ty),*) $options:tt) => {
        op!(@ $(#[$doc])* $name($($required: $type = impl Into<$type>),*) $options);
    };
    ($(#[$doc:meta])* $name:ident($(value $required:ident: $type:ty),*) $options:tt) => {
        op!(@ $(#[$doc])* $name($($required: $type = $type),*) $options);
    };
    (
        @ $(#[$doc:meta])*
        $name:ident($($required:ident: $required_type:ty = $given:ty),*) {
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
            pub fn new($($required: $given),*) -> Self {
                Self { $($required: $required.into(),)* $($option: $default,)* }
            }

            $($crate::ops::declare::setter!($(#[$option_doc])* $kind $option: $type);)*
        }

        impl $crate::op::Stored for $name {
            fn read(table: &mut $crate::op::Table) -> Result<Self> {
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
        $crate::ops::declare::setter!($(#[$doc])* $name($name: $type) => $name);
    };
    ($(#[$doc:meta])* into $name:ident: $type:ty) => {
        $crate::ops::declare::setter!($(#[$doc])* $name($name: impl Into<$type>) => $name.into());
    };
    ($(#[$doc:meta])* some $name:ident: $type:ty) => {
        $crate::ops::declare::setter!($(#[$doc])* $name($name: impl Into<<$type as IntoIterator>::Item>) => Some($name.into()));
    };
    ($(#[$doc:meta])* pair $name:ident: $type:ty) => {
        $crate::ops::declare::setter!($(#[$doc])* $name(low: f64, high: f64) => [low, high].into());
    };
    ($(#[$doc:meta])* xy $name:ident: $type:ty) => {
        $crate::ops::declare::setter!($(#[$doc])* $name(x: f64, y: f64) => [x, y].into());
    };
}

pub(super) use {op, setter};
