use std::collections::BTreeMap;
use std::ops::ControlFlow;

use infeed_formats::{Example, ExampleBuilder, Feature, FeatureKind};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use prost::Message;

use crate::support::seeded;

/// The messages as prost sees them. Floats are held as bits, so that NaNs compare.
mod reference {
    #[derive(Clone, PartialEq, prost::Message)]
    pub struct Example {
        #[prost(message, optional, tag = 1)]
        pub features: Option<Features>,
    }

    #[derive(Clone, PartialEq, prost::Message)]
    pub struct Features {
        #[prost(btree_map = "string, message", tag = 1)]
        pub feature: super::BTreeMap<String, Feature>,
    }

    #[derive(Clone, PartialEq, prost::Message)]
    pub struct Feature {
        #[prost(oneof = "List", tags = "1, 2, 3")]
        pub list: Option<List>,
    }

    #[derive(Clone, PartialEq, prost::Oneof)]
    pub enum List {
        #[prost(message, tag = 1)]
        Bytes(Bytes),
        #[prost(message, tag = 2)]
        Floats(Floats),
        #[prost(message, tag = 3)]
        Ints(Ints),
    }

    #[derive(Clone, PartialEq, prost::Message)]
    pub struct Bytes(#[prost(bytes = "vec", repeated, tag = 1)] pub Vec<Vec<u8>>);

    #[derive(Clone, PartialEq, prost::Message)]
    pub struct Floats(#[prost(fixed32, repeated, tag = 1)] pub Vec<u32>);

    #[derive(Clone, PartialEq, prost::Message)]
    pub struct Ints(#[prost(int64, repeated, tag = 1)] pub Vec<i64>);
}

use reference::{Bytes, Floats, Ints, List};

fn to_reference(feature: Feature) -> reference::Feature {
    let counts = [feature.bytes().count(), feature.floats().count(), feature.ints().count()];
    assert_eq!(feature.len(), counts.iter().sum::<usize>());
    let (mut ints, mut floats) = (Vec::new(), Vec::new());
    let _ = feature.visit_ints(|some| {
        ints.extend_from_slice(some);
        ControlFlow::<()>::Continue(())
    });
    let _ = feature.visit_floats(|some| {
        floats.extend(some.iter().map(|float| float.to_bits()));
        ControlFlow::<()>::Continue(())
    });
    assert!(feature.ints().eq(ints) && feature.floats().map(f32::to_bits).eq(floats));
    let list = feature.kind().map(|kind| match kind {
        FeatureKind::Bytes => List::Bytes(Bytes(feature.bytes().map(<[u8]>::to_vec).collect())),
        FeatureKind::Float => List::Floats(Floats(feature.floats().map(f32::to_bits).collect())),
        FeatureKind::Int => List::Ints(Ints(feature.ints().collect())),
    });
    reference::Feature { list }
}

/// Whatever prost accepts, we must read the same. Returns whether it accepted.
pub fn assert_agrees_with_prost(payload: &[u8]) -> bool {
    let ours = Example::parse(payload).map(|example| {
        let features = example.iter().map(|(name, feature)| {
            assert_eq!(to_reference(example.get(name).unwrap()), to_reference(feature));
            (name.to_owned(), to_reference(feature))
        });
        features.collect::<BTreeMap<_, _>>()
    });
    let Ok(theirs) = reference::Example::decode(payload) else { return false };
    assert_eq!(ours, Ok(theirs.features.unwrap_or_default().feature));
    true
}

pub fn varint(number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::encode_varint(number, &mut bytes);
    bytes
}

pub fn nested(number: u64, bytes: &[u8]) -> Vec<u8> {
    [&varint(number << 3 | 2), &varint(bytes.len() as u64), bytes].concat()
}

/// A message of `known` fields in any order and number, among unknown ones of every wire type.
fn message(known: impl Strategy<Value = Vec<u8>> + 'static) -> BoxedStrategy<Vec<u8>> {
    let unknown = proptest::sample::select(vec![
        vec![9 << 3, 0x81, 1],
        vec![9 << 3 | 1, 1, 2, 3, 4, 5, 6, 7, 8],
        nested(900, b"later"),
        vec![9 << 3 | 3, 8 << 3 | 3, 8, 1, 8 << 3 | 4, 9 << 3 | 4],
        vec![9 << 3 | 5, 1, 2, 3, 4],
    ]);
    vec(prop_oneof![5 => known, 1 => unknown], 0..4).prop_map(|fields| fields.concat()).boxed()
}

fn within(number: u64, inner: BoxedStrategy<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    inner.prop_map(move |bytes| nested(number, &bytes))
}

fn numbers(tag: u8, one: BoxedStrategy<Vec<u8>>) -> BoxedStrategy<Vec<u8>> {
    let unpacked = one.clone().prop_map(move |number| [vec![tag], number].concat());
    message(prop_oneof![unpacked, vec(one, 0..4).prop_map(|all| nested(1, &all.concat()))])
}

/// Any legal encoding: split messages, repeated names, packed and unpacked lists, no kind.
fn unusual_example() -> BoxedStrategy<Vec<u8>> {
    let int = (any::<u64>(), 0..64).prop_map(|(number, shift)| varint(number >> shift));
    let feature = message(prop_oneof![
        within(1, message(within(1, vec(any::<u8>(), 0..5).boxed()))),
        within(2, numbers(1 << 3 | 5, vec(any::<u8>(), 4).boxed())),
        within(3, numbers(1 << 3, int.boxed())),
    ]);
    let name = proptest::sample::select(vec!["", "a", "b", "é"]);
    let entry =
        message(prop_oneof![name.prop_map(|n| nested(1, n.as_bytes())), within(2, feature)]);
    message(within(1, message(within(1, entry))))
}

fn any_list() -> impl Strategy<Value = List> {
    let lens = prop_oneof![0..3_usize, 110..140_usize, 16_360..16_400_usize];
    prop_oneof![
        vec(lens.prop_map(|len| vec![7; len]), 0..3).prop_map(|v| List::Bytes(Bytes(v))),
        vec(any::<u32>(), 0..40).prop_map(|v| List::Floats(Floats(v))),
        vec(any::<i64>(), 0..20).prop_map(|v| List::Ints(Ints(v))),
    ]
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn every_legal_encoding_reads_as_in_prost(payload in unusual_example()) {
        prop_assert!(assert_agrees_with_prost(&payload));
    }

    #[test]
    fn damaged_encodings_read_as_in_prost_or_fail(mut payload in unusual_example(), at: usize, to: u8) {
        prop_assume!(!payload.is_empty());
        let at = at % payload.len();
        prop_assert_eq!(Example::parse(&payload[..at]).is_ok(), assert_agrees_with_prost(&payload[..at]));
        payload[at] = to;
        assert_agrees_with_prost(&payload);
    }

    #[test]
    fn long_lists_read_as_in_prost(numbers in vec((any::<i64>(), 0..64), 0..200), least_shift in 0..64_i32) {
        let ints = numbers.iter().map(|&(number, shift)| (number as u64 >> least_shift.max(shift)) as i64);
        let lists = [
            ("ints", List::Ints(Ints(ints.collect()))),
            ("signed", List::Ints(Ints(numbers.iter().map(|(number, shift)| number >> shift).collect()))),
            ("floats", List::Floats(Floats(numbers.iter().map(|it| it.0 as u32).collect()))),
        ];
        let feature = lists.map(|(name, list)| (name.into(), reference::Feature { list: Some(list) }));
        let features = Some(reference::Features { feature: feature.into() });
        let payload = reference::Example { features }.encode_to_vec();
        prop_assert!(assert_agrees_with_prost(&payload));
    }

    #[test]
    fn the_builder_writes_what_prost_writes(lists in btree_map(1..300_usize, any_list(), 0..5)) {
        let mut builder = ExampleBuilder::new();
        let mut feature = BTreeMap::new();
        for (len, list) in lists.into_iter().rev() {
            let name = "n".repeat(len);
            builder = builder.ints(&name, [1]);
            builder = match list.clone() {
                List::Bytes(Bytes(values)) => builder.bytes(&name, values),
                List::Floats(Floats(bits)) => builder.floats(&name, bits.into_iter().map(f32::from_bits)),
                List::Ints(Ints(values)) => builder.ints(&name, values),
            };
            feature.insert(name, reference::Feature { list: Some(list) });
        }
        let expected = reference::Example { features: Some(reference::Features { feature }) };
        prop_assert_eq!(builder.encode(), expected.encode_to_vec());
    }
}

#[test]
fn malformed_lists_fail_in_parse() {
    let with =
        |feature: &[u8]| nested(1, &nested(1, &[nested(1, b"x"), nested(2, feature)].concat()));
    let cases = [
        (with(&nested(2, &nested(1, &[0; 5]))), "past the end"),
        (with(&nested(3, &nested(1, &[0x80]))), "past the end"),
        (with(&nested(3, &nested(1, &[0x80; 11]))), "ten bytes"),
        (with(&nested(1, &[8, 1])), "wrong type"),
        (nested(1, &nested(1, &nested(1, b"\xff"))), "UTF-8"),
        (vec![9 << 3 | 3; 1_000_000], "past the end"),
    ];
    for (payload, phrase) in cases {
        let error = Example::parse(&payload).unwrap_err().to_string();
        assert!(error.contains("not a tf.train.Example") && error.contains(phrase), "{error}");
    }
    assert!(Example::parse(&with(b"")).unwrap().get("y").is_none());
}
