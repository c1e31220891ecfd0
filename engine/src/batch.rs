//! What a loader delivers.

use infeed_augment::Key;
use infeed_tensor::{Array, DType};

use crate::plan::Rows;
use crate::{SampleInfo, State};

pub(crate) const SEVERAL_SHAPES: &str = "with aspect_buckets the shapes differ from step to step, \
    and these are only the first bucket's; the pipeline's possible_shapes lists them all";

/// The name, element type and shape of one array of a batch. The first axis counts samples.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldShape {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
}

impl FieldShape {
    /// Describes an array.
    pub fn new(name: impl Into<String>, dtype: DType, shape: impl Into<Vec<usize>>) -> Self {
        Self { name: name.into(), dtype, shape: shape.into() }
    }

    /// The field's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }
}

/// One host's share of one step's samples. Clones share the arrays' memory.
///
/// A batch is never overwritten: its buffers go back to the loader when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Batch {
    pub(crate) tensors: Vec<(String, Array)>,
    pub(crate) strings: Vec<(String, Vec<Vec<u8>>)>,
    pub(crate) valid: Vec<bool>,
    pub(crate) ids: Vec<i64>,
    pub(crate) step: u64,
    pub(crate) epoch: u64,
    pub(crate) state: State,
    /// The root of the seeds for users' own code, and this host's rows of the global batch.
    pub(crate) seeds: (Key, Rows),
    /// Filled only for `Pipeline::samples_at`.
    pub(crate) traces: Vec<SampleInfo>,
    pub(crate) has_fixed_shapes: bool,
}

impl Batch {
    /// A batch made by hand, to feed a step from another source. Every slot is valid.
    pub fn from_arrays(tensors: impl IntoIterator<Item = (impl Into<String>, Array)>) -> Self {
        let tensors: Vec<(String, Array)> =
            tensors.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect();
        let first_axis = tensors.first().and_then(|(_, tensor)| tensor.shape().first().copied());
        let slots = first_axis.unwrap_or(0);
        Self {
            tensors,
            strings: Vec::new(),
            valid: vec![true; slots],
            ids: (0..slots as i64).collect(),
            step: 0,
            epoch: 0,
            state: State::of_nothing(),
            seeds: (Key::new(0), Rows::new(std::iter::once(0..slots))),
            traces: Vec::new(),
            has_fixed_shapes: true,
        }
    }

    /// The array of a field. [`Bytes`](crate::Bytes) fields have none: see [`bytes`](Self::bytes).
    pub fn array(&self, field: &str) -> Option<&Array> {
        self.arrays().find_map(|(name, tensor)| (name == field).then_some(tensor))
    }

    /// Every array with its field's name, in the pipeline's order.
    pub fn arrays(&self) -> impl Iterator<Item = (&str, &Array)> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// The arrays alone, so that they can be changed in place.
    pub fn into_arrays(self) -> Vec<(String, Array)> {
        self.tensors
    }

    /// The values of a [`Bytes`](crate::Bytes) field, slot after slot.
    pub fn bytes(&self, field: &str) -> Option<&[Vec<u8>]> {
        self.strings.iter().find_map(|(name, values)| (name == field).then_some(values.as_slice()))
    }

    /// For each slot, whether it holds a sample. Padded and masked slots are all zeros.
    pub fn valid(&self) -> &[bool] {
        &self.valid
    }

    /// For each slot, the record's number over all shards before any selection; -1 for padding.
    /// A packed row has its first record's, and a [`RecordIndex`](crate::RecordIndex) each token's.
    pub fn ids(&self) -> &[i64] {
        &self.ids
    }

    /// Whether every step of its pipeline has these shapes.
    #[doc(hidden)]
    pub fn has_fixed_shapes(&self) -> bool {
        self.has_fixed_shapes
    }

    /// The step, counted from the start of epoch 0.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The epoch, from 0.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// What a loader needs to continue after this batch.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// A seed for your own work on this batch, the same on every host and in every run.
    pub fn seed(&self) -> u64 {
        self.seeds.0.bits()
    }

    /// A seed for your own work on one slot, the same for any number of hosts and in every run.
    pub fn sample_seed(&self, slot: usize) -> u64 {
        let (key, rows) = &self.seeds;
        key.with(rows.of_slot(slot) as u64).bits()
    }
}
