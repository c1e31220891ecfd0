//! What can go wrong.

/// Ops that cannot apply, to a field or to one image. The engine adds the field and the record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// Names the op at `index` of its list as the place.
    pub(crate) fn in_op(self, index: usize, name: &str) -> Self {
        Self(format!("op {} ({name}): {self}", index + 1))
    }
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// Returns an error with the formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::new(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
