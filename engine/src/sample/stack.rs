//! Planes and stacked features, interleaved into one image.

use infeed_augment::{Scratch, interleave};
use infeed_tensor::{DType, Pixels, Size};

use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Stack {
    /// Decoded features, one after the other, since the decoder holds only its last.
    parts: Vec<u8>,
    joined: Vec<u8>,
}

impl Stack {
    pub(super) fn held_bytes(&self) -> usize {
        self.parts.capacity() + self.joined.capacity()
    }

    /// Keeps a copy of `part` as number `index` of `count`.
    pub(super) fn keep(&mut self, part: Pixels, index: usize, count: usize) {
        let len = part.row_len() * part.size().height;
        pack(part, &mut sized(&mut self.parts, len * count)[index * len..]);
    }

    /// Interleaves the `count` kept parts.
    pub(super) fn join_kept(
        &mut self,
        dtype: DType,
        size: Size,
        each: usize,
        count: usize,
        scratch: &Scratch,
    ) -> Result<Pixels<'_>> {
        let parts = self.parts.chunks_exact(size.area() * each * dtype.size()).take(count);
        join(parts.map(|part| Pixels::packed(part, dtype, size, each)), &mut self.joined, scratch)
    }

    /// Interleaves parts that lie elsewhere.
    pub(super) fn join<'p>(
        &mut self,
        parts: impl Iterator<Item = Pixels<'p>> + Clone,
        scratch: &Scratch,
    ) -> Result<Pixels<'_>> {
        join(parts, &mut self.joined, scratch)
    }
}

fn join<'a, 'p>(
    parts: impl Iterator<Item = Pixels<'p>> + Clone,
    joined: &'a mut Vec<u8>,
    scratch: &Scratch,
) -> Result<Pixels<'a>> {
    let first = parts.clone().next().expect("a field has at least one feature");
    let (dtype, size, channels) =
        (first.dtype(), first.size(), parts.clone().map(|part| part.channels()).sum());
    let out = sized(joined, size.area() * channels * dtype.size());
    interleave(parts, scratch, out).map_err(Error::data)?;
    Ok(Pixels::packed(out, dtype, size, channels))
}

/// Copies rows end to end.
pub(super) fn pack(pixels: Pixels, out: &mut [u8]) {
    let rows = out.chunks_exact_mut(pixels.row_len()).zip(pixels.rows());
    rows.for_each(|(to, row)| to.copy_from_slice(row));
}

/// The first `len` bytes. Growing loses the contents, so that two buffers never exist at once.
pub(super) fn sized(bytes: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if bytes.len() < len {
        drop(std::mem::take(bytes));
        *bytes = vec![0; len];
    }
    &mut bytes[..len]
}
