//! Changes that depend on the range or the histogram of each channel.

use super::Level;
use crate::form::Form;
use crate::kernels::specialize;
use crate::scratch::{Arena, Room};

pub(super) fn autocontrast_room(image: Form) -> Room {
    (0..4).fold(Room::NONE, |room, _| room.with::<f32>(image.row_values()))
}

/// Stretches each channel to the full range.
#[inline(always)]
pub(super) fn autocontrast<T: Level>(values: &mut [T], form: Form, mut arena: Arena) {
    let (count, channels) = (form.row_values(), form.channels);
    let (lows, highs) = (arena.take::<T>(count), arena.take::<T>(count));
    lows.copy_from_slice(&values[..count]);
    highs.copy_from_slice(lows);
    for row in values.chunks_exact(count) {
        for ((low, high), &value) in lows.iter_mut().zip(&mut *highs).zip(row) {
            *low = if value < *low { value } else { *low };
            *high = if value > *high { value } else { *high };
        }
    }
    let (blacks, gains) = (arena.take::<f32>(count), arena.take::<f32>(count));
    for channel in 0..channels {
        let columns = (channel..count).step_by(channels);
        let low = columns.clone().fold(f32::INFINITY, |low, at| low.min(lows[at].get()));
        let high = columns.clone().fold(low, |high, at| high.max(highs[at].get()));
        // Rounding up keeps the brightest value from falling just short of white.
        let stretch =
            if high > low { (low, (T::FULL / (high - low)).next_up()) } else { (0.0, 1.0) };
        columns.for_each(|at| (blacks[at], gains[at]) = stretch);
    }
    for row in values.chunks_exact_mut(count) {
        for ((value, black), gain) in row.iter_mut().zip(&*blacks).zip(&*gains) {
            *value = T::clip((value.get() - black) * gain);
        }
    }
}

/// Neighbouring pixels are often equal. Counting them apart keeps them from waiting on each other.
const COPIES: usize = 4;

pub(super) fn equalize_room(image: Form) -> Room {
    Room::NONE.with::<[u32; 256]>(COPIES * image.channels).with::<[f32; 256]>(image.channels)
}

/// Flattens each channel's histogram.
#[inline(always)]
pub(super) fn equalize<T: Level>(values: &mut [T], channels: usize, arena: Arena) {
    specialize!(channels in [1, 3] => equalize_channels(values, channels, arena));
}

#[inline(always)]
fn equalize_channels<T: Level>(values: &mut [T], channels: usize, mut arena: Arena) {
    let counts = &mut arena.take::<[u32; 256]>(COPIES * channels)[..COPIES * channels];
    counts.fill([0; 256]);
    let mut count = |group: &[T]| {
        for (counts, value) in counts.iter_mut().zip(group) {
            counts[usize::from(value.to_byte())] += 1;
        }
    };
    let groups = values.chunks_exact(COPIES * channels);
    count(groups.remainder());
    groups.for_each(count);

    let tables = &mut arena.take::<[T; 256]>(channels)[..channels];
    for (channel, table) in tables.iter_mut().enumerate() {
        let histogram: [usize; 256] = std::array::from_fn(|level| {
            (0..COPIES).map(|copy| counts[copy * channels + channel][level] as usize).sum()
        });
        let brightest = histogram.iter().rfind(|&&count| count > 0).unwrap_or(&0);
        let step = (values.len() / channels - brightest) / 255;
        let mut below = step / 2;
        for (level, (entry, count)) in table.iter_mut().zip(histogram).enumerate() {
            *entry = T::from_byte(below.checked_div(step).unwrap_or(level).min(255) as u8);
            below += count;
        }
    }
    for pixel in values.chunks_exact_mut(channels) {
        for (value, table) in pixel.iter_mut().zip(&*tables) {
            *value = table[usize::from(value.to_byte())];
        }
    }
}
