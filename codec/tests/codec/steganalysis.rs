//! Coefficients and unrounded YCbCr, against what was written.

use std::f64::consts::PI;

use infeed_codec::{Decoder, Options, Request, encode_png};
use infeed_tensor::{DType, Pixels, Rect, Size};

use crate::support::{Picture, Random, twins};
use crate::writer::{Content, Recipe, Written};

#[test]
fn coefficients_are_those_written() {
    let (mut random, mut decoders) = (Random(6), twins());
    for round in 0..200 {
        let recipe = Recipe::random(&mut random);
        let written = recipe.write();
        let image = decoders[round % 2].open(&written.file, Options::default()).unwrap();
        let coefficients = image.coefficients(None).unwrap();
        assert_eq!(coefficients.components().count(), recipe.components);
        for (index, component) in coefficients.components().enumerate() {
            assert_eq!(component.table, written.tables[index]);
            let columns = recipe.size.width.div_ceil(component.subsampling.width);
            assert_eq!(component.values.size().width, columns.next_multiple_of(8));
            for (y, row) in component.values.rows().enumerate() {
                for (x, &value) in bytemuck::cast_slice::<_, i16>(row).iter().enumerate() {
                    assert_eq!(value, written.blocks[index][y / 8][x / 8][y % 8 * 8 + x % 8]);
                }
            }
        }
    }
}

/// The inverse DCT as the standard defines it.
fn sample(written: &Written, component: usize, y: usize, x: usize) -> f64 {
    let basis = |frequency: usize, at: usize| match frequency {
        0 => 0.125f64.sqrt(),
        _ => ((2 * (at % 8) + 1) as f64 * frequency as f64 * PI / 16.0).cos() / 2.0,
    };
    let (block, table) = (&written.blocks[component][y / 8][x / 8], &written.tables[component]);
    let term = |at: usize| {
        f64::from(block[at]) * f64::from(table[at]) * basis(at / 8, y) * basis(at % 8, x)
    };
    128.0 + (0..64).map(term).sum::<f64>()
}

/// Linear interpolation between the centres of a component's samples.
fn pixel(recipe: &Recipe, written: &Written, component: usize, y: usize, x: usize) -> f64 {
    let taps = |at: usize, factor: usize, len: usize| {
        let factor = if component == 0 { 1 } else { factor };
        let centre =
            ((at as f64 + 0.5) / factor as f64 - 0.5).clamp(0.0, ((len - 1) / factor) as f64);
        [(centre as usize, 1.0 - centre.fract()), (centre.ceil() as usize, centre.fract())]
    };
    let rows = taps(y, recipe.luma.height, recipe.size.height);
    let columns = taps(x, recipe.luma.width, recipe.size.width);
    let terms = rows
        .iter()
        .flat_map(|&(y, a)| columns.map(|(x, b)| a * b * sample(written, component, y, x)));
    terms.sum()
}

#[test]
fn ycbcr_is_the_exact_transform_whole_or_cropped() {
    let (mut random, mut decoders) = (Random(7), twins());
    for _ in 0..60 {
        let recipe = Recipe { content: Content::Tame, ..Recipe::random(&mut random) };
        let written = recipe.write();
        let mut decode = |decoder: usize, request: &Request| {
            let image = decoders[decoder].open(&written.file, Options::default()).unwrap();
            Picture::of(image.decode_ycbcr(request).unwrap())
        };
        let all = decode(0, &Request::new(Rect::whole(recipe.size)));
        for _ in 0..50 {
            let (y, x, component) = (
                random.below(recipe.size.height),
                random.below(recipe.size.width),
                random.below(3),
            );
            let value: f32 = bytemuck::pod_read_unaligned(
                &all.bytes[4 * (3 * (y * recipe.size.width + x) + component)..][..4],
            );
            let expected = if component < recipe.components {
                pixel(&recipe, &written, component, y, x)
            } else {
                128.0
            };
            assert!((f64::from(value) - expected).abs() < 1e-3, "{value} is not {expected}");
        }
        let seek_points = all.seek_points.as_deref();
        let request = Request { seek_points, ..Request::new(random.region(recipe.size)) };
        assert!(decode(1, &request).bytes == all.crop(request.region));
    }
}

#[test]
fn other_formats_have_neither() {
    let file = encode_png(Pixels::packed(&[0], DType::UInt8, Size::new(1, 1), 1)).unwrap();
    let mut decoder = Decoder::new();
    let refusal =
        decoder.open(&file, Options::default()).unwrap().coefficients(None).err().unwrap();
    assert!(refusal.to_string().contains("only a JPEG"));
}
