//! Rows of tokens from several records.

use std::ops::Range;

use infeed_augment::Key;
use infeed_tensor::DType;

use super::numbers::repeat_start;
use super::reader::Reader;
use super::stack::sized;
use super::workspace::Unfinished;
use super::{FieldReader, Output, Recipe, Sample, Workspace, in_field};
use crate::order::{RowRule, Segment};
use crate::spec::ensure;
use crate::tokenizer::Encoder;
use crate::{Error, FieldShape, Pack, Result};

const LONGEST_ROW: usize = 1 << 24;
/// The arrays that packing adds. The last is there only if it is asked for.
const ADDED: [&str; 3] = ["segments", "positions", "targets"];
const NO_TARGET: i32 = -1;

pub(crate) struct Packing {
    /// The place among the fields of the one whose lengths decide.
    pub(super) leader: usize,
    pub(super) rule: RowRule,
    truncates: bool,
    may_split: bool,
    /// The places among the tensors of those that it adds.
    added: Range<usize>,
}

/// Each field's values in the record that was last read, which the next row may go on with.
#[derive(Default)]
pub(super) struct Lists {
    record: Option<u64>,
    values: Vec<Vec<u8>>,
}

impl Lists {
    pub(super) fn held_bytes(&self) -> usize {
        self.values.iter().map(Vec::capacity).sum()
    }
}

impl Reader {
    /// Its length and whether it truncates, if it reads a plain list.
    fn as_list(&self) -> Option<(usize, bool)> {
        let (shape, truncates) = match self {
            Self::Text(text) if !text.spec.random_choice => {
                return Some((text.spec.length, text.spec.truncate));
            }
            Self::Numbers(numbers) if numbers.is_plain() => {
                (&numbers.spec.shape, numbers.spec.truncate)
            }
            Self::Tensor(tensor) => (&tensor.spec.shape, tensor.spec.truncate),
            _ => return None,
        };
        if let [len] = shape[..] { Some((len, truncates)) } else { None }
    }
}

impl Packing {
    /// Gives the fields that have one value a value for each token, and appends its own arrays.
    pub(super) fn new(
        pack: &Pack,
        fields: &[FieldReader],
        shapes: &mut Vec<FieldShape>,
    ) -> Result<Self> {
        let found = fields.iter().position(|field| field.name == pack.field);
        let list = found.and_then(|leader| Some((leader, fields[leader].reader.as_list()?)));
        let (leader, (row_len, truncates)) = list.ok_or_else(|| {
            Error::spec(format!(
                "{:?} must be the name of a field with a row's length: a Text without \
                 random_choice, or a list such as Int(\"tokens\", shape=1024)",
                pack.field
            ))
        })?;
        ensure(row_len <= LONGEST_ROW, "a row can have at most 2^24 tokens; shorten it")?;
        let tokens = shapes[fields[leader].output].clone();
        ensure(
            !pack.targets || matches!(tokens.dtype(), DType::Int32 | DType::Int64),
            "targets are -1 where there is none, so the tokens must be int32 or int64",
        )?;
        let added = &ADDED[..2 + usize::from(pack.targets)];
        for FieldReader { name, reader, output, .. } in fields {
            let has_one_value = match reader {
                Reader::Numbers(numbers) => numbers.shape().is_empty(),
                _ => matches!(reader, Reader::RecordIndex(_)),
            };
            let checks =
                ensure(!added.contains(&&**name), "packing adds an array of this name; rename it");
            let checks = checks.and(ensure(
                has_one_value || reader.as_list().is_some_and(|(len, _)| len == row_len),
                format_args!(
                    "a packed field must be a list of {row_len} values like {:?}, one number or a \
                     RecordIndex; change or remove it",
                    pack.field
                ),
            ));
            checks.map_err(|error| in_field(name, error))?;
            shapes[*output] = FieldShape::new(name, shapes[*output].dtype(), tokens.shape());
        }
        let first = shapes.len();
        let dtypes = [DType::Int32, DType::Int32, tokens.dtype()];
        shapes.extend(
            added.iter().zip(dtypes).map(|(&it, dtype)| FieldShape::new(it, dtype, tokens.shape())),
        );
        Ok(Self {
            leader,
            rule: RowRule { row_len: row_len as u32, join: pack.join },
            truncates,
            may_split: pack.split || pack.join,
            added: first..shapes.len(),
        })
    }

    fn row_len(&self) -> usize {
        self.rule.row_len as usize
    }

    /// How many of a record's tokens are packed, unless it is too long.
    pub(super) fn fit(&self, len: u32) -> Option<u32> {
        match self.truncates {
            true => Some(len.min(self.rule.row_len)),
            false => (self.may_split || len <= self.rule.row_len).then_some(len),
        }
    }

    /// The same, with the reason.
    pub(super) fn packed_len(&self, len: u32) -> Result<u32> {
        self.fit(len).ok_or_else(|| {
            Error::data(format!(
                "it has {len} tokens, more than a row of {}; give Pack split=true, give the field \
                 truncate=true, or lengthen the rows",
                self.rule.row_len
            ))
        })
    }

    /// The memory for so many fields of a record that is a few rows long.
    pub(super) fn least_scratch(&self, fields: usize) -> usize {
        fields * self.row_len().max(1 << 14) * 4 * size_of::<i64>()
    }

    fn targets(&self) -> Option<usize> {
        self.added.clone().nth(2)
    }
}

/// A packed row that is being filled from its start.
pub(crate) struct Row<'a> {
    recipe: &'a Recipe,
    packing: &'a Packing,
    /// The tokens and the segments so far.
    len: usize,
    segments: i32,
}

impl Recipe {
    /// An empty row, if this pipeline packs.
    pub(crate) fn row(&self) -> Option<Row<'_>> {
        Some(Row { recipe: self, packing: self.packing.as_ref()?, len: 0, segments: 0 })
    }
}

impl Row<'_> {
    /// Appends a segment of the record with this id, and returns its place in the row.
    pub(crate) fn push(
        &mut self,
        (id, sample): (u64, &Sample),
        segment: Segment,
        workspace: &mut Workspace,
        out: &mut impl Output,
    ) -> Result<Range<usize>> {
        if workspace.buffers.lists.record != Some(id) {
            self.read(sample, segment, workspace)?;
            workspace.buffers.lists.record = Some(id);
        }
        let (from, place) = (segment.start as usize, self.len..self.len + segment.len as usize);
        let (fields, lists) = (&self.recipe.fields, &workspace.buffers.lists.values);
        for (field, values) in fields.iter().zip(lists).filter(|_| !place.is_empty()) {
            let (cells, size) = self.cells(out, field.output, place.clone());
            if values.len() > size {
                cells.copy_from_slice(&values[from * size..][..cells.len()]);
            } else if !values.is_empty() {
                cells[..size].copy_from_slice(values);
                repeat_start(cells, size);
            }
        }
        self.segments += i32::from(!place.is_empty());
        let segments = self.cells(out, self.packing.added.start, place.clone()).0;
        segments.as_chunks_mut().0.fill(self.segments.to_ne_bytes());
        let positions = self.cells(out, self.packing.added.start + 1, place.clone()).0;
        positions
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(0_i32..)
            .for_each(|(it, n)| *it = n.to_ne_bytes());
        if let Some(targets) = self.packing.targets() {
            let (cells, size) = self.cells(out, targets, place.clone());
            let later = lists[self.packing.leader].get((from + 1) * size..).unwrap_or(&[]);
            let (known, last) = cells.split_at_mut(cells.len().min(later.len()));
            known.copy_from_slice(&later[..known.len()]);
            last.fill(NO_TARGET as u8);
        }
        self.len = place.end;
        Ok(place)
    }

    /// Pads the rest, and says whether the row has any token. If not, its fields are zeros.
    pub(crate) fn finish(self, encoders: &[Encoder], out: &mut impl Output) -> Result<bool> {
        let rest = self.len..self.packing.row_len();
        for FieldReader { reader, output, .. } in &self.recipe.fields {
            let cells = self.cells(out, *output, rest.clone()).0;
            match reader {
                Reader::RecordIndex(_) => cells.fill(-1_i8 as u8),
                _ if self.len == 0 => cells.fill(0),
                Reader::Text(text) => {
                    cells.as_chunks_mut().0.fill(encoders[text.number].pad.to_ne_bytes());
                }
                Reader::Numbers(numbers) => numbers.pad(cells)?,
                Reader::Tensor(tensor) => tensor.pad(cells)?,
                _ => unreachable!("no other field is packed"),
            }
        }
        for tensor in self.packing.added.clone() {
            let byte = if Some(tensor) == self.packing.targets() { NO_TARGET as u8 } else { 0 };
            self.cells(out, tensor, rest.clone()).0.fill(byte);
        }
        Ok(self.len > 0)
    }

    /// The bytes of some tokens in one tensor, and those of one.
    fn cells<'o>(
        &self,
        out: &'o mut impl Output,
        tensor: usize,
        place: Range<usize>,
    ) -> (&'o mut [u8], usize) {
        let size = self.recipe.shapes[tensor].dtype().size();
        (&mut out.tensor(tensor)[place.start * size..place.end * size], size)
    }

    /// Leaves all of a record's values in the workspace.
    fn read(&self, sample: &Sample, segment: Segment, workspace: &mut Workspace) -> Result<()> {
        let (fields, leader) = (&self.recipe.fields, self.packing.leader);
        let mut lists = std::mem::take(&mut workspace.buffers.lists).values;
        lists.resize_with(fields.len(), Vec::new);
        let (mut tokens, mut excess) = (0, 0..0);
        for index in std::iter::once(leader).chain((0..fields.len()).filter(|&it| it != leader)) {
            let (field, values) = (&fields[index], &mut lists[index]);
            let read =
                self.read_field(field, sample, workspace, values).and_then(|len| match len {
                    Some(len) if index == leader => {
                        (tokens, excess) = (len, self.excess(sample, len));
                        let len = self.packing.packed_len(len.try_into().unwrap_or(u32::MAX))?;
                        check_measured(len, segment.record_len)
                    }
                    // A list may have been stored for the truncated text.
                    Some(len) if len != tokens && len != tokens - excess.len() => {
                        Err(Error::data(format!(
                            "it has {len} values, but {:?} has {tokens}; store one for each token",
                            fields[leader].name
                        )))
                    }
                    _ => Ok(()),
                });
            read.map_err(|error| in_field(&field.name, error))?;
            let size = self.recipe.shapes[field.output].dtype().size();
            if values.len() == tokens * size {
                values.drain(excess.start * size..excess.end * size);
            }
        }
        let size = self.recipe.shapes[fields[leader].output].dtype().size();
        lists[leader].truncate(segment.record_len as usize * size);
        // The cap covers them from here on, or they are too large for it.
        let needed: usize = lists.iter().map(Vec::capacity).sum();
        workspace.with_room(|workspace| -> Result<(), Unfinished> {
            let held = workspace.held_bytes();
            workspace.reservation.cover(held, needed, || needed)
        })?;
        workspace.buffers.lists.values = lists;
        Ok(())
    }

    /// The tokens that truncation takes out of a text, and so out of every list beside it.
    fn excess(&self, sample: &Sample, tokens: usize) -> Range<usize> {
        match &self.recipe.fields[self.packing.leader].reader {
            Reader::Text(text) if self.packing.truncates => {
                sample.encoders[text.number].excess(tokens, self.packing.row_len())
            }
            _ => 0..0,
        }
    }

    /// Replaces `values` with a field's, and returns their number if they are a list.
    fn read_field(
        &self,
        field: &FieldReader,
        sample: &Sample,
        workspace: &mut Workspace,
        values: &mut Vec<u8>,
    ) -> Result<Option<usize>> {
        let (features, size) = (&sample.features, self.recipe.shapes[field.output].dtype().size());
        values.clear();
        match &field.reader {
            Reader::Text(text) => {
                text.tokenise(sample, Key::new(0), workspace)?;
                values.extend_from_slice(bytemuck::cast_slice(&workspace.buffers.token_ids));
            }
            Reader::Numbers(numbers) if numbers.spec.shape.is_empty() => {
                return numbers.read(features, &[], sized(values, size)).map(|()| None);
            }
            Reader::Numbers(numbers) => {
                if !numbers.read_list(features, values)? {
                    // Its default stands in for each token, of which the leader then has none.
                    return Ok(
                        std::ptr::eq(field, &self.recipe.fields[self.packing.leader]).then_some(0)
                    );
                }
            }
            Reader::Tensor(tensor) => tensor.read_list(features, values)?,
            _ => return Ok(None),
        }
        Ok(Some(values.len() / size))
    }
}

/// Checks that a record has as many tokens as its rows have room for.
fn check_measured(len: u32, measured: u32) -> Result<()> {
    if measured == 0 && len > 0 {
        return Err(Error::data(
            "it could not be read when it was measured, so no row has room for it",
        ));
    }
    ensure(
        len == measured,
        format_args!(
            "it has {len} tokens, but had {measured} when it was measured; leave the data unchanged \
             during a run, and run `infeed index --beside` on the spec again if you did before"
        ),
    )
}
