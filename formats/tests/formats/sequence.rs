use infeed_formats::{Example, ExampleBuilder, FeatureKind};

fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, bytes.len() as u8], bytes].concat()
}

/// A `FeatureLists` entry whose steps are each a kind's field number and a packed list.
fn list(name: &str, steps: &[(u8, &[u8])]) -> Vec<u8> {
    let steps = steps.iter().flat_map(|&(kind, values)| field(1, &field(kind, &field(1, values))));
    field(1, &[field(1, name.as_bytes()), field(2, &steps.collect::<Vec<_>>())].concat())
}

#[test]
fn a_sequence_reads_as_its_steps_end_to_end() {
    let lists = [
        list("ints", &[(3, &[1, 2]), (3, &[3, 4])]),
        list("words", &[(1, b"a"), (1, b"bc"), (1, b"")]),
        list("mixed", &[(3, &[1]), (1, b"a")]),
        list("cut", &[(3, &[1])]),
        list("cut", &[(3, &[0x80])]),
    ];
    let lists = field(2, &lists.concat());
    let payload = [ExampleBuilder::new().ints("id", [7]).encode(), lists.clone()].concat();
    let example = Example::parse(&payload).unwrap();

    let ints = example.sequence("ints").unwrap();
    assert_eq!((ints.kind(), ints.steps()), (Some(FeatureKind::Int), Some(2)));
    assert_eq!(ints.ints().collect::<Vec<_>>(), [1, 2, 3, 4]);
    let words: Vec<_> = example.sequence("words").unwrap().bytes().collect();
    assert_eq!(words, [&b"a"[..], b"bc", b""]);
    assert_eq!(example.sequences().map(|(name, _)| name).collect::<Vec<_>>(), ["ints", "words"]);
    assert!(example.get("ints").is_none() && example.sequence("id").is_none());
    assert_eq!(example.get("id").unwrap().steps(), None);
    assert_eq!(example.encoded_sequences(), lists);
}
