//! `Int`, `Float` and `Bytes`.

use infeed::{Bytes, DType, ErrorKind, ExampleBuilder, Float, Int, Tensor};

use crate::support::*;

fn ints(lists: &[&[i64]]) -> Vec<ExampleBuilder> {
    lists.iter().map(|list| ExampleBuilder::new().ints("x", list.iter().copied())).collect()
}

fn floats(list: &[f32]) -> ExampleBuilder {
    ExampleBuilder::new().floats("x", list.iter().copied())
}

#[test]
fn lists_are_padded_and_cut_only_on_request() {
    let records = ints(&[&[1, 2], &[], &[3, 4, 5, 6]]);
    let field = Int::new("x").shape([3]).pad(-1);
    let batch = read_field(&records, field.clone().truncate(true)).unwrap();
    assert_eq!(batch.array("out").unwrap().shape(), [3, 3]);
    assert_eq!(values::<i64>(&batch, "out"), [1, 2, -1, -1, -1, -1, 3, 4, 5]);
    assert_refused(
        read_field(&records, field),
        ErrorKind::Data,
        &["record 2", "4 values", "truncate"],
    );
    assert_refused(read_field(&records, Int::new("x")), ErrorKind::Data, &["2 values, not one"]);
    assert_refused(
        read_field(&records, Int::new("x").shape([2, 3])),
        ErrorKind::Data,
        &["whole rows"],
    );
}

#[test]
fn a_default_stands_in_for_an_absent_or_empty_feature() {
    let records = [ints(&[&[7], &[]]), vec![ExampleBuilder::new()]].concat();
    assert_eq!(
        values::<i64>(&read_field(&records, Int::new("x").default(-1)).unwrap(), "out"),
        [7, -1, -1]
    );
    assert_refused(
        read_field(&records, Int::new("x")),
        ErrorKind::Data,
        &["record 1", "no value", "default"],
    );
}

#[test]
fn casts_never_change_a_value() {
    let records = ints(&[&[255], &[257]]);
    let cast = |dtype| read_field(&records, Int::new("x").dtype(dtype));
    assert_eq!(values::<i16>(&cast(DType::Int16).unwrap(), "out"), [255, 257]);
    assert_eq!(values::<f32>(&cast(DType::Float32).unwrap(), "out"), [255.0, 257.0]);
    assert_refused(cast(DType::UInt8), ErrorKind::Data, &["record 1", "257 does not fit uint8"]);
    assert_refused(cast(DType::BFloat16), ErrorKind::Data, &["257 does not fit bfloat16"]);
    assert_refused(cast(DType::Bool), ErrorKind::Data, &["255 does not fit bool"]);
    let float = |value, dtype| read_field(&[floats(&[value])], Float::new("x").dtype(dtype));
    assert_eq!(values::<i32>(&float(3.0, DType::Int32).unwrap(), "out"), [3]);
    assert_eq!(
        float(1.0, DType::BFloat16).unwrap().array("out").unwrap().as_bytes(),
        0x3f80u16.to_ne_bytes()
    );
    assert_refused(float(3.5, DType::Int32), ErrorKind::Data, &["3.5 does not fit"]);
    assert_refused(float(1e6, DType::Float16), ErrorKind::Data, &["does not fit float16"]);
    let bad_pad = Int::new("x").shape([2]).dtype(DType::UInt8).pad(-1);
    assert_refused(read_field(&records, bad_pad), ErrorKind::Spec, &["field \"out\"", "pad"]);
}

#[test]
fn float_reads_both_kinds_and_int_says_so() {
    let records = [ints(&[&[45]]), vec![floats(&[52.5])]].concat();
    assert_eq!(values::<f32>(&read_field(&records, Float::new("x")).unwrap(), "out"), [45.0, 52.5]);
    assert_refused(
        read_field(&records, Int::new("x")),
        ErrorKind::Data,
        &["record 1", "use Float(\"x\")"],
    );
}

#[test]
fn labels_can_be_shifted_one_hot_and_smoothed() {
    let records = ints(&[&[1], &[4]]);
    let field = Int::new("x").one_hot(4);
    let batch = read_field(&records, field.clone().offset(-1).smoothing(0.5)).unwrap();
    assert_eq!(
        values::<f32>(&batch, "out"),
        [0.625, 0.125, 0.125, 0.125, 0.125, 0.125, 0.125, 0.625]
    );
    assert_refused(
        read_field(&records, field),
        ErrorKind::Data,
        &["label 4", "0 to 3", "offset=-1"],
    );
}

#[test]
fn bytes_keep_their_length_and_their_zeros() {
    let record = |list: &[&[u8]]| ExampleBuilder::new().bytes("x", list.iter().copied());
    let records = [record(&[b"a\0"]), record(&[b"b", b"long"]), ExampleBuilder::new()];
    let batch = read_field(&records, Bytes::new("x").shape([2]).default("?")).unwrap();
    assert_eq!(batch.bytes("out").unwrap(), [&b"a\0"[..], b"", b"b", b"long", b"?", b"?"]);
    assert!(batch.array("out").is_none());
}

#[test]
fn padded_slots_have_empty_bytes() {
    let shards = Shards::numbered(&[3]);
    let batches = run(labels(shards.dataset(), 2).field("id", Bytes::new("id"))).unwrap();
    assert_eq!(batches[1].bytes("id").unwrap(), [&b"record 2"[..], b""]);
}

#[test]
fn a_serialised_tensor_is_padded_and_cast() {
    // What `tf.io.serialize_tensor(tf.constant([[1, 2], [3, 300]], tf.int16))` gives.
    let proto =
        b"\x08\x05\x12\x08\x12\x02\x08\x02\x12\x02\x08\x02\x22\x08\x01\0\x02\0\x03\0\x2c\x01";
    let records = [ExampleBuilder::new().bytes("x", [proto])];
    let read =
        |shape: [usize; 2], dtype| read_field(&records, Tensor::new("x", shape, dtype).pad(9));
    assert_eq!(values::<i16>(&read([2, 2], DType::Int16).unwrap(), "out"), [1, 2, 3, 300]);
    assert_eq!(
        values::<f32>(&read([3, 2], DType::Float32).unwrap(), "out"),
        [1.0, 2.0, 3.0, 300.0, 9.0, 9.0]
    );
    assert_refused(read([2, 2], DType::UInt8), ErrorKind::Data, &["300 does not fit"]);
    assert_refused(read([1, 4], DType::Int16), ErrorKind::Data, &["shape is [2, 2]"]);
    assert_refused(read([1, 2], DType::Int16), ErrorKind::Data, &["truncate"]);
}
