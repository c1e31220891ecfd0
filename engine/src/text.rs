//! Text and numbers as people read and type them.

use crate::{Error, Result};

/// Reads a size such as `"2GiB"`, `"1.5 GB"`, `"512M"` (binary, as in Docker) or `"4096"`.
pub fn parse_bytes(text: &str) -> Result<u64> {
    infeed_runtime::parse_size(text).ok_or_else(|| {
        Error::spec(format!(
            "{text:?} is not a size; write a number and a unit, such as \"512MiB\" or \"2GiB\""
        ))
    })
}

/// The text of a file in UTF-8, or in the UTF-16 that Windows tools write.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into()),
        _ => Err(Error::spec("the file is not Unicode text; save it as UTF-8")),
    }
}

/// A size that [`parse_bytes`] reads back, rounded up so that a stated minimum is enough.
pub(crate) fn bytes(count: usize) -> String {
    match count {
        0..1024 => format!("{count}B"),
        1024..1_048_576 => format!("{}KiB", count.div_ceil(1 << 10)),
        _ => format!("{}MiB", count.div_ceil(1 << 20)),
    }
}

/// Like [`bytes`], but rounded down, for a limit that a need is compared with.
pub(crate) fn bytes_at_most(count: usize) -> String {
    let unit = if count < 1 << 20 { 1 << 10 } else { 1 << 20 };
    bytes(if count < unit { count } else { count - count % unit })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stated_need_is_never_too_small_nor_a_stated_limit_too_large() {
        for size in [0, 1023, 1025, 5_000_000, 1 << 30] {
            assert!(parse_bytes(&bytes(size)).unwrap() >= size as u64);
            assert!(parse_bytes(&bytes_at_most(size)).unwrap() <= size as u64);
        }
    }
}
