//! Planes and stacked features, interleaved into one image.

use infeed_tensor::{DType, Pixels, Size};

#[derive(Default)]
pub(super) struct Stack {
    bytes: Vec<u8>,
    form: Option<(DType, Size, usize)>,
}

impl Stack {
    pub(super) fn memory_needed(size: Size, channels: usize, dtype: DType) -> usize {
        size.area() * channels * dtype.size()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    /// Copies `part` into an image of `channels`, from `first_channel` on.
    pub(super) fn insert(&mut self, part: Pixels, first_channel: usize, channels: usize) {
        let (dtype, size) = (part.dtype(), part.size());
        let len = Self::memory_needed(size, channels, dtype);
        if self.bytes.len() < len {
            self.bytes = Vec::new();
            self.bytes = vec![0; len];
        }
        self.form = Some((dtype, size, channels));
        let (pixel_len, offset) = (channels * dtype.size(), first_channel * dtype.size());
        for (to, from) in
            self.bytes.chunks_exact_mut((size.width * pixel_len).max(1)).zip(part.rows())
        {
            for (to, from) in
                to.chunks_exact_mut(pixel_len).zip(from.chunks_exact(part.pixel_len()))
            {
                to[offset..][..from.len()].copy_from_slice(from);
            }
        }
    }

    pub(super) fn pixels(&self) -> Pixels<'_> {
        let (dtype, size, channels) = self.form.expect("a part was inserted");
        Pixels::packed(&self.bytes, dtype, size, channels)
    }
}
