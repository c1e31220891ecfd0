//! The one error type that users see.

use std::fmt;

/// A result with infeed's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The pipeline, its options or a saved state ask for something impossible.
    Spec,
    /// A shard or a record is damaged, or is not what the pipeline expects.
    Data,
    /// Storage or the operating system failed.
    Io,
    /// A PJRT plugin, a device or a compiled step failed.
    Device,
    /// A worker panicked: a bug in infeed or in a custom op.
    Panic,
}

/// A failure whose message names the place, the cause and the way out.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error with the given message.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The plain message, since `main` and `unwrap` print this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}

impl Error {
    pub(crate) fn spec(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Spec, message)
    }

    pub(crate) fn data(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    /// A panic that was caught.
    pub(crate) fn of_panic(cause: &(dyn std::any::Any + Send)) -> Self {
        let text = infeed_runtime::panic_message(cause);
        Self::new(
            ErrorKind::Panic,
            format_args!("panicked: {text}; unless a custom op did, this is a bug in infeed"),
        )
    }

    /// Fails once the caller has given up on this thread's work.
    pub(crate) fn if_cancelled() -> Result<()> {
        infeed_runtime::check_cancelled().map_err(|error| Self::new(ErrorKind::Io, error))
    }

    /// A failure on a sample's pixels. Lack of memory is not the record's fault, and masking it
    /// would make batches depend on the machine.
    pub(crate) fn of_pixels(message: impl fmt::Display, is_out_of_memory: bool) -> Self {
        Self::new(if is_out_of_memory { ErrorKind::Io } else { ErrorKind::Data }, message)
    }

    /// The same error, with where it happened in front.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self::new(self.kind, format_args!("{place}: {}", self.message))
    }

    /// A failure of storage. Not `From`, which would make the inner type public.
    #[doc(hidden)]
    pub fn storage(error: infeed_storage::Error) -> Self {
        let kind = match error.kind() {
            infeed_storage::ErrorKind::Path => ErrorKind::Spec,
            infeed_storage::ErrorKind::Io => ErrorKind::Io,
            _ => ErrorKind::Data,
        };
        Self::new(kind, error)
    }
}
