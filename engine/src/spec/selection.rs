//! Ways to keep some of a dataset's records.

use serde::{Deserialize, Serialize};

use super::{check_seed, ensure, forms};
use crate::Result;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Selection {
    Filter(Filter),
    Fraction {
        #[serde(default)]
        start: f64,
        stop: f64,
        #[serde(default)]
        seed: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        key: Option<String>,
    },
    Fold(Fold),
    Take {
        indices: Vec<u64>,
    },
}

/// A number or text to compare a feature with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number or text")]
#[non_exhaustive]
pub enum Value {
    /// An integer.
    Int(i64),
    /// A float.
    Float(f64),
    /// Text, compared with a feature's bytes as UTF-8.
    Text(String),
}

macro_rules! value_from {
    ($($rust:ty => $variant:ident),*) => {$(
        impl From<$rust> for Value {
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(i32 => Int, i64 => Int, f64 => Float, &str => Text, String => Text);

/// A test on a feature that holds one value. With several conditions, all must hold.
///
/// ```
/// # use infeed_engine::Filter;
/// let adults = Filter::new("age").at_least(18).below(65);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub(crate) feature: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    equals: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    one_of: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    none_of: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_least: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_most: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    above: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    below: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) present: Option<bool>,
}

/// One condition of a [`Filter`] on a value that is present.
pub(crate) enum Test<'a> {
    OneOf(&'a [Value]),
    NoneOf(&'a [Value]),
    /// The feature's value compared with the bound must satisfy the function.
    Bound(&'a Value, fn(std::cmp::Ordering) -> bool),
}

macro_rules! conditions {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, value: impl Into<Value>) -> Self {
            self.$name = Some(value.into());
            self
        }
    )*};
}

impl Filter {
    /// A filter on a feature, still without a condition.
    pub fn new(feature: impl Into<String>) -> Self {
        Self { feature: feature.into(), ..Self::default() }
    }

    conditions! {
        /// Keeps records whose feature is this value.
        equals;
        /// Keeps records whose feature is this number or more.
        at_least;
        /// Keeps records whose feature is this number or less.
        at_most;
        /// Keeps records whose feature is more than this number.
        above;
        /// Keeps records whose feature is less than this number.
        below;
    }

    /// Keeps records whose feature is among the values.
    #[must_use]
    pub fn one_of(mut self, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.one_of = Some(values.into_iter().map(Into::into).collect());
        self
    }

    /// Keeps records whose feature is not among the values.
    #[must_use]
    pub fn none_of(mut self, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.none_of = Some(values.into_iter().map(Into::into).collect());
        self
    }

    setters! {
        /// Keeps records that have the feature, or that lack it. Without this condition, a record
        /// that lacks it is an error.
        present: bool;
    }

    pub(crate) fn tests(&self) -> Vec<Test<'_>> {
        use std::cmp::Ordering;
        let tests = [
            self.equals.as_ref().map(|value| Test::OneOf(std::slice::from_ref(value))),
            self.one_of.as_deref().map(Test::OneOf),
            self.none_of.as_deref().map(Test::NoneOf),
            self.at_least.as_ref().map(|bound| Test::Bound(bound, Ordering::is_ge)),
            self.at_most.as_ref().map(|bound| Test::Bound(bound, Ordering::is_le)),
            self.above.as_ref().map(|bound| Test::Bound(bound, Ordering::is_gt)),
            self.below.as_ref().map(|bound| Test::Bound(bound, Ordering::is_lt)),
        ];
        tests.into_iter().flatten().collect()
    }

    fn check(&self) -> Result<()> {
        let tests = self.tests();
        ensure(
            !tests.is_empty() || self.present.is_some(),
            "it has no condition; give equals, one_of, none_of, at_least, at_most, above, below \
             or present",
        )?;
        ensure(
            !tests.iter().any(|test| matches!(test, Test::Bound(Value::Text(_), _))),
            "text has no order here; use equals, one_of or none_of",
        )
    }
}

/// One of the `count` ways to hold out a part of the records for validation.
///
/// A record whose shard is listed twice is in the same part both times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fold {
    pub(crate) index: usize,
    pub(crate) count: usize,
    pub(crate) part: Part,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stratify: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<String>,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) by_shard: bool,
    #[serde(default)]
    pub(crate) seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Part {
    Train,
    Validation,
}

impl Fold {
    /// Fold `index`, from 0, of `count`.
    pub fn new(index: usize, count: usize) -> Self {
        Self {
            index,
            count,
            part: Part::Train,
            stratify: None,
            group: None,
            key: None,
            by_shard: false,
            seed: 0,
        }
    }

    /// Gives every fold the same share of each value of a feature, as far as groups allow.
    #[must_use]
    pub fn stratify(mut self, feature: impl Into<String>) -> Self {
        self.stratify = Some(feature.into());
        self
    }

    /// Keeps records with the same value of a feature together, such as one patient's.
    #[must_use]
    pub fn group(mut self, feature: impl Into<String>) -> Self {
        self.group = Some(feature.into());
        self
    }

    /// Splits by the values of a feature, such as an id, and not by the shards' contents. The folds
    /// then outlast a new conversion, and a mended label moves few records.
    #[must_use]
    pub fn key(mut self, feature: impl Into<String>) -> Self {
        self.key = Some(feature.into());
        self
    }

    setters! {
        /// Keeps each shard's records together.
        by_shard: bool;
        /// Chooses among the possible splits. The pipeline's seed has no effect on folds.
        seed: u64;
    }
}

impl Selection {
    pub(super) fn check(&self) -> Result<()> {
        match self {
            Self::Filter(filter) => filter
                .check()
                .map_err(|error| error.at(format_args!("filter on {:?}", filter.feature))),
            Self::Take { .. } => Ok(()),
            Self::Fraction { start, stop, seed, .. } => {
                ensure(
                    0.0 <= *start && start < stop && *stop <= 1.0,
                    format_args!("a fraction needs 0 <= start < stop <= 1, not {start} and {stop}"),
                )?;
                check_seed(*seed)
            }
            Self::Fold(Fold { index, count, group, key, by_shard, seed, .. }) => {
                ensure(*count >= 2, "a split needs at least 2 folds")?;
                ensure(
                    index < count,
                    format_args!("there is no fold {index} of {count}: folds are counted from 0"),
                )?;
                ensure(group.is_none() || !by_shard, "a fold takes group or by_shard, not both")?;
                ensure(key.is_none() || !by_shard, "a fold takes key or by_shard, not both")?;
                check_seed(*seed)
            }
        }
    }
}
