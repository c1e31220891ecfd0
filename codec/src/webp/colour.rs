//! A frame's planes to RGB, with libwebp's smooth upsampling and its rounding.

use infeed_tensor::{Rect, Size};

use super::planes::Planes;

/// The values that [`to_rgb`] needs to work in.
pub(super) fn lines_len(region: Rect) -> usize {
    3 * (region.width / 2 + 4)
}

/// Writes the region's rows one after the other. A fourth channel is opaque.
#[inline(always)]
pub(super) fn to_rgb<const CHANNELS: usize>(
    planes: &Planes,
    (image, region): (Size, Rect),
    lines: &mut [u16],
    out: &mut [u8],
) {
    let (mixed, lines) = lines.split_at_mut(lines.len() / 3);
    let (u, v) = lines.split_at_mut(mixed.len());
    let rows = out.as_chunks_mut::<CHANNELS>().0.chunks_exact_mut(region.width);
    for (y, out) in (region.top..region.bottom()).zip(rows) {
        upsample(planes, (1, y), (image, region), mixed, u);
        upsample(planes, (2, y), (image, region), mixed, v);
        let luma = &planes.samples[planes.index(0, y, region.left)..][..region.width];
        let [u, v] = [&*u, &*v].map(|line| &bytemuck::cast_slice::<_, u8>(line)[region.left % 2..]);
        for ((out, &y), (&u, &v)) in out.iter_mut().zip(luma).zip(u.iter().zip(v)) {
            let times = |sample: u8, factor: u32| {
                ((u32::from(u16::from(sample) << 8) * factor) >> 16) as u16
            };
            let level = |plus: u16, minus: u16| (plus.saturating_sub(minus) >> 6).min(255) as u8;
            let y = times(y, 19_077);
            let red = level(y + times(v, 26_149), 14_234);
            let green = level(y + 8708, times(u, 6419) + times(v, 13_320));
            let blue = level(y + times(u, 33_050), 17_685);
            out.copy_from_slice(&[red, green, blue, 255][..CHANNELS]);
        }
    }
}

/// One chroma plane under a row of the region, from an even column on, as couples of bytes.
#[inline(always)]
fn upsample(
    planes: &Planes,
    (plane, y): (usize, usize),
    (image, region): (Size, Rect),
    mixed: &mut [u16],
    out: &mut [u16],
) {
    let far = if y % 2 == 1 { (y + 1).min(image.height - 1) } else { y.saturating_sub(1) };
    // The columns under the region, with a neighbour on each side.
    let (first, end) = (region.left / 2, region.right().div_ceil(2));
    let mixed = &mut mixed[..end - first + 2];
    let row = |y: usize| &planes.samples[planes.index(plane, y / 2, first) - 1..];
    for ((mixed, &near), &far) in mixed.iter_mut().zip(row(y)).zip(row(far)) {
        *mixed = 3 * u16::from(near) + u16::from(far);
    }
    if first == 0 {
        mixed[0] = mixed[1];
    }
    if end == image.width.div_ceil(2) {
        mixed[end - first + 1] = mixed[end - first];
    }
    let threes = mixed.iter().zip(&mixed[1..]).zip(&mixed[2..]);
    for (couple, ((&before, &centre), &after)) in out.iter_mut().zip(threes) {
        let sample = |neighbour: u16| (3 * centre + neighbour + 8) >> 4;
        *couple = (sample(before) | sample(after) << 8).to_le();
    }
}
