//! What a slot holds, for users who ask.

use std::path::PathBuf;

use infeed_augment::Collage;
use serde::Serialize;

use crate::order::Segment;

/// The record in one slot of a batch, and the random choices made for it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SampleInfo {
    /// The slot in the global batch.
    pub slot: usize,
    /// The record's number over all shards, as in [`Batch::ids`](crate::Batch::ids).
    pub id: u64,
    /// Its shard.
    pub path: PathBuf,
    /// Its number in the shard, from 0.
    pub record: u64,
    /// Its first byte in the shard, once inflated.
    pub offset: u64,
    /// What the ops drew, in order.
    pub parameters: Vec<Parameter>,
}

/// One number that an op drew.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Parameter {
    /// The field whose op it is, with the view as in `image[2]`. It is empty for `Mix`, for
    /// `Partner`, whose `id` is that of a further record in the slot, and for `Pack`, whose `start`
    /// and `length` say which of the record's tokens are in the row.
    pub field: String,
    /// The op, such as `RandomResizedCrop`.
    pub op: String,
    /// What the number means, such as `top`.
    pub name: String,
    /// The number; 0 or 1 for a yes or no.
    pub value: f64,
}

impl Parameter {
    pub(crate) fn partner(id: u64) -> Self {
        Self { field: String::new(), op: "Partner".into(), name: "id".into(), value: id as f64 }
    }

    pub(crate) fn of_segment(Segment { start, len, .. }: Segment) -> Vec<Self> {
        let parameter = |(name, value): (&str, u32)| Self {
            field: String::new(),
            op: "Pack".into(),
            name: name.into(),
            value: value.into(),
        };
        [("start", start), ("length", len)].map(parameter).into()
    }

    pub(super) fn all_of(field: &str, plans: &Collage) -> Vec<Self> {
        let of_op = |drawn: infeed_augment::Drawn| {
            let op = drawn.op.to_string();
            drawn.values.into_iter().map(move |(name, value)| Self {
                field: field.into(),
                op: op.clone(),
                name: name.into(),
                value,
            })
        };
        plans.parameters().into_iter().flat_map(of_op).collect()
    }
}
