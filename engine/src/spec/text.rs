//! The fields that hold tokens, and the packing of several records into a row.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::forms;

/// Text as a fixed number of `int32` token ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Text {
    pub(crate) feature: String,
    pub(crate) tokenizer: PathBuf,
    pub(crate) length: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pad: Option<i32>,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) truncate: bool,
    #[serde(default = "forms::yes", skip_serializing_if = "Clone::clone")]
    pub(crate) special_tokens: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) start: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) end: Option<String>,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) lowercase: bool,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) random_choice: bool,
}

impl Text {
    /// Tokenises a feature into `length` ids, with a `tokenizer.json` or with the vocabulary in a
    /// folder that `convert` wrote.
    pub fn new(feature: impl Into<String>, tokenizer: impl Into<PathBuf>, length: usize) -> Self {
        Self {
            feature: feature.into(),
            tokenizer: tokenizer.into(),
            length,
            pad: None,
            truncate: false,
            special_tokens: true,
            start: None,
            end: None,
            lowercase: false,
            random_choice: false,
        }
    }

    setters! {
        /// The id that fills up a short text. The default is the tokenizer's own, or else 0.
        pad: i32;
        /// Cuts a text that is too long, in place of an error. Its end token is kept.
        truncate: bool;
        /// Whether the tokenizer adds its own start and end tokens. On by default.
        special_tokens: bool;
        /// Turns the text to lower case first.
        lowercase: bool;
        /// Draws one of a record's several texts, in place of an error.
        random_choice: bool;
    }

    /// Starts each text with this token, in place of any that the tokenizer puts there.
    #[must_use]
    pub fn start(mut self, token: impl Into<String>) -> Self {
        self.start = Some(token.into());
        self
    }

    /// Ends each text with this token, in place of any that the tokenizer puts there.
    #[must_use]
    pub fn end(mut self, token: impl Into<String>) -> Self {
        self.end = Some(token.into());
        self
    }
}

/// For each token of a [`Text`], or each patch of an image, whether it is real and not padding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenMask {
    pub(crate) follows: String,
}

impl TokenMask {
    /// The mask of the field with this name.
    pub fn new(follows: impl Into<String>) -> Self {
        Self { follows: follows.into() }
    }
}

/// Fills each row of a batch with the tokens of several records.
///
/// It adds the `int32` arrays `segments`, which numbers a row's records from 1 and is 0 for padding,
/// and `positions`, which counts from 0 within each segment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pack {
    pub(crate) field: String,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) split: bool,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) join: bool,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) targets: bool,
}

impl Pack {
    /// Packs the field with this name by best fit, into rows of its length. Every other field is
    /// packed alongside, with a value for each token.
    pub fn new(field: impl Into<String>) -> Self {
        Self { field: field.into(), split: false, join: false, targets: false }
    }

    setters! {
        /// Cuts a record that is longer than a row into several segments, in place of an error.
        split: bool;
        /// Joins records end to end and cuts them wherever a row ends, in place of best fit.
        join: bool;
        /// Adds `targets`: each token's successor in its record, or -1 where there is none.
        targets: bool;
    }
}
