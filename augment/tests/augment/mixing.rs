//! MixUp, CutMix and stacking.

use infeed_augment::{Key, Layout, Mix, Mixer, Pair, Scratch, interleave};
use infeed_tensor::{DType, Size};
use proptest::prelude::*;
use proptest::sample::select;

use crate::image::{Image, seeded};

fn pairs(mix: Mix, size: Size, groups: u64) -> Vec<Pair> {
    let mixer = Mixer::new(mix).unwrap();
    (0..groups).flat_map(|group| mixer.pairs(size, Key::new(group))).collect()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn pixels_mix_in_the_proportion_of_the_labels(
        shape in [1..40usize, 1..40, 1..5], seed: u64,
        dtype in select(&[DType::UInt8, DType::UInt16, DType::Float16, DType::BFloat16, DType::Float32][..]),
        layout in select(&[Layout::ChannelsLast, Layout::ChannelsFirst][..]),
    ) {
        let size = Size::new(shape[0], shape[1]);
        let mixer = Mixer::new(Mix::new().mixup_alpha(1.0).cutmix_alpha(1.0)).unwrap();
        let pair = mixer.pairs(size, Key::new(seed)).next().unwrap();
        let sample = |image: &Image| image.run(&[], 0, Some(dtype), layout).0.bytes;
        let [white, black] = [255, 0].map(|level| Image::from_fn(shape, |_, _, _| level));
        let [vector, portable] = [Scratch::new(), Scratch::portable()].map(|scratch| {
            let (mut first, mut second) = (sample(&white), sample(&black));
            pair.mix([&mut first, &mut second], dtype, layout, &scratch);
            [first, second]
        });
        prop_assert_eq!(&vector, &portable);
        if let Some(cut) = pair.cut {
            let inside = |y, x| (cut.top..cut.bottom()).contains(&y) && (cut.left..cut.right()).contains(&x);
            let expected = [255, 0].map(|own| Image::from_fn(shape, |y, x, _| if inside(y, x) { !own } else { own }));
            prop_assert_eq!(&vector, &expected.each_ref().map(sample));
        }
        for (bytes, weight) in vector.iter().zip([pair.weight, 1.0 - pair.weight]) {
            let values = bytes.chunks(dtype.size()).map(|value| match (dtype, value) {
                (_, &[level]) => f32::from(level) / 255.0,
                (DType::UInt16, &[a, b]) => f32::from(u16::from_ne_bytes([a, b])) / 65535.0,
                (DType::Float16, &[a, b]) => half::f16::from_ne_bytes([a, b]).to_f32(),
                (_, &[a, b]) => half::bf16::from_ne_bytes([a, b]).to_f32(),
                _ => f32::from_ne_bytes(value.try_into().unwrap()),
            });
            prop_assert!((values.sum::<f32>() / white.bytes.len() as f32 - weight).abs() < 0.0021);
        }
    }

    #[test]
    fn parts_become_channels(size in (1..5usize, 1..120usize), count in 1..10usize, wide: bool) {
        let parts: Vec<_> = (0..count)
            .map(|part| Image::noise([size.0, size.1, if wide { part % 3 + 1 } else { 1 }], part as u64))
            .collect();
        let pixel = |index: usize| parts.iter().flat_map(move |part| part.at(index / size.1, index % size.1));
        let expected: Vec<u8> = (0..size.0 * size.1).flat_map(pixel).copied().collect();
        for scratch in [Scratch::new(), Scratch::portable()] {
            let mut out = vec![0; expected.len()];
            interleave(parts.iter().map(Image::pixels), &scratch, &mut out).unwrap();
            prop_assert_eq!(&out, &expected);
        }
    }
}

#[test]
fn unequal_parts_are_refused() {
    let parts = [Image::noise([2, 2, 1], 0), Image::noise([2, 3, 1], 0)];
    let error =
        interleave(parts.iter().map(Image::pixels), &Scratch::new(), &mut [0; 8]).unwrap_err();
    assert!(error.to_string().starts_with("part 2 is 2x3 uint8 but the first is 2x2 uint8"));
}

#[test]
fn weights_follow_the_beta_distribution() {
    for alpha in [1e-4, 0.2, 1.0, 8.0] {
        let pairs = pairs(Mix::new().mixup_alpha(alpha), Size::new(1, 1), 20_000);
        let moment = |power| {
            pairs.iter().map(|pair| (f64::from(pair.weight) - 0.5).powi(power)).sum::<f64>() / 2e4
        };
        assert!(moment(1).abs() < 0.01);
        assert!((moment(2) * (8.0 * alpha + 4.0) - 1.0).abs() < 0.03, "{alpha}");
    }
}

#[test]
fn groups_pair_from_the_outside_in_and_switch_as_asked() {
    let mix = Mix::new().mixup_alpha(1.0).cutmix_alpha(1.0).p(0.8).switch_p(0.25).group_size(4);
    let pairs = pairs(mix, Size::new(99, 99), 5000);
    assert_eq!([pairs[0].slots, pairs[1].slots], [[0, 3], [1, 2]]);
    let cut = pairs.iter().filter(|pair| pair.cut.is_some()).count();
    let untouched = pairs.iter().filter(|pair| pair.cut.is_none() && pair.weight == 1.0).count();
    assert!(cut.abs_diff(2000) < 150 && untouched.abs_diff(2000) < 150, "{cut} {untouched}");
}

#[test]
fn arguments_are_checked() {
    let refusal = |mix| Mixer::new(mix).unwrap_err().to_string();
    assert!(refusal(Mix::new()).contains("nothing would be mixed"));
    assert!(refusal(Mix::new().mixup_alpha(-1.0)).contains("mixup_alpha is -1"));
    assert!(refusal(Mix::new().cutmix_alpha(1.0).group_size(3)).contains("make it even"));
    assert_eq!(toml::from_str("cutmix_alpha = 1"), Ok(Mix::new().cutmix_alpha(1.0)));
}
