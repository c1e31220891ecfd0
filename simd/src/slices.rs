//! Moving vectors in and out of slices, on any instruction set.

/// The first bytes of a slice as a vector. Panics if there are too few.
#[inline(always)]
pub fn load<V: bytemuck::Pod>(bytes: &[u8]) -> V {
    bytemuck::pod_read_unaligned(&bytes[..size_of::<V>()])
}

/// Writes a vector over the first bytes of a slice. Panics if there are too few.
#[inline(always)]
pub fn store<V: bytemuck::Pod>(bytes: &mut [u8], vector: V) {
    bytes[..size_of::<V>()].copy_from_slice(bytemuck::bytes_of(&vector));
}

/// The starts of blocks of `block` that cover `0..len`, of which the last two may overlap.
#[inline(always)]
pub fn blocks(len: usize, block: usize) -> impl Iterator<Item = usize> {
    let last = len.checked_sub(block).expect("at least one block must fit");
    (0..len.div_ceil(block)).map(move |index| (index * block).min(last))
}
