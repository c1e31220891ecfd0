//! One value of a table or of a JSON object, before its feature has a type.

use std::borrow::Cow;

/// A feature takes the widest type among its values: integers, then floats, then text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    /// A whole number.
    Int(i64),
    /// Any other.
    Float(f64),
    /// Text, or any bytes.
    Text(&'a [u8]),
}

impl<'a> Cell<'a> {
    /// What keeps the place of a null in a list: NaN among numbers, and nothing among texts.
    pub const GAP: Self = Self::Float(f64::NAN);

    /// As it is stored among texts.
    pub fn bytes(self) -> Cow<'a, [u8]> {
        match self {
            Self::Text(bytes) => bytes.into(),
            number => number.text().into_owned().into_bytes().into(),
        }
    }

    /// As it would be typed.
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Int(number) => number.to_string().into(),
            Self::Float(number) if number.is_nan() => "".into(),
            Self::Float(number) => number.to_string().into(),
            Self::Text(bytes) => String::from_utf8_lossy(bytes),
        }
    }

    /// Without white space around it, which means nothing in a table or a label.
    pub fn trimmed(self) -> Self {
        let Self::Text(bytes) = self else { return self };
        str::from_utf8(bytes).map_or(self, |text| Self::Text(text.trim().as_bytes()))
    }

    /// `3`, even where it was saved as `3.0` or `"3"`.
    pub fn whole_number(self) -> Option<Cell<'static>> {
        let text = self.text();
        text.parse().ok().filter(|number: &i64| number.to_string() == text).map(Cell::Int)
    }
}
