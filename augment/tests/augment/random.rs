//! Saved states depend on these bits.

use infeed_augment::Key;

#[test]
fn keys_and_draws_are_pinned() {
    // The first output of the reference SplitMix64 for the seed 0.
    assert_eq!(Key::new(0).bits(), 0xe220_a839_7b1d_cdaf);
    let key = Key::new(7).with(3).named("segmentation");
    assert_eq!(key.bits(), 0xf98_08c7_b827_3bbb);
    let mut rng = key.rng();
    assert_eq!(rng.bits(), 0xd134_799a_27ce_9668);
    assert_eq!(rng.below(1000), 899);
    assert_eq!(rng.uniform(-1.0, 1.0), 0.7076265447041095);
    assert_eq!(rng.normal(0.0, 1.0), -0.5494315006524881);
}

#[test]
fn normal_draws_have_the_right_moments() {
    let mut rng = Key::new(0).rng();
    let draws: Vec<_> = (0..100_000).map(|_| (rng.normal(5.0, 2.0) - 5.0) / 2.0).collect();
    for (power, expected) in [(1, 0.0), (2, 1.0), (3, 0.0), (4, 3.0)] {
        let moment = draws.iter().map(|draw| draw.powi(power)).sum::<f64>() / 1e5;
        assert!((moment - expected).abs() < 0.02 * f64::from(power), "{power}: {moment}");
    }
}
