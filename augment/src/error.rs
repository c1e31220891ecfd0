//! What can go wrong.

/// Ops that cannot apply, to a field or to one image. The engine adds the field and the record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    is_out_of_memory: bool,
    record: usize,
}

impl Error {
    /// Whether the machine is at fault, and not the image.
    pub fn is_out_of_memory(&self) -> bool {
        self.is_out_of_memory
    }

    /// Which of a sample's records could not be planned for.
    pub fn record(&self) -> usize {
        self.record
    }

    pub(crate) fn in_record(self, record: usize) -> Self {
        Self { record, ..self }
    }

    pub(crate) fn out_of_memory(bytes: usize) -> Self {
        let message =
            format!("the system refused {bytes} bytes for the ops; free memory or resize first");
        Self { message, is_out_of_memory: true, record: 0 }
    }

    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_out_of_memory: false, record: 0 }
    }

    /// Names the op at `index` of its list as the place.
    pub(crate) fn in_op(self, index: usize, name: &str) -> Self {
        Self { message: format!("op {} ({name}): {self}", index + 1), ..self }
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
