//! Wording that reports and messages share.

use std::fmt::Display;

use infeed_runtime::Thousands;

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
