//! The short forms that people may write in a spec.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) fn one<T: One>() -> T {
    T::ONE
}

pub(super) fn yes() -> bool {
    true
}

pub(crate) fn is_one(count: &usize) -> bool {
    *count == 1
}

pub(crate) trait One {
    const ONE: Self;
}

impl One for u32 {
    const ONE: Self = 1;
}

impl One for usize {
    const ONE: Self = 1;
}

impl One for Option<u64> {
    const ONE: Self = Some(1);
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a whole number that is not negative, or text")]
enum CountOrText {
    Count(u64),
    Text(String),
}

/// A number of bytes, or text such as `"2GiB"`.
pub fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    match CountOrText::deserialize(deserializer)? {
        CountOrText::Count(bytes) => Ok(bytes),
        CountOrText::Text(text) => crate::parse_bytes(&text).map_err(D::Error::custom),
    }
}

/// A count, or `"endless"`: TOML has no null.
pub(super) mod epochs {
    use super::*;

    pub fn serialize<S: Serializer>(
        epochs: &Option<u64>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        match epochs {
            Some(count) => count.serialize(serializer),
            None => "endless".serialize(serializer),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<u64>, D::Error> {
        match CountOrText::deserialize(deserializer) {
            Ok(CountOrText::Count(count)) => Ok(Some(count)),
            Ok(CountOrText::Text(text)) if text == "endless" => Ok(None),
            _ => Err(D::Error::custom("epochs must be a count or \"endless\"")),
        }
    }
}

/// A list, or its only item alone.
pub(super) mod list {
    use super::*;

    pub fn serialize<T: Serialize, S: Serializer>(
        items: &[T],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        match items {
            [only] => only.serialize(serializer),
            _ => items.serialize(serializer),
        }
    }

    pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<T>, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Items<T> {
            Many(Vec<T>),
            One(T),
        }
        match Items::deserialize(deserializer) {
            Ok(Items::Many(items)) => Ok(items),
            Ok(Items::One(item)) => Ok(vec![item]),
            Err(_) => {
                let is_text = std::any::type_name::<T>().ends_with("String");
                let item = if is_text { "text" } else { "a whole number that is not negative" };
                Err(D::Error::custom(format_args!("expected {item}, or a list of such")))
            }
        }
    }
}
