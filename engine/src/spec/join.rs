//! A table whose rows add features to records.

use indexmap::IndexMap;
use infeed_catalog::DecimalMark;
use serde::{Deserialize, Serialize};

use super::ensure;
use crate::Result;

/// A CSV, TSV, JSON Lines or Parquet file whose columns become features of the records that its rows
/// name. A feature that a record has already is replaced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Join {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) table: Option<String>,
    pub(crate) on: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) column: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) text_columns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) decimal: Option<DecimalMark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) encoding: Option<String>,
    /// The table itself, in place of a file.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub(crate) columns: IndexMap<String, Vec<toml::Value>>,
}

impl Join {
    /// Matches a table's rows with records by the feature `on`, and the column of that name.
    pub fn new(table: impl AsRef<std::path::Path>, on: impl Into<String>) -> Self {
        Self {
            table: Some(infeed_storage::hide_query(&table.as_ref().to_string_lossy())),
            on: on.into(),
            ..Self::default()
        }
    }

    /// The column to match, where it has another name than the feature.
    #[must_use]
    pub fn column(self, column: impl Into<String>) -> Self {
        Self { column: Some(column.into()), ..self }
    }

    /// The table's encoding, such as `gbk`, where it is not recognised.
    #[must_use]
    pub fn encoding(self, encoding: impl Into<String>) -> Self {
        Self { encoding: Some(encoding.into()), ..self }
    }

    /// Columns to keep as text even if they look like numbers.
    #[must_use]
    pub fn text_columns(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { text_columns: columns.into_iter().map(Into::into).collect(), ..self }
    }

    setters! {
        /// How to read numbers such as `1,234`.
        decimal: DecimalMark;
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure(
            self.table.is_some() == self.columns.is_empty(),
            "a join needs either `table` or `columns`",
        )?;
        let mut lens = self.columns.iter().map(|(name, values)| (name, values.len()));
        match (lens.next(), lens.find(|it| it.1 != self.columns[0].len())) {
            (Some((first, len)), Some((other, other_len))) => ensure(
                false,
                format_args!(
                    "join: column {first:?} has {len} values, but {other:?} has {other_len}"
                ),
            ),
            _ => Ok(()),
        }
    }
}
