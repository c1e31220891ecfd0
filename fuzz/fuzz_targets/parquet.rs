//! A Parquet file.
#![no_main]

use infeed_fuzz::files::read_whatever_opens;

libfuzzer_sys::fuzz_target!(|input: &[u8]| read_whatever_opens(input));
