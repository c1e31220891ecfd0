//! Images as lists of patches.

use infeed_tensor::Size;

use super::stack::sized;

/// Rearranges the image at the start of `out` into its `grid` of patches, row by row, and pads that
/// with zeros. A patch has `side` rows of `line` bytes.
pub(super) fn rearrange(
    grid: Size,
    (side, line): (usize, usize),
    spare: &mut Vec<u8>,
    out: &mut [u8],
) {
    let (patch_len, band_len) = (side * line, grid.width * side * line);
    let (image, padding) = out.split_at_mut(grid.height * band_len);
    let copy = sized(spare, band_len);
    // A band of the image takes the same bytes as its patches.
    for band in image.chunks_exact_mut(band_len) {
        copy.copy_from_slice(band);
        for (y, row) in copy.chunks_exact(grid.width * line).enumerate() {
            for (patch, pixels) in band.chunks_exact_mut(patch_len).zip(row.chunks_exact(line)) {
                patch[y * line..][..line].copy_from_slice(pixels);
            }
        }
    }
    padding.fill(0);
}

/// Fills a `PatchCoordinates` field.
pub(super) fn write_coordinates(grid: Size, out: &mut [u8]) {
    out.fill(0);
    for (patch, cell) in out.as_chunks_mut::<8>().0[..grid.area()].iter_mut().enumerate() {
        let place = [patch / grid.width, patch % grid.width].map(|it| (it as i32).to_ne_bytes());
        cell.copy_from_slice(place.as_flattened());
    }
}
