//! A baseline encoder, which gives the same bytes on every CPU.
//!
//! It is plain code, shaped so that the compiler vectorises it. Rust never fuses or reorders float
//! operations, so the width of the vectors cannot change a result.

mod entropy;
mod strip;
mod transform;

use infeed_simd::Isa;
use infeed_tensor::Pixels;

use self::entropy::{Codes, ScanWriter};
use self::strip::Strip;
use self::transform::{GROUP, Group, Quantiser};
use super::markers::{
    END_OF_IMAGE, HUFFMAN_TABLES, JFIF, QUANTISATION_TABLES, START_OF_IMAGE, START_OF_SCAN,
};
use super::standard_tables::STANDARD_TABLES;

const BASELINE_FRAME: u8 = 0xC0;

/// Encodes `uint8` grey or RGB pixels whose sides are from 1 to 65,535.
pub(crate) fn encode(pixels: Pixels, quality: u8, isa: Isa) -> Vec<u8> {
    let quantisers = [0, 1].map(|slot| Quantiser::new(slot, quality));
    let mut file = header(pixels, &quantisers);
    isa.vectorize(
        #[inline(always)]
        || write_scan(pixels, &quantisers, &mut file),
    );
    file.extend([0xFF, END_OF_IMAGE]);
    file
}

fn header(pixels: Pixels, quantisers: &[Quantiser; 2]) -> Vec<u8> {
    let mut file = Vec::with_capacity(1024 + pixels.size().area() / 2);
    file.extend([0xFF, START_OF_IMAGE]);
    let mut segment = |marker: u8, parts: &[&[u8]]| {
        let body = parts.concat();
        file.extend([[0xFF, marker], (body.len() as u16 + 2).to_be_bytes()].as_flattened());
        file.extend(body);
    };
    segment(JFIF, &[b"JFIF\0", &[1, 1, 0, 0, 1, 0, 1, 0, 0]]);
    for (slot, quantiser) in quantisers.iter().enumerate().take(pixels.channels()) {
        segment(QUANTISATION_TABLES, &[&[slot as u8], &quantiser.steps]);
        for (class, tables) in STANDARD_TABLES.iter().enumerate() {
            segment(HUFFMAN_TABLES, &[&[(class << 4 | slot) as u8], tables[slot]]);
        }
    }
    // Each component's id, then its sampling and quantiser, or its Huffman tables.
    let (in_frame, in_scan): (&[u8], &[u8]) = match pixels.channels() {
        1 => (&[1, 1, 0x11, 0], &[1, 1, 0x00]),
        _ => (&[3, 1, 0x22, 0, 2, 0x11, 1, 3, 0x11, 1], &[3, 1, 0x00, 2, 0x11, 3, 0x11]),
    };
    let sides = [pixels.size().height, pixels.size().width].map(|side| (side as u16).to_be_bytes());
    segment(BASELINE_FRAME, &[&[8], sides.as_flattened(), in_frame]);
    segment(START_OF_SCAN, &[in_scan, &[0, 63, 0]]);
    file
}

#[inline(always)]
fn write_scan(pixels: Pixels, quantisers: &[Quantiser; 2], file: &mut Vec<u8>) {
    // Each block of a unit: its component, and its row and column in that component's blocks.
    let (side, blocks): (usize, &[[usize; 3]]) = match pixels.channels() {
        1 => (8, &[[0, 0, 0]]),
        _ => (16, &[[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1], [1, 0, 0], [2, 0, 0]]),
    };
    let units = pixels.size().width.div_ceil(side);
    let codes = [Codes::standard(0), Codes::standard(1)];
    let mut strip = Strip::new(units.next_multiple_of(GROUP) * side);
    let mut writer = ScanWriter::new(units * blocks.len());
    let (mut groups, mut last_dc) = ([Group::EMPTY; 6], [0; 3]);
    // The blocks that a unit has side by side.
    let wide = |component: usize| if component == 0 { side / 8 } else { 1 };
    for top in (0..pixels.size().height).step_by(side) {
        strip.fill(pixels, top);
        for first in (0..units).step_by(GROUP) {
            // A group's worth of units has as many groups as one unit has blocks.
            for (group, &[component, row, column]) in groups.iter_mut().zip(blocks) {
                let left = first * wide(component) + column * GROUP;
                let (samples, stride) = strip.block(component, row * 8, left * 8);
                quantisers[component.min(1)].transform(samples, stride, group);
            }
            for unit in 0..GROUP.min(units - first) {
                for (nth, &[component, _, column]) in blocks.iter().enumerate() {
                    let along = unit * wide(component) + column;
                    let group = &groups[nth - column + along / GROUP];
                    let codes = &codes[component.min(1)];
                    writer.write_block(group, along % GROUP, &mut last_dc[component], codes);
                }
            }
        }
        writer.drain(file);
    }
    writer.finish(file);
}

#[cfg(test)]
mod tests {
    use infeed_tensor::{DType, Size};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// Black and white noise has the largest coefficients that there are.
        #[test]
        fn any_picture_is_read_back_by_another_decoder_and_is_the_same_on_any_cpu(
            (height, width, is_grey) in (1..20_usize, 1..150_usize, any::<bool>()),
            noise in prop::collection::vec(prop_oneof![Just(0), Just(255), any::<u8>()], 20 * 150),
            quality in prop_oneof![Just(100), 1..100_u8],
        ) {
            let channels = if is_grey { 1 } else { 3 };
            let grey = &noise[..height * width];
            let bytes: Vec<_> = grey.iter().flat_map(|&level| vec![level; channels]).collect();
            let pixels = Pixels::packed(&bytes, DType::UInt8, Size::new(height, width), channels);
            let file = encode(pixels, quality, Isa::detect());
            prop_assert_eq!(&file, &encode(pixels, quality, Isa::Portable));

            let decoded = image::load_from_memory(&file).unwrap().into_bytes();
            prop_assert_eq!(decoded.len(), bytes.len());
            let worst = decoded.iter().zip(&bytes).map(|(a, &b)| a.abs_diff(b)).max();
            prop_assert!(quality < 100 || worst <= Some(2));
        }

        #[test]
        fn each_unit_keeps_its_own_colour(
            colours in prop::collection::vec(
                prop::array::uniform3(prop_oneof![Just(0), Just(255), any::<u8>()]),
                1..20,
            ),
        ) {
            let row: Vec<u8> = colours.iter().flat_map(|colour| colour.repeat(16)).collect();
            let (bytes, size) = (row.repeat(16), Size::new(16, 16 * colours.len()));
            let pixels = Pixels::packed(&bytes, DType::UInt8, size, 3);
            let file = encode(pixels, 100, Isa::detect());
            prop_assert_eq!(&file, &encode(pixels, 100, Isa::Portable));

            let decoded = image::load_from_memory(&file).unwrap().into_rgb8();
            for (unit, colour) in (0..).zip(colours) {
                let centre = decoded.get_pixel(16 * unit + 8, 8).0;
                prop_assert!((0..3).all(|channel| centre[channel].abs_diff(colour[channel]) <= 2));
            }
        }
    }
}
