//! Numbers and lists as people read and type them.

use std::fmt::{self, Display};

/// Displays a number as messages do: `88,412,160`.
#[derive(Clone, Copy, Debug)]
pub struct Thousands(pub u64);

impl Display for Thousands {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ..1000 => write!(f, "{}", self.0),
            _ => write!(f, "{},{:03}", Self(self.0 / 1000), self.0 % 1000),
        }
    }
}

/// `1 shard`, `2,000 shards`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", Thousands(number as u64), if number == 1 { "" } else { "s" })
}

/// The first few items, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl Display>, shown: usize) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(shown).map(|item| item.to_string()).collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {} more", first.join(", "), Thousands(more as u64)),
    }
}

/// Names in quotes, as many as a message can bear.
pub fn quoted(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    some_of(names.into_iter().map(|name| format!("{:?}", name.as_ref())), 30)
}

/// Reads `1000`, `1.5GB`, `64 GiB` or `512M`, which is binary, as in Docker.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (prefix, suffix) = unit.split_at(usize::from(unit.starts_with(['k', 'm', 'g', 't'])));
    let base: f64 = match suffix {
        "b" => 1000.0,
        "" | "i" | "ib" => 1024.0,
        _ => return None,
    };
    let power = ["", "k", "m", "g", "t"].iter().position(|&known| known == prefix)?;
    let number: f64 = number.trim().parse().ok().filter(|&number| number >= 0.0)?;
    Some((number * base.powi(power as i32)) as u64)
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        assert_eq!(parse_size("1000"), Some(1000));
        assert_eq!(parse_size("1.5GB"), Some(1_500_000_000));
        assert_eq!(parse_size(" 64 GiB"), Some(64 << 30));
        assert_eq!(parse_size("512M"), Some(512 << 20));
        for bad in ["", "GiB", "-1", "3 apples", "1,000"] {
            assert_eq!(parse_size(bad), None, "{bad}");
        }
    }
}
