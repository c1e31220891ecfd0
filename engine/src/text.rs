//! Text and numbers as people read and type them.

use crate::{Error, Result};

const UNITS: [(&str, u64); 9] = [
    ("b", 1),
    ("kb", 1_000),
    ("mb", 1_000_000),
    ("gb", 1_000_000_000),
    ("tb", 1_000_000_000_000),
    ("kib", 1 << 10),
    ("mib", 1 << 20),
    ("gib", 1 << 30),
    ("tib", 1 << 40),
];

/// Reads a size such as `"2GiB"`, `"1.5 GB"`, `"512M"` (binary, as in Docker) or `"4096"`.
pub fn parse_bytes(text: &str) -> Result<u64> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let spellings = [unit.to_owned(), format!("{unit}b"), format!("{unit}ib")];
    let scale = UNITS.iter().rev().find(|(name, _)| spellings.iter().any(|unit| unit == name));
    match (number.trim().replace('_', "").parse::<f64>(), scale) {
        (Ok(number), Some(&(_, scale))) if number >= 0.0 => Ok((number * scale as f64) as u64),
        _ => Err(Error::spec(format!(
            "{text:?} is not a size; write a number and a unit, such as \"512MiB\" or \"2GiB\""
        ))),
    }
}

/// The text of a file in UTF-8, or in the UTF-16 that Windows tools write.
pub(crate) fn decode(bytes: Vec<u8>) -> Result<String> {
    let utf16 = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&units.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, units @ ..] => utf16(units, u16::from_le_bytes),
        [0xfe, 0xff, units @ ..] => utf16(units, u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    text.ok_or_else(|| Error::spec("the file is not Unicode text; save it as UTF-8"))
}

/// A size that [`parse_bytes`] reads back, rounded up so that a stated minimum is enough.
pub(crate) fn bytes(count: usize) -> String {
    match count {
        0..1024 => format!("{count}B"),
        1024..1_048_576 => format!("{}KiB", count.div_ceil(1 << 10)),
        _ => format!("{}MiB", count.div_ceil(1 << 20)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, expected) in [
            ("4096", 4096),
            ("2GiB", 2 << 30),
            (" 1.5 gb ", 1_500_000_000),
            ("512M", 512 << 20),
            ("512Mi", 512 << 20),
            ("1_000 B", 1000),
        ] {
            assert_eq!(parse_bytes(text), Ok(expected), "{text}");
        }
        for text in ["", "GiB", "-1GiB", "2 gallons", "1,5GiB", "nan"] {
            assert!(parse_bytes(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_stated_size_is_never_too_small() {
        for size in [0, 1023, 1025, 5_000_000, 1 << 30] {
            assert!(parse_bytes(&bytes(size)).unwrap() >= size as u64);
        }
    }
}
