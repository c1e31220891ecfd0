//! Any bytes as a `TensorProto`. What parses has as many bytes as its shape says, within the limit.
#![no_main]

use infeed_formats::parse_tensor;

const MAX_BYTES: usize = 4096;

libfuzzer_sys::fuzz_target!(|message: &[u8]| {
    match parse_tensor(message, MAX_BYTES as u64) {
        Ok(tensor) => {
            assert_eq!(
                tensor.bytes.len(),
                tensor.shape.iter().product::<usize>() * tensor.dtype.size()
            );
            assert!(tensor.bytes.len() <= MAX_BYTES);
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
