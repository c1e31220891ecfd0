//! Names such as `train-{000..127}.tar`, which stand for numbered files.

use std::ops::RangeInclusive;

/// A name with a range of numbers in it.
pub struct Numbered<'a> {
    before: &'a str,
    after: &'a str,
    /// The digits of the first number.
    width: usize,
    /// The numbers, of which there are none if they fall.
    pub numbers: RangeInclusive<u64>,
}

impl<'a> Numbered<'a> {
    /// `None` if the name has no range.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (before, rest) = name.split_once('{')?;
        let (numbers, after) = rest.split_once('}')?;
        let (first, last) = numbers.split_once("..")?;
        let numbers = first.parse().ok()?..=last.parse().ok()?;
        Some(Self { before, after, width: first.len(), numbers })
    }

    /// The names that it stands for, with as many digits as the first number has.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let Self { before, after, width, .. } = *self;
        self.numbers.clone().map(move |number| format!("{before}{number:0width$}{after}"))
    }

    /// Whether `name` has one of its numbers, with any leading zeros.
    pub(crate) fn includes(&self, name: &str) -> bool {
        let digits = name.strip_prefix(self.before).and_then(|it| it.strip_suffix(self.after));
        digits.and_then(|it| it.parse().ok()).is_some_and(|number| self.numbers.contains(&number))
    }
}
