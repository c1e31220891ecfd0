use std::borrow::Cow;

use infeed_formats::{TensorError, parse_tensor};
use infeed_tensor::DType;

use crate::example::{nested, varint};
use crate::support::noise;

/// A `TensorProto` of this `DataType` and shape, followed by `rest`.
fn tensor(code: u8, shape: &[i64], rest: &[u8]) -> Vec<u8> {
    let axis = |&size: &i64| nested(2, &[vec![8], varint(size as u64)].concat());
    [&[8, code], &nested(2, &shape.iter().flat_map(axis).collect::<Vec<_>>())[..], rest].concat()
}

#[test]
fn tensorflows_own_encodings_are_read() {
    // From tf.make_tensor_proto(value, dtype, shape=[2]), which stores one value in a typed list.
    let cases: [(&str, DType, &[u8]); 13] = [
        ("08011204120208022a040000c03f", DType::Float32, &1.5_f32.to_ne_bytes()),
        ("0802120412020802320800000000000004c0", DType::Float64, &(-2.5_f64).to_ne_bytes()),
        ("08131204120208026a02807c", DType::Float16, &0x3e00_u16.to_ne_bytes()),
        ("080e1204120208026a02c07f", DType::BFloat16, &0x3fc0_u16.to_ne_bytes()),
        ("080a1204120208025a0101", DType::Bool, &1_u8.to_ne_bytes()),
        ("08061204120208023a0afdffffffffffffffff01", DType::Int8, &(-3_i8).to_ne_bytes()),
        ("08051204120208023a0ad4fdffffffffffffff01", DType::Int16, &(-300_i16).to_ne_bytes()),
        ("08031204120208023a03f0a204", DType::Int32, &70_000_i32.to_ne_bytes()),
        ("08091204120208025206808080808020", DType::Int64, &(1_i64 << 40).to_ne_bytes()),
        ("08041204120208023a02c801", DType::UInt8, &200_u8.to_ne_bytes()),
        ("08111204120208023a03ffff03", DType::UInt16, &u16::MAX.to_ne_bytes()),
        ("0816120412020802820105ffffffff0f", DType::UInt32, &u32::MAX.to_ne_bytes()),
        ("08171204120208028a0106808080808020", DType::UInt64, &(1_u64 << 40).to_ne_bytes()),
    ];
    for (message, dtype, element) in cases {
        let byte = |at| u8::from_str_radix(&message[at..at + 2], 16).unwrap();
        let message: Vec<u8> = (0..message.len()).step_by(2).map(byte).collect();
        let parsed = parse_tensor(&message, 16).unwrap();
        assert_eq!((parsed.dtype, parsed.shape), (dtype, vec![2]));
        assert_eq!(parsed.bytes, element.repeat(2), "{dtype}");
    }
}

#[test]
fn content_is_borrowed() {
    let message = tensor(17, &[2, 3], &nested(4, &noise(0, 12)));
    let parsed = parse_tensor(&message, 12).unwrap();
    assert_eq!((parsed.dtype, parsed.shape), (DType::UInt16, vec![2, 3]));
    assert!(matches!(parsed.bytes, Cow::Borrowed(bytes) if bytes == noise(0, 12)));
}

#[test]
fn a_list_is_cut_or_filled_with_its_last_value() {
    let read = |shape: &[i64], list: &[u8]| {
        parse_tensor(&tensor(4, shape, list), 100).unwrap().bytes.into_owned()
    };
    let packed_then_not = [nested(7, &[1, 2]), vec![7 << 3, 3]].concat();
    assert_eq!(read(&[5], &packed_then_not), [1, 2, 3, 3, 3]);
    assert_eq!(read(&[], &packed_then_not), [1]);
    assert_eq!(read(&[3, 0], &packed_then_not), [0; 0]);
    assert_eq!(read(&[2], &[]), [0, 0]);
}

#[test]
fn what_cannot_be_read_is_refused_before_allocating() {
    let cases = [
        (tensor(1, &[1 << 40], &[]), "larger than the 1,000 bytes"),
        (tensor(1, &[1 << 40, 1 << 40], &[]), "larger than"),
        (tensor(1, &[-1], &[]), "not fully known"),
        (tensor(1, &[1; 300], &[]), "too many axes"),
        (tensor(1, &[2], &nested(4, &[0; 7])), "not as long"),
        (tensor(10, &[1], &nested(4, &[2])), "boolean"),
        (tensor(7, &[], &nested(8, b"text")), "strings"),
        (Vec::new(), "no element type"),
    ];
    for (message, phrase) in cases {
        let error = parse_tensor(&message, 1000).unwrap_err().to_string();
        assert!(error.contains(phrase), "{error}");
    }
    let message = tensor(1, &[2], &nested(4, &[0; 8]));
    assert!(matches!(
        parse_tensor(&message[..message.len() - 1], 8),
        Err(TensorError::Malformed(_))
    ));
}
