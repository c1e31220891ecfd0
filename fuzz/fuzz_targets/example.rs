//! Any bytes as an `Example`. What parses can be read in full, and survives being written again.
#![no_main]

use infeed_formats::{Example, ExampleBuilder, Feature, FeatureKind};

type Values<'a> = (Vec<&'a [u8]>, Vec<u32>, Vec<i64>);

fn values(feature: Feature<'_>) -> Values<'_> {
    let floats = feature.floats().map(f32::to_bits);
    let values: Values = (feature.bytes().collect(), floats.collect(), feature.ints().collect());
    assert_eq!(feature.len(), values.0.len() + values.1.len() + values.2.len());
    values
}

libfuzzer_sys::fuzz_target!(|payload: &[u8]| {
    let Ok(example) = Example::parse(payload) else { return };
    let mut builder = ExampleBuilder::new();
    for (name, feature) in example.iter() {
        assert_eq!(values(example.get(name).unwrap()), values(feature));
        builder = match feature.kind() {
            Some(FeatureKind::Bytes) => builder.bytes(name, feature.bytes()),
            Some(FeatureKind::Float) => builder.floats(name, feature.floats()),
            _ => builder.ints(name, feature.ints()),
        };
    }
    for (name, sequence) in example.sequences() {
        assert!(sequence.steps().is_some());
        assert_eq!(example.sequence(name).map(values), Some(values(sequence)));
    }
    let written = [builder.encode(), example.encoded_sequences()].concat();
    let [before, after] = [example, Example::parse(&written).unwrap()].map(|example| {
        let features = example.iter().chain(example.sequences());
        features.map(|(name, feature)| (name, values(feature))).collect::<Vec<_>>()
    });
    assert_eq!(before, after);
});
